"""Whether a sample could have been drawn as its design says."""

import numpy as np

from baselines.surveys.estimators import Design, plain_mean

# Chance takes a mean this many standard errors from the truth about once in 15,000 samples.
_MOST_STANDARD_ERRORS = 4.0
# A large sample also shows harmless gaps, such as plots that were left out on open water.
_LEAST_STANDARD_DEVIATIONS = 0.25


def is_unlike(design: Design, sampled: np.ndarray, whole: np.ndarray) -> bool:
    """Whether the mean of something known everywhere is beyond what chance gives a sample.

    Args:
        design: The sample's.
        sampled: The values at its units.
        whole: The values at many places, evenly spread.
    """
    estimate, variance = plain_mean(design, sampled), float(np.var(whole))
    # A bad sample may be all alike, so its own variance cannot be the only measure of chance.
    chance = max(estimate.variance, variance / design.effective_size) + variance / len(whole)
    allowed = max(_MOST_STANDARD_ERRORS**2 * chance, _LEAST_STANDARD_DEVIATIONS**2 * variance)
    return bool(variance and (estimate.value - np.mean(whole)) ** 2 > allowed)
