import numpy as np
import pytest
import scipy.special

from baselines.backend import tf
from eurosat.core.contrast import ChipMemory


def test_the_loss_is_the_cross_entropy_over_all_chips():
    memory, chips = ChipMemory(features=5, chips=30, seed=0), np.int32([3, 7, 29])
    embedded = memory.embed(np.float32(np.random.default_rng(0).normal(size=(3, 5))))
    logits = embedded.numpy() @ memory.embeddings.numpy().T / 0.2
    expected = -scipy.special.log_softmax(logits, axis=1)[range(3), chips].mean()
    assert float(memory.loss(embedded, tf.constant(chips), 0)) == pytest.approx(expected, rel=1e-5)


def test_only_the_batchs_chips_are_remembered():
    memory = ChipMemory(features=5, chips=4, seed=0)
    expected, seen = memory.embeddings.numpy(), np.eye(3, 64, dtype=np.float32)
    memory.remember(tf.constant(seen), tf.constant([2, 0, 2]))
    expected[0] = seen[1] + expected[0] / 2
    expected[2] = (seen[0] + seen[2]) / 2 + expected[2] / 2
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    np.testing.assert_allclose(memory.embeddings, expected, atol=1e-6)
