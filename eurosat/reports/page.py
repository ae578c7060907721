"""The land-use run's `report.html`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics as sklearn_metrics

from baselines.metrics import classification, intervals, ood
from baselines.rasters.pictures import as_rgb
from baselines.report import page
from baselines.report.page import Section
from eurosat.calibration.card import LandUseCard
from eurosat.calibration.scores import TITLES, suffix
from eurosat.chips import shifts
from eurosat.chips.data import Dataset
from eurosat.reports.evaluation import Evaluation, scores_in

_GALLERY = 16
_MOST_CLASSES_ANNOTATED = 20


def headline(metrics: dict[str, float]) -> str:
    text = (
        f"Accuracy {metrics['test/accuracy']:.1%} and ECE {metrics['test/ece']:.3f} on "
        f"{metrics['test/count']:,} test chips, of which {metrics['test/false_alarm_rate']:.1%} "
        "are flagged as unknown."
    )
    if "ood/auroc" in metrics:
        text += (
            f" Held-out classes: AUROC {metrics['ood/auroc']:.3f}, "
            f"{metrics['ood/flagged']:.1%} flagged."
        )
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


def _calibration(result: Evaluation, labels: np.ndarray) -> Figure:
    figure, ((reliability, risk),) = page.panels(1, 2, 9, 3.6)
    reliability.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for key, name in (("probabilities", "calibrated"), ("raw_probabilities", "raw")):
        probabilities = result.known[key]
        confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
        bins = np.minimum(confidence * classification.ECE_BINS, classification.ECE_BINS - 1) // 1
        groups = [bins == value for value in np.unique(bins)]
        x, y = ([values[group].mean() for group in groups] for values in (confidence, correct))
        reliability.plot(x, y, linewidth=1, label=name)
        reliability.scatter(x, y, s=[4 * np.sqrt(group.sum()) for group in groups], alpha=0.5)
    reliability.set(xlabel="Confidence", ylabel="Accuracy", title="Reliability")
    reliability.legend()
    risks = classification.risk_coverage(result.known["probabilities"], labels)
    risk.plot(np.arange(1, len(risks) + 1) / len(risks), risks)
    risk.set(
        xlabel="Share kept, most confident first", ylabel="Error rate", title="Risk and coverage"
    )
    return figure


def _confusion(predicted: np.ndarray, labels: np.ndarray, classes: list[str]) -> Figure:
    figure, ((axes,),) = page.panels(1, 1, 7, 6)
    counts = sklearn_metrics.confusion_matrix(labels, predicted, labels=range(len(classes)))
    sklearn_metrics.ConfusionMatrixDisplay(counts, display_labels=classes).plot(
        ax=axes,
        cmap="Greens",
        colorbar=False,
        xticks_rotation="vertical",
        include_values=len(classes) <= _MOST_CLASSES_ANNOTATED,
    )
    return figure


def _detection(result: Evaluation, threshold: float) -> Section:
    scores = scores_in(result.known)
    figure, ((served, softmax, roc),) = page.panels(1, 3, 11, 3.6)
    for axes, score in ((served, "ood_score"), (softmax, "msp")):
        edges = np.histogram_bin_edges(np.r_[result.known[score], result.unseen[score]], 40)
        for outputs, name in ((result.known, "known classes"), (result.unseen, "held out")):
            axes.hist(outputs[score], edges, alpha=0.6, label=name, log=True)
        axes.set(xlabel=TITLES.get(score, score), ylabel="Chips")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    served.axvline(threshold, color="black", linestyle=":", label="threshold")
    served.legend()
    for score in scores[:4]:
        curve = sklearn_metrics.roc_curve(*ood.labelled(result.known[score], result.unseen[score]))
        roc.plot(*curve[:2], label=TITLES.get(score, score))
    roc.set(xlabel="False-positive rate", ylabel="True-positive rate")
    roc.legend()
    names = ("auroc", "aupr", "fpr_at_95_tpr")
    rows = [
        [
            TITLES.get(score, score),
            *(result.metrics[f"ood/{name}{suffix(score)}"] for name in names),
        ]
        for score in scores
    ]
    return Section(
        "Spotting the held-out classes",
        f"Held-out chips are the positives, {result.metrics['ood/positive_share']:.1%} of all, "
        "which is also the AUPR of guessing. The plots follow Figure 3 of Koller et al. (2023).",
        [["Score", "AUROC", "AUPR", "FPR at 95% TPR"], *rows],
        figure,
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
    names = {
        "accuracy": "Accuracy",
        "negative_log_likelihood": "NLL",
        "brier": "Brier",
        "ece": "ECE",
    }
    table: list[list[Any]] = [
        ["", *names.values()],
        ["Calibrated", *(metrics[f"test/{key}"] for key in names)],
        *(
            [f"{side} bound", *(metrics.get(f"test/{key}_{side}") for key in names)]
            for side in ("lower", "upper")
        ),
        ["Raw", *(metrics[f"test/raw_{key}"] for key in names)],
    ]
    scores = np.r_[known["ood_score"], result.unseen.get("ood_score", [])]
    strangest = np.argsort(-scores)[:_GALLERY]
    wrong = np.flatnonzero(predicted != labels)
    wrong = wrong[np.argsort(-known["confidence"][wrong])][:_GALLERY]
    mistakes = [f"as {data.classes[predicted[i]]}\n{known['confidence'][i]:.0%}" for i in wrong]
    assert card.calibration
    threshold = card.calibration.ood_threshold
    sections = [
        Section(
            "Classification",
            f"{guarantees(card)} On the test chips the sets hold it in "
            f"{metrics['test/set_coverage']:.1%}, with {metrics['test/set_size']:.2f} classes on "
            f"average. The bounds are a {intervals.LEVEL:.0%} interval, "
            f"from {metrics['test/count']:,} chips. "
            "A dot's size shows how many chips it stands for.",
            table,
            _calibration(result, labels),
        ),
        Section(
            "Confusion", "Test chips by class.", figure=_confusion(predicted, labels, data.classes)
        ),
        *([_detection(result, threshold)] if result.unseen else []),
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
    page.write(path, f"Land use by {card.method} ({subject})", headline(metrics), sections)
