"""A pixel's distance from the nearest typical pixel of any known class."""

import dataclasses
from typing import Any

import numpy as np
from sklearn.cluster import KMeans

from baselines.backend import tf
from eurosat.cover.surroundings import Surroundings

_MOST_PROTOTYPES_OF_A_CLASS = 8
_MOST_PIXELS_OF_A_CLASS = 3000
_LEAST_STDDEV = 1e-3


@dataclasses.dataclass(frozen=True)
class Prototypes:
    """`centres` of the classes' clusters, in a space that `mean` and `factor` standardise."""

    surroundings: Surroundings
    mean: np.ndarray
    factor: np.ndarray
    centres: np.ndarray

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        labels: np.ndarray,
        surroundings: Surroundings,
        telling: np.ndarray,
    ) -> "Prototypes":
        """Only the `telling` features count."""
        space = _space(features, surroundings).numpy()
        mean, factor = space.mean(axis=0), 1 / np.maximum(space.std(axis=0), _LEAST_STDDEV)
        factor[: len(telling)] *= telling
        rng, centres = np.random.default_rng(0), []
        for label in np.unique(labels):
            own = rng.permutation(np.flatnonzero(labels == label))[:_MOST_PIXELS_OF_A_CLASS]
            own = np.unique((space[own] - mean) * factor, axis=0)
            count = min(round(len(own) ** 0.5), _MOST_PROTOTYPES_OF_A_CLASS)
            centres.append(KMeans(count, n_init=1, random_state=0).fit(own).cluster_centers_)
        return cls(surroundings, mean, factor, np.concatenate(centres, dtype=np.float32))

    def __call__(self, features: Any) -> Any:
        """The root-mean-square difference, in standard deviations."""
        places = (_space(features, self.surroundings) - self.mean) * self.factor
        # A squared distance is |place|^2 - 2 place . centre + |centre|^2.
        rest = tf.matmul(places, -2 * self.centres.T) + np.sum(self.centres**2, axis=1)
        nearest = tf.reduce_sum(tf.square(places), axis=1) + tf.reduce_min(rest, axis=1)
        return tf.sqrt(tf.nn.relu(nearest) / int(np.count_nonzero(self.factor)))


def _space(features: Any, surroundings: Surroundings) -> Any:
    """The features, and the bands' logarithms, in which dark covers lie apart too."""
    return tf.concat([features, surroundings.logarithms(features)], axis=1)
