import numpy as np
import pytest
import scipy.sparse
from rasterio.windows import Window
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from baselines.backend import tf
from baselines.rasters.grid import pixels_in
from biomass.calibration.noise import Noise
from biomass.dates.persistence import Persistence
from biomass.kriging.beliefs import Beliefs
from biomass.kriging.conditioning import Kriging, Observations
from biomass.kriging.errors import WITH_PLOTS, WITHOUT_PLOTS, Errors
from biomass.kriging.moments import FIELDS, PRIOR_SHARES, Moments
from biomass.methods import gp_regression


def moments(count, shares=PRIOR_SHARES):
    nothing = np.zeros((count, 0))
    return Moments(np.zeros(count), np.sqrt(np.tile(shares, (count, 1))), nothing, nothing, nothing)


def fields(shares, side, count):
    """`[side, side, count]`, as the export samples them."""
    noise = Noise(3, tf.range(count), 0, 0, side, side)
    return noise.blend(tf.ones((side, side, FIELDS)) * np.float32(shares)).numpy()


def test_closed_form_covariances_are_the_samplers():
    pixels = pixels_in(Window(0, 0, 24, 24))
    weights = np.array([pixels[:, 0] < 3, pixels[:, 1] > 8, pixels.sum(axis=1) == 9], float)
    errors = Errors.at(pixels, moments(len(pixels))).summed(scipy.sparse.csr_array(weights))
    sums = weights @ fields(PRIOR_SHARES, 24, 4000).reshape(-1, 4000)
    np.testing.assert_allclose(errors.variances(WITHOUT_PLOTS), sums.var(axis=1), rtol=0.06)
    assert errors.covariances(errors, WITHOUT_PLOTS)[0, 1] == pytest.approx(np.cov(sums)[0, 1], 0.1)


def test_kriging_is_the_conditional_normal():
    rng = np.random.default_rng(0)
    pixels, residuals = rng.permutation(pixels_in(Window(0, 0, 30, 30)))[:50], rng.normal(size=20)
    plots = Kriging.of(Observations(pixels[:20], residuals, moments(20)))
    weights = np.vstack([np.arange(30) < 10, np.arange(30) >= 10, np.ones(30)])
    areas = Errors.at(pixels[20:], moments(30)).summed(scipy.sparse.csr_array(weights))
    found = Beliefs.of(np.full(3, 5.0), areas, plots)

    every = Errors.at(pixels, moments(50))
    joint = every.covariances(every, WITH_PLOTS) + PRIOR_SHARES[0] * np.eye(50)
    gain = weights @ joint[20:, :20] @ np.linalg.inv(joint[:20, :20] + 0.03 * np.eye(20))
    left = weights @ joint[20:, 20:] @ weights.T - gain @ joint[:20, 20:] @ weights.T
    np.testing.assert_allclose(found.mean, 5 + gain @ residuals, rtol=1e-5)
    np.testing.assert_allclose([found.variance, found.with_whole], [np.diag(left), left[-1]], 1e-5)
    np.testing.assert_allclose(found.draw(20_000, rng).var(axis=1), np.diag(left), rtol=0.05)


def test_few_labels_keep_the_prior_and_many_find_the_scales():
    rng, shares = np.random.default_rng(0), np.array([0.1, 0.1, 0.77, 0.0, 0.03])
    plane = fields(shares, 256, 1)[..., 0]

    def factors(count):
        pixels = rng.permutation(pixels_in(Window(0, 0, 256, 256)))[:count]
        found = Observations(pixels, plane[*pixels.T], moments(count)).variance_factors(0.8)
        return found[:3] / found[:3].mean()

    assert np.abs(factors(12) - 1).max() < 0.5
    own, _, stand = factors(1200)
    assert own < 0.5 and stand > 2


def test_the_variance_of_a_difference_is_found_by_scale_beside_harvests():
    shares = np.array([0.2, 0.1, 0.15, 0, 0])
    planes = list(np.moveaxis(fields(shares, 128, 8), -1, 0))
    for plane in planes:
        plane[:40, :70] -= 5
    np.testing.assert_allclose(Persistence.of(planes).renewed, shares[:-1], atol=0.03)


def test_on_a_small_site_the_level_stays_with_the_imagery():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(250, 30)) / 30**0.5
    y = np.exp(2 * x[:, 0] + 0.8 * rng.normal(size=250))
    y /= y.std()
    fitted = gp_regression.fit(x, y, rng.integers(150, 210, (250, 2)), blurs=3, buffer=0)
    assert fitted.held_out_means.mean() == pytest.approx(y.mean(), rel=0.15)


def test_the_process_and_its_cross_validation_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 2)) / 1.4
    y = 3 + np.sin(2 * x[:, 0]) + x[:, 1] + 0.3 * rng.normal(size=40)
    settings = gp_regression.Settings(0.4, 0.7, 2.0, np.array([0.1, 0, 0, 0, 0]), np.ones(2))
    basis, pixels = gp_regression.Basis.of(settings, x), 100 * np.arange(80).reshape(40, 2)
    ours = gp_regression.solve(x, y, pixels, np.ones(40), basis, buffer=8)
    kernel = 0.4 * kernels.DotProduct(0.4**-0.5) + 0.7 * kernels.Matern(2**-0.5, nu=1.5)
    for index in (0, 17):
        others = np.arange(40) != index
        theirs = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None)
        theirs.fit(x[others], y[others] - y.mean())
        mean, stddev = theirs.predict(x[[index]], return_std=True)
        assert ours.held_out_means[index] == pytest.approx(y.mean() + mean[0], abs=1e-3)
        assert ours.held_out_variances[index] == pytest.approx(stddev[0] ** 2, abs=1e-3)
