"""Reads reference points, and pairs each with the class that a map gives it."""

import dataclasses

import numpy as np
import pandas as pd
import shapely

from baselines.errors import UserError
from baselines.labels import class_shapes, finding, legend
from baselines.labels.settings import ClassLabels
from baselines.labels.tables import Table
from baselines.labels.tally import Tally
from baselines.surveys import columns
from baselines.surveys.estimators import Design
from eurosat.accuracy.class_map import ClassMap, values_at

REASON = "why_suggested"  # Marks points that were chosen for training.
_MOST_PIXELS_IN_A_POINT = 10  # Some people draw a pixel's outline, or a 3x3 block's.


@dataclasses.dataclass(frozen=True)
class Reference:
    """A sample of a map.

    Attributes:
        mapped: The map's code at each point.
        true: Each point's class by name. The map may lack some.
        design: How the points were drawn, if not within this map's classes.
        notes: Which rows were dropped.
    """

    mapped: np.ndarray
    true: np.ndarray
    design: Design | None = None
    notes: list[str] = dataclasses.field(default_factory=list)


def _true_classes(
    labels: "pd.Series", mapped: np.ndarray, own: ClassMap, table: Table
) -> np.ndarray:
    codes = {label: legend.code_of(label, own.names) for label in labels.unique()}
    if all(code is None for code in codes.values()):
        raise UserError(
            f"No value in {table.values} of {table.path}, such as {labels.iloc[0]}, is a class of "
            f"the map ({', '.join(own.names.values())}). Choose --label_column, or name the map's "
            "codes with --class_names."
        )
    spellings = {legend.key(label): label for label in reversed(codes)}
    names = {
        label: spellings[legend.key(label)] if code is None else own.names[code]
        for label, code in codes.items()
    }
    true = labels.map(names).to_numpy(str)
    if all(map(legend.is_code, codes)):
        known = mapped != own.unknown
        said = np.array([own.names[code] for code in mapped])
        legend.refuse_mixed_codes(said[known], true[known], f"{table.values} of {table.path}")
    return np.asarray(true)


def _other_design(table: Table, kept: "pd.Index", mapped: np.ndarray) -> Design | None:
    """The table's own, unless it is a plain sample within this map's classes."""
    rows = columns.read(table)
    strata = columns.as_names(rows.get(columns.STRATUM, pd.Series("", rows.index)))[kept]
    # Within each class of this map, the points must have had equal chances.
    keys = rows.get(columns.PROBABILITY, strata)[kept]
    if columns.CLUSTER not in rows and keys.groupby(mapped).nunique().max() <= 1:
        return None
    if columns.PROBABILITY not in rows:
        raise UserError(
            f"{table.path} has clusters, or strata that are not this map's classes. Add the "
            f"column {columns.PROBABILITY}, or remove those columns if they mean something else."
        )
    return columns.design_of(rows, rows.index.isin(kept), {})


def read(settings: ClassLabels, own: ClassMap) -> Reference:
    chosen = finding.find(settings.labels)
    if chosen.are_rasters or len(chosen.entries) > 1:
        raise UserError("--reference takes one table or vector file of points.")
    table, rows = class_shapes.read_table(chosen.entries[0], settings)
    if REASON in table.columns:
        raise UserError(
            f"{table.path} holds points that were chosen for training, which are no fair sample. "
            "Draw others with plan.py --purpose=assessment."
        )
    tally = Tally("points")
    rows = class_shapes.usable(table, rows, own.grid, tally)
    if rows.area.max() > _MOST_PIXELS_IN_A_POINT:
        raise UserError(
            f"{table.path} holds polygons, and areas need a random sample of points. Draw one "
            "with plan.py."
        )
    places = shapely.get_coordinates(rows.representative_point())[:, ::-1].astype(int)
    mapped = values_at([own.layer], places.clip(0, np.array(own.grid.shape) - 1))[:, 0]
    tally.drop("the map has no data there", np.isnan(mapped).sum())
    if np.isnan(mapped).all():
        raise UserError(f"The map has no data at any point of {table.path}. Check their CRS.")
    rows, mapped = rows[np.isfinite(mapped)], mapped[np.isfinite(mapped)].astype(int)
    true = _true_classes(rows["label"], mapped, own, table)
    return Reference(mapped, true, _other_design(table, rows.index, mapped), tally.lines())
