"""The report of `areas.py`."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from baselines.labels.legend import UNKNOWN_NAME
from baselines.report import page
from baselines.report.page import Section
from eurosat.accuracy.areas import Areas

_FORMULAS = [
    "W(i) = the share of the map in class i, and n(i) its points",
    "p(i, j) = W(i) n(i, j) / n(i), where n(i, j) of those points are truly j",
    "area(j) = the map's area x the sum over i of p(i, j)",
    "its variance = that area squared x the sum over i of (W(i) p(i, j) - p(i, j)^2) / (n(i) - 1)",
]


def _span(row: Any, name: str, style: str) -> str:
    value, lower, upper = (row[f"{name}{side}"] for side in ("", "_lower", "_upper"))
    return "-" if pd.isna(value) else f"{value:{style}} ({lower:{style}} to {upper:{style}})"


def _hectares(found: Areas) -> str:
    return ",.0f" if found.table["mapped_ha"].sum() > 1000 else ",.2f"


def headline(found: Areas) -> str:
    return (
        f"Overall accuracy is {_span(found.table.iloc[0], 'overall_accuracy', '.1%')}, from "
        f"{found.table['points'].sum():,} points on "
        f"{found.table['mapped_ha'].sum():{_hectares(found)}} ha. "
        f"Intervals are {100 * found.interval:g}%."
    )


def _real(found: Areas) -> pd.DataFrame:
    return found.table[found.table["class"] != UNKNOWN_NAME]


def lines(found: Areas) -> list[str]:
    style, width = _hectares(found), found.table["class"].str.len().max()
    return [
        f"  {row['class']:{width}}  {_span(row, 'area_ha', style)} ha; "
        f"mapped {row['mapped_ha']:{style}}"
        for _, row in _real(found).iterrows()
    ]


def _figure(found: Areas) -> Figure:
    rows = _real(found)
    figure, ((axes,),) = page.panels(1, 1, 8, 1.2 + 0.35 * len(rows))
    places, area = range(len(rows)), rows["area_ha"]
    axes.barh(places, rows["mapped_ha"], color="0.85", label="Mapped")
    reach = [(area - rows["area_ha_lower"]).clip(0), (rows["area_ha_upper"] - area).clip(0)]
    axes.errorbar(area, places, xerr=reach, fmt="o", color="#1b6b3a", capsize=3, label="Estimated")
    axes.set(yticks=places, yticklabels=rows["class"], xlabel="Hectares")
    axes.invert_yaxis()
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def _matrix(cells: pd.DataFrame, style: str) -> list[list[str]]:
    rows = [
        [str(name), *(f"{c:{style}}" for c in [*row, row.sum()])] for name, row in cells.iterrows()
    ]
    totals = [f"{total:{style}}" for total in [*cells.sum(), cells.sum().sum()]]
    return [["Mapped as", *cells.columns, "All"], *rows, ["All", *totals]]


@page.styled()
def write(path: Path, subject: str, found: Areas, notes: list[str]) -> None:
    style = _hectares(found)
    table = [
        [
            row["class"],
            f"{row['mapped_ha']:{style}}",
            _span(row, "area_ha", style),
            _span(row, "users_accuracy", ".2f"),
            _span(row, "producers_accuracy", ".2f"),
            row["points"],
        ]
        for _, row in found.table.iterrows()
    ]
    header = ["Class", "Mapped (ha)", "Estimated (ha)", "User's", "Producer's", "Points"]
    sections = [
        Section(
            "Areas and accuracies",
            [
                "User's accuracy is the share of a mapped class that is right. Producer's accuracy "
                "is the share of a true class that the map found. Unknown counts as wrong, and "
                "its ground goes to the classes that its points show.",
                *found.caveats,
            ],
            [header, *table],
            _figure(found),
        ),
        Section(
            "Error matrix",
            "Shares of the map's area. Columns are the true classes.",
            _matrix(found.matrix, ".4f"),
        ),
        Section("The sample", ["Counts of points.", notes], _matrix(found.counts, ",.0f")),
        Section(
            "Method",
            [
                "The stratified estimator of Olofsson et al. (2014), Remote Sensing of Environment "
                "148, with normal intervals. Hectares are measured on the WGS 84 ellipsoid.",
                _FORMULAS,
                "It assumes that the points are random within each class of the map, that they did "
                "not train it, and that their labels are right.",
            ],
        ),
    ]
    page.write(path, f"Areas of {subject}", headline(found), sections)
