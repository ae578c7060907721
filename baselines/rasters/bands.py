"""What a model knows about its bands, and the check of new imagery against that."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from baselines.errors import UserError

_PERCENTILES = (1, 50, 99)


@dataclasses.dataclass(frozen=True)
class Band:
    """A model's input band.

    Attributes:
        name: Unique among the model's bands.
        source: The folder or product it came from.
        position: Its place among that source's bands, from 1.
        unit: Its unit, where known.
        low: The 1st percentile in training.
        median: The median in training.
        high: The 99th percentile in training.
    """

    name: str
    source: str = ""
    position: int = 0
    unit: str = ""
    low: float = 0.0
    median: float = 0.0
    high: float = 0.0


def from_card(card: dict[str, Any]) -> list[Band]:
    return [Band(**band) for band in card["bands"]]


def with_ranges(bands: Sequence[Band], pixels: np.ndarray) -> list[Band]:
    """`bands` with the ranges of valid `pixels`, `[N, bands]`."""
    ranges = np.percentile(pixels.astype(np.float64), _PERCENTILES, axis=0).T.tolist()
    return [
        dataclasses.replace(band, low=low, median=median, high=high)
        for band, (low, median, high) in zip(bands, ranges, strict=True)
    ]


def _unit_fault(known: Band, found: Band) -> bool:
    """Whether the ranges differ by more than any ground cover, cloud or lake could explain."""
    if known.high == known.low:
        return False
    size, found_size = (max(abs(band.low), abs(band.high)) for band in (known, found))
    decibels_for_linear = known.low >= 0 and found.high < 0 and found.low < -known.high
    linear_for_decibels = known.median < 0 and known.high < abs(known.median) and found.low >= 0
    too_small = 0 < found_size < size / 100 and found.high < known.median / 100
    return decibels_for_linear or linear_for_decibels or too_small or found_size > 50 * size


def compare(known: Sequence[Band], pixels: np.ndarray) -> str:
    """Refuses imagery in other units. Returns a warning if it is shifted as a whole, else ''."""
    if not len(pixels):
        return ""
    pairs = list(zip(known, with_ranges(known, pixels), strict=True))
    faults = [(band, found) for band, found in pairs if _unit_fault(band, found)]
    # Water is nearly black in a few bands, so dimness means other units only if a source shares it.
    for band, found in faults:
        kin = [other for other, _ in pairs if other.source == band.source]
        dim = 0 <= found.low <= found.high < band.median
        if not dim or 2 * sum(other in kin for other, _ in faults) > len(kin):
            raise UserError(
                f"Band {band.name} runs from {found.low:.4g} to {found.high:.4g}, but the model "
                f"learnt {band.low:.4g} to {band.high:.4g} {band.unit}".rstrip()
                + ". Convert the input to the model's units, and declare any nodata value."
            )
    return shift_warning(known, pixels)


def shift_warning(known: Sequence[Band], pixels: np.ndarray) -> str:
    """Says so if half of the pixels lie beyond nearly all of the training data in some band."""
    shifted = [
        f"{band.name} has median {found.median:.4g} against {band.low:.4g} to {band.high:.4g}"
        for band, found in zip(known, with_ranges(known, pixels), strict=True)
        if not band.low <= found.median <= band.high
    ]
    if not shifted:
        return ""
    return (
        f"Warning: the imagery is shifted as a whole from what the model learnt "
        f"({'; '.join(shifted[:3])}). Cloud, season or another processing level, such as "
        "Level-2A against top-of-atmosphere, does this. Do not rely on the result."
    )
