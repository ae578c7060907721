"""New labelled chips for a finished model: from class folders, a list, or points on a scene."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import scratch
from baselines.errors import UserError
from baselines.labels.settings import Labels
from baselines.labels.tally import Tally
from baselines.labels.targets import spelling
from baselines.listing import Entry
from baselines.rasters.inputs.survey import Imagery
from eurosat.chips import data, files, inputs, prediction, splits
from eurosat.chips.data import Dataset
from eurosat.chips.files import CHIP_SIZE, ChipFile
from eurosat.chips.prediction import Chips
from eurosat.maps import scenes
from eurosat.maps.exported import LandUseExport

Examples = Iterator[tuple[str, str, np.ndarray]]  # Each chip's name, its class, and its input.
_CLASS_COLUMNS = ("class", "label", "class_name", "land_use", "landuse", "land_cover", "landcover")
_FILE_COLUMNS = ("file", "filename", "file_name", "path", "image", "chip")


def _column(columns: Sequence[str], usual: Sequence[str], given: str, path: Path) -> str:
    found = [name for name in ([spelling(given)] if given else usual) if name in columns]
    if not found:
        remedy = " Name it with --label_column." if usual is _CLASS_COLUMNS else ""
        raise UserError(
            f"{path} has no column {given or usual[0]}, only {', '.join(columns)}.{remedy}"
        )
    return found[0]


def _of_files(
    model: LandUseExport,
    chosen: Sequence[tuple[ChipFile, str]],
    bands: Sequence[str],
    notes: list[str],
) -> Examples:
    if chosen:
        decoders = [functools.partial(files.decode, file, bands) for file, _ in chosen]
        chips = Chips([file.name for file, _ in chosen], [*decoders])
        notes += filter(None, [prediction.check(model.card, chips)])
        yield from zip(
            chips.names, (name for _, name in chosen), chips.inputs(model.bands), strict=True
        )


def in_class_folders(
    model: LandUseExport,
    source: Path,
    bands: Sequence[str],
    lists: Path | None,
    parts: Sequence[str],
    tally: Tally,
    notes: list[str],
) -> Examples:
    """If folders or `lists` split the chips, only those of `parts`."""
    with files.listing(source) as listed:
        found = data.by_class(listed.chips, fewest_classes=1)
        notes += [*listed.notes, *found.notes]
        own_parts = splits.from_lists(lists, found.names)[0] if lists else found.parts
        pairs = list(zip(found.files, found.classes, strict=True))
        chosen = [
            pair
            for index, pair in enumerate(pairs)
            if not len(own_parts) or own_parts[index] in parts
        ]
        tally.read += len(pairs)
        tally.drop(f"not in the split's {' or '.join(parts)} part", len(pairs) - len(chosen))
        yield from _of_files(model, chosen, bands, notes)


def in_list(
    model: LandUseExport,
    source: Path,
    bands: Sequence[str],
    labels: Labels,
    tally: Tally,
    notes: list[str],
) -> Examples:
    """Chips whose classes a table gives, by their files' names."""
    from baselines.labels import tables

    path = Path(labels.labels[0]).expanduser()
    cells = tables.read(Entry.of(path), labels.layer, needed=_FILE_COLUMNS).cells
    columns = list(cells.columns)
    names, classes = (
        cells[_column(columns, usual, given, path)]
        for usual, given in ((_FILE_COLUMNS, ""), (_CLASS_COLUMNS, labels.label_column))
    )
    with files.listing(source) as listed:
        finder, chosen = splits.Finder([file.name for file in listed.chips]), []
        tally.read += len(cells)
        for name, title in zip(names, classes, strict=True):
            index = finder.find(name, str(path))
            if index is None or not title:
                tally.drop("no class" if not title else "no chip has that name", 1)
            else:
                chosen.append((listed.chips[index], title))
        notes += listed.notes
        yield from _of_files(model, chosen, bands, notes)


def on_scene(
    model: LandUseExport, imagery: Imagery, labels: Labels, tally: Tally, notes: list[str]
) -> Examples:
    """The window around each labelled point. A polygon counts as a point inside it."""
    from baselines.labels import points

    entry = Entry.of(Path(labels.labels[0]).expanduser().absolute())
    table = points.read_table(entry, labels)
    classes = table.cells[_column(table.columns, _CLASS_COLUMNS, labels.label_column, entry.path)]
    opened = scenes.open_scene(model, imagery)
    scene, grid = opened.scene, opened.scene.grid
    notes += [*filter(None, [opened.warning]), *opened.files]
    if grid.crs is None:
        raise UserError("The imagery has no CRS, so points cannot be placed on it. Assign one.")
    with np.errstate(invalid="ignore"):
        x, y = table.with_positions([])
        places = grid.pixels_of(x, y, points.crs_of(table, labels.label_crs))
    titles = classes.astype("string").fillna("")
    tally.read += len(classes)
    for row, title, inside, *place in zip(
        classes.index, titles, grid.holds(*places), *places, strict=True
    ):
        if not title or not inside:
            tally.drop("no class" if not title else "off the imagery", 1)
            continue
        corner = np.round(np.array(place) - CHIP_SIZE / 2).clip(0, np.array(grid.shape) - CHIP_SIZE)
        image = scene.read(Window(int(corner[1]), int(corner[0]), CHIP_SIZE, CHIP_SIZE))
        if np.isnan(image[..., 0]).mean() > scenes.MOST_MISSING_IN_WINDOW:
            tally.drop("the imagery there is cloud or nodata", 1)
            continue
        converting = inputs.needs_conversion(model.bands, scene.layers)
        yield (
            f"{entry.path.name} row {row}",
            title,
            inputs.fill_gaps(inputs.as_picture(image) if converting else image),
        )


def gather(
    model: LandUseExport, examples: Examples, recalibrating: bool, tally: Tally, notes: list[str]
) -> Dataset:
    """Test chips, without those that made the model. Classes that it lacks count as held out."""
    index_of = {
        spelling(name).replace("_", "") or name: index for index, name in enumerate(model.classes)
    }
    used, names, titles = set(model.seen.unfair(recalibrating).tolist()), [], []
    with scratch.file() as store, contextlib.closing(examples):  # type: ignore[type-var]
        for name, title, image in examples:
            if data.hashes([image])[0] in used:
                tally.drop("the model was trained or calibrated on it", 1)
                continue
            names.append(name)
            titles.append(title)
            store.write(np.float32(image).tobytes())
        labels = np.array(
            [index_of.get(spelling(t).replace("_", "") or t, -1) for t in titles], int
        )
        if not np.any(labels >= 0):
            raise UserError(
                f"No new chip is of the model's classes, {', '.join(model.classes)}. "
                + (
                    f"The labels are {', '.join(sorted(set(titles))[:12])}. Rename them."
                    if titles
                    else f"Dropped: {tally.reasons}. Give others."
                )
            )
        store.flush()
        images = np.memmap(
            store, np.float32, "r", shape=(len(names), CHIP_SIZE, CHIP_SIZE, len(model.bands))
        )
    others = sorted({title for title, label in zip(titles, labels, strict=True) if label < 0})
    if others:
        notes.append(f"Classes that the model does not know, and should flag: {', '.join(others)}.")
    if not model.has_raw_signatures:
        notes.append("Format version 1 does not record its training chips, so none is left out.")
    card, parts = model.card, np.full(len(names), "test")
    return Dataset(
        images,
        names,
        titles,
        labels,
        parts,
        card.classes,
        card.bands,
        card.chip_pixels,
        card.chip_metres,
        [*notes, *tally.lines()],
    )
