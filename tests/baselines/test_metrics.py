import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from baselines.backend import tfp
from baselines.metrics import classification, intervals, ood, regression
from baselines.uncertainty import conformal


def test_classification_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probabilities = rng.dirichlet([0.4] * 4, 500).clip(1e-6)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    labels = rng.integers(4, size=500)
    found = classification.evaluate(probabilities, labels)
    assert found["accuracy"] == reference.accuracy_score(labels, probabilities.argmax(axis=1))
    assert found["negative_log_likelihood"] == pytest.approx(
        reference.log_loss(labels, probabilities), rel=1e-5
    )
    assert found["brier"] == pytest.approx(
        reference.brier_score_loss(labels, probabilities), rel=1e-5
    )
    confidence, correct = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    gaps = np.bincount((confidence * 15).astype(int).clip(0, 14), correct - confidence)
    assert found["ece"] == pytest.approx(np.abs(gaps).sum() / 500, abs=1e-5)


def test_risk_rises_as_doubtful_predictions_join():
    probabilities = np.array([[0.6, 0.4], [0.9, 0.1], [0.2, 0.8]])
    risks = classification.risk_coverage(probabilities, np.array([1, 0, 1]))
    np.testing.assert_allclose(risks, [0, 0, 1 / 3])


def test_detection_metrics_match_closed_forms():
    rng = np.random.default_rng(0)
    known, unseen = rng.normal(size=40_000), rng.normal(2, size=20_000)
    found = ood.evaluate(known, unseen)
    assert found["auroc"] == pytest.approx(scipy.stats.norm.cdf(2**0.5), abs=0.004)
    assert found["auroc"] == pytest.approx(scipy.stats.mannwhitneyu(unseen, known).statistic / 8e8)
    assert found["fpr_at_95_tpr"] == pytest.approx(scipy.stats.norm.sf(2 - 1.645), abs=0.015)
    assert ood.evaluate(known, known[:10_000] * -1)["aupr"] == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("zero_share", [0.0001, 0.25, 0.7])
@pytest.mark.parametrize("count", [5, 100])
def test_a_perfect_forecaster_has_no_calibration_error(zero_share, count):
    rng = np.random.default_rng(0)
    draws = np.maximum(0, rng.normal(-scipy.stats.norm.ppf(zero_share), size=(40_000, count + 1)))
    assert regression.qce(regression.pit(draws[:, 1:], draws[:, 0], rng)) < 0.004


def test_qce_of_a_forecaster_that_is_always_too_low():
    assert regression.qce(np.full(10, 0.999)) == pytest.approx(4.5 / 11)


@pytest.mark.parametrize("count", [4, 200])
def test_fair_crps_matches_the_gaussian_closed_form(count):
    samples = np.sort(np.random.default_rng(0).normal(size=(20_000, count)))
    exact = 0.7 * (2 * scipy.stats.norm.cdf(0.7) - 1) + 2 * scipy.stats.norm.pdf(0.7) - np.pi**-0.5
    assert regression.crps(samples, np.full(20_000, 0.7)).mean() == pytest.approx(exact, abs=0.006)


def test_intervals_cover_as_stated_with_few_samples():
    rng = np.random.default_rng(0)
    scores = regression.score(rng.normal(size=(40_000, 25)), rng.normal(size=40_000), rng)
    assert regression.summarise(scores)["coverage_90"] == pytest.approx(0.9, abs=0.012)


def test_quantiles_agree_with_numpy_and_a_tfp_mixture():
    distributions = tfp.distributions
    mixture = distributions.MixtureSameFamily(
        distributions.Categorical(probs=[0.5, 0.5]), distributions.Normal([0.0, 4.0], [1.0, 2.0])
    )
    samples = np.sort(mixture.sample(50_000, seed=(1, 2)))
    found = regression.quantiles(samples, (0.05, 0.5, 0.95))
    np.testing.assert_allclose(
        found, np.quantile(samples, (0.05, 0.5, 0.95), method="weibull"), rtol=1e-5
    )
    np.testing.assert_allclose(mixture.cdf(found), (0.05, 0.5, 0.95), atol=0.006)


@given(st.integers(1, 300), st.floats(0.001, 0.5))
def test_conformal_threshold_keeps_the_rate_that_it_states(count, rate):
    value, stated = conformal.threshold(np.arange(count), rate)
    exceeding = (count - value) / (count + 1)  # A new score is as likely in each of the gaps.
    assert exceeding <= stated + 1e-9 < exceeding + 1 / (count + 1) + 1e-8
    assert stated == rate or rate < 1 / (count + 1)


def test_an_interval_for_a_clustered_mean_covers_where_a_naive_one_does_not():
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(15), 30)
    draws = rng.normal(size=(600, 15))[:, clusters] + rng.normal(size=(600, 450))
    clustered, naive = (
        np.mean([np.prod(intervals.mean(values, groups)) < 0 for values in draws])
        for groups in (clusters, None)
    )
    assert clustered == pytest.approx(0.95, abs=0.025) and naive < 0.6
    expected = scipy.stats.ttest_1samp(draws[0], 0).confidence_interval()
    np.testing.assert_allclose(intervals.mean(draws[0]), expected)
