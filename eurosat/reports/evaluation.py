"""Scores an exported model on the test chips."""

import dataclasses

import numpy as np

from baselines.metrics import classification, intervals, ood
from eurosat.calibration import scores
from eurosat.chips import shifts
from eurosat.chips.data import Dataset
from eurosat.maps.exported import LandUseExport

Outputs = dict[str, np.ndarray]
# The clusters of the known and of the unseen examples. None if each is independent.
Units = tuple[np.ndarray | None, np.ndarray | None]
_NO_SCORES = ("confidence", "is_ood")
_SHIFTED_CHIPS = 320


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The flat metrics, and the outputs on known and on held-out classes behind them."""

    metrics: dict[str, float]
    known: Outputs
    unseen: Outputs


def scores_in(outputs: Outputs) -> list[str]:
    """The out-of-distribution scores of an export, which may know more or fewer than we do."""
    own = [key for key, value in outputs.items() if value.ndim == 1 and key not in _NO_SCORES]
    return [key for key in dict.fromkeys([*scores.SCORES, *sorted(own)]) if key in own]


def _share_bounds(outcomes: np.ndarray, units: np.ndarray | None) -> tuple[float, float]:
    return intervals.proportion(outcomes) if units is None else intervals.share(outcomes, units)


def _auroc_bounds(known: np.ndarray, unseen: np.ndarray, units: Units) -> tuple[float, float]:
    if units[0] is None:
        return intervals.resampled(ood.auroc, known, unseen)
    # DeLong's two components of the variance, each by cluster (Obuchowski 1997).
    sides = zip(ood.placements(known, unseen), units, strict=True)
    reach = np.hypot(*(np.ptp(intervals.mean(*side)) / 2 for side in sides))
    lower, upper = np.clip(ood.auroc(known, unseen) + np.array([-reach, reach]), 0, 1)
    return lower, upper


def _detection(
    prefix: str, known: Outputs, unseen: Outputs, units: Units = (None, None)
) -> dict[str, float]:
    count = len(unseen["is_ood"])
    metrics = {
        f"{prefix}/count": count,
        f"{prefix}/positive_share": count / (count + len(known["is_ood"])),
        f"{prefix}/flagged": float(unseen["is_ood"].mean()),
    }
    for score in scores_in(known):
        for name, value in ood.evaluate(known[score], unseen[score]).items():
            metrics[f"{prefix}/{name}{scores.suffix(score)}"] = value
    bounds = {
        f"{prefix}/flagged": _share_bounds(unseen["is_ood"], units[1]),
        f"{prefix}/auroc": _auroc_bounds(known[scores.SERVED], unseen[scores.SERVED], units),
    }
    return metrics | intervals.named(bounds)


def _under_shift(model: LandUseExport, data: Dataset) -> dict[str, float]:
    chosen = np.random.default_rng(0).permutation(data.known("test"))[:_SHIFTED_CHIPS]
    chips, labels = np.asarray(data.images[chosen]), data.labels[chosen]
    metrics: dict[str, float] = {}
    cases = [(kind, severity) for kind in shifts.SHIFTS for severity in shifts.SEVERITIES]
    for kind, severity in [("none", 0), *cases]:
        outputs = model.outputs(
            shifts.apply(chips, kind, severity, data.bands) if severity else chips
        )
        correct = outputs["probabilities"].argmax(axis=1) == labels
        figures = {
            "accuracy": correct,
            "confidence": outputs["confidence"],
            "ood_score": outputs["ood_score"],
            "flagged": outputs["is_ood"],
            "silently_wrong": ~correct & ~outputs["is_ood"],
        }
        metrics |= {f"shift/{kind}_{severity}/{k}": float(v.mean()) for k, v in figures.items()}
    return metrics


def measure(
    known: Outputs, labels: np.ndarray, unseen: Outputs, units: Units = (None, None)
) -> dict[str, float]:
    """The `test/` metrics of the `known` examples, and the `ood/` ones if any are `unseen`."""
    of_truth = np.arange(len(labels)), labels
    losses = -np.log(np.maximum(known["probabilities"][of_truth], np.finfo(np.float32).tiny))
    bounds = {
        "test/accuracy": _share_bounds(known["probabilities"].argmax(axis=1) == labels, units[0]),
        "test/negative_log_likelihood": intervals.mean(losses, units[0]),
        "test/false_alarm_rate": _share_bounds(known["is_ood"], units[0]),
        "test/set_coverage": _share_bounds(known["prediction_set"][of_truth], units[0]),
    }
    metrics = intervals.named(bounds) | {
        "test/count": len(labels),
        "test/false_alarm_rate": float(known["is_ood"].mean()),
        "test/set_coverage": float(known["prediction_set"][of_truth].mean()),
        "test/set_size": float(known["prediction_set"].sum(axis=1).mean()),
    }
    for prefix in ("", "raw_"):
        figures = classification.evaluate(known[f"{prefix}probabilities"], labels)
        metrics |= {f"test/{prefix}{name}": value for name, value in figures.items()}
    if unseen:
        metrics |= _detection("ood", known, unseen, units)
    return metrics


def evaluate(
    model: LandUseExport, data: Dataset, foreign: list[np.ndarray], known: Outputs | None = None
) -> Evaluation:
    """`known` stands in for the model's own outputs on the known classes' test chips."""

    def outputs_for(chosen: np.ndarray) -> Outputs:
        return model.outputs((data.images[i] for i in chosen), "scores") if len(chosen) else {}

    known, unseen = known or outputs_for(data.known("test")), outputs_for(data.unseen("test"))
    labels = data.labels[data.known("test")]
    metrics = measure(known, labels, unseen)
    if foreign:
        metrics |= _detection("foreign", known, model.outputs(foreign, "scores"))
    return Evaluation(metrics | _under_shift(model, data), known, unseen)
