"""Gaussian process regression on descriptors of the imagery, with noise correlated in space.

The covariance is a linear plus a Matern 3/2 kernel on weighted descriptors. The noise's variance
grows with the level, and is shared among each pixel and lattices of several scales.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.optimize
import scipy.spatial

from biomass.kriging.errors import Field

_POSITION_SCALES = (4, 16, 64, 256)
# The priors' medians, for labels of variance 1: the linear and the Matern kernel's variances, the
# latter's inverse squared length, and the noise's variances, first each pixel's own.
_PRIOR_MEDIANS = np.array([0.3, 0.7, 0.25, 0.15, 0.12, 0.08, 0.04, 0.02])
_PRIOR_DOUBT = 0.6  # The standard deviation of every setting's logarithm.
_LEVEL_VARIANCE = 1.0
_NOISE_AT_ZERO = 0.2  # The noise's variance is proportional to this plus the relative level.
_MOST_LABELS_FOR_SETTINGS = 600
_MOST_CENTRES = 256  # Up to this many labels the Matern kernel is exact, and then it is Nyström's.
_MOST_NEIGHBOURS_LEFT_OUT = 32
_LABELS_A_NEIGHBOUR = 10  # Leaving out more than a tenth of the labels would test another model.


def _squared_distances(left: Any, right: Any) -> Any:
    return np.maximum((left**2).sum(1)[:, None] + (right**2).sum(1) - 2 * left @ right.T, 0)


def matern(squared_distances: Any, library: Any = np) -> Any:
    scaled = library.sqrt(3 * squared_distances)
    return (1 + scaled) * library.exp(-scaled)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The kernels' and the noise's variances, and the `weights` of the squared descriptors."""

    linear: float
    curved: float
    closeness: float
    noise: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, logarithms: np.ndarray, blurs: int) -> "Settings":
        """From departures from the prior. A descriptor's weight is its blur's times its band's."""
        own, by_blur, by_band = np.split(
            np.exp(logarithms), np.cumsum([len(_PRIOR_MEDIANS), blurs])
        )
        linear, curved, closeness, *noise = own * _PRIOR_MEDIANS
        return cls(linear, curved, closeness, np.array(noise), np.outer(by_blur, by_band).ravel())


def _noise_parts(pixels: np.ndarray, stddevs: np.ndarray) -> Iterator[np.ndarray]:
    """The covariance of each lattice's noise, less its mean over the labels.

    On a small site a coarse lattice is nearly constant. With its mean, it would take over the
    labels' level from the imagery's part, and make `stddevs` a predictor.
    """
    for scale in _POSITION_SCALES:
        field = Field.at(pixels, np.ones(len(pixels)), scale)
        covariance = field.covariances(field)
        for axis in (0, 1):
            covariance -= covariance.mean(axis=axis, keepdims=True)
        covariance *= stddevs[:, None]
        covariance *= stddevs
        yield covariance


def _fit_settings(
    x: np.ndarray, y: np.ndarray, pixels: np.ndarray, stddevs: np.ndarray, blurs: int
) -> Settings:
    """The most probable settings, given the labels."""
    parts = np.array([np.diag(stddevs**2), *_noise_parts(pixels, stddevs)])

    def loss(logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        own = Settings.of(logarithms, blurs)
        weighted = x * np.sqrt(own.weights)
        squares = own.closeness * _squared_distances(weighted, weighted)
        linear, curved = own.linear * weighted @ weighted.T, own.curved * matern(squares)
        root = scipy.linalg.cho_factor(
            _LEVEL_VARIANCE + linear + curved + np.tensordot(own.noise, parts, 1)
        )
        inverse = scipy.linalg.cho_solve(root, np.eye(len(y)))
        solved = inverse @ y
        # The loss's derivatives by each covariance, and by each squared distance.
        by_covariance = (inverse - np.outer(solved, solved)) / 2
        by_square = by_covariance * -1.5 * own.curved * np.exp(-np.sqrt(3 * squares))
        through_linear = own.linear * np.sum(weighted * (by_covariance @ weighted), axis=0)
        spread = by_square.sum(axis=1) @ weighted**2 - np.sum(
            weighted * (by_square @ weighted), axis=0
        )
        by_weight = (through_linear + 2 * own.closeness * spread).reshape(blurs, -1)
        gradient = np.concatenate(
            [
                [
                    np.vdot(by_covariance, linear),
                    np.vdot(by_covariance, curved),
                    np.vdot(by_square, squares),
                ],
                own.noise * np.tensordot(parts, by_covariance),
                by_weight.sum(axis=1),
                by_weight.sum(axis=0),
            ]
        )
        fit = y @ solved / 2 + np.log(np.diag(root[0])).sum()
        return fit + logarithms @ logarithms / (
            2 * _PRIOR_DOUBT**2
        ), gradient + logarithms / _PRIOR_DOUBT**2

    start = np.zeros(len(_PRIOR_MEDIANS) + blurs + x.shape[1] // blurs)
    best = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-5})
    return Settings.of(best.x, blurs)


@dataclasses.dataclass(frozen=True)
class Basis:
    """Features whose inner products are the kernel: a constant, the descriptors, and Matern's."""

    settings: Settings
    centres: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(cls, settings: Settings, x: np.ndarray) -> "Basis":
        centres = x[:_MOST_CENTRES] * np.sqrt(settings.closeness * settings.weights)
        values, vectors = np.linalg.eigh(matern(_squared_distances(centres, centres)))
        kept = values > 1e-4  # Smaller ones would be lost in the export's 32-bit numbers.
        return cls(settings, centres, vectors[:, kept] * np.sqrt(settings.curved / values[kept]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        own = self.settings
        near = matern(_squared_distances(x * np.sqrt(own.closeness * own.weights), self.centres))
        level = np.full((len(x), 1), np.sqrt(_LEVEL_VARIANCE))
        return np.hstack([level, x * np.sqrt(own.linear * own.weights), near @ self.whitening])


def relative_noise(levels: Any) -> Any:
    """For estimates as a share of the labels' mean, which are not negative."""
    return (_NOISE_AT_ZERO + levels) / (_NOISE_AT_ZERO + 1)


@dataclasses.dataclass(frozen=True)
class Regression:
    """The posterior, for labels that are scaled to a standard deviation of 1.

    Attributes:
        basis: The features.
        level: The labels' mean.
        weights: The features' posterior mean.
        root: Times its transpose, their posterior covariance. Its first columns matter most.
        held_out_means: The imagery's part at each label, without that label and its neighbours.
        held_out_variances: Likewise.
    """

    basis: Basis
    level: float
    weights: np.ndarray
    root: np.ndarray
    held_out_means: np.ndarray
    held_out_variances: np.ndarray


def _neighbours(pixels: np.ndarray, buffer: int) -> list[np.ndarray]:
    """Each label, and the nearest others within `buffer` pixels."""
    most = 1 + min(_MOST_NEIGHBOURS_LEFT_OUT, len(pixels) // _LABELS_A_NEIGHBOUR)
    tree = scipy.spatial.KDTree(pixels)
    nearest = tree.query(pixels, range(1, most + 1), distance_upper_bound=buffer + 0.5)[1]
    return [row[row < len(pixels)] for row in nearest]


def solve(
    x: np.ndarray, y: np.ndarray, pixels: np.ndarray, stddevs: np.ndarray, basis: Basis, buffer: int
) -> Regression:
    """The posterior under `basis`. `stddevs` scale each label's noise."""
    own, level, features = basis.settings, float(y.mean()), basis(x)
    unresolved = np.maximum(own.curved - np.sum(features[:, 1 + x.shape[1] :] ** 2, axis=1), 0)
    covariance = features @ features.T
    covariance[np.diag_indices(len(y))] += own.noise[0] * stddevs**2 + unresolved
    for variance, part in zip(own.noise[1:], _noise_parts(pixels, stddevs), strict=True):
        covariance += variance * part
    inverse = scipy.linalg.inv(covariance, overwrite_a=True, assume_a="pos")
    solved, gains = inverse @ (y - level), inverse @ features
    weights = features.T @ solved
    values, vectors = np.linalg.eigh(np.eye(len(weights)) - features.T @ gains)
    root = vectors * np.sqrt(np.maximum(values, 0))
    doubts = features @ root
    root = root @ np.linalg.eigh(doubts.T @ doubts)[1][:, ::-1]
    # Leaving labels out needs only their block of the inverse (Rasmussen and Williams 2006, 5.4.2).
    means, variances = level + features @ weights, np.sum(doubts**2, axis=1) + unresolved
    for index, rows in enumerate(_neighbours(pixels, buffer)):
        influence = gains[rows] @ features[index]
        undone = np.linalg.solve(inverse[np.ix_(rows, rows)], influence)
        means[index] -= undone @ solved[rows]
        variances[index] += undone @ influence
    return Regression(basis, level, weights, root, means, variances)


def fit(x: np.ndarray, y: np.ndarray, pixels: np.ndarray, blurs: int, buffer: int) -> Regression:
    """Fits twice, since the first fit tells the level that each label's noise depends on.

    Args:
        x: Descriptors, `[N, blurs * bands]`, whose variances add up to 1, in a random order.
        y: Labels with a standard deviation of 1.
        pixels: Their rows and columns.
        blurs: How many scales the descriptors have.
        buffer: Labels within this many pixels of a held-out one are left out with it.
    """
    some, stddevs = slice(_MOST_LABELS_FOR_SETTINGS), np.ones(len(y))
    x_some, y_some, pixels_some = x[some], y[some], pixels[some]

    def basis() -> Basis:
        centred = y_some - y_some.mean()
        return Basis.of(_fit_settings(x_some, centred, pixels_some, stddevs[some], blurs), x)

    first = solve(x_some, y_some, pixels_some, stddevs[some], basis(), 0)
    levels = np.maximum(first.level + first.basis(x) @ first.weights, 0) / y.mean()
    stddevs = np.sqrt(relative_noise(levels))
    return solve(x, y, pixels, stddevs, basis(), buffer)
