"""Brings bands and labels to about unit size."""

import dataclasses
from typing import Any

import numpy as np

from baselines.backend import tf

_QUARTILES_APART = 1.35  # Standard deviations, in a normal distribution.
_MOST_SPREAD_RATIO = 5  # A band that is mostly one value has its quartiles too close to scale by.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """What the training pixels say about the size of the bands and the labels."""

    centre: np.ndarray
    spread: np.ndarray
    compress: bool
    target: float

    @classmethod
    def fit(
        cls,
        pixels: np.ndarray,
        labels: np.ndarray,
        robust: bool = True,
        target: float | None = None,
    ) -> "Scaling":
        pixels = pixels.astype(np.float64)
        centre, spread = pixels.mean(axis=0), pixels.std(axis=0)
        if robust:
            lower, centre, upper = np.percentile(pixels, (25, 50, 75), axis=0)
            spread = np.maximum((upper - lower) / _QUARTILES_APART, spread / _MOST_SPREAD_RATIO)
        # A constant band taught the model nothing, so no other value of it may move the result.
        spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)
        target = target or float(max(labels.std(), labels.mean() / 3) or 1)
        return cls(centre.astype(np.float32), spread.astype(np.float32), robust, target)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Scaling":
        compress, target = bool(arrays["compress"]), float(arrays["target"])
        return cls(arrays["centre"], arrays["spread"], compress, target)

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in dataclasses.asdict(self).items()}

    def inputs(self, image: Any) -> tuple[Any, Any]:
        """The scaled bands with 0 for nodata, and the validity as a channel."""
        valid = tf.reduce_all(tf.math.is_finite(image), axis=-1, keepdims=True)
        x = tf.where(valid, (image - self.centre) / self.spread, 0.0)
        return tf.asinh(x) if self.compress else x, tf.cast(valid, tf.float32)
