"""From field plots to totals, plans and the report."""

import hashlib

import geopandas
import numpy as np
import pandas as pd
import pytest
import scipy.stats

import biomass
from biomass import simulator
from tests.biomass.forests import FOREST, HECTARES, STANDS, cube, plots, squares, stand_sums
from tests.helpers import metrics_of, refusal, run

OTHER = simulator.landscape(41, 96)


@pytest.fixture
def files(plots_run, tmp_path):
    FOREST.write(tmp_path / "site", "a")
    STANDS.to_file(tmp_path / "stands.gpkg")
    return {"model_dir": plots_run, "input": tmp_path / "site", "parcels": tmp_path / "stands.gpkg"}


def test_sixty_plots_all_teach_and_their_intervals_hold_on_the_whole_forest(plots_run):
    assert metrics_of(plots_run)["test/count"] == 60
    model = biomass.load(plots_run)
    maps = model.predict(cube(FOREST), num_samples=100)
    lower, upper = maps["quantiles"].sel(quantile=[0.05, 0.95]).to_numpy()
    assert 0.85 < np.mean((lower <= FOREST.biomass) & (FOREST.biomass <= upper)) < 0.97
    best = np.std(np.maximum(FOREST.centre, 0) - FOREST.biomass)
    assert np.std(maps["mean"] - FOREST.biomass) < 1.15 * best
    found = model.totals(cube(FOREST), STANDS).parcels
    np.testing.assert_allclose(found["biomass_t"], stand_sums(maps["mean"].to_numpy()), rtol=0.01)
    truth = stand_sums(FOREST.biomass)
    assert np.mean((found["biomass_t_lower"] < truth) & (truth < found["biomass_t_upper"])) > 0.8


def test_a_random_sample_gives_a_narrower_total_and_a_report(files, tmp_path, capsys):
    table = plots(FOREST, 60)
    table.to_crs(4326).to_file(tmp_path / "plots.geojson")
    flags = files | {"plots": tmp_path / "plots.geojson", "output": tmp_path / "t.csv"}
    assert "--plot_design=random" in refusal("biomass/totals", **flags)
    run("biomass/totals", plot_design="random", group_by="OWNER", **flags)
    stands, groups, whole = (
        pd.read_csv(tmp_path / f"t{x}.csv") for x in ("", "_groups", "_project")
    )
    whole, tonnes = whole.iloc[0], table["agb"] * HECTARES * FOREST.biomass.size
    plain = scipy.stats.t.interval(0.9, 59, tonnes.mean(), scipy.stats.sem(tonnes))
    assert (whole["plots_only_t_lower"], whole["plots_only_t_upper"]) == pytest.approx(plain, 1e-3)
    assert whole["biomass_t_upper"] - whole["biomass_t_lower"] < 0.6 * np.ptp(plain)
    assert whole["biomass_t_lower"] < FOREST.biomass.sum() * HECTARES < whole["biomass_t_upper"]
    for parts in (stands, groups):
        assert parts["biomass_t"].sum() == pytest.approx(whole["biomass_t"], rel=1e-3)
    assert f"worth {whole['worth_plots']:,.0f} simple" in capsys.readouterr().out
    page = (tmp_path / "t_report.html").read_text()
    assert hashlib.sha256(flags["plots"].read_bytes()).hexdigest() in page
    assert "60 plots trained the model" in page and "&lt;b&gt;West" in page
    assert str(tmp_path) not in page


def test_the_total_holds_under_a_biased_model_and_a_cloud(plots_run):
    model, image, heavier = (
        biomass.load(plots_run),
        cube(OTHER).copy(deep=True),
        1.5 * OTHER.biomass,
    )
    image["VH"][:16] = np.nan
    stands = squares(OTHER.grid)
    table = plots(OTHER, 300, factor=1.5)
    found = model.totals(image, stands, plots=table, plot_design="random")
    assert found.project["mapped_share"] == pytest.approx(5 / 6, abs=1e-3)
    # Two half-widths are about three standard errors.
    error = abs(found.project["biomass_t"] / (heavier.sum() * HECTARES) - 1)
    assert 100 * error < 2 * found.project["half_width_percent"] < 10
    assert found.parcels["biomass_t"].notna().all()
    again = model.totals(image, stands, plots=table, plot_design="random", seed=7, tile_size=32)
    pd.testing.assert_frame_equal(found.parcels, again.parcels, rtol=1e-3)

    def mean_error(**given):
        parcels = model.totals(image, stands, **given).parcels
        return np.nanmean(np.abs(parcels["biomass_t"] - stand_sums(heavier)))

    assert mean_error(plots=table, plot_design="none") < 0.5 * mean_error()
    with pytest.raises(biomass.UserError, match="not a random sample"):
        model.totals(image, stands, plots=table[table["agb"] > 250], plot_design="random")


def test_a_plan_comes_back_with_only_its_measurements_added(files, tmp_path):
    path = tmp_path / "plan.gpkg"
    run("biomass/plan", num_plots=200, output=path, **files)
    table = geopandas.read_file(path)
    assert (1 / table["inclusion_probability"]).sum() == pytest.approx(
        FOREST.biomass.size, rel=0.06
    )
    rows, columns = FOREST.grid.pixels_of(table.geometry.x, table.geometry.y, table.crs)
    table["agb"] = FOREST.biomass[rows.astype(int), columns.astype(int)]
    assert table["agb"].mean() > 1.1 * FOREST.biomass.mean()  # Denser where it is heavy.
    table.to_file(path, layer="plots")
    assert "not replaced" in refusal(
        "biomass/plan", num_plots=20, output=path, overwrite=1, **files
    )
    run("biomass/totals", plots=path, plot_design="random", output=tmp_path / "t.csv", **files)
    whole = pd.read_csv(tmp_path / "t_project.csv").iloc[0]
    assert whole["biomass_t"] == pytest.approx(FOREST.biomass.sum() * HECTARES, rel=0.05)
    model = biomass.load(files["model_dir"])
    asked = model.plan(cube(FOREST), STANDS, half_width_percent=whole["half_width_percent"])
    planned = 100 * asked.expected.half_width(0.9) / asked.expected.value
    assert 0.98 < planned / whole["half_width_percent"] <= 1
    assert len(asked.plots) > 120  # It takes no credit for strata, so it asks for more than enough.
