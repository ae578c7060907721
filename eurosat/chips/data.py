"""Loads labelled chips, split and with the held-out classes set apart."""

import collections
import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from baselines import progress, scratch
from baselines.errors import UserError
from baselines.exports import seen
from baselines.rasters import bands as band_ranges
from baselines.rasters.bands import EIGHT_BIT, Band
from baselines.rasters.products.common import HIGHEST_FRACTION, canonical
from baselines.training import run_folder
from eurosat.chips import download, inputs, splits
from eurosat.chips import files as chip_files
from eurosat.chips.files import CHIP_SIZE, Chip, ChipFile

_PART_FOLDERS = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "val": "val", "valid": "val", "validation": "val",
}  # fmt: skip
_EUROSAT_CHIP_METRES = 640.0
_UNIT_GAP = 100
MAX_CLASSES = 250  # classes.tif is 8-bit.


@dataclasses.dataclass(frozen=True)
class Dataset:
    """All chips, and which of them serve what.

    Attributes:
        images: `[N, 64, 64, bands]`, backed by a temporary file.
        names: Each chip's path.
        titles: Each chip's class by name, known or not.
        labels: Indices into `classes`; -1 for a held-out class.
        parts: Each chip's side of the split.
        classes: The known classes, sorted.
        bands: With their ranges in the training chips.
        chip_pixels: A chip's side in its file.
        chip_metres: A chip's side on the ground, if known.
        notes: On the files that were skipped.
    """

    images: np.ndarray
    names: list[str]
    titles: list[str]
    labels: np.ndarray
    parts: np.ndarray
    classes: list[str]
    bands: list[Band]
    chip_pixels: int
    chip_metres: float | None
    notes: list[str]

    def known(self, part: str) -> np.ndarray:
        return np.flatnonzero((self.parts == part) & (self.labels >= 0))

    def unseen(self, part: str) -> np.ndarray:
        return np.flatnonzero((self.parts == part) & (self.labels < 0))

    def training_pixels(self) -> np.ndarray:
        train = self.known("train")
        chips = self.images[train[:: len(train) // 4000 + 1], ::4, ::4]
        return np.asarray(chips, np.float32).reshape(-1, len(self.bands))

    def remembered(self, part: str) -> np.ndarray:
        return seen.smallest([hashes(self.images[index] for index in self.known(part))])

    def fingerprint(self) -> str:
        return run_folder.fingerprint(
            [self.images, self.labels, self.parts, np.array(self.classes)]
        )


def hashes(images: Iterable[np.ndarray]) -> np.ndarray:
    """Rounded as 8-bit training chips are, once they are resized."""
    return seen.of_arrays(
        np.round(image) if image.max() > HIGHEST_FRACTION else image for image in images
    )


@dataclasses.dataclass(frozen=True)
class Sorted:
    """The files in class folders, their classes, their parts if folders give any, and `notes`."""

    files: list[ChipFile]
    classes: list[str]
    parts: np.ndarray
    notes: list[str]

    @property
    def names(self) -> list[str]:
        """Their paths below the folders that all share."""
        wrapper = os.path.commonpath([str(PurePosixPath(file.name).parent) for file in self.files])
        depth = len(Path(wrapper).parts) - (len(set(self.classes)) == 1)
        return ["/".join(file.name.split("/")[max(0, depth) :]) for file in self.files]


def _split_root(folders: Sequence[tuple[str, ...]]) -> tuple[str, ...] | None:
    """The folder that holds train, val and test, if any does. It may hold strays too."""
    parts_under = collections.defaultdict(set)
    for path in set(folders):
        for depth, name in enumerate(path[:-1]):  # A part has class folders in it.
            if name.lower() in _PART_FOLDERS:
                parts_under[path[:depth]].add(name.lower())
    roots = sorted((root for root, names in parts_under.items() if len(names) > 1), key=len)
    if roots and {_PART_FOLDERS[name] for name in parts_under[roots[0]]} != set(splits.PARTS):
        raise UserError(
            f"--data_dir has the folders {', '.join(sorted(parts_under[roots[0]]))}. "
            "Give it train, "
            "val and test folders, or only class folders."
        )
    return roots[0] if roots else None


def by_class(files: list[ChipFile], fewest_classes: int = 2) -> Sorted:
    folders = [PurePosixPath(file.name).parent.parts for file in files]
    root = _split_root(folders)
    if root is None:
        depth = 0  # Descend through wrappers such as 2750/, past any loose picture.
        while len({path[depth] for path in folders if len(path) > depth}) == 1:
            depth += 1
        depth -= depth > 0 and all(len(path) <= depth for path in folders)  # A lone class.
        kept = [index for index, path in enumerate(folders) if len(path) > depth]
        parts = []
    else:
        depth = len(root) + 1
        kept = [
            index
            for index, path in enumerate(folders)
            if len(path) > depth
            and path[: depth - 1] == root
            and path[depth - 1].lower() in _PART_FOLDERS
        ]
        parts = [_PART_FOLDERS[folders[index][depth - 1].lower()] for index in kept]
    classes = [folders[index][depth] for index in kept]
    if not fewest_classes <= len(set(classes)) <= MAX_CLASSES:
        raise UserError(
            f"--data_dir must hold {fewest_classes} to {MAX_CLASSES} class folders with chips "
            "in them."
        )
    strays = [files[index].name for index in sorted(set(range(len(files))) - set(kept))]
    where = "a class folder" + " of train, val or test" * (root is not None)
    notes = chip_files.note_on(strays, f"not in {where}")
    return Sorted([files[index] for index in kept], classes, np.array(parts, "U5"), notes)


def _known_classes(classes: Sequence[str], held_out: Sequence[str]) -> list[str]:
    names = sorted(set(classes))
    for name in held_out:
        if name.lower() not in map(str.lower, names):
            raise UserError(f"--ood_classes names {name}, but the classes are {', '.join(names)}.")
    known = [name for name in names if name.lower() not in map(str.lower, held_out)]
    if len(known) < 2:
        raise UserError("--ood_classes must leave at least two classes to train on.")
    return known


def _bands(first: Chip, chosen: Sequence[str]) -> list[Band]:
    unit = EIGHT_BIT if inputs.is_eight_bit(first.layers) else first.layers[0].unit
    present = [layer.name or f"band_{layer.index}" for layer in first.layers]
    if missing := [name for name in chosen if canonical(name) not in map(canonical, present)]:
        raise UserError(
            f"--bands names {missing[0]}, but the chips' bands are {', '.join(present)}. "
            f"Choose among those, or name all {len(present)} in order."
        )
    if len(set(map(canonical, chosen or present))) < len(chosen or present):
        raise UserError("Two bands share a name. Give each its own, and name it once in --bands.")
    return [Band(name, "chips", i, unit) for i, name in enumerate(chosen or present, start=1)]


def _refuse_mixed_units(files: list[ChipFile], peaks: np.ndarray) -> None:
    """Chips in two units fall into two groups, with nothing between their largest values."""
    order = np.argsort(peaks)[np.sum(peaks == 0) :]
    for lower, upper in itertools.pairwise(order):
        if peaks[lower] <= HIGHEST_FRACTION and peaks[upper] > _UNIT_GAP * max(peaks[lower], 1):
            raise UserError(
                f"{files[lower].name} reaches {peaks[lower]:.3g}, but {files[upper].name} reaches "
                f"{peaks[upper]:.5g}, and no chip lies between. Save all chips in the same units."
            )


def _read(
    files: list[ChipFile], first: Chip, bands: list[Band], names: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """The images, and each one's side in pixels."""
    eight_bit = bands[0].unit == EIGHT_BIT
    shape = (len(files), CHIP_SIZE, CHIP_SIZE, len(bands))
    dtype = np.dtype(np.uint8 if eight_bit else np.float32)
    sides, peaks = np.zeros((2, len(files)))
    with scratch.file() as store:  # On disk, so that the set may exceed memory.
        for index, file in enumerate(progress.bar(files, "chips", "chip", delay=10)):
            chip = chip_files.decode(file, names)
            sides[index] = np.sqrt(chip.pixels.shape[0] * chip.pixels.shape[1])
            chip = inputs.select(chip, bands)
            if inputs.is_eight_bit(chip.layers) != eight_bit:
                raise UserError(
                    f"Only one of {file.name} and {first.layers[0].path} is 8-bit. "
                    "Save all chips in the same units."
                )
            peaks[index] = 0 if eight_bit else np.abs(chip.pixels).max()
            rounding = eight_bit and chip.pixels.dtype != dtype
            store.write((chip.pixels.round() if rounding else chip.pixels).astype(dtype).tobytes())
        _refuse_mixed_units(files, peaks)
        store.flush()
        return np.memmap(store, dtype, "r", shape=shape), sides


def load(
    source: Path | None,
    band_names: Sequence[str] = (),
    held_out: Sequence[str] = (),
    lists: Path | None = None,
    split_seed: int = 0,
) -> Dataset:
    """Class folders in `source`, or else EuroSAT. `lists` is a folder that gives the split."""
    with contextlib.ExitStack() as stack:
        if source:
            listed = stack.enter_context(chip_files.listing(source))
        else:
            listed = chip_files.Listing(download.eurosat_chips(), [])
        found = by_class(listed.chips)
        known = _known_classes(found.classes, held_out)
        labels = np.array([known.index(name) if name in known else -1 for name in found.classes])
        parts, notes = splits.from_lists(lists, found.names) if lists else (found.parts, [])
        example = found.files[int(np.argmax(labels >= 0))]
        first = chip_files.decode(example, band_names)
        bands = _bands(first, band_names)
        images, sides = _read(found.files, first, bands, band_names)
    if not len(parts):
        parts = splits.stratified(images, found.classes, split_seed)
    metres = first.layers[0].grid.side_metres()
    if not metres and chip_files.is_eurosat(example.name):
        metres = _EUROSAT_CHIP_METRES
    side, notes = round(np.median(sides[labels >= 0])), [*listed.notes, *found.notes, *notes]
    dataset = Dataset(
        images, found.names, found.classes, labels, parts, known, bands, side, metres, notes
    )
    _check_parts(dataset)
    return dataclasses.replace(
        dataset, bands=band_ranges.with_ranges(bands, dataset.training_pixels())
    )


def _check_parts(dataset: Dataset) -> None:
    trained = set(dataset.labels[dataset.known("train")])
    for label, name in enumerate(dataset.classes):
        if label not in trained:
            raise UserError(f"The split leaves class {name} no training chip. Check its lists.")
    for part in ("val", "test"):
        if not len(dataset.known(part)):
            raise UserError(
                f"The split has no {part} chip of a known class. Check its lists, or add chips: "
                "a class needs three different ones."
            )
