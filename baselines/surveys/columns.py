"""Reads a sample's design from the columns of its table."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from baselines.errors import UserError
from baselines.labels.tables import Table
from baselines.surveys.estimators import Design

STRATUM, CLUSTER, PROBABILITY = "stratum", "cluster", "inclusion_probability"
_SPELLINGS = {
    STRATUM: (STRATUM, "strata", "stratum_id", "strata_id"),
    CLUSTER: (CLUSTER, "cluster_id"),
    PROBABILITY: (PROBABILITY, "inclusion_prob"),
}
_FEWEST_DEGREES = 3


def as_names(cells: "pd.Series") -> "pd.Series":
    """Labels as text, in which 1 is 1.0, and letter case and outer spaces do not count."""
    text = cells.astype("string").fillna("").str.strip().str.lower()
    return text.str.replace(r"^(\d+)\.0*$", r"\1", regex=True)


def find(columns: "pd.Index", name: str) -> str | None:
    """The column that stands for `name`, in any letter case."""
    return next((each for each in columns if str(each).lower() in _SPELLINGS[name]), None)


def read(table: Table) -> pd.DataFrame:
    """Those of the three design columns that `table` has."""
    found = {name: own for name in _SPELLINGS if (own := find(table.cells.columns, name))}
    rows = pd.DataFrame({name: table.cells[own] for name, own in found.items()}, table.cells.index)
    if PROBABILITY in found:
        rows[PROBABILITY] = table.numbers([found[PROBABILITY]])[0]
    return rows


def _shares_of_strata(strata: "pd.Series", areas: Mapping[str, float]) -> np.ndarray:
    if strata.nunique() == 1 and not areas:  # One stratum is no strata.
        return np.ones(len(strata))
    if not areas:
        raise UserError(
            f"The plots have strata, but nothing gives their sizes. Add the column {PROBABILITY} "
            f"to the plots, or the column {STRATUM} to the parcels."
        )
    if differing := sorted(set(areas) ^ set(strata)):
        side = "parcels" if differing[0] in areas else "plots"
        raise UserError(
            f"Only the {side} have the stratum '{differing[0]}'. Give both the same strata, "
            "each with plots."
        )
    return np.asarray(strata.map(areas) / strata.map(strata.value_counts()), float)


def design_of(rows: pd.DataFrame, measured: np.ndarray, areas: Mapping[str, float]) -> Design:
    """The design of the `measured` among `rows`, which may have the three design columns.

    A unit that was drawn but not measured passes its weight to the others of its stratum.
    `areas` gives the strata's sizes, where the rows have no probabilities.
    """
    names = {name: as_names(rows[name]) for name in (STRATUM, CLUSTER) if name in rows}
    empty = {name: cells == "" for name, cells in names.items()}
    if PROBABILITY in rows:
        empty[PROBABILITY] = ~(rows[PROBABILITY] > 0)
    for name, lacking in empty.items():
        if (lacking := lacking & measured).any():
            raise UserError(
                f"Row {lacking.idxmax()} of the plots has no valid {name}. Give it one."
            )
    strata = names.get(STRATUM, pd.Series("", rows.index))
    if PROBABILITY in rows:
        weights = (1 / rows[PROBABILITY]).where(rows[PROBABILITY] > 0, 0)
        kept = (weights * measured).groupby(strata).transform("sum")
        own = (weights * weights.groupby(strata).transform("sum") / kept).to_numpy()[measured]
    else:
        own = _shares_of_strata(strata[measured], areas if STRATUM in names else {})
    clusters = names[CLUSTER].to_numpy(str)[measured] if CLUSTER in names else None
    design = Design.of(own, strata.to_numpy(str)[measured], clusters)
    if design.degrees < _FEWEST_DEGREES:
        raise UserError(
            f"An interval needs {_FEWEST_DEGREES} more clusters or plots than there are strata, "
            f"and this sample has {design.degrees} more. Add plots, or merge strata."
        )
    return design
