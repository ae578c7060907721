"""The out-of-distribution scores. Higher is stranger.

A function under `@score` is exported under its name, and shows in the metrics, the report and
`compare.py`. It returns `[N]`, or None for a model that it does not apply to.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from baselines.backend import tf
from baselines.uncertainty.temperature import mean_field


@dataclasses.dataclass(frozen=True)
class Evidence:
    """What the networks say of `N` chips, averaged over members, views and dropout masks.

    Attributes:
        logits: `[N, classes]`.
        probabilities: `[N, classes]`, calibrated.
        raw_probabilities: `[N, classes]`, before calibration.
        features: `[N, features]`, the members' side by side.
        gp_variance: `[N]`, or None without a Gaussian process.
        mean_field_factor: For scores that shrink the logits by that variance.
        distances: `[N]` each, from the training chips, by the names that the scores below use.
    """

    logits: Any
    probabilities: Any
    raw_probabilities: Any
    features: Any
    gp_variance: Any
    mean_field_factor: float
    distances: dict[str, Any]


Score = Callable[[Evidence], Any]
SERVED = "ood_score"
SCORES: dict[str, Score] = {}
TITLES: dict[str, str] = {}


def score(title: str) -> Callable[[Score], Score]:
    def register(function: Score) -> Score:
        SCORES[function.__name__], TITLES[function.__name__] = function, title
        return function

    return register


def suffix(name: str) -> str:
    """What a score's metrics end in."""
    return "" if name == SERVED else f"_{name}"


def dempster_shafer(logits: Any) -> Any:
    """`K / (K + sum(exp(logits)))`, the paper's equation 4."""
    return tf.sigmoid(math.log(logits.shape[-1]) - tf.reduce_logsumexp(logits, axis=-1))


@score("Served score")
def ood_score(evidence: Evidence) -> Any:
    return evidence.distances[SERVED]


@score("Maximum softmax")
def msp(evidence: Evidence) -> Any:
    return 1 - tf.reduce_max(evidence.probabilities, axis=-1)


@score("Dempster-Shafer")
def dsm(evidence: Evidence) -> Any:
    if evidence.gp_variance is None:
        return dempster_shafer(evidence.logits)
    return dempster_shafer(
        mean_field(evidence.logits, evidence.gp_variance, evidence.mean_field_factor)
    )


@score("GP variance")
def gp_variance(evidence: Evidence) -> Any:
    return evidence.gp_variance


@score("Energy")
def energy(evidence: Evidence) -> Any:
    return -tf.reduce_logsumexp(evidence.logits, axis=-1)


@score("Mahalanobis")
def mahalanobis(evidence: Evidence) -> Any:
    return evidence.distances.get("mahalanobis")


@score("Relative Mahalanobis")
def relative_mahalanobis(evidence: Evidence) -> Any:
    return evidence.distances.get("relative_mahalanobis")


@score("Nearest neighbour")
def knn(evidence: Evidence) -> Any:
    return evidence.distances.get("knn")


@score("Maximum softmax, raw logits")
def raw_msp(evidence: Evidence) -> Any:
    return 1 - tf.reduce_max(evidence.raw_probabilities, axis=-1)


@score("Dempster-Shafer, raw logits")
def raw_dsm(evidence: Evidence) -> Any:
    return dempster_shafer(evidence.logits)
