"""The architectures, each written once against `Layers`, for training and for export."""

from collections.abc import Callable
from typing import Any, Protocol

from baselines.backend import tf


class Layers(Protocol):
    def conv(
        self,
        x: Any,
        filters: int,
        size: int,
        stride: int = 1,
        *,
        norm: bool = True,
        relu: bool = True,
        name: str = "",
    ) -> Any:
        """A convolution, then batch norm and ReLU. A `name` is timm's, and asks for its padding."""

    def norm_relu(self, x: Any) -> Any: ...

    def dropout(self, x: Any) -> Any: ...


Network = Callable[[Layers, Any, int], Any]


def _basic_block(layers: Layers, x: Any, filters: int, stride: int, name: str = "") -> Any:
    y = layers.conv(x, filters, 3, stride, name=name and f"{name}.conv1")
    y = layers.conv(layers.dropout(y), filters, 3, relu=False, name=name and f"{name}.conv2")
    return _join(layers, x, y, stride, name)


def _bottleneck(layers: Layers, x: Any, filters: int, stride: int, name: str) -> Any:
    y = layers.conv(x, filters, 1, name=f"{name}.conv1")
    y = layers.conv(y, filters, 3, stride, name=f"{name}.conv2")
    y = layers.conv(layers.dropout(y), 4 * filters, 1, relu=False, name=f"{name}.conv3")
    return _join(layers, x, y, stride, name)


def _join(layers: Layers, x: Any, y: Any, stride: int, name: str) -> Any:
    if stride > 1 or x.shape[-1] != y.shape[-1]:
        x = layers.conv(x, y.shape[-1], 1, stride, relu=False, name=name and f"{name}.downsample.0")
    return tf.nn.relu(y + x)


def small(layers: Layers, x: Any, width: int) -> Any:
    """A strided stem and three strided blocks. On a CPU, depth buys more than resolution."""
    x = layers.conv(x, width, 3, 2)
    for filters in (3 * width // 2, 3 * width, 5 * width):
        x = _basic_block(layers, x, filters, stride=2)
    return x


def wide_resnet(layers: Layers, x: Any, width: int) -> Any:
    """WideResNet-28-1: three groups of four pre-activation blocks."""
    x = layers.conv(x, 16, 3, norm=False, relu=False)
    for filters, first_stride in ((16, 1), (32, 2), (64, 2)):
        for stride in (first_stride, 1, 1, 1):
            y = layers.conv(layers.norm_relu(x), filters, 3, stride)
            y = layers.conv(layers.dropout(y), filters, 3, norm=False, relu=False)
            if stride > 1:
                x = layers.conv(x, filters, 1, stride, norm=False, relu=False)
            x = y + x
    return layers.norm_relu(x)


def _resnet(block: Callable[..., Any], counts: tuple[int, ...]) -> Network:
    def network(layers: Layers, x: Any, width: int) -> Any:
        x = layers.conv(x, 64, 7, 2, name="conv1")
        # After a ReLU, padding with zeros cannot change a maximum.
        x = tf.nn.max_pool2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 3, 2, "VALID")
        for group, count in enumerate(counts):
            for index in range(count):
                stride = 2 if group and not index else 1
                x = block(layers, x, 64 * 2**group, stride, f"layer{group + 1}.{index}")
        return x

    return network


NETWORKS: dict[str, Network] = {
    "small": small,
    "wide_resnet": wide_resnet,
    "resnet18": _resnet(_basic_block, (2, 2, 2, 2)),
    "resnet50": _resnet(_bottleneck, (3, 4, 6, 3)),
}
