import numpy as np
import pytest
import scipy.stats

from baselines import cli
from baselines.backend import tf
from baselines.metrics import regression
from biomass.calibration import forecast, marginals, regional
from biomass.calibration.noise import Noise
from biomass.core.options import CrpsOptions, CwganOptions, DeterministicOptions, MultiheadOptions
from biomass.core.scaling import Scaling
from biomass.kriging.moments import FIELDS, SCALES, SCORES
from biomass.methods import unet
from biomass.methods.crps import FieldGenerator, fair_crps
from biomass.methods.cwgan import Cwgan, PaperGenerator
from tests.helpers import ROOT


def scaling(bands):
    return Scaling(np.zeros(bands, np.float32), np.ones(bands, np.float32), False, 1.0)


def paper(name, defaults):
    flags = [
        f"--flagfile={ROOT}/biomass/configs/paper_{name}.cfg",
        "--data_dir=x",
        "--output_dir=x",
    ]
    return cli.parse(defaults, flags)


def test_the_papers_networks_and_table_1():
    options = paper("cwgan", CwganOptions())
    model = Cwgan(PaperGenerator(options, scaling(10)), options)
    assert (model.generator.network.count_params(), model.critic.count_params()) == (
        6_705_921,
        191_617,
    )
    assert (options.pretrain_steps, options.train_steps, options.cycle_steps) == (2000, 8000, 1000)
    assert paper("multihead", MultiheadOptions()).train_steps == 5000
    assert paper("deterministic", DeterministicOptions()).normalization == "batch"


def test_the_critic_takes_five_clipped_steps_for_each_of_the_generators():
    small = {"width": 4, "depth": 1, "patch_size": 16, "critic_width": 2, "optimizer": "rmsprop"}
    options = CwganOptions(
        generator="paper", crps_weight=0, gradient_penalty=0, weight_clip=0.01, **small
    )
    model, rng = Cwgan(PaperGenerator(options, scaling(2)), options), np.random.default_rng(0)
    image = np.float32(rng.normal(size=(3, 7, 16, 16, 2)))
    model.train_step(
        {
            "image": image,
            "label": image[..., 0] ** 2,
            "seed": tf.constant(rng.integers(99, size=(3, 7))),
        }
    )
    assert (int(model.critic_optimizer.iterations), int(model.optimizer.iterations)) == (5, 1)
    assert max(np.abs(weight).max() for weight in model.critic.get_weights()) == np.float32(0.01)


@pytest.mark.parametrize(("depth", "normalization"), [(1, "batch"), (2, "instance"), (4, "none")])
def test_a_window_with_its_halo_gives_the_whole_scenes_answer(depth, normalization):
    model = FieldGenerator(
        CrpsOptions(width=2, depth=depth, normalization=normalization), scaling(2)
    )
    image = np.float32(np.random.default_rng(0).normal(size=(141, 139, 2)) * 50)
    image[60:64, 60:70] = np.nan
    whole = model.forecast_window(image, tf.constant([0, 0]), None).quantiles
    halo = unet.halo(depth)
    window = image[47 - halo : 81 + halo, 50 - halo : 79 + halo]
    part = model.forecast_window(window, tf.constant([47 - halo, 50 - halo]), None).cropped(
        [halo] * 4
    )
    np.testing.assert_allclose(part.quantiles, whole[47:81, 50:79], rtol=1e-5, atol=1e-5)


def test_noise_is_standard_normal_and_tied_to_position():
    source = Noise(7, tf.range(4000), -5, 30, 20, 20)
    for index in range(FIELDS):
        field = source.field(index).numpy()
        assert (
            np.abs(field.std(axis=-1) - 1).max() < 0.05 and np.abs(field.mean(axis=-1)).max() < 0.07
        )
        assert scipy.stats.kstest(field[0, 0], "norm").pvalue > 1e-3
    for index in range(len(SCALES)):
        part = Noise(7, tf.constant([9, 3]), 2, 41, 5, 6).field(index)
        np.testing.assert_allclose(
            part, source.field(index).numpy()[7:12, 11:17][..., [9, 3]], atol=1e-5
        )


def test_pixel_noise_averages_out_as_independent_numbers_do():
    means = Noise(1, tf.range(300), 0, 0, 200, 200).field(0).numpy().mean(axis=(0, 1))
    assert means.std() * 200 == pytest.approx(1, abs=0.13)


def test_the_training_scores_match_closed_forms():
    quantiles, z = 10 + 2 * SCORES[None], 0.65
    exact = 2 * (z * (2 * scipy.stats.norm.cdf(z) - 1) + 2 * scipy.stats.norm.pdf(z) - np.pi**-0.5)
    assert float(forecast.pixel_crps(quantiles, tf.constant([10 + 2 * z]))[0]) == pytest.approx(
        exact, rel=0.02
    )
    np.testing.assert_allclose(
        forecast.at_scores(quantiles, np.float32([[-4, 0.3, 5]])), [[2, 10.6, 20]], 1e-5
    )
    samples = np.random.default_rng(0).normal(size=(9, 4))
    np.testing.assert_allclose(
        fair_crps(samples, np.ones(9)), regression.crps(np.sort(samples), np.ones(9))
    )


@pytest.mark.parametrize("claimed", [0.02, 3.0])
def test_calibration_finds_the_true_spread_under_many_zeros(claimed):
    rng = np.random.default_rng(0)
    centre = np.float32(rng.normal(0.7, 1, 30_000))
    truth = np.maximum(0, centre + 0.3 + np.float32(rng.normal(size=30_000)))
    quantiles = np.float32(centre[None, :, None] + claimed * SCORES)
    scores = marginals.fit(quantiles, truth, rng.integers(10, size=30_000))
    np.testing.assert_allclose(claimed * scores[2:-2], 0.3 + SCORES[2:-2], atol=0.08)


def test_one_sites_bias_widens_the_forecast_instead_of_moving_it():
    truth = np.float32(np.random.default_rng(0).normal(11, 1, 20_000))
    quantiles = np.broadcast_to(10 + SCORES, (1, 20_000, 13))
    scores = marginals.fit(quantiles, truth, np.zeros(20_000))
    np.testing.assert_allclose(scores[2:-2], 2**0.5 * SCORES[2:-2], atol=0.08)


def test_reshaping_a_skewed_forecast_leaves_totals_unbiased():
    rng = np.random.default_rng(0)
    truth = np.float32(np.exp(0.6 * rng.normal(size=20_000)))
    quantiles = np.broadcast_to(np.exp(0.6 * SCORES), (1, 20_000, 13))
    narrowed = marginals.keep_the_mean(SCORES / 2, quantiles, truth, rng.integers(8, size=20_000))
    assert np.mean(forecast.mean_of(marginals.warp(quantiles, narrowed))) == pytest.approx(
        np.exp(0.18), rel=0.01
    )


def test_regional_error_from_four_sites_covers_a_fifth_as_stated():
    rng, covered = np.random.default_rng(0), []
    # Regions differ in how much their sites do, as the prior says.
    spreads = regional.PRIOR * np.sqrt(2 / rng.chisquare(2, (4000, 1)))
    for *seen, new in spreads * rng.normal(size=(4000, 5)):
        share = regional.updated(np.square(seen), np.ones(4), np.ones(4), sites=4)
        covered.append(abs(new) < 1.645 * share)
    assert np.mean(covered) == pytest.approx(0.89, abs=0.025)
