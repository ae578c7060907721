"""Scores and reports a model by the plots that trained it, each as a fit without it saw it."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.special

from baselines.metrics import intervals, regression
from baselines.metrics.regression import QCE_LEVELS
from baselines.report import page
from baselines.report.page import Section
from biomass.calibration import forecast
from biomass.inventory.exported import BiomassExport
from biomass.kriging.anchors import Anchors
from biomass.reports import evaluation, figures
from biomass.reports.page import COLUMNS


def scores(plots: Anchors, count: int) -> evaluation.Scores:
    rng = np.random.default_rng(0)
    even = scipy.special.ndtri((np.arange(count) + rng.random((len(plots.labels), 1))) / count)
    samples = np.maximum(forecast.at_scores(plots.held_out_quantiles, np.float32(even)), 0)
    return regression.score(samples, plots.labels, rng, plots.held_out_mean)


def metrics(model: BiomassExport, found: evaluation.Scores) -> dict[str, float]:
    """Under the names of a test's, which they stand in for."""
    result = {f"test/{name}": value for name, value in regression.summarise(found).items()}
    result |= evaluation.bounds(found, np.arange(len(found["truth"])))
    result |= {"test/count": len(found["truth"]), "test/cross_validated": 1}
    result["test/label_stddev"] = float(found["truth"].std())
    return evaluation.defined(model, result)


def headline(model: BiomassExport, found: dict[str, float]) -> str:
    text = (
        f"Cross-validated on {found['test/count']:,} labels: RMSE {found['test/rmse']:.3g} and "
        f"CRPS {found['test/crps']:.3g} {model.target.unit}".rstrip()
        + f". Their plain mean has an RMSE of {found['test/label_stddev']:.3g}."
    )
    if model.card.probabilistic:
        text += (
            f" 90% intervals cover {found['test/coverage_90']:.0%} of them. Only single pixels "
            "were checked: intervals for stands rest partly on a prior."
        )
    return text


@page.styled()
def write(path: Path, subject: str, model: BiomassExport, found: evaluation.Scores) -> None:
    figure, ((scatter, levels),) = page.panels(1, 2, 9.5, 4.2)
    figures.against(scatter, found["truth"] + found["error"], found["truth"], model.target.unit)
    levels.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    levels.plot(QCE_LEVELS, regression.calibration_curve(found["pit"]), marker=".")
    levels.set(xlabel="Quantile", ylabel="Share of labels below it", title="Calibration")
    levels.set_visible(model.card.probabilistic)
    own = metrics(model, found)
    rows = {"Cross-validated": "", "lower bound": "_lower", "upper bound": "_upper"}
    table: list[list[Any]] = [["", *COLUMNS.values()]]
    table += [[name, *(own.get(f"test/{c}{end}") for c in COLUMNS)] for name, end in rows.items()]
    text = (
        "Every label taught the model, and was checked by a fit that left out it and its "
        "neighbours. The intervals' width was set on these same checks, so their coverage is no "
        f"independent test. The bounds are a {intervals.LEVEL:.0%} interval for each figure."
    )
    title = f"{model.target.name.capitalize()} by {model.card.method} ({subject})"
    page.write(path, title, headline(model, own), [Section("Labels", text, table, figure)])
