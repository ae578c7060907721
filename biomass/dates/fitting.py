"""Learns what the difference of two dates needs, from their imagery and any repeat lidar."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.metrics.regression import block_sums
from baselines.rasters import brightness
from baselines.rasters.brightness import Brightness
from baselines.rasters.grid import pixels_in
from biomass.dates.difference import Dates, Difference
from biomass.dates.pair import Pair
from biomass.dates.persistence import Persistence
from biomass.inventory.exported import BiomassExport
from biomass.kriging.conditioning import Observations
from biomass.kriging.moments import Moments

# Tonnes a hectare a year, as a standard deviation. Most closed forest gains 1 to 5.
UNSEEN_GROWTH = 3.0
ASSUMED_YEARS = 5.0
_BLOCK = 4  # Pixels a side. Their mean has little speckle.
# What brightness seems to add may be real. This share of it counts as a standard deviation, up to
# a multiple of the usual growth.
_REAL_SHARE, _MOST_GROWTH = 0.6, 2.0
_WINDOWS_FOR_EFFECT = 4
_LIDAR_PIXELS = 1000


@dataclasses.dataclass(frozen=True)
class Fit:
    """The `difference`, and what a report says of it.

    Attributes:
        difference: The map.
        matched: Whether the second date was put on the first's brightness.
        effect: The mean change that brightness makes, or would make, in tonnes a hectare.
        correlations: Between the dates' errors on undisturbed ground, for each of the `SCALES`.
        lidar: A sample of the repeat lidar, if there is any.
    """

    difference: Difference
    matched: bool
    effect: float
    correlations: np.ndarray | None
    lidar: Observations | None


def _brightness(pair: Pair, windows: Sequence[Window]) -> Brightness:
    def blocks(window: Window) -> np.ndarray:
        both = np.stack([pair.before.read(window), pair.after.read(window)], axis=2)
        sums, counts = (block_sums(values, _BLOCK) for values in (both, np.ones(both.shape[:2])))
        return np.asarray(sums / counts[..., None, None])[np.isfinite(sums).all(axis=(2, 3))]

    return brightness.fit(*np.concatenate(list(map(blocks, windows))).swapaxes(0, 1))


def _effect(plain: Difference, other: Brightness, windows: Sequence[Window]) -> float:
    def mean(read: Callable[[Window], np.ndarray]) -> float:
        found = [plain.model.moments(read, window).mean for window in windows]
        return float(np.nanmean(np.concatenate(found))) * plain.model.tonnes_per_hectare

    return mean(plain.pair.after.read) - mean(lambda window: other(plain.pair.after.read(window)))


def _correlations(seen: Sequence[Dates], found: Persistence) -> np.ndarray | None:
    if found.renewed is None:
        return None
    by_pixel = [each.independent / each.unit_variance[:, None] for each in seen]
    shares = np.nanmean(np.concatenate(by_pixel), axis=0)
    # Of the errors of ever larger areas, in which the finer scales have averaged out.
    renewed, whole = (np.cumsum(each[::-1])[::-1] for each in (found.renewed, shares))
    return np.asarray(np.clip(1 - renewed / np.maximum(whole, 1e-12), 0, 1))


def _with_lidar(
    difference: Difference, lidar: Callable[[Window], np.ndarray]
) -> tuple[Difference, Observations]:
    if not (windows := difference.pair.windows(lidar)):
        raise UserError("The two lidar rasters and the imagery share no pixel. Check their CRS.")
    seen, measured = list(map(difference.dates, windows)), [lidar(w).ravel() for w in windows]
    found = difference.persistence.fitted_to(
        [each.standardised(each.change) for each in seen],
        [each.standardised(own - each.change) for each, own in zip(seen, measured, strict=True)],
    )
    if found.renewed is not None:
        difference = dataclasses.replace(difference, persistence=found)
    moments = Moments.joined([difference.moments(window) for window in windows])
    residuals = np.concatenate(measured) - moments.mean
    every = Observations(np.concatenate(list(map(pixels_in, windows))), residuals, moments)
    valid = np.flatnonzero(np.isfinite(residuals))
    return difference, every[np.random.default_rng(0).permutation(valid)[:_LIDAR_PIXELS]]


def fit(
    model: BiomassExport,
    pair: Pair,
    match_brightness: bool = True,
    lidar: Callable[[Window], np.ndarray] | None = None,
) -> Fit:
    """`lidar` reads the measured change of any window, as `[H, W, 1]`."""
    if not (windows := pair.windows()):
        raise UserError("No pixel is clear at both dates. Give imagery of one place.")
    plain = Difference(model, pair, Brightness.unchanged(len(model.bands)))
    found = _brightness(pair, windows)
    matched = match_brightness and found.trusted
    effect = _effect(plain, found, windows[:_WINDOWS_FOR_EFFECT]) if match_brightness else 0.0
    usual = UNSEEN_GROWTH * max(pair.years or ASSUMED_YEARS, 1)
    growth = float(np.clip(_REAL_SHARE * abs(effect), usual, _MOST_GROWTH * usual))
    difference = dataclasses.replace(plain, brightness=found) if matched else plain
    seen = list(map(difference.dates, windows))
    lasting = Persistence.of([each.standardised(each.change) for each in seen])
    if not found.trusted:
        lasting = dataclasses.replace(lasting, renewed=None)
    difference = dataclasses.replace(difference, persistence=lasting, growth=growth)
    difference, sample = _with_lidar(difference, lidar) if lidar else (difference, None)
    return Fit(difference, matched, effect, _correlations(seen, difference.persistence), sample)
