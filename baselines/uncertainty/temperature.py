"""Calibrates class probabilities with a temperature and the mean-field approximation."""

import dataclasses
from typing import Any

import numpy as np
import scipy.optimize

from baselines.backend import tf


def mean_field(logits: Any, variance: Any, factor: Any) -> Any:
    """Shrinks logits where the GP is unsure (Lu et al. 2020)."""
    return logits * tf.math.rsqrt(1 + factor * variance)[..., None]


@dataclasses.dataclass(frozen=True)
class Scaling:
    temperature: float = 1.0
    mean_field_factor: float = 0.0

    def probabilities(self, logits: Any, variance: Any) -> Any:
        """Averages over passes: `[P, N, K]` logits and `[P, N]` variances give `[N, K]`."""
        scaled = mean_field(logits, variance, self.mean_field_factor) / self.temperature
        return tf.reduce_mean(tf.nn.softmax(scaled), axis=0)

    @classmethod
    def fit(cls, logits: np.ndarray, variance: np.ndarray, labels: np.ndarray) -> "Scaling":
        """Minimises the negative log-likelihood of held-out `labels`."""
        logits, variance = logits.astype(np.float64), variance.astype(np.float64)
        classes = logits.shape[-1]
        # Platt's soft targets: a small set with no mistake must not drive the temperature to 0.
        doubt = 1 / (len(labels) + 2)
        targets = np.eye(classes)[labels] * (1 - doubt) + doubt / classes
        typical = float(np.median(variance))

        def scaling(logarithms: np.ndarray) -> "Scaling":
            temperature, factor = np.exp(logarithms).tolist()
            return cls(temperature, factor / typical if typical else 0.0)

        def loss(logarithms: np.ndarray) -> float:
            probabilities = scaling(logarithms).probabilities(logits, variance).numpy()
            return float(-np.mean(np.sum(targets * np.log(probabilities + 1e-300), axis=-1)))

        return scaling(scipy.optimize.minimize(loss, [0.0, -1.0], bounds=[(-4, 4), (-5, 3)]).x)
