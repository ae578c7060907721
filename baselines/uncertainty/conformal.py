"""Split-conformal thresholds."""

import math

import numpy as np


def threshold(scores: np.ndarray, rate: float, units: int | None = None) -> tuple[float, float]:
    """A value that a new, exchangeable score exceeds with probability at most `rate`.

    Returns the value and the rate that it guarantees. With too few scores for `rate`, that is
    their maximum and `1 / (n + 1)`. Scores that come in correlated `units` count as only that many
    (Lee, Barber and Willett 2023), which is exact if the units are of one size.
    """
    count, units = len(scores), units or len(scores)
    rank = min(count, math.ceil(count / units * (units + 1) * (1 - rate) - 1e-9))
    return float(np.sort(scores)[rank - 1]), max(rate, 1 / (units + 1))
