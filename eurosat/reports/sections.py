"""The parts of a report that chip and pixel models share. `noun` is chips or pixels."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from sklearn import metrics as sklearn_metrics

from baselines.metrics import intervals, ood
from baselines.metrics.classification import ECE_BINS, risk_coverage
from baselines.report import page
from baselines.report.page import Section
from eurosat.calibration.card import LandUseCard
from eurosat.calibration.scores import TITLES, suffix
from eurosat.reports.evaluation import Evaluation, scores_in

_MOST_CLASSES_ANNOTATED = 20


def detection_headline(metrics: dict[str, float]) -> str:
    if "ood/auroc" not in metrics:
        return ""
    auroc, flagged = metrics["ood/auroc"], metrics["ood/flagged"]
    return f" Held-out classes: AUROC {auroc:.3f}, {flagged:.1%} flagged."


def _calibration(result: Evaluation, labels: np.ndarray) -> Figure:
    figure, ((reliability, risk),) = page.panels(1, 2, 9, 3.6)
    reliability.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for key, name in (("probabilities", "calibrated"), ("raw_probabilities", "raw")):
        probabilities = result.known[key]
        confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
        bins = np.minimum(confidence * ECE_BINS, ECE_BINS - 1) // 1
        groups = [bins == value for value in np.unique(bins)]
        x, y = ([values[group].mean() for group in groups] for values in (confidence, correct))
        reliability.plot(x, y, linewidth=1, label=name)
        reliability.scatter(x, y, s=[4 * np.sqrt(group.sum()) for group in groups], alpha=0.5)
    reliability.set(xlabel="Confidence", ylabel="Accuracy", title="Reliability")
    reliability.legend()
    risks = risk_coverage(result.known["probabilities"], labels)
    risk.plot(np.arange(1, len(risks) + 1) / len(risks), risks)
    risk.set(
        xlabel="Share kept, most confident first", ylabel="Error rate", title="Risk and coverage"
    )
    return figure


def confusion(result: Evaluation, labels: np.ndarray, classes: list[str], noun: str) -> Section:
    predicted = result.known["probabilities"].argmax(axis=1)
    figure, ((axes,),) = page.panels(1, 1, 7, 6)
    counts = sklearn_metrics.confusion_matrix(labels, predicted, labels=range(len(classes)))
    sklearn_metrics.ConfusionMatrixDisplay(counts, display_labels=classes).plot(
        ax=axes,
        cmap="Greens",
        colorbar=False,
        xticks_rotation="vertical",
        include_values=len(classes) <= _MOST_CLASSES_ANNOTATED,
    )
    return Section("Confusion", f"Test {noun} by class.", figure=figure)


def detection(result: Evaluation, card: LandUseCard, noun: str) -> Section:
    assert card.calibration
    scores = scores_in(result.known)
    figure, ((served, softmax, roc),) = page.panels(1, 3, 11, 3.6)
    for axes, score in ((served, "ood_score"), (softmax, "msp")):
        edges = np.histogram_bin_edges(np.r_[result.known[score], result.unseen[score]], 40)
        for outputs, name in ((result.known, "known classes"), (result.unseen, "held out")):
            axes.hist(outputs[score], edges, alpha=0.6, label=name, log=True)
        axes.set(xlabel=TITLES.get(score, score), ylabel=noun.capitalize())
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    served.axvline(card.calibration.ood_threshold, color="black", linestyle=":", label="threshold")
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
        f"Held-out {noun} are the positives, {result.metrics['ood/positive_share']:.1%} of all, "
        "which is also the AUPR of guessing. The plots follow Figure 3 of Koller et al. (2023).",
        [["Score", "AUROC", "AUPR", "FPR at 95% TPR"], *rows],
        figure,
    )


def classification(result: Evaluation, labels: np.ndarray, promise: str, evidence: str) -> Section:
    metrics = result.metrics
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
    return Section(
        "Classification",
        f"{promise} Here {metrics['test/set_coverage']:.1%} of the sets hold the true class, with "
        f"{metrics['test/set_size']:.2f} classes on average. The bounds are a "
        f"{intervals.LEVEL:.0%} interval, from {evidence}. A dot's size shows its count.",
        table,
        _calibration(result, labels),
    )
