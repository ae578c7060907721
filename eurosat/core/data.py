"""Loads labelled chips, split and with the held-out classes set apart."""

import contextlib
import dataclasses
import itertools
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from tqdm import tqdm

from baselines.errors import UserError
from baselines.rasters import bands as band_ranges
from baselines.rasters.bands import EIGHT_BIT, Band
from baselines.rasters.sensors import canonical
from baselines.training import run_folder
from eurosat.core import chip_files, download, inputs, splits
from eurosat.core.chip_files import CHIP_SIZE, Chip, ChipFile
from eurosat.core.options import LandUseOptions

_PART_FOLDERS = {
    "train": "train", "training": "train", "test": "test", "testing": "test",
    "val": "val", "valid": "val", "validation": "val",
}  # fmt: skip
_EUROSAT_CHIP_METRES = 640.0
_HIGHEST_FRACTION = 2.0  # Reflectance as a fraction passes 1 on snow and cloud.
_UNIT_GAP = 100
MAX_CLASSES = 250  # classes.tif is 8-bit.


@dataclasses.dataclass(frozen=True)
class Dataset:
    """All chips, and which of them serve what.

    Attributes:
        images: `[N, 64, 64, bands]`, backed by a temporary file.
        names: Each chip's path.
        labels: Indices into `classes`; -1 for a held-out class.
        parts: Each chip's side of the split.
        classes: The known classes, sorted.
        bands: With their ranges in the training chips.
        chip_pixels: A chip's side in its file.
        chip_metres: A chip's side on the ground, if known.
    """

    images: np.ndarray
    names: list[str]
    labels: np.ndarray
    parts: np.ndarray
    classes: list[str]
    bands: list[Band]
    chip_pixels: int
    chip_metres: float | None

    def known(self, part: str) -> np.ndarray:
        return np.flatnonzero((self.parts == part) & (self.labels >= 0))

    def unseen(self, part: str) -> np.ndarray:
        return np.flatnonzero((self.parts == part) & (self.labels < 0))

    def training_pixels(self) -> np.ndarray:
        train = self.known("train")
        chips = self.images[train[:: len(train) // 4000 + 1], ::4, ::4]
        return np.asarray(chips, np.float32).reshape(-1, len(self.bands))

    def fingerprint(self) -> str:
        return run_folder.fingerprint(
            [self.images, self.labels, self.parts, np.array(self.classes)]
        )


def _by_class(files: list[ChipFile]) -> tuple[list[ChipFile], list[str], list[str]]:
    """The files inside class folders, their classes, and their split if folders give one."""
    folders = [PurePosixPath(file.name).parent.parts for file in files]
    depth = 0  # Descend through wrappers such as 2750/, past any loose picture.
    while len({parts[depth] for parts in folders if len(parts) > depth}) == 1:
        depth += 1
    tops = {parts[depth].lower() for parts in folders if len(parts) > depth}
    presplit = bool(tops) and tops <= _PART_FOLDERS.keys()
    if presplit and {_PART_FOLDERS[top] for top in tops} != set(splits.PARTS):
        raise UserError(
            f"--data_dir has the folders {', '.join(sorted(tops))}. Give it train, val and test "
            "folders, or only class folders."
        )
    kept = [index for index, parts in enumerate(folders) if len(parts) > depth + presplit]
    classes = [folders[index][depth + presplit] for index in kept]
    if not 2 <= len(set(classes)) <= MAX_CLASSES:
        raise UserError(
            f"--data_dir must hold 2 to {MAX_CLASSES} class folders with chips in them."
        )
    parts = [_PART_FOLDERS[folders[index][depth].lower()] for index in kept if presplit]
    return [files[index] for index in kept], classes, parts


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
        if peaks[lower] <= _HIGHEST_FRACTION and peaks[upper] > _UNIT_GAP * max(peaks[lower], 1):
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
    with tempfile.TemporaryFile() as store:  # On disk, so that the set may exceed memory.
        for index, file in enumerate(tqdm(files, desc="chips", delay=10, mininterval=5)):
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


def load(options: LandUseOptions) -> Dataset:
    source = (
        chip_files.listing(Path(options.data_dir))
        if options.data_dir
        else contextlib.nullcontext(download.eurosat_chips())
    )
    with source as listed:
        files, classes, folder_parts = _by_class(listed)
        known = _known_classes(classes, options.ood_classes)
        labels = np.array([known.index(name) if name in known else -1 for name in classes])
        wrapper = os.path.commonpath([file.name for file in files])
        names = [file.name.removeprefix(wrapper).lstrip("/") for file in files]
        parts = np.array(folder_parts, "U5")
        if options.split_dir:
            parts = splits.from_lists(Path(options.split_dir), names)
        example = files[int(np.argmax(labels >= 0))]
        first = chip_files.decode(example, options.bands)
        bands = _bands(first, options.bands)
        images, sides = _read(files, first, bands, options.bands)
    if not len(parts):
        parts = splits.stratified(images, classes, options.split_seed)
    metres = first.layers[0].grid.pixel_metres()
    if metres:
        metres *= float(np.sqrt(first.pixels.shape[0] * first.pixels.shape[1]))
    elif chip_files.is_eurosat(example.name):
        metres = _EUROSAT_CHIP_METRES
    side = round(np.median(sides[labels >= 0]))
    dataset = Dataset(images, names, labels, parts, known, bands, side, metres)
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
