"""Puts one date's imagery on another's brightness, by the ground that did not change."""

import dataclasses

import numpy as np
import scipy.special

_FEWEST_PLACES = 60
_CORE_SHARE = 0.3  # So much of the ground must be unchanged.
_CORE_ROUNDS, _WIDENING_ROUNDS = 10, 15
_SURE_LEVEL, _WIDE_LEVEL = 0.75, 0.975
_MOST_DRIFT = 0.4  # Standard deviations of a band's noise.
# Ground that kept its cover also keeps its pattern, in at least a third of the bands.
_LEAST_CORRELATION, _AGREEING_SHARE = 0.6, 1 / 3
_RIDGE = 1e-6  # For bands that are the same at both dates, such as terrain.


@dataclasses.dataclass(frozen=True)
class Brightness:
    """A gain and an offset for each band. `trusted` says that unchanged ground was found."""

    gains: np.ndarray
    offsets: np.ndarray
    trusted: bool = False

    @classmethod
    def unchanged(cls, bands: int) -> "Brightness":
        return cls(np.ones(bands), np.zeros(bands))

    @classmethod
    def of_moments(cls, reference: np.ndarray, other: np.ndarray) -> "Brightness":
        """Unlike a regression, this keeps the contrast when both dates are noisy."""
        ours, theirs = reference.std(axis=0), other.std(axis=0)
        gains = np.divide(ours, theirs, np.ones_like(ours), where=ours * theirs > 0)
        return cls(gains, reference.mean(axis=0) - gains * other.mean(axis=0))

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return np.asarray(image * self.gains.astype(image.dtype) + self.offsets.astype(image.dtype))


def _gaps(reference: np.ndarray, other: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """What is left of each place's difference when the `kept` ones are matched."""
    gaps = Brightness.of_moments(reference[kept], other[kept])(other) - reference
    return np.asarray(gaps / np.maximum(reference.std(axis=0), 1e-12))


def _distances(
    reference: np.ndarray, other: np.ndarray, kept: np.ndarray
) -> tuple[np.ndarray, float]:
    """Squared Mahalanobis distances from no change, and the log volume of the `kept` places'."""
    gaps = _gaps(reference, other, kept)
    covariance = gaps[kept].T @ gaps[kept] / kept.sum() + _RIDGE * np.eye(gaps.shape[1])
    squared = np.sum(gaps @ np.linalg.inv(covariance) * gaps, axis=1)
    return squared, float(np.linalg.slogdet(covariance)[1])


def _widened(
    reference: np.ndarray, other: np.ndarray, kept: np.ndarray, level: float
) -> np.ndarray:
    """Grows `kept` until it holds this share of the unchanged ground."""
    bands = reference.shape[1]
    limit = scipy.special.chdtri(bands, 1 - level)
    limit *= level / scipy.special.chdtr(bands + 2, limit)  # The kept places vary less than all.
    for _ in range(_WIDENING_ROUNDS):
        kept = _distances(reference, other, kept)[0] <= limit
    return kept


def _core(reference: np.ndarray, other: np.ndarray, kept: np.ndarray) -> tuple[float, np.ndarray]:
    """Concentrates `kept` on the places that agree best (Rousseeuw and Van Driessen 1999)."""
    for _ in range(_CORE_ROUNDS):
        squared, volume = _distances(reference, other, kept)
        kept = squared <= np.quantile(squared, _CORE_SHARE)
    return volume, kept


def _unchanged(reference: np.ndarray, other: np.ndarray) -> np.ndarray:
    plain = np.sum(((other - reference) / np.maximum(reference.std(axis=0), 1e-12)) ** 2, axis=1)
    starts = [plain <= np.quantile(plain, _CORE_SHARE), np.ones(len(plain), bool)]
    kept = min((_core(reference, other, start) for start in starts), key=lambda found: found[0])[1]
    sure = _widened(reference, other, kept, _SURE_LEVEL)
    # More kinds of ground fix the gains better, unless slight changes draw the fit away.
    most = _widened(reference, other, sure, _WIDE_LEVEL)
    gaps = _gaps(reference, other, most)[sure]
    drifted = np.abs(gaps.mean(axis=0)) > _MOST_DRIFT * gaps.std(axis=0) + _RIDGE
    return sure if drifted.any() else most


def fit(reference: np.ndarray, other: np.ndarray) -> Brightness:
    """What turns `other` into `reference`. Both are `[N, bands]`, of the same places."""
    if len(reference) < _FEWEST_PLACES:
        return Brightness.unchanged(reference.shape[1])
    reference, other = reference.astype(float), other.astype(float)
    kept = _unchanged(reference, other)
    ours, theirs = reference[kept], other[kept]
    found = Brightness.of_moments(ours, theirs)
    variances = ours.var(axis=0)
    unexplained = (found(theirs) - ours).var(axis=0)
    agreeing = unexplained < 2 * (1 - _LEAST_CORRELATION) * variances
    trusted = agreeing.any() and agreeing.sum() >= _AGREEING_SHARE * np.count_nonzero(variances)
    return dataclasses.replace(found, trusted=bool(trusted))
