"""A project's report: one page to hand to an auditor."""

import dataclasses
import datetime
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from baselines import provenance
from baselines.report import page
from baselines.report.page import Section
from biomass.inventory.exported import BiomassExport
from biomass.inventory.tables import Totals
from biomass.reports import figures, summaries, wording

_MOST_ROWS = 30
_ENDS = ("", "_lower", "_upper")


@dataclasses.dataclass(frozen=True)
class Record:
    """The `warnings`, how files were `read`, their roles, names and `hashes`, and the `flags`."""

    warnings: Sequence[str]
    read: Sequence[str]
    hashes: Sequence[Sequence[str]]
    flags: str


def _cells(row: Any, key: str) -> list[str]:
    return summaries.figures(*(row[key + end] for end in _ENDS))


def _total(done: Totals) -> list[list[str]]:
    name, title = done.name, summaries.TITLES[done.name]
    rows = {
        f"{title} (t)": f"{name}_t",
        f"{title} (t/ha)": f"{name}_t_ha",
        f"{title} (t a year)": f"{name}_t_a_year",
        "Carbon (t)": "carbon_t",
        "CO2e (t)": "co2e_t",
        f"{title} from the plots alone (t)": "plots_only_t",
    }
    body = [[text, *_cells(done.project, key)] for text, key in rows.items() if key in done.project]
    return [["", "Estimate", "Lower bound", "Upper bound"], *body]


def _areas(done: Totals, table: pd.DataFrame, names: "pd.Series", noun: str) -> Section:
    """The largest rows of a table of parcels or groups."""
    key = f"{done.name}_t"
    order = np.argsort(-table[key].abs().fillna(-1).to_numpy(), kind="stable")[:_MOST_ROWS]
    rows = [
        [
            str(names.name),
            "Area (ha)",
            "Mapped",
            "Tonnes",
            "Lower",
            "Upper",
            "t/ha",
            "Lower",
            "Upper",
        ]
    ]
    for index in np.sort(order) if len(table) <= _MOST_ROWS else order:
        row = table.iloc[index]
        size = [page.format_cell(float(row["area_ha"])), f"{row['mapped_share']:.0%}"]
        rows.append(
            [
                page.format_cell(names.iloc[index]),
                *size,
                *_cells(row, key),
                *_cells(row, f"{key}_ha"),
            ]
        )
    shown = f"These are the {_MOST_ROWS} largest totals of {len(table):,}. " * (
        len(table) > _MOST_ROWS
    )
    return Section(noun, f"{shown}Bounds do not add up, since errors partly cancel.", rows)


def _names(done: Totals) -> "pd.Series":
    """The first of the user's columns that tells the parcels apart, or else their row numbers."""
    given = done.inputs.given
    for name, values in given.drop(columns=given.geometry.name).items():
        if not pd.api.types.is_float_dtype(values) and values.astype(str).is_unique:
            return values.rename(name)
    return pd.Series(np.arange(len(given)) + 1, name="Row")


def _map(done: Totals) -> Figure:
    parcels, plots = done.inputs.parcels, done.inputs.plots
    mean, lower, upper = (done.parcels[f"{done.name}_t_ha{end}"].to_numpy() for end in _ENDS)
    panels = [
        (
            f"{summaries.TITLES[done.name]} (t/ha)",
            mean,
            figures.colours(mean, done.name == "change"),
        )
    ]
    if np.isfinite(lower).any():
        half = (upper - lower) / 2
        panels.append(
            ("Half-width of the interval (t/ha)", half, figures.colours(half) | {"cmap": "Purples"})
        )
    figure, (grid,) = page.panels(1, len(panels), 10.5, 5.4)
    for axes, (title, values, style) in zip(grid, panels, strict=True):
        figure.colorbar(
            figures.stands(axes, parcels, values, style), ax=axes, label=title, shrink=0.8
        )
    if plots:
        figures.plot_dots(grid[-1], plots.places)
    return figure


def _plots(done: Totals) -> Section:
    assert done.plots is not None
    compared = done.plots.dropna(subset="estimate")
    figure, ((axes,),) = page.panels(1, 1, 4.6, 4.4)
    figures.against(axes, compared["estimate"].to_numpy(), compared["measured"].to_numpy(), "t/ha")
    error = compared["estimate"] - compared["measured"]
    text = (
        f"At the {len(compared):,} plots with imagery, before any correction, the map's estimate "
        f"less the measurement averages {error.mean():.3g} t/ha, with a root mean square of "
        f"{np.sqrt(np.mean(error**2)):.3g}. No estimate here comes from a model that had seen "
        "that plot."
    )
    return Section("Plots against the map", text, figure=figure)


@page.styled()
def write(path: Path, model: BiomassExport, done: Totals, record: Record) -> None:
    lines = summaries.of_project(model, done)
    lead = next((line for line in lines if line.startswith(summaries.TITLES[done.name])), lines[0])
    others = [line for line in lines if not line.startswith((lead, "Carbon:", "CO2e:"))]
    sections = [Section("The project", " ".join([*record.warnings, *others]), _total(done))]
    if done.parcels[f"{done.name}_t"].notna().any():
        grey = "Grey parcels have no estimate." * bool(done.parcels[f"{done.name}_t"].isna().any())
        sections.append(Section("Map", grey, figure=_map(done)))
    if done.groups is not None:
        sections.append(_areas(done, done.groups, done.groups.iloc[:, 0], "Groups"))
    sections.append(_areas(done, done.parcels, _names(done), "Parcels"))
    if done.plots is not None and done.plots["estimate"].notna().any():
        sections.append(_plots(done))
    version = importlib.metadata.version(provenance.NAME)
    made = f"Made on {datetime.date.today()} by {provenance.NAME} {version}, with these settings:"
    sections += [
        Section("Method", wording.method(model, done)),
        Section("What is left out", wording.left_out(model, done)),
        Section(
            "Inputs",
            [made, [record.flags], "The files were read as follows.", list(record.read)],
            [["Input", "File", "SHA-256"], *record.hashes],
            small=True,
        ),
    ]
    page.write(path, f"{summaries.TITLES[done.name]} of the project", lead, sections)
