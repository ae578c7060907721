"""The SNGP for one pixel's features: a residual block under a spectral bound, then the GP."""

from typing import Any

from baselines.backend import keras, tf
from baselines.training.loop import Trainable
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.spectral import SpectralBound
from eurosat.core.classifier import in_float32
from eurosat.core.options import PixelOptions


class PixelClassifier(Trainable):
    def __init__(self, options: PixelOptions, features: int, classes: int, seed: int) -> None:
        super().__init__()
        keras.utils.set_random_seed(seed)
        self.bound = SpectralBound(options.spec_norm_bound, iterations=1)
        self.entry = keras.layers.Dense(options.width)
        self.block = keras.layers.Dense(options.width, "relu")
        self.bound.add(self.entry, tf.TensorShape([None, features]))
        self.bound.add(self.block, tf.TensorShape([None, options.width]))
        self.head = in_float32(
            lambda: gaussian_process.output_layer(
                options.width, classes, options.gp_hidden_dim, options.gp_scale, 0.0, seed, True
            ),
            tf.TensorShape([None, options.width]),
        )

    @property
    def learnt(self) -> list[Any]:
        return [
            v for layer in (self.entry, self.block, self.head) for v in layer.trainable_variables
        ]

    def logits(self, features: Any) -> Any:
        hidden = self.entry(features)
        return self.head(tf.cast(hidden + self.block(hidden), tf.float32))[0]

    def before_step(self) -> None:
        self.bound.project()

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        return self.descend(self.optimizer, self.learnt, self._objective, batch)

    def _objective(self, batch: dict[str, Any]) -> dict[str, Any]:
        logits = self.logits(batch["features"])
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(batch["label"], logits)
        return {"loss": tf.reduce_mean(losses)}
