"""The project's total from a probability sample of plots, with the map's help."""

import dataclasses

import numpy as np

from baselines.errors import UserError
from baselines.surveys import checks, estimators
from baselines.surveys.estimators import Design, Estimate

PROBES = 4000  # Random places, which show what a fair sample of the project looks like.
_LOW_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Survey:
    """The project's tonnes.

    Attributes:
        assisted: By the regression estimator, or for change by the difference estimator.
        plain: By the plots alone.
        design: The plots'.
        worth: How many simple random plots alone would be as sure as `assisted`.
        warning: If the plots do not quite fit their design.
    """

    assisted: Estimate
    plain: Estimate
    design: Design
    worth: float
    warning: str = ""

    @classmethod
    def of(
        cls,
        design: Design,
        values: np.ndarray,
        mapped: np.ndarray,
        map_mean: float,
        hectares: float,
        of_change: bool,
    ) -> "Survey":
        estimator = estimators.difference_mean if of_change else estimators.assisted_mean
        assisted = estimator(design, values, mapped, map_mean)
        plain = estimators.plain_mean(design, values)
        worth = estimators.simple_sample_worth(design, values, assisted)
        return cls(assisted.times(hectares), plain.times(hectares), design, worth)


def check_is_random(design: Design, plots: np.ndarray, project: np.ndarray) -> str:
    """Refuses plots that are plainly not. Returns a warning if they are slightly off, else ''.

    Both arrays are `[N, 3]`: the map's value, the row and the column of plots or of places.
    """
    remedy = (
        "so they are not a random sample of it. Pass --plot_design=none, give their "
        "inclusion_probability, or keep to the parcels that they were drawn from."
    )
    low = np.quantile(project[:, 0], _LOW_SHARE)
    means = design.weights @ plots[:, 0], project[:, 0].mean()
    if checks.is_unlike(design, plots[:, 0], project[:, 0]):
        raise UserError(
            f"The imagery shows {means[0]:.3g} t/ha at the plots and {means[1]:.3g} over the "
            f"project, {remedy}"
        )
    if checks.is_unlike(design, 1.0 * (plots[:, 0] < low), 1.0 * (project[:, 0] < low)):
        raise UserError(
            f"{design.weights @ (plots[:, 0] < low):.0%} of the plots lie on the quarter of the "
            f"project where the imagery shows least, {remedy}"
        )
    if any(checks.is_unlike(design, plots[:, axis], project[:, axis]) for axis in (1, 2)):
        raise UserError(f"The plots lie to one side of the project, {remedy}")
    if not checks.is_beyond_chance(design, plots[:, 0], project[:, 0]):
        return ""
    return (
        f"Warning: the imagery shows {means[0]:.3g} t/ha at the plots and {means[1]:.3g} over the "
        "project, a gap beyond chance. The plots alone are biased, and the total corrects only "
        "what the imagery shows of that. Give the plots their inclusion_probability."
    )
