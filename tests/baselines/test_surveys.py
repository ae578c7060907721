import numpy as np
import pandas as pd
import polars
import pytest
import svy

from baselines.errors import UserError
from baselines.rasters import brightness
from baselines.surveys import checks, columns, drawing, estimators
from baselines.surveys.estimators import Design


def test_the_estimators_agree_with_an_independent_survey_library():
    rng, count = np.random.default_rng(0), 48
    strata, clusters = np.arange(count) // 16, np.arange(count) // 4
    weights, mapped = rng.uniform(1, 4, count), rng.gamma(2, 50, count)
    values = 1.2 * mapped + rng.normal(0, 30, count)
    table = {"y": values, "x": mapped, "gap": values - mapped, "one": np.ones(count)}
    table = polars.DataFrame(table | {"w": weights, "h": strata, "c": clusters})
    theirs = svy.Sample(table, svy.Design(stratum="h", psu="c", wgt="w"))
    design = Design.of(weights, strata, clusters)

    plain = theirs.estimation.mean("y", alpha=0.1).estimates[0]
    assert estimators.plain_mean(design, values).bounds(0.9) == pytest.approx(
        (plain.lci, plain.uci)
    )

    gap = theirs.estimation.mean("gap").estimates[0]
    ours = estimators.difference_mean(design, values, mapped, 110)
    assert (ours.value, ours.variance) == pytest.approx((110 + gap.est, gap.se**2))

    totals = {"one": weights.sum(), "x": 110 * weights.sum()}
    regression = theirs.weighting.calibrate(controls=totals).estimation.mean("y").estimates[0]
    ours = estimators.assisted_mean(design, values, mapped, 110)
    # We charge the slope a degree of freedom, and they do not.
    assert (ours.value, ours.variance * 46 / 47) == pytest.approx(
        (regression.est, regression.se**2)
    )


def test_a_drawn_sample_has_its_stated_probabilities_and_covers():
    rng = np.random.default_rng(0)
    places, mapped = rng.uniform(0, 100, (1200, 2)), rng.gamma(2, 50, 1200)
    sizes = 20 + mapped
    values = 30 + 0.7 * mapped + 0.2 * sizes * rng.normal(size=1200)  # The map is biased.
    strata, hits, chances = (
        drawing.stratify(mapped, places, sizes, 41),
        np.zeros(1200),
        np.zeros(1200),
    )
    covered = []
    for _ in range(1000):
        sample = drawing.draw(strata, sizes, 41, rng)
        hits[sample.chosen] += 1
        chances[sample.chosen] = sample.probabilities
        design = Design.of(1 / sample.probabilities, sample.strata)
        found = estimators.assisted_mean(
            design, values[sample.chosen], mapped[sample.chosen], mapped.mean()
        )
        covered.append(abs(found.value - values.mean()) < found.half_width(0.9))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.03)
    assert np.std((hits - 1000 * chances) / np.sqrt(1000 * chances)) == pytest.approx(1, abs=0.1)


def test_the_interval_of_a_rare_loss_reaches_further_down():
    rng, design, found = np.random.default_rng(0), Design.of(np.ones(60)), []
    for _ in range(1500):
        values = rng.normal(10, 10, 60) - 150 * (rng.random(60) < 0.06)
        ours = estimators.difference_mean(design, values, np.zeros(60), 0).bounds(0.9)
        plain = estimators.plain_mean(design, values).bounds(0.9)
        found.append([lower < 1 < upper for lower, upper in (ours, plain)])
    corrected, student = np.mean(found, axis=0)
    assert corrected > 0.88 and corrected > student + 0.02


def test_fair_samples_pass_and_one_from_the_heavy_half_does_not():
    rng, design = np.random.default_rng(0), Design.of(np.ones(60))
    whole = rng.gamma(2, 50, 4000)
    assert not any(checks.is_unlike(design, rng.choice(whole, 60), whole) for _ in range(500))
    assert checks.is_unlike(design, rng.choice(whole[whole > np.median(whole)], 60), whole)


def test_strata_are_weighted_by_their_areas_and_lost_plots_pass_on_their_weight():
    rows = pd.DataFrame({"stratum": ["Old ", "old", "OLD", 1.0, 1, "1"]})
    design = columns.design_of(rows, np.ones(6, bool), {"old": 90, "1": 10})
    np.testing.assert_allclose(design.weights, [0.3] * 3 + [0.1 / 3] * 3)
    with pytest.raises(UserError, match="nothing gives their sizes"):
        columns.design_of(rows, np.ones(6, bool), {})
    rows["inclusion_probability"] = [0.1] * 3 + [0.9] * 3
    design = columns.design_of(rows, np.arange(6) > 0, {})
    np.testing.assert_allclose(design.weights, [0.45] * 2 + [0.1 / 3] * 3)


@pytest.mark.parametrize(("changed", "trusted"), [(0.1, True), (0.6, True), (1.0, False)])
def test_brightness_is_matched_on_unchanged_ground_alone(changed, trusted):
    rng = np.random.default_rng(0)
    before = 500 + 100 * rng.normal(size=(3000, 2)) @ rng.normal(size=(2, 4))
    after, count = before.copy(), round(3000 * changed)
    after[:count] = 1100 + 100 * rng.normal(size=(count, 4))
    noise = 15 * rng.normal(size=(2, 3000, 4))
    found = brightness.fit(before + noise[0], 1.1 * (after + noise[1]) + 40)
    assert found.trusted == trusted
    if trusted:
        assert np.abs(found(1.1 * before + 40) - before).mean() < 2
