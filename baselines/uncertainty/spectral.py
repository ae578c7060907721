"""Bounds the spectral norm of convolutions with edward2's layers."""

from typing import Any

from baselines.backend import ed, tf


class SpectralBound(tf.Module):
    """Projects kernels onto a bound between train steps.

    edward2's wrappers do the same projection inside the forward pass, where it also runs at
    inference and keeps XLA from compiling a replica's step. Here they hold the power iteration's
    state, and the network calls the plain layers.
    """

    def __init__(self, bound: float, iterations: int) -> None:
        super().__init__()
        self._settings = {"norm_multiplier": bound, "iteration": iterations, "dtype": "float32"}
        self.wrappers: list[Any] = []

    def add(self, convolution: Any, input_shape: Any) -> None:
        """Builds `convolution`, or a dense layer, and puts it under the bound."""
        # A 1x1 convolution's norm is its matrix's, which is much cheaper to find.
        pointwise = getattr(convolution, "kernel_size", (1, 1)) == (1, 1)
        kind = (
            ed.layers.SpectralNormalization if pointwise else ed.layers.SpectralNormalizationConv2D
        )
        wrapper = kind(convolution, **self._settings)
        wrapper.build(input_shape)
        self.wrappers.append(wrapper)

    def project(self) -> None:
        for wrapper in self.wrappers:
            wrapper.update_weights()

    def settle(self, iterations: int = 200) -> None:
        """Runs the power iteration until its estimate, which starts low, is the true norm."""
        project = tf.function(self.project)
        for _ in range(iterations if self.wrappers else 0):
            project()
