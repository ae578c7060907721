"""Splits labelled ground into training, validation and testing."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from baselines.rasters.grid import grown, overlap, relative

PARTS = ("training", "validation", "testing")
FEWEST_LABELS = {"training": 15, "validation": 5, "testing": 1}
# Neighbours in this order are neighbours on the ground, so each part samples two areas.
_PARTS_OF_BLOCKS = (
    "training", "testing", "training", "validation", "training",
    "training", "validation", "training", "testing", "training",
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Block:
    window: Window
    part: str


def _bisect(places: np.ndarray, spans: list[tuple[int, int]], count: int) -> list[Window]:
    if count == 1 or len(places) < 2:
        return [Window.from_slices(*spans)]
    axis, first = int(np.argmax(np.ptp(places, axis=0))), count // 2
    cut = max(int(np.quantile(places[:, axis], first / count)), int(places[:, axis].min())) + 1
    before, after = list(spans), list(spans)
    before[axis], after[axis] = (spans[axis][0], cut), (cut, spans[axis][1])
    inside = places[:, axis] < cut
    return _bisect(places[inside], before, first) + _bisect(places[~inside], after, count - first)


def split_site(places: np.ndarray, shape: tuple[int, ...]) -> list[Block]:
    """Ten rectangles with about equally many of the labelled `places`, shared out 6:2:2."""
    windows = _bisect(places, [(0, side) for side in shape], len(_PARTS_OF_BLOCKS))
    return [Block(window, part) for window, part in zip(windows, _PARTS_OF_BLOCKS, strict=False)]


def split_sites(count: int, seed: int) -> list[str]:
    """A part for each of three or more sites."""
    fifth = max(1, round(count / 5))
    parts = ["testing"] * fifth + ["validation"] * fifth + ["training"] * (count - 2 * fifth)
    return [parts[index] for index in np.random.default_rng(seed).permutation(count)]


def blank_buffers(label: np.ndarray, blocks: Sequence[Block], buffer: int) -> None:
    """Removes labels within `buffer` pixels of a block of a later part. Testing keeps them all."""
    for block in blocks:
        own = label[block.window.toslices()]
        for other in blocks:
            if PARTS.index(other.part) > PARTS.index(block.part):
                near = grown(other.window, buffer)
                own[overlap(relative(near, block.window), own.shape)[0]] = np.nan
