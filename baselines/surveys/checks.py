"""Whether a sample could have been drawn as its design says."""

import numpy as np

from baselines.surveys.estimators import Design, plain_mean

# Chance takes a mean this many standard errors from the truth about once in 15,000 samples.
_MOST_STANDARD_ERRORS = 4.0
# A large sample also shows small gaps, which a model-assisted estimate corrects.
_LEAST_STANDARD_DEVIATIONS = 0.25


def is_beyond_chance(design: Design, sampled: np.ndarray, whole: np.ndarray) -> bool:
    """Whether the mean of something known everywhere is beyond what chance gives a sample.

    Args:
        design: The sample's.
        sampled: The values at its units.
        whole: The values at many places, evenly spread.
    """
    estimate, variance = plain_mean(design, sampled), float(np.var(whole))
    # A bad sample may be all alike, so its own variance cannot be the only measure of chance.
    chance = max(estimate.variance, variance / design.effective_size) + variance / len(whole)
    gap = estimate.value - np.mean(whole)
    return bool(variance and gap**2 > _MOST_STANDARD_ERRORS**2 * chance)


def is_unlike(design: Design, sampled: np.ndarray, whole: np.ndarray) -> bool:
    """Whether the gap is beyond chance, and large too."""
    gap = abs(design.weights @ sampled - np.mean(whole))
    large = bool(gap > _LEAST_STANDARD_DEVIATIONS * np.std(whole))
    return large and is_beyond_chance(design, sampled, whole)
