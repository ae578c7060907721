"""Assigns chips to training, validation and test."""

import collections
import hashlib
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from baselines import outputs
from baselines.errors import UserError

PARTS = ("train", "val", "test")
UNUSED = ""


def stratified(images: np.ndarray, classes: Sequence[str], seed: int) -> np.ndarray:
    """Splits each class 60/20/20 by a hash of the pixels.

    So neither order nor names matter, and copies of a chip stay on one side.
    """
    hashes = np.array(
        [hashlib.sha256(b"%d" % seed + image.tobytes()).hexdigest() for image in images]
    )
    parts = np.full(len(images), "train")
    for name in set(classes):
        members = np.flatnonzero(np.asarray(classes) == name)
        distinct, rank = np.unique(hashes[members], return_inverse=True)
        fifth = max(1, round(len(distinct) / 5)) if len(distinct) >= 3 else 0
        parts[members[rank < 2 * fifth]] = "val"
        parts[members[rank < fifth]] = "test"
    return parts


def _key(name: str) -> tuple[str, ...]:
    """A path's parts without case or suffix, so that one list serves the JPEGs and the GeoTIFFs."""
    path = PurePosixPath(name.replace("\\", "/").lower())
    known = path.suffix in (".jpg", ".jpeg", ".png", ".tif", ".tiff")
    return (*path.parent.parts, path.stem if known else path.name)


def _lines(folder: Path, part: str) -> list[str]:
    lists = [path for path in folder.glob("[!.]*") if path.name.lower().endswith(f"{part}.txt")]
    lists = [path for path in lists if not path.name.lower().endswith("trainval.txt")]
    if len(lists) != 1:
        raise UserError(
            f"--split_dir needs one file whose name ends in {part}.txt; {folder} has {len(lists)}."
        )
    text = lists[0].read_text(encoding="utf-8-sig", errors="replace")
    return [line for line in (line.strip().strip('"') for line in text.splitlines()) if line]


class Finder:
    """Finds chips by their file names, with as many folders in front as needed."""

    def __init__(self, names: Sequence[str]) -> None:
        self._by_stem: dict[str, dict[int, tuple[str, ...]]] = collections.defaultdict(dict)
        for index, name in enumerate(names):
            key = _key(name)
            self._by_stem[key[-1]][index] = key

    def find(self, line: str, source: str) -> int | None:
        key = _key(line)
        matches = [
            index
            for index, other in self._by_stem[key[-1]].items()
            if all(a == b for a, b in zip(key[::-1], other[::-1], strict=False))
        ]
        if len(matches) > 1:
            raise UserError(f"{line} in {source} fits several chips. Add its folder.")
        return matches[0] if matches else None


def from_lists(folder: Path, names: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Each chip's part by the lists in `folder`, and a note on what they leave out."""
    finder, parts, absent = Finder(names), np.full(len(names), UNUSED, dtype="U5"), 0
    for part in PARTS:
        for line in _lines(folder, part):
            index = finder.find(line, f"the {part} list")
            if index is None:
                absent += 1
            elif parts[index] not in (UNUSED, part):
                raise UserError(
                    f"{line} is in both the {parts[index]} and {part} lists. Keep it in one."
                )
            else:
                parts[index] = part
    note = (
        f"Split: {absent:,} listed names match no chip; "
        f"{np.sum(parts == UNUSED):,} chips are in no list, and are left out."
    )
    return parts, [note] if absent or (parts == UNUSED).any() else []


def save(folder: Path, names: Sequence[str], parts: np.ndarray) -> None:
    folder.mkdir(exist_ok=True)
    for part in PARTS:
        lines = (f"{names[index]}\n" for index in np.flatnonzero(parts == part).tolist())
        outputs.write_text(folder / f"{part}.txt", "".join(lines))
