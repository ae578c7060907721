"""Scores an exported model on the test chips."""

import dataclasses

import numpy as np

from baselines.metrics import classification, ood
from eurosat.core import shifts
from eurosat.core.data import Dataset
from eurosat.core.model import LandUseModel

Outputs = dict[str, np.ndarray]
SCORES = {
    "ood_score": "Served score",
    "msp": "Maximum softmax",
    "dsm": "Dempster-Shafer",
    "gp_variance": "GP variance",
    "energy": "Energy",
    "mahalanobis": "Mahalanobis",
    "relative_mahalanobis": "Relative Mahalanobis",
    "knn": "Nearest neighbour",
    "raw_msp": "Maximum softmax, raw logits",
    "raw_dsm": "Dempster-Shafer, raw logits",
}
_SHIFTED_CHIPS = 320


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The flat metrics, and the outputs on known and on held-out classes behind them."""

    metrics: dict[str, float]
    known: Outputs
    unseen: Outputs


def score_suffix(score: str) -> str:
    return "" if score == "ood_score" else f"_{score}"


def _detection(prefix: str, known: Outputs, unseen: Outputs) -> dict[str, float]:
    count = len(unseen["is_ood"])
    metrics = {
        f"{prefix}/count": count,
        f"{prefix}/positive_share": count / (count + len(known["is_ood"])),
        f"{prefix}/flagged": float(unseen["is_ood"].mean()),
    }
    for score in filter(known.__contains__, SCORES):
        for name, value in ood.evaluate(known[score], unseen[score]).items():
            metrics[f"{prefix}/{name}{score_suffix(score)}"] = value
    return metrics


def _under_shift(model: LandUseModel, data: Dataset) -> dict[str, float]:
    chosen = np.random.default_rng(0).permutation(data.known("test"))[:_SHIFTED_CHIPS]
    chips, labels = np.asarray(data.images[chosen]), data.labels[chosen]
    metrics: dict[str, float] = {}
    cases = [(kind, severity) for kind in shifts.SHIFTS for severity in shifts.SEVERITIES]
    for kind, severity in [("none", 0), *cases]:
        outputs = model.predict(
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


def evaluate(model: LandUseModel, data: Dataset, foreign: list[np.ndarray]) -> Evaluation:
    def outputs_for(chosen: np.ndarray) -> Outputs:
        return model.predict((data.images[i] for i in chosen), "scores") if len(chosen) else {}

    known, unseen = outputs_for(data.known("test")), outputs_for(data.unseen("test"))
    labels = data.labels[data.known("test")]
    metrics = {
        "test/count": len(labels),
        "test/false_alarm_rate": float(known["is_ood"].mean()),
        "test/set_coverage": float(known["prediction_set"][np.arange(len(labels)), labels].mean()),
        "test/set_size": float(known["prediction_set"].sum(axis=1).mean()),
    }
    for prefix in ("", "raw_"):
        figures = classification.evaluate(known[f"{prefix}probabilities"], labels)
        metrics |= {f"test/{prefix}{name}": value for name, value in figures.items()}
    if unseen:
        metrics |= _detection("ood", known, unseen)
    if foreign:
        metrics |= _detection("foreign", known, model.predict(foreign, "scores"))
    return Evaluation(metrics | _under_shift(model, data), known, unseen)
