"""Classes' true areas and a map's accuracy, from a sample (Olofsson et al. 2014, section 4)."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd
import scipy.special

from baselines.errors import UserError
from baselines.labels import legend
from baselines.labels.legend import UNKNOWN_NAME
from baselines.surveys.estimators import Design, Estimate, plain_mean, ratio
from eurosat.accuracy.reference import Reference

_MOST_UNSAMPLED = 0.01  # The share of the map that classes without a point may have.
_FEW_POINTS = 20


@dataclasses.dataclass(frozen=True)
class Areas:
    """What a sample says of a map.

    Attributes:
        table: A row a class.
        matrix: Shares of the area, with a row for each mapped class and a column for each true one.
        counts: The points, likewise.
        interval: The level of all bounds.
        caveats: What limits the result.
    """

    table: pd.DataFrame
    matrix: pd.DataFrame
    counts: pd.DataFrame
    interval: float
    caveats: list[str]


def _with_bounds(name: str, share: Estimate, interval: float) -> dict[str, float]:
    reach = scipy.special.ndtri((1 + interval) / 2) * np.sqrt(share.variance)
    lower, upper = np.clip([share.value - reach, share.value + reach], 0, 1)
    return {name: share.value, f"{name}_lower": lower, f"{name}_upper": upper}


def _classes(names: Mapping[int, str], true: np.ndarray) -> list[str]:
    """In the order of the codes, then those that only the points know, then unknown."""
    extra = sorted(set(true.tolist()) - set(names.values()))
    codes = {**{int(name): name for name in extra if legend.is_code(name)}, **names}
    ordered = dict.fromkeys([*(codes[code] for code in sorted(codes)), *extra])
    return sorted(ordered, key=lambda name: name == UNKNOWN_NAME)


def _stratified(
    codes: np.ndarray, names: Mapping[int, str], hectares: Mapping[int, float]
) -> tuple[Design, float]:
    """The design of points within the map's classes, and the hectares of classes without any."""
    strata, owners, counts = np.unique(codes, return_inverse=True, return_counts=True)
    missed = {code: area for code, area in hectares.items() if code not in strata}
    if sum(missed.values()) > _MOST_UNSAMPLED * sum(hectares.values()):
        raise UserError(
            f"No point lies where the map says {', '.join(names[code] for code in missed)}, which "
            f"is {sum(missed.values()) / sum(hectares.values()):.1%} of it. Add random points "
            "there, or draw a sample with plan.py."
        )
    sizes = np.array([hectares[code] for code in strata])
    design = Design.of((sizes / counts)[owners], codes)
    if not design.degrees:
        raise UserError("An interval needs more than one point a class. Add points.")
    return design, sum(missed.values())


def estimate(
    sample: Reference, names: Mapping[int, str], hectares: Mapping[int, float], interval: float
) -> Areas:
    """`names` and `hectares` are the map's, by code."""
    design, unsampled = (
        (sample.design, 0.0) if sample.design else _stratified(sample.mapped, names, hectares)
    )
    mapped, true = np.array([names[code] for code in sample.mapped]), sample.true
    total, classes = sum(hectares.values()), _classes(names, true)
    overall = _with_bounds("overall_accuracy", plain_mean(design, 1.0 * (mapped == true)), interval)
    rows = []
    for name in classes:
        said, real = 1.0 * (mapped == name), 1.0 * (true == name)
        share, lower, upper = _with_bounds("", plain_mean(design, real), interval).values()
        rows.append(
            {
                "class": name,
                "mapped_ha": sum(area for code, area in hectares.items() if names[code] == name),
                "area_ha": share * total,
                # Ground without a point may be all of this class, or none of it.
                "area_ha_lower": lower * (total - unsampled),
                "area_ha_upper": upper * (total - unsampled) + unsampled * (name != UNKNOWN_NAME),
                "share": share,
                "points": int(said.sum()),
                **_with_bounds("users_accuracy", ratio(design, said * real, said), interval),
                **_with_bounds("producers_accuracy", ratio(design, said * real, real), interval),
                **overall,
            }
        )
    table = pd.DataFrame(rows)
    cells = [pd.Categorical(each, classes) for each in (mapped, true)]
    grouped = pd.Series(design.weights).groupby(cells, observed=False)
    matrix, counts = (
        each.unstack().drop(columns=UNKNOWN_NAME, errors="ignore")
        for each in (grouped.sum(), grouped.size())
    )
    return Areas(table, matrix, counts, interval, _caveats(table, sample))


def _caveats(table: pd.DataFrame, sample: Reference) -> list[str]:
    found = []
    if sample.design:
        found.append("The points are weighted by their file's inclusion probabilities.")
    if len(few := table["class"][(table["points"] < _FEW_POINTS) & (table["mapped_ha"] > 0)]):
        found.append(
            f"Under {_FEW_POINTS} points lie in {', '.join(few)}, so those accuracies' intervals "
            "may be too narrow."
        )
    if len(absent := table["class"][(table["mapped_ha"] == 0) & (table["area_ha"] > 0)]):
        found.append(f"The points have classes that the map lacks: {', '.join(absent)}.")
    return found
