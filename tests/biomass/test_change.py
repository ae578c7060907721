import dataclasses

import geopandas
import numpy as np
import pandas as pd
import pytest

import biomass
from biomass import simulator
from tests.biomass.forests import HECTARES, NAMES, cube, plots, squares, stand_sums
from tests.helpers import read, refusal, run, write

BEFORE = simulator.landscape(42, 192)
STANDS = squares(BEFORE.grid)
FELLED = (np.arange(144).reshape(12, 12) % 7 == 0).repeat(16, 0).repeat(16, 1)
AFTER = simulator.later(BEFORE, FELLED)


def brighter(land):
    return dataclasses.replace(
        land, image=land.image * np.float32([1.08] * 4 + [1]) + [30, 0, 0, 0, 1]
    )


def covered(found, truth):
    return (found["change_t_lower"] <= truth) & (truth <= found["change_t_upper"])


def half_widths(found):
    return (found["change_t_ha_upper"] - found["change_t_ha_lower"]) / 2


@pytest.fixture(scope="module")
def model(plots_run):
    return biomass.load(plots_run)


def test_intervals_follow_how_strongly_errors_last(model):
    widths = []
    for lasting in (0.95, 0.7, 0.2):
        after = simulator.later(BEFORE, FELLED, lasting, growth=5)
        found = model.change(cube(BEFORE), cube(brighter(after)), STANDS, years=2)
        truth = stand_sums(after.biomass - BEFORE.biomass)
        assert covered(found.parcels, truth).mean() > 0.85 and covered(found.project, truth.sum())
        is_loss = found.parcels["change_t_upper"] < 0
        assert is_loss[truth < -100 * 256 * HECTARES].all() and is_loss[truth > 0].mean() <= 0.05
        errors = (found.parcels["change_t"] - truth)[truth > 0] / (256 * HECTARES)
        widths.append(half_widths(found.parcels)[truth > 0].mean())
        assert abs(errors.mean() + 5) < 4  # Brightness is no growth, and the growth is unseen.
        assert widths[-1] < 1.645 * np.hypot(1.4 * errors.std(), 12)
    assert widths == sorted(widths)


def test_the_same_imagery_shows_no_change_but_allows_for_growth(model):
    turned = cube(BEFORE)[NAMES[::-1]].isel(y=slice(None, None, -1))
    found = model.change(cube(BEFORE), turned, STANDS)
    assert found.parcels["change_t_ha"].abs().max() == 0
    assert found.project["change_t_ha_upper"] > 15 and "change_t_a_year" not in found.project


@pytest.mark.filterwarnings("ignore:the imagery is shifted")
@pytest.mark.parametrize("share", [0.6, 1.0])
def test_felling_most_of_the_scene_does_not_pass_for_brightness(model, share):
    after = simulator.later(BEFORE, np.indices(FELLED.shape)[0] < share * 192)
    found, plain = (
        model.change(cube(BEFORE), cube(after), STANDS, match_brightness=match).project
        for match in (True, False)
    )
    assert found["change_t_ha"] == pytest.approx(plain["change_t_ha"], abs=5)
    assert found["change_t_ha_upper"] < 0


def test_remeasured_plots_and_lidar_find_the_growth_that_imagery_misses(model, tmp_path):
    after = simulator.later(BEFORE, FELLED, growth=25)
    truth = stand_sums(after.biomass - BEFORE.biomass)
    dates = cube(BEFORE), cube(after), STANDS
    plan = model.plan(dates[0], STANDS, after=dates[1], num_plots=100).plots
    pixels = np.array(BEFORE.grid.pixels_of(plan.geometry.x, plan.geometry.y, plan.crs), int)
    assert FELLED[*pixels].mean() > 1.5 * FELLED.mean()
    plan = plan.assign(then=BEFORE.biomass[*pixels], now=after.biomass[*pixels])
    columns = {"before_column": "then", "after_column": "now"}
    found = model.change(*dates, plots=plan, plot_design="random", **columns)
    assert abs(found.project["change_t"] - truth.sum()) < 5 * found.project["area_ha"]
    assert half_widths(found.project) < 8
    assert found.parcels["change_t"].sum() == pytest.approx(found.project["change_t"], abs=20)

    strips = {
        f"{name}_lidar": write(
            tmp_path / f"{name}.tif", land.biomass[:64], transform=land.grid.transform
        )
        for name, land in (("before", BEFORE), ("after", after))
    }
    found = model.change(*dates, **strips)
    assert abs(found.project["change_t"] - truth.sum()) < 10 * found.project["area_ha"]
    assert covered(found.parcels, truth).mean() > 0.8 and "repeat lidar" in found.remarks[1]


def test_the_script_writes_tables_maps_and_a_report(model, plots_run, tmp_path):
    clouded = dataclasses.replace(AFTER, image=AFTER.image.copy())
    clouded.image[:, 184:] = np.nan
    BEFORE.write(tmp_path / "then", "site_2019-07-01")
    clouded.write(tmp_path / "now", "site_2023-07-01")
    STANDS.to_file(tmp_path / "stands.gpkg")
    dates = {"before": tmp_path / "then", "after": tmp_path / "now"}
    flags = {
        "model_dir": plots_run,
        "parcels": tmp_path / "stands.gpkg",
        "output": tmp_path / "c.gpkg",
    }
    swapped = dict(zip(dates, reversed(dates.values()), strict=True))
    assert "Swap them" in refusal("biomass/change", **swapped, **flags)
    plots(BEFORE, 20).to_file(tmp_path / "plots.gpkg")
    given = {"plots": tmp_path / "plots.gpkg", "plot_design": "none", "before_column": "agb"}
    assert "--after_column" in refusal("biomass/change", **given, **dates, **flags)
    run("biomass/change", maps_dir=tmp_path, tile_size=80, group_by="owner", **dates, **flags)
    found, whole = geopandas.read_file(tmp_path / "c.gpkg"), pd.read_csv(tmp_path / "c_project.csv")
    np.testing.assert_allclose(found["mapped_share"], np.tile([1] * 11 + [0.5], 12), atol=1e-4)
    assert whole["change_t_a_year"][0] == pytest.approx(whole["change_t"][0] / 4, rel=1e-3)
    assert whole["co2e_t"][0] == pytest.approx(whole["change_t"][0] * 0.47 * 44 / 12, rel=1e-3)
    change, upper, loss = (
        read(tmp_path / f"{x}.tif")[0] for x in ("change", "change_upper", "loss_probability")
    )
    np.testing.assert_allclose(stand_sums(np.nan_to_num(change)), found["change_t"], 1e-3, 0.1)
    np.testing.assert_array_equal(upper < 0, loss > 0.95)
    same = model.change(*dates.values(), STANDS, maps=True)
    np.testing.assert_allclose(same.maps["change"], change, atol=0.01)
    np.testing.assert_allclose(same.parcels["change_t_upper"], found["change_t_upper"], 1e-3, 0.1)
    page = (tmp_path / "c_report.html").read_text()
    assert "Estimated from the two images" in page and "Assumed: over 4 years" in page
