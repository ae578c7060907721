import os
from unittest import mock

import numpy as np
import pytest

from baselines import backend
from baselines.backend import keras, tf
from baselines.training import convolution, optimizers
from baselines.training.options import TrainingOptions


def assert_same_as_keras(ours, stock, shape):
    rng = np.random.default_rng(0)
    x = tf.constant(rng.normal(size=shape), tf.float32)
    for layer in (ours, stock):
        layer.build(shape)
    weights = [rng.normal(size=weight.shape) for weight in stock.weights]

    def outputs_and_gradients(layer):
        layer.set_weights(weights)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x)
            loss = tf.reduce_sum(tf.sin(y / 10))
        return [y, *tape.gradient(loss, [x, *layer.weights])]

    for found, expected in zip(*map(outputs_and_gradients, (ours, stock)), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)
    graph = tf.function(ours).get_concrete_function(x).graph
    assert not [op for op in graph.get_operations() if op.type.startswith("Conv")]


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (2, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize("sides", [(4, 6), (5, 3)])
def test_matrix_products_equal_keras_convolutions(size, stride, padding, sides):
    kinds = (convolution.Conv2D, keras.layers.Conv2D)
    assert_same_as_keras(*(kind(160, size, stride, padding) for kind in kinds), (2, *sides, 3))


def test_doubling_equals_a_transposed_convolution():
    stock = keras.layers.Conv2DTranspose(5, 2, strides=2)
    assert_same_as_keras(convolution.Doubling(5), stock, (2, 3, 4, 7))


def test_sgd_follows_keras():
    ours, stock = (tf.Variable([[1.0, -2.0]]) for _ in range(2))
    options = TrainingOptions(optimizer="sgd", base_learning_rate=0.1, weight_decay=0.0)
    fused = optimizers.build(options, [ours])
    plain = keras.optimizers.SGD(0.1, momentum=0.9, nesterov=True, jit_compile=False)
    for _ in range(5):
        fused.apply_gradients([(ours**3, ours)])
        plain.apply_gradients([(stock**3, stock)])
    np.testing.assert_allclose(ours, stock, rtol=1e-5)


@pytest.mark.parametrize(
    ("avx2", "avx512", "chosen", "expected"),
    [(True, False, "", "0"), (True, False, "1", "1"), (True, True, "", ""), (False, False, "", "")],
)
def test_onednn_is_off_by_default_only_where_it_crawls(avx2, avx512, chosen, expected):
    switch = "TF_ENABLE_ONEDNN_OPTS"
    with (
        mock.patch.dict(backend.cpu_features, AVX2=avx2, AVX512F=avx512),
        mock.patch.dict(os.environ, {switch: chosen} if chosen else {}, clear=True),
    ):
        with backend._start_up_settings():
            assert os.environ.get(switch, "") == expected
        assert os.environ.get(switch, "") == chosen
