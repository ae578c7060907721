"""Calibrates class probabilities with a temperature and the mean-field approximation."""

import dataclasses
from typing import Any

import numpy as np

# TensorFlow loads on use, since a model's card holds a `Softening` and must open at once.

# Logarithms of the temperature, and of the mean-field factor times the typical variance.
_FIRST_GUESS, _BOUNDS = (0.0, -1.0), ((-4, 4), (-5, 3))


def mean_field(logits: Any, variance: Any, factor: Any) -> Any:
    """Shrinks logits where the GP is unsure (Lu et al. 2020)."""
    from baselines.backend import tf

    return logits * tf.math.rsqrt(1 + factor * variance)[..., None]


@dataclasses.dataclass(frozen=True)
class Softening:
    temperature: float = 1.0
    mean_field_factor: float = 0.0

    def probabilities(self, logits: Any, variance: Any) -> Any:
        """Averages over passes: `[P, N, K]` logits and `[P, N]` variances give `[N, K]`."""
        from baselines.backend import tf

        scaled = mean_field(logits, variance, self.mean_field_factor) / self.temperature
        return tf.reduce_mean(tf.nn.softmax(scaled), axis=0)

    @classmethod
    def fit(
        cls, logits: np.ndarray, variance: np.ndarray, labels: np.ndarray, units: int | None = None
    ) -> "Softening":
        """Minimises the negative log-likelihood of held-out `labels`, in independent `units`."""
        import scipy.optimize

        logits, variance = logits.astype(np.float64), variance.astype(np.float64)
        classes = logits.shape[-1]
        # Platt's soft targets: a small set with no mistake must not drive the temperature to 0.
        doubt = 1 / ((units or len(labels)) + 2)
        targets = np.eye(classes)[labels] * (1 - doubt) + doubt / classes
        typical = float(np.median(variance))

        def softening(logarithms: np.ndarray) -> "Softening":
            temperature, factor = np.exp(logarithms).tolist()
            return cls(temperature, factor / typical if typical else 0.0)

        def loss(logarithms: np.ndarray) -> float:
            probabilities = softening(logarithms).probabilities(logits, variance).numpy()
            return float(-np.mean(np.sum(targets * np.log(probabilities + 1e-300), axis=-1)))

        return softening(scipy.optimize.minimize(loss, _FIRST_GUESS, bounds=_BOUNDS).x)
