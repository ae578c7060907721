"""The base of every biomass network: the U-Net, and a supervised train step."""

from typing import Any

from baselines.backend import tf
from baselines.training.loop import Trainable
from biomass.calibration.forecast import Forecast
from biomass.core.options import BiomassOptions
from biomass.core.scaling import Scaling
from biomass.methods import unet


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
