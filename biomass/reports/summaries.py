"""Maps and totals in a few sentences."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from baselines.rasters.inputs.reading import Opened
from biomass.inventory.exported import BiomassExport
from biomass.inventory.maps import Mapper

if TYPE_CHECKING:
    from biomass.inventory.planning import Plan
    from biomass.inventory.tables import Totals

TITLES = {"biomass": "Biomass", "change": "Change in biomass"}


def of_maps(done: Mapper) -> list[str]:
    model, grid = done.model, done.scene.grid
    metres = grid.pixel_metres()
    mean = f"{done.total / done.mapped:.4g} {model.target.unit}".rstrip()
    return [
        model.novelty_line(done.novel / done.mapped, "the map"),
        f"Mapped {done.mapped / (grid.height * grid.width):.1%} of {grid.width:,} by "
        f"{grid.height:,} pixels{f' of {metres:.3g} m' if metres else ''}. "
        f"Mean {model.target.name}: {mean}.",
        *(
            ["This model has no uncertainty, so there is no spread."]
            * (not model.card.probabilistic)
        ),
    ]


def of_files(scenes: Sequence[Opened]) -> list[str]:
    """How one scene was read, or each of two dates."""
    if len(scenes) == 1:
        return scenes[0].files
    dates = zip(("Files before:", "Files after:"), scenes, strict=True)
    return [line for title, each in dates for line in (title, *each.files[1:])]


def figures(value: float, lower: float, upper: float) -> list[str]:
    """As text, rounded where the half-width has its second digit. Without one, to three digits."""
    doubt = (upper - lower) / 2 if upper > lower else abs(value) / 10
    places = 1 - math.floor(math.log10(doubt)) if doubt > 0 else 0
    return [
        f"{round(each, places) + 0.0:,.{max(places, 0)}f}" if np.isfinite(each) else "-"
        for each in (value, lower, upper)
    ]


def _stated(project: Any, key: str, unit: str, level: float) -> str:
    value, lower, upper = figures(*(project[key + end] for end in ("", "_lower", "_upper")))
    return f"{value} {unit}" + f" ({100 * level:g}% interval {lower} to {upper})" * (lower != "-")


def of_project(model: BiomassExport, done: "Totals") -> list[str]:
    from biomass.reports import wording

    project, name, level = done.project, done.name, done.settings.interval
    if not np.isfinite(project[f"{name}_t"]):
        return ["No parcel lies on mapped ground. Check the parcels' CRS and the imagery's extent."]
    lines = [
        model.novelty_line(np.nan_to_num(project["novel_share"]), "the project"),
        f"Project: {project['area_ha']:,.1f} ha, of which {project['mapped_share']:.1%} is mapped"
        f"{' at both dates' * (name == 'change')}.",
        f"{TITLES[name]}: {_stated(project, f'{name}_t', 't', level)}, "
        f"or {_stated(project, f'{name}_t_ha', 't/ha', level).partition(' (')[0]}",
        f"Carbon: {_stated(project, 'carbon_t', 't', level)}",
        f"CO2e: {_stated(project, 'co2e_t', 't', level)}",
    ]
    if f"{name}_t_a_year" in project:
        lines.append(f"Rate: {_stated(project, f'{name}_t_a_year', 't a year', level)}.")
    if done.estimates.survey:
        lines.append(
            f"The {project['plots']:,} plots alone give "
            f"{_stated(project, 'plots_only_t', 't', level)}. "
            f"With the imagery they are worth {project['worth_plots']:,.0f} simple random plots. "
            "The total is model-assisted, and covers the whole area."
        )
    if project["novel_share"] > 0:
        novel = figures(project[f"novel_{name}_t"], np.nan, np.nan)[0]
        lines.append(f"Of the {name}, {novel} t lies on novel ground.")
    if not model.card.probabilistic:
        return [*lines, "This model has no uncertainty, so it gives no intervals of its own."]
    return [*lines, wording.checked(model, done)]


def of_plan(done: "Plan", level: float) -> list[str]:
    expected = done.expected
    lines = [f"{len(done.plots):,} plots, in {done.plots['stratum'].nunique():,} strata."]
    if expected.variance:
        half = expected.half_width(level)
        lines.append(
            f"Expect a {100 * level:g}% half-width of {figures(half, 0, 2 * half)[0]} t "
            f"on the map's {figures(expected.value, 0, 2 * half)[0]} t"
            + (f", or {half / abs(expected.value):.1%}" if expected.value else "")
            + ", if the map is as good here as where it was calibrated."
        )
    return [
        *lines,
        "Measure every plot where it lies, bare ground too, and keep the file's columns.",
    ]
