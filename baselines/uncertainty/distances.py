"""Novelty as a distance from the training set's features."""

import dataclasses
from typing import Any

import numpy as np
import scipy.linalg

from baselines.backend import tf

_MAX_NEIGHBOURS_KEPT = 10_000
_NEIGHBOUR = 5


@dataclasses.dataclass(frozen=True)
class FeatureDistances:
    """Mahalanobis and nearest-neighbour distances, both on features scaled to unit length."""

    whitening: np.ndarray
    class_means: np.ndarray
    bank: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> "FeatureDistances":
        unit = tf.nn.l2_normalize(features, axis=1).numpy().astype(np.float64)
        means = np.stack([unit[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
        within = np.cov((unit - means[labels]).T)
        identity = np.eye(len(within))
        # Shrinkage keeps the matrix invertible with fewer chips than features.
        shrinkage = (1e-3 + len(within) / len(unit) / 10) * np.trace(within) / len(within) + 1e-9
        lower = scipy.linalg.cholesky(within + shrinkage * identity, lower=True)
        whitening = scipy.linalg.solve_triangular(lower, identity, lower=True).T
        kept = np.random.default_rng(0).permutation(len(unit))[:_MAX_NEIGHBOURS_KEPT]
        parts = whitening, means @ whitening, unit[kept].T
        return cls(*(part.astype(np.float32) for part in parts))

    def mahalanobis(self, features: Any) -> Any:
        """The squared distance to the nearest class mean, under the pooled covariance."""
        white = tf.matmul(tf.nn.l2_normalize(features, axis=1), self.whitening)
        squared = tf.reduce_sum(tf.square(white[:, None] - self.class_means), axis=-1)
        return tf.reduce_min(squared, axis=-1)

    def nearest_neighbour(self, features: Any) -> Any:
        """The cosine distance to the fifth nearest training chip."""
        similarity = tf.matmul(tf.nn.l2_normalize(features, axis=1), self.bank)
        return 1 - tf.math.top_k(similarity, min(_NEIGHBOUR, self.bank.shape[1])).values[:, -1]
