"""Novelty as a distance from the training set's features, scaled to unit length."""

import dataclasses
from typing import Any

import numpy as np
import scipy.linalg

from baselines.backend import tf

_NEIGHBOUR = 2  # Not the first, so that one mislabelled chip cannot vouch for a strange one.


@dataclasses.dataclass(frozen=True)
class Mahalanobis:
    """The squared distance to the nearest class mean, under the classes' pooled covariance."""

    whitening: np.ndarray
    class_means: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> "Mahalanobis":
        unit = tf.nn.l2_normalize(features, axis=1).numpy().astype(np.float64)
        means = np.stack([unit[labels == label].mean(axis=0) for label in range(labels.max() + 1)])
        within = np.cov((unit - means[labels]).T)
        identity = np.eye(len(within))
        # Shrinkage keeps the matrix invertible with fewer chips than features.
        shrinkage = (1e-2 + len(within) / len(unit) / 10) * np.trace(within) / len(within) + 1e-9
        lower = scipy.linalg.cholesky(within + shrinkage * identity, lower=True)
        whitening = scipy.linalg.solve_triangular(lower, identity, lower=True).T
        return cls(whitening.astype(np.float32), (means @ whitening).astype(np.float32))

    def __call__(self, features: Any) -> Any:
        white = tf.matmul(tf.nn.l2_normalize(features, axis=1), self.whitening)
        squared = tf.reduce_sum(tf.square(white[:, None] - self.class_means), axis=-1)
        return tf.reduce_min(squared, axis=-1)


@dataclasses.dataclass(frozen=True)
class Neighbours:
    """The cosine distance to the second nearest of some training chips."""

    bank: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray) -> "Neighbours":
        return cls(tf.nn.l2_normalize(features, axis=1).numpy().T)

    def __call__(self, features: Any, banked: bool = False) -> Any:
        """`banked` chips are in the bank, and do not count as their own neighbour."""
        similarity = tf.matmul(tf.nn.l2_normalize(features, axis=1), self.bank)
        rank = min(_NEIGHBOUR + banked, self.bank.shape[1])
        return 1 - tf.math.top_k(similarity, rank).values[:, -1]
