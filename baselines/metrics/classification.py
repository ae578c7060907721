"""Accuracy, calibration and selective prediction."""

import numpy as np
from sklearn.metrics import f1_score

from baselines.backend import tfp

ECE_BINS = 15


def evaluate(probabilities: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    logits = np.log(np.maximum(probabilities, np.finfo(np.float32).tiny), dtype=np.float32)
    predicted, labels = probabilities.argmax(axis=1), labels.astype(np.int64)
    ece = tfp.stats.expected_calibration_error(ECE_BINS, logits, labels, predicted)
    return {
        "accuracy": float(np.mean(predicted == labels)),
        "negative_log_likelihood": float(-np.mean(logits[np.arange(len(labels)), labels])),
        "brier": float(np.mean(tfp.stats.brier_score(labels, logits))) + 1,  # TFP omits the 1.
        "ece": float(ece),
        "macro_f1": float(f1_score(labels, predicted, labels=np.unique(labels), average="macro")),
        "aurc": float(np.mean(risk_coverage(probabilities, labels))),
    }


def risk_coverage(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The error rate among the 1, 2, ... N most confident predictions."""
    order = np.argsort(-probabilities.max(axis=1), kind="stable")
    wrong = (probabilities.argmax(axis=1) != labels)[order]
    return np.asarray(np.cumsum(wrong) / np.arange(1, len(wrong) + 1))
