"""Describes each pixel by its bands, and by their mean and spread around it at three scales."""

import dataclasses
from typing import Any

import numpy as np

from baselines.backend import tf

# Each step blurs with [1, 2, 1] at this spacing. The kept ones have Gaussian widths of about
# 0.7, 3 and 13 pixels.
_SPACINGS, _KEPT = (1, 2, 4, 8, 16), (1, 4, 16)
HALO = sum(_SPACINGS)
SCALES = len(_KEPT)
_LEAST_SPREAD = 0.03  # In standard deviations of a band. It keeps the logarithm finite.
_LEAST_VARIANCE = 0.02  # Keeps whitening from amplifying a combination of bands that is noise.
_MOST_DEVIATIONS = 100.0
_KNEE = 0.25  # In standard deviations of a band. Under it, `logarithms` are about linear.


def _blurred(planes: Any, spacing: int) -> Any:
    """`[H, W, C]` loses `spacing` pixels on each side."""
    planes = planes[: -2 * spacing] + 2 * planes[spacing:-spacing] + planes[2 * spacing :]
    return planes[:, : -2 * spacing] + 2 * planes[:, spacing:-spacing] + planes[:, 2 * spacing :]


def inside(planes: Any, margin: int) -> Any:
    return planes[margin:-margin, margin:-margin] if margin else planes


@dataclasses.dataclass(frozen=True)
class Surroundings:
    """Bands are centred on their `mean`, then partly decorrelated by `whitening`."""

    mean: np.ndarray
    whitening: np.ndarray

    @classmethod
    def fit(cls, pixels: np.ndarray, power: float) -> "Surroundings":
        """`power` runs from 0, which only standardises the bands, to 1, which whitens them."""
        pixels = pixels.astype(np.float64)
        stddev = np.where(np.ptp(pixels, axis=0) > 0, pixels.std(axis=0), 1)
        standard = (pixels - pixels.mean(axis=0)) / stddev
        variances, axes = np.linalg.eigh(standard.T @ standard / len(standard))
        whitening = axes * (variances + _LEAST_VARIANCE) ** (-power / 2) @ axes.T
        sizes = (standard @ whitening).std(axis=0)
        whitening = whitening / stddev[:, None] / np.where(sizes > 1e-6, sizes, 1)
        return cls(pixels.mean(axis=0).astype(np.float32), whitening.astype(np.float32))

    def __call__(self, image: Any) -> Any:
        """For the inside of the halo of `[H, W, bands]`: the pixel, its means, then its spreads.

        Pixels with NaN count for nothing around them, and get features that mean nothing.
        """
        valid = tf.reduce_all(tf.math.is_finite(image), axis=-1, keepdims=True)
        white = tf.tensordot(tf.where(valid, image - self.mean, 0.0), self.whitening, 1)
        white = tf.clip_by_value(white, -_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        sums = [white, tf.square(white), tf.cast(valid, tf.float32)]
        means, spreads, margin = [inside(white, HALO)], [], HALO
        for spacing in _SPACINGS:
            sums, margin = [_blurred(each, spacing) for each in sums], margin - spacing
            if spacing in _KEPT:
                first, second, count = (inside(each, margin) for each in sums)
                share = 1 / tf.maximum(count, 1)
                means.append(first * share)
                variance = tf.nn.relu(second * share - tf.square(means[-1]))
                spreads.append(tf.math.log(tf.sqrt(variance) + _LEAST_SPREAD))
        return tf.concat(means + spreads, axis=-1)

    def logarithms(self, features: Any) -> Any:
        """The bands' nearest means, on a scale that is logarithmic away from 0."""
        count, colouring = len(self.mean), np.linalg.pinv(self.whitening)
        knee = _KNEE * np.maximum(np.linalg.norm(colouring, axis=0), 1e-12)
        bands = tf.matmul(features[:, count : 2 * count], colouring / knee) + self.mean / knee
        return tf.sign(bands) * tf.math.log(1 + tf.abs(bands))
