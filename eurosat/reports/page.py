"""The land-use run's `report.html`."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from baselines.rasters.pictures import as_rgb
from baselines.report import page
from baselines.report.page import Section
from eurosat.calibration.card import LandUseCard
from eurosat.chips import shifts
from eurosat.chips.data import Dataset
from eurosat.reports import sections
from eurosat.reports.evaluation import Evaluation

_GALLERY = 16


def headline(metrics: dict[str, float]) -> str:
    text = (
        f"Accuracy {metrics['test/accuracy']:.1%} and ECE {metrics['test/ece']:.3f} on "
        f"{metrics['test/count']:,} test chips, of which {metrics['test/false_alarm_rate']:.1%} "
        "are flagged as unknown."
    )
    text += sections.detection_headline(metrics)
    if "foreign/flagged" in metrics:
        text += f" Foreign images: {metrics['foreign/flagged']:.1%} flagged."
    return text


def guarantees(card: LandUseCard) -> str:
    calibration = card.calibration
    assert calibration
    return (
        f"On chips like those that calibrated it, is_ood flags at most "
        f"{calibration.false_alarm_rate:.1%} of known classes, and at least "
        f"{calibration.set_coverage:.1%} of prediction sets hold "
        "the true class. These are the rates that the number of those chips supports."
    )


def _shift(metrics: dict[str, float]) -> Figure:
    figure, (row,) = page.panels(1, len(shifts.SHIFTS), 11, 2.8)
    for axes, kind in zip(row, shifts.SHIFTS, strict=True):
        cases = ["none_0", *(f"{kind}_{severity}" for severity in shifts.SEVERITIES)]
        for name in ("accuracy", "confidence", "flagged", "silently_wrong"):
            axes.plot(
                [metrics[f"shift/{case}/{name}"] for case in cases], label=name.replace("_", " ")
            )
        axes.set(title=kind, xlabel="Severity", ylim=(-0.02, 1.02))
    figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _gallery(data: Dataset, chosen: np.ndarray, captions: list[str]) -> Figure:
    figure, grid = page.panels(2, _GALLERY // 2, 11, 3.9)
    for axes in grid.flat:
        axes.axis("off")
    for axes, index, caption in zip(grid.flat, chosen, captions, strict=False):
        axes.imshow(as_rgb(data.images[index], data.bands))
        axes.set_title(f"{data.titles[index]}\n{caption}", fontsize=7)
    return figure


@page.styled()
def write(path: Path, subject: str, card: LandUseCard, data: Dataset, result: Evaluation) -> None:
    metrics, known = result.metrics, result.known
    test = data.known("test")
    labels, predicted = data.labels[test], known["probabilities"].argmax(axis=1)
    scores = np.r_[known["ood_score"], result.unseen.get("ood_score", [])]
    strangest = np.argsort(-scores)[:_GALLERY]
    wrong = np.flatnonzero(predicted != labels)
    wrong = wrong[np.argsort(-known["confidence"][wrong])][:_GALLERY]
    mistakes = [f"as {data.classes[predicted[i]]}\n{known['confidence'][i]:.0%}" for i in wrong]
    parts = [
        sections.classification(result, labels, guarantees(card), f"{len(labels):,} chips"),
        sections.confusion(result, labels, data.classes, "chips"),
        *([sections.detection(result, card, "chips")] if result.unseen else []),
        Section(
            "Under simulated shift",
            "A sample of test chips, degraded. Silently wrong means misclassified and not flagged.",
            figure=_shift(metrics),
        ),
        Section(
            "The strangest chips",
            "The highest served scores among all test chips, under their true class.",
            figure=_gallery(
                data,
                np.r_[test, data.unseen("test")][strangest],
                [f"{s:.3f}" for s in scores[strangest]],
            ),
        ),
        Section(
            "The most confidently wrong chips",
            "True class, then prediction and confidence." if mistakes else "No test chip is wrong.",
            figure=_gallery(data, test[wrong], mistakes) if mistakes else None,
        ),
    ]
    page.write(path, f"Land use by {card.method} ({subject})", headline(metrics), parts)
