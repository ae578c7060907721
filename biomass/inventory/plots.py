"""The user's field plots on a scene, and the design that they are said to have."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from baselines.errors import UserError
from baselines.labels import finding, points
from baselines.labels.parcels import Parcels
from baselines.labels.points import Points
from baselines.labels.settings import Labels
from baselines.labels.tally import Tally
from baselines.listing import Entry
from baselines.surveys import columns
from baselines.surveys.estimators import Design
from biomass.inventory.settings import FEWEST_PLOTS

_ANY_PLANE = "EPSG:3857"  # Imagery without a CRS ignores the plots'.


@dataclasses.dataclass(frozen=True)
class Plots:
    """A row for each measured plot.

    Attributes:
        rows: Its row in its file.
        places: `[N, 2]`, its fractional row and column on the scene's grid.
        values: `[N, dates]`, in tonnes a hectare.
        in_project: Whether it lies in a parcel.
        design: Of those that do, if they are a probability sample.
        notes: How the file was read, and which rows were dropped.
    """

    rows: np.ndarray
    places: np.ndarray
    values: np.ndarray
    in_project: np.ndarray
    design: Design | None = None
    notes: Sequence[str] = ()

    @property
    def pixels(self) -> np.ndarray:
        return np.floor(self.places).astype(int)


def _one_file(labels: Labels) -> Entry:
    found = finding.find(labels.labels)
    if found.are_rasters or len(found.entries) > 1:
        raise UserError("--plots takes one table or vector file, with a row for each plot.")
    return found.entries[0]


def _measured(entry: Entry, labels: Labels, tally: Tally) -> "pd.Series[float]":
    found = Points.read([entry], labels, tally)
    if found.target.tonnes_per_hectare is None:
        raise UserError(
            f"The plots hold {found.target.name} in {found.target.unit}, not biomass. Give their "
            "dry biomass in t/ha."
        )
    return pd.Series(found.values * found.target.tonnes_per_hectare, found.origins["row"])


def read(
    dates: Sequence[Labels], parcels: Parcels, is_random: bool, strata: Mapping[str, float]
) -> Plots:
    """Reads one file, with a column of measurements for each of `dates`.

    `strata` gives the hectares of each stratum that the parcels name.
    """
    if parcels.grid.crs is None:
        dates = [dataclasses.replace(labels, label_crs=_ANY_PLANE) for labels in dates]
    entry, tallies = _one_file(dates[0]), [Tally("rows") for _ in dates]
    values = pd.concat(
        map(_measured, [entry] * len(dates), dates, tallies, strict=True), axis=1, join="inner"
    )
    table, tally = points.read_table(entry, dates[0]), tallies[-1]
    tally.drop("not measured at both dates", tally.kept - len(values))
    crs, (x, y) = points.crs_of(table, dates[0].label_crs), table.with_positions([])
    with np.errstate(invalid="ignore"):
        places = np.column_stack(parcels.grid.pixels_of(x, y, crs))
        inside, on_scene = parcels.hold(places), parcels.grid.holds(*places.T)
    measured = table.cells.index.isin(values.index)
    kept = measured & (inside | on_scene)
    tally.drop("outside both the project and the imagery", np.sum(measured & ~kept))
    if not kept.any():
        raise UserError(
            f"None of the plots in {entry.path} lies in the project or on the imagery. Check "
            "their CRS, and the order of their coordinates."
        )
    notes, design = [f"  {entry.shown}: plots", *tally.lines()], None
    if is_random:
        if (count := int(np.sum(kept & inside))) < FEWEST_PLOTS:
            raise UserError(
                f"{count} measured plots lie in the project, and a survey needs "
                f"{FEWEST_PLOTS}. Add plots, or pass --plot_design=none."
            )
        design = columns.design_of(columns.read(table)[inside], kept[inside], strata)
        if outside := int(np.sum(kept & ~inside)):
            notes.append(f"  {outside:,} lie outside the project, and only correct the map")
    rows = table.cells.index[kept]
    return Plots(
        rows.to_numpy(), places[kept], values.loc[rows].to_numpy(), inside[kept], design, notes
    )
