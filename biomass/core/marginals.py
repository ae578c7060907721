"""Recalibrates each pixel's distribution, by reading its quantiles at other normal scores."""

from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from baselines.backend import tf
from biomass.core import forecast
from biomass.core.forecast import LEVELS, SCORES

MEDIAN = len(SCORES) // 2
_FEWEST_BEYOND_A_LEVEL = 30
_MOST_SCORE = 4.5


def warp(quantiles: Any, scores: np.ndarray) -> Any:
    """Reading all pixels at the same scores is one linear map."""
    identity = np.eye(len(SCORES), dtype=np.float32)
    matrix = forecast.at_scores(identity, np.tile(np.float32(scores), (len(SCORES), 1)))
    return tf.tensordot(quantiles, matrix, 1)


def stretched(scores: np.ndarray, factor: float) -> np.ndarray:
    return np.asarray(forecast.at_scores(scores[None], np.float32(factor) * SCORES[None])[0])


def scores_of(quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The inverse of `forecast.at_scores`, for one value a pixel."""
    segment = (np.sum(quantiles <= truth[..., None], axis=-1) - 1).clip(0, len(SCORES) - 2)
    below, above = (
        np.take_along_axis(quantiles, segment[..., None] + i, -1)[..., 0] for i in (0, 1)
    )
    step = SCORES[1] - SCORES[0]
    return np.asarray(SCORES[segment] + step * (truth - below) / np.maximum(above - below, 1e-9))


def label_scores(quantiles: np.ndarray, truth: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Labels as normal scores under the members' mixture, `[members, N, 13]`.

    `ties` holds uniform numbers that spread labels of 0 over the probability of 0.
    """
    level = scipy.special.ndtr(scores_of(quantiles, truth)).mean(axis=0, dtype=np.float64)
    level = np.where(truth > 0, level, level * ties)
    return np.asarray(scipy.special.ndtri(level).clip(-_MOST_SCORE, _MOST_SCORE))


def _disputed_share(bias: float, errors: np.ndarray, region: np.ndarray) -> float:
    """How much of `bias` the disagreement among the regions' mean errors could explain."""
    means = [errors[region == index].mean() for index in np.unique(region)]
    doubt = np.var(means, ddof=1) / len(means) if len(means) > 1 else np.inf
    return float(min(1.0, doubt / max(bias**2, 1e-12)))


def keep_the_mean(
    scores: np.ndarray, quantiles: np.ndarray, truth: np.ndarray, region: np.ndarray
) -> np.ndarray:
    """Shifts `scores` so that the mean moves only by a bias on which the regions agree.

    Reshaping a skewed distribution moves its mean, and every total would inherit that error.
    """

    def means(at: np.ndarray) -> np.ndarray:
        return np.asarray(forecast.mean_of(warp(quantiles, at))).mean(axis=0, dtype=np.float64)

    raw = means(SCORES)
    bias = float(np.mean(truth - raw))
    wanted = raw.mean() + bias * (1 - _disputed_share(bias, truth - raw, region))
    reach = float(scores[-1] - scores[0]) / 4
    best = scipy.optimize.minimize_scalar(
        lambda shift: abs(means(scores + shift).mean() - wanted),
        bounds=(-reach, reach),
        options={"xatol": 1e-3},
    )
    return np.asarray(scores + best.x, np.float32)


def fit(quantiles: np.ndarray, truth: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The scores at which to read raw quantiles so that labels fall evenly among them."""
    ties = np.random.default_rng(0).random(len(truth))
    supported = np.minimum(LEVELS, 1 - LEVELS) * len(truth) >= _FEWEST_BEYOND_A_LEVEL
    scores = SCORES
    # Shift and scale come first, repeatedly, since a collapsed model's labels start off the scale.
    for step in range(9):
        found = label_scores(warp(quantiles, scores).numpy(), truth, ties)
        wanted = found.mean() + SCORES * max(found.std(), 0.25) * np.sqrt(1 + 3 / len(truth))
        if step >= 6 and supported.sum() >= 3:
            residual = np.quantile(found, LEVELS[supported]) - wanted[supported]
            wanted += np.interp(SCORES, SCORES[supported], residual)
        scores = forecast.at_scores(scores[None], wanted.astype(np.float32)[None]).numpy()[0]
    # A bias that the regions do not agree on belongs to them, not to the model. On new ground it
    # is as likely to be reversed, so it widens the distribution instead of moving it.
    slope = (scores[8] - scores[4]) / (SCORES[8] - SCORES[4])
    shift = float(scores[MEDIAN])
    local = shift * _disputed_share(shift, slope * found, region)
    widening = np.sqrt(1 + (local / slope) ** 2)
    return np.asarray((scores - shift) * widening + shift - local, np.float32)
