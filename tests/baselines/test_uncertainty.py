import numpy as np
import pytest
import scipy.special
from sklearn.neighbors import NearestNeighbors

from baselines.backend import ed, tf
from baselines.training import optimizers, schedules
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.distances import Mahalanobis, Neighbours
from baselines.uncertainty.gaussian_process import Posterior, RandomFeatures
from baselines.uncertainty.temperature import Softening


@pytest.mark.parametrize("scaled", [False, True])
def test_gp_variance_equals_the_closed_form_and_edward2s(scaled):
    rng = np.random.default_rng(0)
    train, new = np.float32(rng.normal(size=(2, 90, 12)) * 8)
    layer = gaussian_process.output_layer(12, 3, 64, scale=2.0, bias=0.0, seed=0, scaled=scaled)
    logits = layer(new)[0]
    features = RandomFeatures.of_layer(layer)
    np.testing.assert_allclose(features(new) @ layer._gp_output_layer.kernel, logits, atol=1e-4)
    squared_norm = np.mean(np.sum(features(new) ** 2, axis=1))
    assert squared_norm == pytest.approx(1 if scaled else 32, rel=0.1)
    posterior = Posterior.fit(gaussian_process.gram(map(features, np.split(train, 3))), ridge=0.5)
    found = posterior.variance(features(new))

    seen, asked = np.float64(features(train)), np.float64(features(new))
    between = asked @ seen.T  # The textbook form, in function space.
    explained = between @ np.linalg.solve(seen @ seen.T + 0.5 * np.eye(90), between.T)
    np.testing.assert_allclose(found, np.diag(asked @ asked.T - explained), rtol=1e-3)

    stock = ed.layers.LaplaceRandomFeatureCovariance(momentum=-1, ridge_penalty=0.5)
    stock(features(train), training=True)
    np.testing.assert_allclose(found, np.diag(stock(features(new), training=False)), rtol=5e-3)


def test_random_features_approximate_the_rbf_kernel():
    kernel = gaussian_process.orthogonal_features(6, 3000, stddev=0.5, seed=0)
    offsets = np.random.default_rng(0).normal(size=(20, 6))
    exact = np.exp(-np.sum(offsets**2, axis=1) * 0.5**2 / 2)
    np.testing.assert_allclose(np.cos(offsets @ kernel).mean(axis=1), exact, atol=0.03)


def test_scaling_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(1, 8000, 4)) * 5
    chances = scipy.special.softmax(logits[0] / 2.5, axis=1)
    labels = (chances.cumsum(axis=1) < rng.random((8000, 1))).sum(axis=1)
    fitted = Softening.fit(logits, np.zeros((1, 8000)), labels)
    assert (fitted.temperature, fitted.mean_field_factor) == (pytest.approx(2.5, rel=0.05), 0)


def test_a_few_flawless_validation_chips_do_not_buy_certainty():
    logits, variance = np.eye(2)[None, [0, 1] * 4] * 3, np.zeros((1, 8))
    fitted = Softening.fit(logits, variance, np.array([0, 1] * 4))
    assert np.max(fitted.probabilities(logits, variance)) == pytest.approx(0.95, abs=0.005)


def test_feature_distances_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    features, new = np.float32(rng.normal(size=(2, 4000, 5)))
    ours, theirs = Neighbours.fit(features), NearestNeighbors(n_neighbors=2, metric="cosine")
    theirs.fit(features)
    np.testing.assert_allclose(ours(new), theirs.kneighbors(new)[0][:, -1], atol=1e-5)
    left_out = theirs.kneighbors()[0][:, -1]
    np.testing.assert_allclose(ours(features, banked=True), left_out, atol=1e-5)
    distances = Mahalanobis.fit(features, np.zeros(4000, int))(new)
    assert np.mean(distances) == pytest.approx(5, rel=0.03)  # The dimension.


@pytest.mark.parametrize("shape", [(72, 16), (16, 72)])
def test_muon_steps_along_the_polar_factor(shape):
    matrix = np.float32(np.random.default_rng(0).normal(size=shape))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    core = left.T @ optimizers.orthogonalise(tf.constant(matrix)).numpy() @ right.T
    np.testing.assert_allclose(core, np.eye(16), atol=0.35)


def test_schedules_follow_the_papers():
    restarts = schedules.warm_restarts(constant_steps=10, cycle_steps=100)
    assert [restarts(step) for step in (0, 10, 60, 110)] == pytest.approx([1, 1, 0.5, 1])
    assert [schedules.piecewise(5, 0.1)(step) for step in (4, 5, 19)] == pytest.approx(
        [1, 0.1, 1e-3]
    )
