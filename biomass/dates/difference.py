"""The map of change, and its errors."""

import dataclasses

import numpy as np
from rasterio.windows import Window

from baselines.rasters.brightness import Brightness
from baselines.rasters.grid import grown, pixels_in
from biomass.dates import persistence
from biomass.dates.pair import Pair
from biomass.dates.persistence import Persistence
from biomass.inventory.exported import BiomassExport
from biomass.kriging.moments import PRIOR_SHARES, SCALES, SCORES, Moments

_LEAST_STDDEV = 5.0  # Tonnes a hectare. Bare ground's tiny errors must not make noise a surprise.
# Growth that the imagery misses varies from place to place by this share of its regional size.
_GROWTH_SPREAD = 0.6
_FULLY_GROWING = 50.0  # Tonnes a hectare. Ground with less has less growth to hide.
_LEAST_GROWING = 0.2
_MISSED_LOSS = 0.1  # Of the stock. Heavy forest hides a thinning, so a plan must visit it too.


@dataclasses.dataclass(frozen=True)
class ChangeMoments(Moments):
    """`denoised`, `[N, 2]`, is the guide: the change where it stands out, and otherwise 0."""

    denoised: np.ndarray

    def guide(self) -> np.ndarray:
        return self.denoised


@dataclasses.dataclass(frozen=True)
class Dates:
    """A model's two maps of `window`, in tonnes a hectare."""

    window: Window
    before: Moments
    after: Moments

    @property
    def change(self) -> np.ndarray:
        return np.asarray(self.after.mean - self.before.mean)

    @property
    def independent(self) -> np.ndarray:
        """`[N, SCALES]`, the variances of the change if no local error lasted."""
        return np.asarray((self.before.loadings**2 + self.after.loadings**2)[:, : len(SCALES)])

    @property
    def unit_variance(self) -> np.ndarray:
        return np.asarray(self.independent.sum(axis=1) + _LEAST_STDDEV**2)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        """`[N]` tonnes a hectare, as a plane in the unit that `Persistence` uses."""
        shape = self.window.height, self.window.width
        return np.asarray(values / np.sqrt(self.unit_variance)).reshape(shape)


@dataclasses.dataclass(frozen=True)
class Difference:
    """After less before, in tonnes a hectare.

    Attributes:
        model: Maps both dates.
        pair: The imagery.
        brightness: Is applied to the second date.
        persistence: Of the model's errors.
        growth: The standard deviation of a change that the whole forest shares, and that the
            imagery does not show.
    """

    model: BiomassExport
    pair: Pair
    brightness: Brightness
    persistence: Persistence = dataclasses.field(default_factory=lambda: Persistence(np.inf))
    growth: float = 0.0

    def dates(self, window: Window) -> Dates:
        reads = self.pair.before.read, lambda part: self.brightness(self.pair.after.read(part))
        found = (self.model.moments(read, window) for read in reads)
        return Dates(window, *(each.times(self.model.tonnes_per_hectare) for each in found))

    def moments(self, window: Window) -> ChangeMoments:
        outer = grown(window, persistence.MARGIN)
        dates = self.dates(outer)
        before, after, change = dates.before, dates.after, dates.change
        surprise = self.persistence.surprise(dates.standardised(change)).ravel()
        disturbed = persistence.disturbance(surprise)[:, None]
        renewed = dates.independent
        if self.persistence.renewed is not None:
            calm = dates.unit_variance[:, None] * self.persistence.renewed
            renewed = calm + disturbed * np.maximum(renewed - calm, 0)
        growing = np.clip(np.fmin(before.mean, after.mean) / _FULLY_GROWING, _LEAST_GROWING, 1)
        growth = self.growth * growing[:, None]
        uneven = (_GROWTH_SPREAD * growth) ** 2 * PRIOR_SHARES[: len(SCALES)]
        loadings = np.hstack([np.sqrt(renewed + uneven), growth])
        # The region's bias and the model's own are the same at both dates.
        regional = after.loadings[:, -1:] - before.loadings[:, -1:]
        factors = np.hstack([regional, after.factors - before.factors])
        stddev = np.sqrt(np.sum(loadings**2, axis=1) + np.sum(factors**2, axis=1))
        inside = (pixels_in(window) - (outer.row_off, outer.col_off)) @ [outer.width, 1]
        return ChangeMoments(
            change,
            loadings,
            factors,
            change[:, None] + stddev[:, None] * SCORES,
            np.maximum(before.novelty, after.novelty),
            _guide(dates, surprise, uneven.sum(axis=1)),
        )[inside]

    def identity(self) -> object:
        fitted = self.brightness.gains, self.brightness.offsets, self.persistence.renewed
        scenes = self.pair.before.identity(), self.pair.after.identity()
        numbers = (
            [np.asarray(each).tolist() for each in fitted],
            self.persistence.noise,
            self.growth,
        )
        return self.model.identity(), scenes, numbers


def _guide(dates: Dates, surprise: np.ndarray, uneven_growth: np.ndarray) -> np.ndarray:
    hint_of_loss = np.clip(-surprise / persistence.DISTURBED, 0, 1)
    missed = (_MISSED_LOSS * dates.before.mean) ** 2
    variance = uneven_growth + missed + hint_of_loss**2 * dates.unit_variance
    return np.column_stack([persistence.disturbance(surprise) * dates.change, variance])
