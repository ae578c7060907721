"""Split-conformal thresholds."""

import math

import numpy as np


def threshold(scores: np.ndarray, rate: float) -> tuple[float, float]:
    """A value that a new, exchangeable score exceeds with probability at most `rate`.

    Returns the value and the rate that it guarantees. With too few scores for `rate`, that is
    their maximum and `1 / (n + 1)`.
    """
    count = len(scores)
    rank = min(count, math.ceil((count + 1) * (1 - rate) - 1e-9))
    return float(np.sort(scores)[rank - 1]), max(rate, 1 / (count + 1))
