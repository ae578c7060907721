"""Estimates as the tables that users get: of parcels, of groups, and of the project."""

import dataclasses
import functools
from typing import Any

import geopandas
import numpy as np
import pandas as pd

from baselines.labels import vectors
from biomass.inventory.estimation import Estimates
from biomass.inventory.project import Project
from biomass.inventory.settings import Totalling
from biomass.inventory.sums import MAPPED, NOVEL, NOVEL_ESTIMATE

CO2_PER_CARBON = 44 / 12
_DIGITS, _MOST_DECIMALS = 4, 3
_ENDS = ("", "_lower", "_upper")


@dataclasses.dataclass(frozen=True)
class Totals:
    """The result.

    Attributes:
        parcels: The user's rows and columns, with the totals' beside them.
        project: The totals of the parcels' union.
        groups: Those of each group, with `group_by`.
        plots: Each plot's `row`, what was `measured`, and the map's `estimate` without it.
        name: What was totalled, `biomass` or `change`, which begins its columns.
        settings: How.
        inputs: The parcels and plots as they were read.
        estimates: What the tables were made from.
        remarks: Paragraphs on what was estimated and what was assumed.
        maps: Of change, if they were asked for.
    """

    parcels: geopandas.GeoDataFrame
    project: "pd.Series"
    groups: pd.DataFrame | None
    plots: pd.DataFrame | None
    name: str
    settings: Totalling = dataclasses.field(repr=False)
    inputs: Project = dataclasses.field(repr=False)
    estimates: Estimates = dataclasses.field(repr=False)
    remarks: tuple[str, ...] = ()
    maps: Any = dataclasses.field(default=None, repr=False)

    @property
    def warning(self) -> str:
        return self.estimates.survey.warning if self.estimates.survey else ""

    @functools.cached_property
    def _samples(self) -> np.ndarray:
        return np.where(
            _covered(self.inputs, self.estimates)[:, None] > 0, self.estimates.draw(), np.nan
        )

    @property
    def samples(self) -> np.ndarray:
        """Each parcel's tonnes in joint samples, `[parcels, samples]`."""
        return self._samples[: len(self.parcels)]

    @property
    def project_samples(self) -> np.ndarray:
        return np.asarray(self._samples[-1])


def rounded(values: Any) -> np.ndarray:
    """To four significant digits, which is more than any interval here resolves."""
    return np.round([float(f"{value:.{_DIGITS}g}") for value in values], _MOST_DECIMALS) + 0.0


def _covered(project: Project, found: Estimates) -> np.ndarray:
    """The hectares that each total is for. Where there are none it is null, never zero."""
    whole, mapped = project.parcels.hectares, found.planes[:, MAPPED]
    covered = whole if found.survey else mapped
    return np.where(covered > 1e-9 * whole, covered, np.nan)


def _figures(
    name: str, project: Project, found: Estimates, settings: Totalling, years: float | None
) -> dict[str, np.ndarray]:
    covered = _covered(project, found)
    tonnes = np.where(covered > 0, [found.mean, *found.bounds.T], np.nan)
    carbon = settings.carbon_fraction
    factors = {f"{name}_t": 1, "carbon_t": carbon, "co2e_t": carbon * CO2_PER_CARBON}
    figures = {
        key + end: values * factor
        for key, factor in factors.items()
        for end, values in zip(_ENDS, tonnes, strict=True)
    }
    mean, lower, upper = tonnes
    figures["half_width_percent"] = np.where(
        rounded(mean), 50 * (upper - lower) / abs(mean), np.nan
    )
    rates = {f"{name}_t_ha": covered, **({f"{name}_t_a_year": years} if years else {})}
    for key, divisor in rates.items():
        figures |= {key + end: values / divisor for end, values in zip(_ENDS, tonnes, strict=True)}
    figures[f"novel_{name}_t"] = found.planes[:, NOVEL_ESTIMATE] + 0 * covered
    return {key: rounded(values) for key, values in figures.items()}


def tabulate(
    name: str,
    project: Project,
    found: Estimates,
    settings: Totalling,
    checked_side: int,
    years: float | None = None,
) -> Totals:
    """`name` begins the columns of what was estimated. `checked_side` is the calibration's."""
    parcels, mapped = project.parcels, found.planes[:, MAPPED]
    with np.errstate(divide="ignore", invalid="ignore"):
        table = pd.DataFrame(
            {
                "area_ha": parcels.hectares.round(6),
                "mapped_share": np.nan_to_num(mapped / parcels.hectares).clip(0, 1).round(5),
                "novel_share": (found.planes[:, NOVEL] / mapped).round(5),
                **_figures(name, project, found, settings, years),
            }
        )
    beyond = mapped > 1.001 * (checked_side * parcels.pixel_metres) ** 2 / 1e4
    beyond[-1] &= found.survey is None
    table.insert(list(table).index("half_width_percent") + 1, "beyond_checked_area", beyond)
    whole, groups, plots = table.iloc[-1].to_dict(), None, None
    if survey := found.survey:
        plain = rounded([survey.plain.value, *survey.plain.bounds(settings.interval)])
        whole |= {f"plots_only_t{end}": value for end, value in zip(_ENDS, plain, strict=True)}
        whole |= {"plots": len(survey.design.weights), "worth_plots": np.round(survey.worth)}
    if project.groups is not None:
        groups = vectors.beside(
            project.groups, table.iloc[parcels.count : -1].reset_index(drop=True)
        )
    if project.plots and (at := found.at_plots):
        columns = {"row": project.plots.rows, "measured": at.measured, "estimate": at.estimates}
        plots = pd.DataFrame(
            columns | {"in_project": project.plots.in_project, "trained": at.trained}
        )
    rows = vectors.beside(project.given, table.iloc[: parcels.count])
    return Totals(
        rows,
        pd.Series(whole, dtype=object, name="project"),
        groups,
        plots,
        name,
        settings,
        project,
        found,
    )
