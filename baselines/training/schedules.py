"""Learning-rate schedules, as functions from the step to a share of the peak rate."""

import math
from collections.abc import Callable

Schedule = Callable[[int], float]


def constant(step: int) -> float:
    return 1.0


def one_cycle(steps: int) -> Schedule:
    """A linear rise over the first tenth, then a linear fall to zero."""
    rise = max(1, steps // 10)
    return lambda step: min((step + 1) / rise, (steps - step) / max(1, steps - rise))


def piecewise(steps_between_decays: int, ratio: float) -> Schedule:
    return lambda step: ratio ** (step // steps_between_decays)


def warm_restarts(constant_steps: int, cycle_steps: int) -> Schedule:
    """The peak rate for `constant_steps`, then cosine cycles (Leonhardt et al., equation 5)."""

    def share(step: int) -> float:
        if step < constant_steps:
            return 1.0
        return (1 + math.cos(math.pi * ((step - constant_steps) % cycle_steps) / cycle_steps)) / 2

    return share
