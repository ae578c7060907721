"""How much of the model's error is new at a second date, scale by scale."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.ndimage
import scipy.optimize
import scipy.special

from biomass.kriging.errors import Field
from biomass.kriging.moments import SCALES

_NEIGHBOURHOOD = 5  # Pixels a side, over which a change is judged.
MARGIN = _NEIGHBOURHOOD // 2
# Ground counts as undisturbed up to so many standard deviations of noise, and wholly as disturbed
# from the second number on.
_UNDISTURBED, DISTURBED = 2.0, 3.5
_LEAST_NOISE = 0.05
_LAGS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_FEWEST_PAIRS = 500


def smoothed(plane: np.ndarray) -> np.ndarray:
    """The mean of each pixel's neighbourhood, without its NaNs."""
    valid = np.isfinite(plane)
    sums, counts = (
        scipy.ndimage.uniform_filter(values, _NEIGHBOURHOOD, mode="constant")
        for values in (np.where(valid, plane, 0.0).astype(float), 1.0 * valid)
    )
    return np.where(valid, sums / np.maximum(counts, 1e-9), np.nan)


def disturbance(surprise: np.ndarray) -> np.ndarray:
    """From 0, where noise explains a difference, to 1, where the ground has changed."""
    return np.asarray(np.clip((abs(surprise) - _UNDISTURBED) / (DISTURBED - _UNDISTURBED), 0, 1))


def _correlations(scale: int) -> np.ndarray:
    """Of a noise field, between pixels that lie each of `_LAGS` apart on an axis."""
    if scale == 1:
        return np.zeros(len(_LAGS))
    columns = np.arange(scale + max(_LAGS))
    row = Field.at(np.column_stack([0 * columns, columns]), np.ones(len(columns)), scale)
    return np.array([np.diagonal(row.covariances(row), lag)[:scale].mean() for lag in _LAGS])


def _variances(planes: Sequence[np.ndarray]) -> np.ndarray | None:
    """Of each of the noise fields that the planes are a sum of, by their variogram."""
    halves, pairs = np.zeros(len(_LAGS)), np.zeros(len(_LAGS))
    for plane in (*planes, *(plane.T for plane in planes)):
        for index, lag in enumerate(_LAGS):
            gaps = plane[lag:] - plane[:-lag]
            halves[index] += np.nansum(gaps**2) / 2
            pairs[index] += np.isfinite(gaps).sum()
    seen = pairs >= _FEWEST_PAIRS
    if not seen[_LAGS.index(SCALES[-2])]:
        return None
    model = 1 - np.column_stack([_correlations(scale) for scale in SCALES])
    return np.asarray(scipy.optimize.nnls(model[seen], halves[seen] / pairs[seen])[0])


@dataclasses.dataclass(frozen=True)
class Persistence:
    """Differences here are in standard deviations of two independent dates' local errors.

    Attributes:
        noise: The standard deviation of a neighbourhood's mean difference on undisturbed ground.
        renewed: The variance of the difference's error there, on each of the `SCALES`. None
            if there was too little such ground to tell.
    """

    noise: float
    renewed: np.ndarray | None = None

    @classmethod
    def of(cls, differences: Sequence[np.ndarray]) -> "Persistence":
        """From planes of the two maps' difference. Where nothing happened, all of it is error."""
        means = np.concatenate([smoothed(plane).ravel() for plane in differences])
        # Harvests widen one side of the distribution and planting the other, but seldom both.
        sides = [side for side in (means[means >= 0], -means[means <= 0]) if len(side)]
        noise = min(map(np.median, sides)) / scipy.special.ndtri(0.75)
        return cls(max(float(noise), _LEAST_NOISE)).fitted_to(differences, differences)

    def fitted_to(
        self, differences: Sequence[np.ndarray], errors: Sequence[np.ndarray]
    ) -> "Persistence":
        """With the variances that `errors` have where `differences` show no disturbance."""
        pairs = zip(differences, errors, strict=True)
        calm = [np.where(disturbance(self.surprise(own)) < 0.5, x, np.nan) for own, x in pairs]
        return dataclasses.replace(self, renewed=_variances(calm))

    def surprise(self, difference: np.ndarray) -> np.ndarray:
        """Each neighbourhood's mean of the plane, in standard deviations of the noise."""
        return smoothed(difference) / self.noise
