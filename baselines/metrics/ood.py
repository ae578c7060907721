"""How well a score separates unseen classes (positive) from known ones."""

import numpy as np
from sklearn import metrics


def labelled(known: np.ndarray, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The two sets of scores as scikit-learn takes them."""
    return np.arange(len(known) + len(unseen)) >= len(known), np.concatenate([known, unseen])


def evaluate(known: np.ndarray, unseen: np.ndarray) -> dict[str, float]:
    truth, scores = labelled(known, unseen)
    false_rate, true_rate, _ = metrics.roc_curve(truth, scores, drop_intermediate=False)
    return {
        "auroc": float(metrics.auc(false_rate, true_rate)),
        "aupr": float(metrics.average_precision_score(truth, scores)),
        "fpr_at_95_tpr": float(false_rate[np.searchsorted(true_rate, 0.95)]),
    }


def auroc(known: np.ndarray, unseen: np.ndarray) -> float:
    return float(metrics.roc_auc_score(*labelled(known, unseen)))


def placements(known: np.ndarray, unseen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of each example's pairs that are in order. Both sides average to the AUROC."""

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        ranks = [np.searchsorted(np.sort(others), values, side) for side in ("left", "right")]
        return np.asarray(np.mean(ranks, axis=0) / len(others))

    return 1 - share_below(known, unseen), share_below(unseen, known)
