"""How far a pixel lies from all that the model was trained on: a Gaussian process's variance."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.ground import regions
from baselines.ground.regions import Region
from baselines.rasters.grid import cut, grown
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.gaussian_process import Posterior, RandomFeatures
from biomass.calibration.held_out import HeldOut

_RANDOM_FEATURES = 384
_FLAGGED_SHARE = 0.03  # Of held-out ground.
_MOST_PIXELS = 400_000
_RIDGE = 1.0
Scaled = Callable[[Any], tuple[Any, Any]]  # From an image to its scaled bands and its validity.


def _descriptors(scaled: Scaled, image: Any) -> Any:
    """Each pixel's scaled bands, averaged over 3x3 valid pixels against speckle.

    SNGP bounds its network so that features keep the input's distances. The bands keep them
    exactly, and make novelty the same for every method.
    """
    x, valid = scaled(image)
    total, count = (
        tf.nn.avg_pool2d(tf.pad(part, [[1, 1], [1, 1], [0, 0]])[None], 3, 1, "VALID")[0]
        for part in (x, valid)
    )
    return tf.math.divide_no_nan(total, count)


def _labelled_descriptors(scaled: Scaled, ground: Sequence[Region], most: int) -> np.ndarray:
    found = []
    for piece in regions.some_pieces(ground, 256, 20 * most):
        values = _descriptors(scaled, cut(piece.site.image, grown(piece.window, 1)))
        found.append(values.numpy()[1:-1, 1:-1][np.isfinite(piece.label)])
    return np.random.default_rng(0).permutation(np.concatenate(found))[:most]


def _batches(descriptors: np.ndarray) -> Iterator[np.ndarray]:
    return (descriptors[start : start + 8192] for start in range(0, len(descriptors), 8192))


@dataclasses.dataclass(frozen=True)
class Novelty:
    scaled: Scaled
    features: RandomFeatures
    posterior: Posterior
    threshold: float

    @classmethod
    def fit(
        cls, scaled: Scaled, training: Sequence[Region], held_out: Sequence[HeldOut]
    ) -> "Novelty":
        """Fits on the ground that was trained on, and sets the threshold on held-out ground."""
        cross_fitted = len(held_out) > 1
        most = _MOST_PIXELS // (len(held_out) if cross_fitted else 2)
        checks = [_labelled_descriptors(scaled, fold.regions, most) for fold in held_out]
        seen = checks if cross_fitted else [_labelled_descriptors(scaled, training, most)]
        bands = seen[0].shape[1]
        length = float(np.sqrt(np.concatenate(seen).var(axis=0).sum())) or 1.0
        features = RandomFeatures(
            gaussian_process.orthogonal_features(bands, _RANDOM_FEATURES, 1 / length, seed=0),
            np.random.default_rng(0).uniform(0, 2 * np.pi, _RANDOM_FEATURES).astype(np.float32),
        )
        grams = [gaussian_process.gram(map(features, _batches(part))) for part in seen]
        total, variances = np.sum(grams, axis=0), []
        for index, check in enumerate(checks):
            without = Posterior.fit(total - grams[index] if cross_fitted else total, _RIDGE)
            variances += [without.variance(features(batch)) for batch in _batches(check)]
        threshold = float(np.quantile(np.concatenate(variances), 1 - _FLAGGED_SHARE))
        return cls(scaled, features, Posterior.fit(total, _RIDGE), threshold)

    def __call__(self, image: Any, margin: Any) -> Any:
        """`[H, W]` inside `margin`. Above 1 is stranger than 97% of held-out ground."""
        values = _descriptors(self.scaled, image)
        shape = tf.shape(values)
        values = values[margin : shape[0] - margin, margin : shape[1] - margin]
        variance = self.posterior.variance(self.features(tf.reshape(values, [-1, image.shape[-1]])))
        return tf.reshape(variance, shape[:2] - 2 * margin) / self.threshold
