"""How far errors reach, from scattered labels: a prior on each scale, which the labels update."""

import numpy as np
import scipy.linalg
import scipy.special
import scipy.stats

from biomass.kriging.errors import Errors

_CANDIDATES = 256
_LABELS_IN_A_GROUP, _MOST_GROUPS = 150, 10


def _groups(pixels: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    """Groups of neighbours. Pairs across groups are far apart, and say little."""
    if len(rows) <= _LABELS_IN_A_GROUP:
        return [rows]
    rows = rows[np.argsort(pixels[rows, np.argmax(np.ptp(pixels[rows], axis=0))], kind="stable")]
    return [group for half in np.array_split(rows, 2) for group in _groups(pixels, half)]


def _log_likelihoods(errors: Errors, residuals: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    parts = [np.diag(errors.private[:, 0]), *(f.covariances(f) for f in errors.fields)]
    covariances = np.tensordot(candidates, parts, 1) + errors.common @ errors.common.T
    roots = np.linalg.cholesky(covariances)
    whitened = [
        scipy.linalg.solve_triangular(root, residuals, lower=True, check_finite=False)
        for root in roots
    ]
    volumes = np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)
    return np.asarray(-np.sum(np.square(whitened), axis=1) / 2 - volumes)


def updated(
    errors: Errors, pixels: np.ndarray, residuals: np.ndarray, prior: np.ndarray, doubt: float
) -> np.ndarray:
    """The posterior mean of the factors on the components' variances.

    The mean, unlike the most likely value, stays near the prior on a scale that the labels cannot
    see, and an error's variance under it includes the doubt that remains.

    Args:
        errors: Of the labelled pixels.
        pixels: Their rows and columns.
        residuals: The labels less their estimates.
        prior: The factors' prior means.
        doubt: The standard deviation of each factor's logarithm, and of one on them all.
    """
    even = scipy.stats.qmc.Sobol(len(prior) + 1, rng=0).random(_CANDIDATES)
    normal = doubt * scipy.stats.norm.ppf(even)
    candidates = np.exp(normal[:, 1:] + normal[:, :1])
    candidates *= prior / candidates.mean(axis=0)
    groups = _groups(pixels, np.arange(len(pixels)))
    chosen = groups[:: -(-len(groups) // _MOST_GROUPS)]
    scores = sum(_log_likelihoods(errors[rows], residuals[rows], candidates) for rows in chosen)
    return np.asarray(scipy.special.softmax(scores) @ candidates)
