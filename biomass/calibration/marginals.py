"""Recalibrates each pixel's distribution, by reading its quantiles at other normal scores."""

from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from baselines.backend import tf
from biomass.calibration import forecast
from biomass.kriging.moments import LEVELS, MEDIAN, SCORES

_FEWEST_BEYOND_A_LEVEL = 30
_MOST_SCORE = 4.5  # Further out, a label says only that the forecast is far too narrow.
_PLUS_ONE, _MINUS_ONE = MEDIAN + 2, MEDIAN - 2  # The places of the scores 1 and -1.
# Shift and scale are fitted repeatedly, since a collapsed model's labels start off the scale.
_ROUNDS_FOR_SHIFT_AND_SCALE, _ROUNDS_FOR_SHAPE = 6, 3
_FEWEST_LEVELS_FOR_SHAPE = 3
_MOST_NARROWING_IN_A_ROUND = 0.25
# A normal fitted to n labels must be about sqrt(1 + 3 / n) wider, for its unsure mean and spread.
_FITTING_ALLOWANCE = 3
# A member further than this many standard deviations from the others counts as only that far.
_MOST_DISSENT = 2.0
_LEAST_VARIANCE_KEPT = 0.6  # When members' disagreement is taken out of their own spread.


def warp(quantiles: Any, scores: Any) -> Any:
    """Reading all pixels at the same scores is one linear map."""
    identity = np.eye(len(SCORES), dtype=np.float32)
    matrix = forecast.at_scores(
        identity, tf.tile(tf.cast(scores, tf.float32)[None], (len(SCORES), 1))
    )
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


def allow_for_mixing(scores: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Narrows `scores` that were fitted to single members, for use in their mixture.

    A member's held-out error includes its own distance from the consensus. The ensemble's error
    does not, and yet mixing adds that variance to the forecast. So it comes off twice.
    `quantiles`, `[members, N, 13]`, are every member's at `scores`.
    """
    consensus = quantiles[..., MEDIAN].mean(axis=0)
    dissent = scores_of(quantiles, consensus)[:, consensus > 0].clip(-_MOST_DISSENT, _MOST_DISSENT)
    between = np.sum(dissent**2) / max(dissent.size, 1)
    return stretched(scores, np.sqrt(max(1 - 2 * between, _LEAST_VARIANCE_KEPT)))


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
    reach = float(scores[-1] - scores[0]) / 4  # One and a half standard deviations.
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
    allowance = np.sqrt(1 + _FITTING_ALLOWANCE / len(truth))
    for step in range(_ROUNDS_FOR_SHIFT_AND_SCALE + _ROUNDS_FOR_SHAPE):
        found = label_scores(warp(quantiles, scores).numpy(), truth, ties)
        wanted = found.mean() + SCORES * max(found.std(), _MOST_NARROWING_IN_A_ROUND) * allowance
        if step >= _ROUNDS_FOR_SHIFT_AND_SCALE and supported.sum() >= _FEWEST_LEVELS_FOR_SHAPE:
            residual = np.quantile(found, LEVELS[supported]) - wanted[supported]
            wanted += np.interp(SCORES, SCORES[supported], residual)
        scores = forecast.at_scores(scores[None], wanted.astype(np.float32)[None]).numpy()[0]
    # A bias that the regions do not agree on belongs to them, not to the model. On new ground it
    # is as likely to be reversed, so it widens the distribution instead of moving it.
    slope = (scores[_PLUS_ONE] - scores[_MINUS_ONE]) / 2
    shift = float(scores[MEDIAN])
    local = shift * _disputed_share(shift, slope * found, region)
    widening = np.sqrt(1 + (local / slope) ** 2)
    return np.asarray((scores - shift) * widening + shift - local, np.float32)
