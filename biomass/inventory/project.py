"""A project as the user gave it: parcels, their groups, and plots, all on a scene's grid."""

import dataclasses
from collections.abc import Sequence

import geopandas
import numpy as np
import pandas as pd

from baselines.errors import UserError
from baselines.labels.parcels import Parcels
from baselines.labels.settings import Labels
from baselines.rasters.grid import Grid
from baselines.surveys import columns
from biomass.inventory import plots as plot_files
from biomass.inventory.plots import Plots
from biomass.inventory.settings import Totalling


def _column(given: geopandas.GeoDataFrame, name: str) -> str:
    own = [column for column in given.columns if column != given.geometry.name]
    found = [name] if name in own else [c for c in own if str(c).lower() == name.lower()]
    if len(found) != 1:
        listed = ", ".join(map(str, own)) or "none"
        raise UserError(
            f"The parcels have no column {name}. Give --group_by one of theirs: {listed}."
        )
    return found[0]


@dataclasses.dataclass(frozen=True)
class Project:
    """`given` are the user's rows, and `groups` has a row with each group's value."""

    given: geopandas.GeoDataFrame
    parcels: Parcels
    groups: pd.DataFrame | None
    plots: Plots | None

    @classmethod
    def place(
        cls, given: geopandas.GeoDataFrame, grid: Grid, settings: Totalling, dates: Sequence[Labels]
    ) -> "Project":
        """`dates` say where the plots' measurements are. There are none without plots."""
        numbers, groups, plots = None, None, None
        grouping = settings.group_by and _column(given, settings.group_by)
        if grouping:
            numbers, values = pd.factorize(given[grouping], sort=True, use_na_sentinel=False)
            groups = pd.DataFrame({grouping: values})
        parcels = Parcels.place(given, grid, settings.pixel_size, numbers)
        if dates:
            strata = {}
            if column := columns.find(given.columns, columns.STRATUM) or grouping:
                names = columns.as_names(given[column]).to_numpy()
                hectares = pd.Series(parcels.hectares[: parcels.count]).groupby(names).sum()
                strata = hectares[np.asarray(hectares > 0)].to_dict()
            plots = plot_files.read(dates, parcels, settings.plot_design == "random", strata)
        return cls(given, parcels, groups, plots)
