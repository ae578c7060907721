"""Turns the files behind `--input` into acquisitions, and remembers why others were skipped."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from baselines import listing
from baselines.errors import UserError
from baselines.exports import formats
from baselines.listing import Entry
from baselines.rasters import files, fills, writing
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid
from baselines.rasters.inputs import dates, names
from baselines.rasters.products import PRODUCTS, sentinel2_offset
from baselines.rasters.products.common import canonical, is_optical

LABEL_FOLDERS = ("lidar", "labels")
NOT_A_RASTER = "not a raster"
_THE_LABELS, _UNPACKED = "the labels", "also there unpacked"
_HIGHEST_REFLECTANCE = 15_000


@dataclasses.dataclass(frozen=True)
class Imagery:
    """Where imagery lies, and what the user says of it.

    Attributes:
        paths: Files, folders and archives.
        band_names: A name for every band in the order of the files, or one list that fits each.
        sentinel2_offset: 0 or 1000, for Sentinel-2 files whose offset nothing else tells.
    """

    paths: Sequence[str | Path]
    band_names: Sequence[str] = ()
    sentinel2_offset: int | None = None


@dataclasses.dataclass(frozen=True)
class Survey:
    """All acquisitions, and the reason for each file or folder that is in none."""

    acquisitions: list[Acquisition]
    skipped: dict[Entry, str]


def _why_not(entry: Entry, labels: Collection[Path], unpacked: Collection[tuple[str, int]]) -> str:
    if entry.path.resolve() in labels:
        return _THE_LABELS
    if entry.path == entry.root:
        return ""  # The user named this very file.
    if not files.is_raster(entry):
        return NOT_A_RASTER
    if entry.path.parent.name.lower() in LABEL_FOLDERS:
        return "in a folder of labels"
    if entry.archive and (entry.path.name, entry.size) in unpacked:
        return _UNPACKED
    return "a result of this toolkit" if writing.is_result(entry) else ""


def find_rasters(
    paths: Sequence[str | Path], labels: Collection[Path] = ()
) -> tuple[list[Entry], dict[Entry, str]]:
    """The rasters under `paths` that may be imagery, and why each other file is not."""
    skipped: dict[Entry, str] = {}

    def enter(folder: Path) -> bool:
        if ours := formats.is_our_folder(folder):
            skipped[Entry.of(folder)] = "a folder that this toolkit wrote"
        return not ours

    listed = {given: listing.entries(given, enter) for given in paths}
    loose = [entry for entry in itertools.chain(*listed.values()) if not entry.archive]
    unpacked = {(entry.path.name, entry.size) for entry in loose if entry.path.exists()}
    found: dict[Path, Entry] = {}
    labels = {path.resolve() for path in labels}
    for given, entries in listed.items():
        reasons = {entry: _why_not(entry, labels, unpacked) for entry in entries}
        skipped |= {entry: reason for entry, reason in reasons.items() if reason}
        for entry in entries:
            if not reasons[entry] and found.setdefault(entry.path.resolve(), entry) != entry:
                skipped[entry] = "given twice"
        causes = set(reasons.values()) - {NOT_A_RASTER}
        if all(reasons.values()) and not causes & {_THE_LABELS, _UNPACKED}:
            raise UserError(
                f"{given} holds no imagery ({', '.join(files.RASTER_SUFFIXES)})."
                + (f" Each of its rasters is {' or '.join(sorted(causes))}." if causes else "")
                + " Check the path."
            )
    if not found:
        raise UserError("--input holds only the labels. Give it the imagery.")
    return list(found.values()), skipped


def rename(stacks: Sequence[Sequence[Layer]], given: Sequence[str]) -> list[list[Layer]]:
    """Applies `--bands` to files' bands. By-products and masks may be left out of the count."""
    every = [layer for stack in stacks for layer in stack]
    wanted = [layer for layer in every if not names.by_product(layer)]
    measured = [layer for layer in wanted if canonical(layer.name) not in names.MASKS]
    for layers in (every, wanted, measured):
        sizes = set(collections.Counter(layer.path for layer in layers).values())
        if len(layers) == len(given) or sizes == {len(given)}:
            break
    else:
        raise UserError(
            f"--bands has {len(given)} names, but the input has {len(wanted)} bands. "
            "Name every band, in the order of the files."
        )
    new = dict(zip(layers, itertools.cycle(given)))
    if len({(layer.path, layer.time, canonical(name)) for layer, name in new.items()}) < len(new):
        raise UserError("--bands names a band twice in one file. Give each its own name.")
    return [
        [
            layer.but(name=new[layer], name_is_guess=False) if layer in new else layer
            for layer in stack
        ]
        for stack in stacks
    ]


def _same_ground(one: Grid, other: Grid) -> bool:
    return one.is_centred_on(other) and other.is_centred_on(one)


def _grouped(stacks: Sequence[Sequence[Layer]], named_by_user: bool) -> list[Acquisition]:
    groups: dict[object, list[Acquisition]] = collections.defaultdict(list)
    for stack in stacks:
        first = stack[0]
        folder, identity, variant, produced = names.belonging(stack)
        # A file of unnamed bands may be anything, so it joins no other.
        alone = first.path if not first.name and not names.by_product(first) else None
        for time, layers in _by_time(stack).items():
            own_name = time or (identity if produced else first.path.stem)
            date = dates.read([own_name, *first.entry.names[1:]])
            vouched = produced or named_by_user or bool(time)
            # One product may come cut into tiles, and each of those is an acquisition.
            tiles = groups[folder, identity.upper(), variant, time, alone]
            for index, tile in enumerate(tiles):
                if _same_ground(tile.footprint, first.grid):
                    tiles[index] = tile.with_layers([*tile.layers, *layers])
                    break
            else:
                tiles.append(
                    Acquisition(
                        identity, tuple(layers), date=date, vouched=vouched, variant=variant
                    )
                )
    return [tile for tiles in groups.values() for tile in tiles]


def _by_time(stack: Sequence[Layer]) -> dict[str, list[Layer]]:
    groups = collections.defaultdict(list)
    for layer in stack:
        groups[layer.time].append(layer)
    return groups


def _coarser_copies(layers: Sequence[Layer]) -> list[Layer]:
    """Sentinel-2 repeats its bands at several resolutions, and Planet as radiance."""

    def preference(layer: Layer) -> tuple[float, bool]:
        return abs(layer.grid.transform.determinant), "_SR" not in layer.path.stem

    finest: dict[str, Layer] = {}
    for layer in sorted(layers, key=preference):
        finest.setdefault(canonical(layer.name), layer)
    return [
        layer for layer in layers if layer.name and layer.path != finest[canonical(layer.name)].path
    ]


def _sorted_out(acquisition: Acquisition, by_file_name: bool) -> Acquisition:
    """Parts the measurements from the masks and the by-products."""
    kinds = {layer: names.by_product(layer, by_file_name) for layer in acquisition.layers}
    chosen = all(layer.path == layer.entry.root for layer in kinds)
    if not (chosen and all(kinds.values())):  # A user who names only a preview wants it.
        for layer, what in kinds.items():
            acquisition = acquisition.setting_aside([layer] * bool(what), what)
    copies = _coarser_copies(acquisition.layers)
    acquisition = acquisition.setting_aside(copies, "also there in another file, at least as fine")
    for layer in acquisition.layers:
        if flags := names.MASKS.get(canonical(layer.name)):
            acquisition = acquisition.masking_by(layer, flags)
    masks = {mask.layer: canonical(mask.layer.name) for mask in acquisition.masks}
    if "SCL" in masks.values():
        coarse = [layer for layer, name in masks.items() if name.startswith(("QA60", "MSK_"))]
        acquisition = acquisition.setting_aside(coarse, "a coarser mask than SCL")
    return acquisition


def _with_stray_masks(acquisitions: list[Acquisition]) -> list[Acquisition]:
    """Gives a mask that lies apart to the one acquisition that it can belong to."""
    result = list(acquisitions)
    for index, stray in enumerate(acquisitions):
        if stray.layers or not stray.masks:
            continue
        near = [
            place
            for place, other in enumerate(result)
            if other.layers
            and not other.date.differs_from(stray.date)
            and other.footprint.is_centred_on(stray.footprint)
        ]
        optical = [place for place in near if any(map(is_optical, result[place].layers))]
        near = optical or near
        owners = [place for place in near if result[place].id == stray.id and stray.id]
        if not owners and len({result[place].date for place in near}) > 1:
            raise UserError(
                f"{stray.masks[0].layer.path} could be the mask of several dates. Give it the "
                "name or the folder of its imagery."
            )
        for place in owners or near:
            result[place] = result[place].but(masks=(*result[place].masks, *stray.masks))
        if not near:
            unused = [mask.layer for mask in stray.masks]
            result[index] = stray.setting_aside(unused, "a mask of none of the imagery")
    return result


def _with_fills(acquisition: Acquisition) -> Acquisition:
    """Finds each file's empty bands and undeclared fill."""
    blanks: dict[str, tuple[float, ...]] = {}
    for stack in files.by_file(acquisition.layers):
        stored = files.glimpse([layer.but(scale=1.0, offset=0.0) for layer in stack])
        filled = np.isfinite(stored).any(axis=(1, 2))
        if filled.any():
            empty = list(itertools.compress(stack, ~filled))
            acquisition = acquisition.setting_aside(empty, "empty")
            piled = fills.piles(stored[filled].reshape(filled.sum(), -1))
            # Thick cloud can be one flat value too, and it is no gap in the imagery.
            blanks[stack[0].uri] = tuple(
                value
                for value in piled
                if not 1 < value < _HIGHEST_REFLECTANCE or fills.is_code(value)
            )
    layers = [layer.but(blanks=blanks.get(layer.uri, ())) for layer in acquisition.layers]
    return acquisition.with_layers(layers)


def _described(acquisition: Acquisition) -> Acquisition:
    # Every producer of a file for each optical band fills with 0.
    acquisition = acquisition.with_layers(
        [
            layer.but(nodata=(0,))
            if layer.siblings == 1 and layer.data_type == "uint16" and is_optical(layer)
            else layer
            for layer in acquisition.layers
        ]
    )
    for product in PRODUCTS:
        acquisition = product.describe(acquisition)
    layers = [layer.but(decibels=layer.unit.lower() == "db") for layer in acquisition.layers]
    return acquisition.with_layers(layers)


def _measured(acquisition: Acquisition) -> Acquisition:
    layers = acquisition.layers
    return acquisition.with_layers(
        [layer.but(statistics=files.percentiles(layer, (2, 50, 98))) for layer in layers]
    )


def acquisitions_of(
    entries: Sequence[Entry], imagery: Imagery, prepared: bool = False, sites: bool = False
) -> list[Acquisition]:
    """What raster files hold.

    Args:
        entries: The files.
        imagery: What the user says of them.
        prepared: Whether we wrote them, so that their values are right as they are.
        sites: Whether they are named after a site, so that their names say nothing of their bands.
    """
    stacks = [files.read_layers(entry) for entry in entries]
    stacks = stacks if sites else list(map(names.named, stacks))
    if imagery.band_names:
        stacks = rename(stacks, imagery.band_names)
    if sites:
        grouped = [Acquisition(stack[0].path.stem, tuple(stack)) for stack in stacks]
    else:
        grouped = _grouped(stacks, named_by_user=bool(imagery.band_names))
    if prepared:
        return grouped
    found = [_described(_with_fills(_sorted_out(each, not sites))) for each in grouped]
    found = _with_stray_masks(found)
    if imagery.sentinel2_offset is not None and not any(map(sentinel2_offset.is_open, found)):
        raise UserError(
            "--sentinel2_offset can have no effect: the input has no Sentinel-2 band without "
            "metadata. Drop it, or name the bands with --bands."
        )
    return [_measured(sentinel2_offset.settle(each, imagery.sentinel2_offset)) for each in found]


def survey(imagery: Imagery, labels: Collection[Path] = ()) -> Survey:
    entries, skipped = find_rasters(imagery.paths, labels)
    return Survey(acquisitions_of(entries, imagery), skipped)
