"""The trainable classifier: any architecture, with or without spectral norm and the GP head."""

import dataclasses
from typing import Any

import numpy as np

from baselines.backend import keras, tf
from baselines.training.loop import Trainable
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.spectral import SpectralBound
from eurosat.chips.files import CHIP_SIZE
from eurosat.core.contrast import ChipMemory
from eurosat.core.layers import KerasLayers, Unit
from eurosat.core.networks import NETWORKS, Layers
from eurosat.core.options import LandUseOptions


@dataclasses.dataclass(frozen=True)
class Backbone:
    """The path from raw chips to pooled features."""

    architecture: str
    width: int
    input_size: int
    mean: np.ndarray
    stddev: np.ndarray

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Backbone":
        sizes = int(arrays["width"]), int(arrays["input_size"])
        return cls(str(arrays["architecture"]), *sizes, arrays["mean"], arrays["stddev"])

    def as_arrays(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(value) for name, value in dataclasses.asdict(self).items()}

    def __call__(self, layers: Layers, images: Any) -> Any:
        x = (images - self.mean) * (1 / self.stddev)
        if self.input_size != CHIP_SIZE:
            x = tf.image.resize(x, (self.input_size, self.input_size))
        x = NETWORKS[self.architecture](layers, x, self.width)
        return tf.reduce_mean(tf.cast(x, tf.float32), axis=(1, 2))


class Classifier(Trainable):
    def __init__(
        self, options: LandUseOptions, backbone: Backbone, classes: int, seed: int, chips: int = 0
    ) -> None:
        """`chips` counts the training chips, and is needed only to train."""
        super().__init__()
        keras.utils.set_random_seed(seed)
        self.options, self.classes = options, classes
        self.bound = SpectralBound(options.spec_norm_bound, options.spec_norm_iteration)
        images = keras.Input((CHIP_SIZE, CHIP_SIZE, len(backbone.mean)))
        seeds = keras.Input((), dtype="int32")
        bound = self.bound if options.use_spec_norm else None
        self._builder = KerasLayers(bound, options.dropout_rate, seeds)
        features = backbone(self._builder, images)
        if options.use_gp_layer:
            self.head = in_float32(
                lambda: gaussian_process.output_layer(
                    features.shape[-1],
                    classes,
                    options.gp_hidden_dim,
                    options.gp_scale,
                    options.gp_bias,
                    seed,
                    options.gp_scale_random_features,
                ),
                features.shape,
            )
            logits = self.head(features)[0]
        else:
            self.head = keras.layers.Dense(classes, dtype="float32")
            logits = self.head(features)
        self.network = keras.Model([images, seeds], logits)
        self._with_features = keras.Model([images, seeds], [logits, features])
        contrasting = chips and options.contrast
        self.memory = ChipMemory(features.shape[-1], chips, seed) if contrasting else None

    @property
    def learnt(self) -> list[Any]:
        return self.network.trainable_variables + ([self.memory.projection] if self.memory else [])

    @property
    def units(self) -> list[Unit]:
        return self._builder.units

    @property
    def layers_in_order(self) -> list[Any]:
        """Those with weights. The head is last."""
        parts = (layer for unit in self.units for layer in (unit.convolution, unit.norm))
        return [*filter(None, parts), self.head]

    def all_weights(self) -> list[np.ndarray]:
        return [weight for layer in self.layers_in_order for weight in layer.get_weights()]

    def before_step(self) -> None:
        self.bound.project()

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        results = self.descend(self.optimizer, self.learnt, self._objective, batch)
        if self.memory:
            self.memory.remember(results.pop("embedded"), batch["chip"])
        return results

    def _objective(self, batch: dict[str, Any]) -> dict[str, Any]:
        inputs = [tf.cast(batch["image"], tf.float32), batch["seed"]]
        logits, features = self._with_features(inputs, training=True)
        targets = tf.one_hot(batch["label"], self.classes)
        smoothing = self.options.label_smoothing
        loss = tf.reduce_mean(
            keras.losses.categorical_crossentropy(targets, logits, True, smoothing)
        )
        if self.options.l2:
            kernels = [v for v in self.network.trainable_variables if len(v.shape) > 1]
            loss += 2 * self.options.l2 * tf.add_n([tf.nn.l2_loss(kernel) for kernel in kernels])
        correct = tf.argmax(logits, axis=1, output_type=tf.int32) == batch["label"]
        results = {"loss": loss, "accuracy": tf.reduce_mean(tf.cast(correct, tf.float32))}
        if self.memory:
            embedded = self.memory.embed(features)
            contrast = self.memory.loss(embedded, batch["chip"], batch["seed"][0])
            loss += self.options.contrast * contrast
            results |= {"loss": loss, "contrastive_loss": contrast, "embedded": embedded}
        return results


def in_float32(make_layer: Any, input_shape: Any) -> Any:
    """edward2 does not pass its dtype to the random features, whose phases need the precision."""
    policy = keras.mixed_precision.global_policy()
    keras.mixed_precision.set_global_policy("float32")
    layer = make_layer()
    layer.build(input_shape)
    keras.mixed_precision.set_global_policy(policy)
    return layer
