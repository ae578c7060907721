"""The paper's U-Net and critic, at any width and depth."""

from typing import Any

from baselines.backend import keras, tf
from baselines.training.convolution import Conv2D, Doubling

_SLOPE = 0.01  # PyTorch's default, which the paper used.


def halo(depth: int) -> int:
    """How far from a pixel the U-Net can see."""
    return int(3 * (2**depth - 1))


class _Normalization(keras.layers.Layer):
    """Batch or instance normalisation over the valid pixels.

    Both use running statistics in prediction. A window's own would make a map depend on its tiles.
    """

    def __init__(self, per_instance: bool) -> None:
        super().__init__(dtype="float32")
        self._axes = (1, 2) if per_instance else (0, 1, 2)

    def build(self, shape: Any) -> None:
        running = {
            "trainable": False,
            "synchronization": tf.VariableSynchronization.ON_READ,
            "aggregation": tf.VariableAggregation.MEAN,
        }
        self.gain = self.add_weight("gain", shape[-1:], initializer="ones")
        self.bias = self.add_weight("bias", shape[-1:], initializer="zeros")
        self.mean = self.add_weight("mean", shape[-1:], initializer="zeros", **running)
        self.variance = self.add_weight("variance", shape[-1:], initializer="ones", **running)

    def call(self, x: Any, valid: Any, training: bool = False) -> Any:
        mean, variance = self.mean, self.variance
        if training:
            weights = tf.cast(valid, tf.float32) + 1e-6
            mean, variance = tf.nn.weighted_moments(x, self._axes, weights, keepdims=True)
            for running, now in ((self.mean, mean), (self.variance, variance)):
                running.assign(0.9 * running + 0.1 * tf.reduce_mean(now, axis=(0, 1, 2)))
        return tf.nn.batch_normalization(x, mean, variance, self.bias, self.gain, 1e-5)


def build_unet(inputs: int, outputs: int, width: int, depth: int, normalization: str) -> Any:
    """A model from `[x, valid]` to float32 `[N, H, W, outputs]`. Sides are multiples of 2**depth.

    Activations are zeroed wherever `valid` is 0. So nodata looks exactly like the edge of a patch,
    and no value under it can reach a pixel beside it.
    """
    image, mask = keras.Input((None, None, inputs)), keras.Input((None, None, 1))
    masks = [tf.cast(mask, keras.mixed_precision.global_policy().compute_dtype)]
    for _ in range(depth):
        masks.append(tf.nn.max_pool2d(masks[-1], 2, 2, "VALID"))

    def activated(x: Any, level: int) -> Any:
        if normalization != "none":
            x = _Normalization(normalization == "instance")(x, masks[level])
        return keras.layers.LeakyReLU(_SLOPE)(x) * masks[level]

    x = activated(Conv2D(width, 1)(image), 0)
    skips = []
    for level in range(depth):
        skips.append(x)
        x = activated(Conv2D(2 * x.shape[-1], 3, padding="same")(x), level)
        x = activated(Conv2D(x.shape[-1], 2, strides=2)(x), level + 1)
    for level in reversed(range(depth)):
        x = activated(Doubling(x.shape[-1])(x), level)
        joined = tf.concat([x, skips[level]], axis=-1)
        x = activated(Conv2D(x.shape[-1] // 2, 3, padding="same")(joined), level)
    return keras.Model([image, mask], Conv2D(outputs, 1, dtype="float32")(x))


def build_critic(inputs: int, patch_size: int, width: int) -> Any:
    image = keras.Input((patch_size, patch_size, inputs))

    def convolution(x: Any, filters: int, size: int, strides: int = 1) -> Any:
        return keras.layers.LeakyReLU(_SLOPE)(Conv2D(filters, size, strides, "same")(x))

    x = convolution(image, width, 1)
    for _ in range(3):
        x = convolution(x, 2 * x.shape[-1], 3)
        x = convolution(x, x.shape[-1], 2, strides=2)
    return keras.Model(image, keras.layers.Dense(1, dtype="float32")(keras.layers.Flatten()(x)))
