"""The biomass run's `report.html`."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from baselines.metrics import intervals
from baselines.metrics.regression import BLOCK_SIDES, QCE_LEVELS
from baselines.rasters.grid import cut
from baselines.rasters.pictures import as_rgb
from baselines.rasters.products.common import POLARISATIONS
from baselines.report import page
from baselines.report.page import Section
from biomass.inventory.exported import BiomassExport
from biomass.reports.evaluation import Evaluation

COLUMNS = {
    "rmse": "RMSE", "bias": "Bias", "crps": "CRPS", "qce": "QCE",
    "coverage_90": "90% coverage", "width_90": "90% width",
}  # fmt: skip
_VERSIONS = {"": "Served", "raw_": "Raw ensemble", "raw_member_": "Raw single members"}


def headline(model: BiomassExport, metrics: dict[str, float]) -> str:
    text = (
        f"{model.novelty_line(metrics['test/novel_share'], 'the test ground')} RMSE "
        f"{metrics['test/rmse']:.3g} and CRPS {metrics['test/crps']:.3g} {model.target.unit}"
    ).rstrip() + f" on {metrics['test/count']:,} test pixels."
    if "test/qce" in metrics:
        text += f" QCE {metrics['test/qce']:.3f}. "
        text += f"90% intervals cover {metrics['test/coverage_90']:.0%} of pixels"
        blocks = metrics.get("test/coverage_90_16x16")
        text += "." if blocks is None else f" and {blocks:.0%} of 16x16 means."
    return text


def _maps(model: BiomassExport, result: Evaluation) -> Figure:
    pieces = ((piece, trial.tile) for trial in result.trials for piece in trial.region.pieces(256))
    piece, tile = max(pieces, key=lambda pair: pair[0].count())
    draw = model.draw(functools.partial(cut, piece.site.image), piece.window, 100, tile=tile)
    spreads, image = draw.spreads() | {"mean": draw.mean}, cut(piece.site.image, piece.window)
    top = float(
        np.quantile(np.r_[piece.label[np.isfinite(piece.label)], spreads["mean"].ravel()], 0.995)
    )
    values = {"cmap": "YlGn", "vmin": 0, "vmax": top}
    spread = {"cmap": "magma", "vmin": 0}
    other = next(
        (i for i, band in enumerate(model.bands) if band.name.upper() in POLARISATIONS), -1
    )
    panels: list[tuple[str, np.ndarray, dict[str, Any]]] = [
        (model.bands[other].name, image[..., other], {"cmap": "gray"}),
        ("Reference", piece.label, values),
        ("Mean", spreads["mean"], values),
        *((f"Sample {i + 1}", draw.samples[..., 25 * i], values) for i in range(4)),
        ("Standard deviation", spreads["stddev"], spread),
        ("Aleatoric part", spreads["aleatoric"], spread),
        ("Epistemic part", spreads["epistemic"], spread),
        ("Novelty", draw.novelty, {"cmap": "RdGy_r", "vmin": 0, "vmax": 2}),
    ]
    tall = piece.window.height > 2 * piece.window.width
    figure, grid = page.panels(2, 6, 11, 7.5) if tall else page.panels(3, 4, 11, 7)
    grid[0, 0].imshow(as_rgb(image, model.bands))
    grid[0, 0].set_title(piece.site.name)
    for axes, (title, picture, style) in zip(grid.flat[1:], panels, strict=True):
        shown = axes.imshow(np.where(draw.valid, picture, np.nan), interpolation="nearest", **style)
        figure.colorbar(shown, ax=axes, shrink=0.75)
        axes.set_title(title)
    for axes in grid.flat:
        axes.axis("off")
    return figure


def _calibration(result: Evaluation) -> Figure:
    figure, ((levels, areas),) = page.panels(1, 2, 9.5, 3.8)
    levels.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for prefix, name in _VERSIONS.items():
        levels.plot(QCE_LEVELS, result.curves[prefix], marker=".", label=name)
    levels.set(xlabel="Quantile", ylabel="Share of labels below it", title="Pixels")
    levels.legend()
    sides = [side for side in BLOCK_SIDES if f"test/count_{side}x{side}" in result.metrics]
    suffixes = ["", *(f"_{side}x{side}" for side in sides)]
    areas.axhline(0.9, color="0.7", linestyle=":")
    for prefix in ("", "raw_"):
        coverage = [result.metrics[f"test/{prefix}coverage_90{suffix}"] for suffix in suffixes]
        areas.plot(coverage, marker=".", label=_VERSIONS[prefix])
    counts = [result.metrics[f"test/count{suffix}"] for suffix in suffixes]
    areas.set_xticks(
        range(len(counts)), [f"{s}\n({n:,})" for s, n in zip([1, *sides], counts, strict=True)]
    )
    areas.set(xlabel="Side of the square in pixels (how many)", ylabel="Coverage of 90% intervals")
    areas.set(ylim=(0, 1.02), title="Coverage against area")
    areas.legend(loc="lower left")
    return figure


@page.styled()
def write(path: Path, subject: str, model: BiomassExport, result: Evaluation) -> None:
    metrics, target = result.metrics, model.target

    def table(rows: dict[str, str]) -> list[list[Any]]:
        body = [
            [name, *(metrics.get(f"{key}{column}") for column in COLUMNS)]
            for name, key in rows.items()
        ]
        return [["", *COLUMNS.values()], *body]

    classes = {
        k.rsplit("/")[-1].replace("-inf", " and over"): v
        for k, v in metrics.items()
        if k.startswith("test/bias_by")
    }
    pooled = table({name: f"test/{prefix}" for prefix, name in _VERSIONS.items()})
    bounds = [
        [f"{side} bound", *(metrics.get(f"test/{column}_{side}") for column in COLUMNS)]
        for side in ("lower", "upper")
    ]
    sections = [
        Section(
            "Test sites, pooled",
            f"The target is {target.name}, in {target.unit or 'unknown units'}. Served figures "
            "include calibration; raw ones are the method's own. Bias is estimate less label. "
            f"The bounds are a {intervals.LEVEL:.0%} interval for the served figure, from "
            f"{metrics['test/count']:,} labels in {metrics['test/count_clusters']:,} squares.",
            [*pooled[:2], *bounds, *pooled[2:]],
        ),
        Section(
            "Maps",
            "The most fully labelled test window, after Figure 3 of Leonhardt et al. (2022). "
            "Novelty above 1 is outside what the model has seen.",
            figure=_maps(model, result),
        ),
        Section(
            "Saturation",
            "Bias by the true value. Where imagery saturates, high values are underestimated.",
            [["True value", *classes], ["Bias", *classes.values()]],
        ),
        Section(
            "By site", "Served figures.", table({s.name: f"site/{s.name}/" for s in result.sites})
        ),
    ]
    if result.curves:
        text = (
            "Errors are correlated in space, so intervals must hold for areas as well as pixels. "
            f"The aleatoric standard deviation is {metrics['test/aleatoric_stddev']:.3g} and the "
            f"epistemic {metrics['test/epistemic_stddev']:.3g}."
        )
        sections.insert(1, Section("Calibration", text, figure=_calibration(result)))
    title = f"{target.name.capitalize()} by {model.card.method} ({subject})"
    page.write(path, title, headline(model, metrics), sections)
