"""A pixel model's `report.html`."""

from pathlib import Path
from typing import Any

import numpy as np

from baselines.labels.legend import Legend
from baselines.metrics import intervals
from baselines.report import page
from baselines.report.page import Section
from eurosat.calibration.card import LandUseCard
from eurosat.cover.evaluation import PixelEvaluation
from eurosat.reports import sections

_NO_MAP_ACCURACY = (
    "These figures hold for places like the labels. For the map's own accuracy and areas, draw "
    "points with plan.py and give them to areas.py."
)


def summary(card: LandUseCard, result: PixelEvaluation) -> list[str]:
    metrics, calibration = result.metrics, card.calibration
    assert calibration
    lower, upper = (metrics[f"test/accuracy_{side}"] for side in ("lower", "upper"))
    lines = [
        f"Accuracy {metrics['test/accuracy']:.1%} ({lower:.1%} to {upper:.1%}), macro F1 "
        f"{metrics['test/macro_f1']:.2f} and ECE {metrics['test/ece']:.3f}, "
        f"{'cross-validated over' if result.is_cross_validated else 'tested on'} "
        f"{metrics['test/units']:,} polygons or blocks. "
        f"{metrics['test/false_alarm_rate']:.1%} of their pixels are flagged as unknown."
        + sections.detection_headline(metrics),
        f"On average over labels like those that calibrated it, is_ood flags about "
        f"{calibration.false_alarm_rate:.1%} or less of known classes, and about "
        f"{calibration.set_coverage:.1%} or more of prediction sets hold the true class.",
    ]
    if lacking := [name for i, name in enumerate(card.classes) if i not in result.labels]:
        cause = "A class needs two polygons or distant points" if result.is_cross_validated else ""
        lines.append(f"Not checked: {', '.join(lacking)}. {cause or 'They have no test label'}.")
    return [*lines, _NO_MAP_ACCURACY]


def _by_class(names: Legend, result: PixelEvaluation) -> list[list[Any]]:
    found, outputs = result.examples, result.outputs
    predicted, rows = outputs["probabilities"].argmax(axis=1), []
    for code in np.unique(found.codes):
        own = found.codes == code
        row: list[Any] = [names[code], f"{found.pixels[own].sum():,.0f}", found[own].unit_count]
        if (label := result.labels[own][0]) < 0:
            row += ["not learnt", None, None]
        else:
            right, said = predicted[own] == label, (predicted == label) & (result.labels >= 0)
            lower, upper = intervals.share(right, found.units[own])
            precision = np.average(own[said], weights=found.pixels[said]) if said.any() else None
            covered = outputs["prediction_set"][own, label].mean()
            row += [f"{right.mean():.2f} ({lower:.2f} to {upper:.2f})", precision, covered]
        rows.append([*row, outputs["is_ood"][own].mean()])
    header = [
        "Class",
        "Pixels",
        "Polygons or blocks",
        "Recall",
        "Precision",
        "In its set",
        "Unknown",
    ]
    return [header, *([f"{c:.2f}" if isinstance(c, float) else c for c in row] for row in rows)]


@page.styled()
def write(
    path: Path, subject: str, card: LandUseCard, names: Legend, result: PixelEvaluation
) -> None:
    lead, *rest = summary(card, result)
    labels = result.labels[(result.labels >= 0) & result.examples.even]
    parts = [
        sections.classification(
            result, labels, " ".join(rest), f"{result.metrics['test/units']:,} polygons or blocks"
        ),
        Section("By class", "Add labels where recall is low or unsure.", _by_class(names, result)),
        sections.confusion(result, labels, card.classes, "pixels"),
        *([sections.detection(result, card, "pixels")] if result.unseen else []),
    ]
    page.write(path, f"Land cover by pixel ({subject})", lead, parts)
