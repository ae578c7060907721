"""The base of every biomass network: scaling, the U-Net, and a supervised train step."""

import dataclasses
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.training.loop import Trainable
from biomass.calibration.forecast import Forecast
from biomass.core.options import BiomassOptions
from biomass.methods import unet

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
    def fit(cls, pixels: np.ndarray, labels: np.ndarray, options: BiomassOptions) -> "Scaling":
        pixels = pixels.astype(np.float64)
        centre, spread = pixels.mean(axis=0), pixels.std(axis=0)
        if options.robust_inputs:
            lower, centre, upper = np.percentile(pixels, (25, 50, 75), axis=0)
            spread = np.maximum((upper - lower) / _QUARTILES_APART, spread / _MOST_SPREAD_RATIO)
        # A constant band taught the model nothing, so no other value of it may move the result.
        spread = np.where(spread > 1e-6 * np.abs(centre), spread, np.inf)
        target = options.target_scale or float(max(labels.std(), labels.mean() / 3) or 1)
        return cls(
            centre.astype(np.float32), spread.astype(np.float32), options.robust_inputs, target
        )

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


def masked_mean(values: Any, mask: Any) -> Any:
    return tf.math.divide_no_nan(tf.reduce_sum(values * mask), tf.reduce_sum(mask))


class Member(Trainable):
    """A network that a method trains. Subclasses define `forecast` and `loss_of`."""

    output_channels: int
    noise_channels = 0
    probabilistic = True

    def __init__(self, options: BiomassOptions, scaling: Scaling) -> None:
        super().__init__()
        self.options, self.scaling = options, scaling
        self.network = unet.build_unet(
            len(scaling.centre) + self.noise_channels,
            self.output_channels,
            options.width,
            options.depth,
            options.normalization,
        )

    def forecast(self, network: Any, x: Any, valid: Any) -> Forecast:
        """The distribution for one window, `[H, W, C]`. `network` maps `(x, valid)` batches."""
        raise NotImplementedError

    def forecast_for(self, network: Any, x: Any, valid: Any, keys: Any) -> Forecast:
        """A generator that makes its own samples overrides this, to learn the samples' `keys`."""
        return self.forecast(network, x, valid)

    def loss_of(self, x: Any, valid: Any, label: Any, labelled: Any, seeds: Any) -> Any:
        """The training loss on a batch of scaled patches."""
        raise NotImplementedError

    def scaled(self, batch: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        """The arguments of `loss_of`."""
        x, valid = self.scaling.inputs(batch["image"])
        labelled = tf.math.is_finite(batch["label"])
        label = tf.where(labelled, batch["label"] / self.scaling.target, 0.0)
        return x, valid, label, tf.cast(labelled, tf.float32), batch["seed"]

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        def objective(batch: dict[str, Any]) -> dict[str, Any]:
            return {"loss": self.loss_of(*self.scaled(batch))}

        return self.descend(self.optimizer, self.network.trainable_variables, objective, batch)

    def forecast_window(self, image: Any, origin: Any, keys: Any, network: Any = None) -> Forecast:
        """The forecast for raw imagery of any size, whose corner is at `origin` in the scene."""
        stride = 2**self.options.depth
        before = origin % stride  # The U-Net's coarse cells must sit on the scene, not the window.
        after = -(before + tf.shape(image)[:2]) % stride
        padding = [[before[0], after[0]], [before[1], after[1]], [0, 0]]
        x, valid = (tf.pad(part, padding) for part in self.scaling.inputs(image))
        network = network or (lambda x, valid: self.network([x, valid]))
        result = self.forecast_for(network, x, valid, keys)
        return result.cropped([before[0], after[0], before[1], after[1]])
