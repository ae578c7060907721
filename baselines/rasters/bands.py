"""What a model knows about its bands, and the check of new imagery against that."""

import dataclasses
import statistics
from collections.abc import Sequence

import numpy as np

from baselines.errors import UserError

EIGHT_BIT = "0-255"  # The unit of pictures.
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
        sensor: The family of instruments that took it, where known.
        common_name: What that sensor measures in it, such as `nir08`, where known.
        date: When it was taken, if the model keeps several dates apart.
    """

    name: str
    source: str = ""
    position: int = 0
    unit: str = ""
    low: float = 0.0
    median: float = 0.0
    high: float = 0.0
    sensor: str = ""
    common_name: str = ""
    date: str = ""

    def on_date(self, number: int, date: str) -> "Band":
        return dataclasses.replace(self, name=f"{self.name}_date{number}", date=date)

    @property
    def undated_name(self) -> str:
        return self.name.rpartition("_date")[0] if self.date else self.name


def with_ranges(bands: Sequence[Band], pixels: np.ndarray) -> list[Band]:
    """`bands` with the ranges of valid `pixels`, `[N, bands]`."""
    ranges = np.percentile(pixels.astype(np.float64), _PERCENTILES, axis=0).T.tolist()
    return [
        dataclasses.replace(band, low=low, median=median, high=high)
        for band, (low, median, high) in zip(bands, ranges, strict=True)
    ]


def _size_ratio(known: Band, found: Band) -> float:
    """How many times larger the found values are. 1 if either side says nothing."""
    size, found_size = (max(abs(band.low), abs(band.high)) for band in (known, found))
    return found_size / size if known.high > known.low and found_size else 1.0


def _in_other_units(known: Band, found: Band, typical_ratio: float) -> bool:
    """Whether the ranges differ by more than any ground cover could explain.

    Water is nearly black in some bands and cirrus very bright in one, so a moderate difference
    counts only if it is also the `typical_ratio` among the bands of that source.
    """
    ratio = _size_ratio(known, found)
    decibels_for_linear = 0 <= known.low < known.high and found.high < 0 and found.low < -known.high
    linear_for_decibels = known.median < -5 and found.low >= 0 and found.median < 1
    whole = float(found.median).is_integer()
    alone = ratio > 1000 or (ratio < 1e-3 and not whole)
    dark_water = whole and found.median >= known.low
    together = min(ratio, typical_ratio) > 50 or (
        max(ratio, typical_ratio) < 0.01 and not dark_water
    )
    return decibels_for_linear or linear_for_decibels or alone or together


def compare(known: Sequence[Band], pixels: np.ndarray) -> str:
    """Refuses imagery in other units. Returns a warning if it is shifted as a whole, else ''."""
    if not len(pixels):
        return ""
    pairs = list(zip(known, with_ranges(known, pixels), strict=True))
    for band, found in pairs:
        ratios = [_size_ratio(*pair) for pair in pairs if pair[0].source == band.source]
        if _in_other_units(band, found, statistics.geometric_mean(ratios)):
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
