"""The Python interface, evaluation on new labels, recalibration and fine-tuning."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shapely

import biomass
from baselines.rasters.grid import cut
from biomass import simulator
from tests.biomass.forests import NAMES, cube, on_ground, plots
from tests.helpers import metrics_of, read, refusal, run

LAND = simulator.landscape(700, 64)
UNTOUCHED = """
import json, logging, os, random, sys, warnings
import matplotlib, numpy as np, odc.geo.xr, rasterio, tensorflow as tf, xarray
def state():
    levels = [logging.getLogger(name).level for name in ("", "absl", "tensorflow", "rasterio")]
    seeds = random.getstate(), np.random.get_state()[1].tolist()
    return dict(os.environ), levels, dict(matplotlib.rcParams), seeds
before, filters = state(), list(warnings.filters)
import biomass, eurosat
assert warnings.filters == filters
model = biomass.train(sys.argv[1], sys.argv[2], "deterministic", train_steps=3, width=2, depth=1)
model.predict(sys.argv[1] + "/testing")
assert state() == before and "tf_keras" not in sys.modules
"""


def test_the_library_gives_the_scripts_maps_from_any_kind_of_input(biomass_run, tmp_path, capsys):
    LAND.write(tmp_path / "site", "a")
    run(
        "biomass/predict",
        model_dir=biomass_run,
        input=tmp_path / "site",
        output_dir=tmp_path,
        num_samples=20,
    )
    capsys.readouterr()
    model, dataset = biomass.load(biomass_run), cube(LAND)
    maps = model.predict([tmp_path / "site/optical", tmp_path / "site/radar"], num_samples=20)
    assert maps.odc.geobox == dataset.odc.geobox and maps["mean"].units == "t/ha"
    for name, found in maps.items():
        np.testing.assert_array_equal(found, read(tmp_path / f"{name}.tif").squeeze())
    for imagery, bands in (
        (dataset, ()),
        (dataset.to_dataarray("band").transpose("x", "band", "y")[:, ::-1], ()),
        (dataset.expand_dims(time=pd.to_datetime(["2021-06-01", "2021-07-01"])), ()),
        (LAND.image[..., ::-1], NAMES[::-1]),
    ):
        found = model.predict(imagery, bands=bands, num_samples=20)
        np.testing.assert_array_equal(found["mean"], maps["mean"])
    assert capsys.readouterr().out == ""
    with pytest.raises(biomass.UserError, match="Band VH"):
        model.predict(dataset.assign(VH=10 ** (dataset["VH"] / 10)))
    with pytest.raises(biomass.UserError, match="num_sample"):
        model.predict(dataset, num_sample=20)
    with pytest.warns(UserWarning, match="shifted as a whole"):
        model.predict(dataset.assign(B08=dataset["B08"] * 2), num_samples=4)


def test_the_library_gives_the_scripts_totals(biomass_run, tmp_path):
    LAND.write(tmp_path / "site", "a")
    stands = on_ground(
        LAND.grid, [shapely.box(2, 2, 20, 20), shapely.box(30, 30, 50, 60)], name=["a", "b"]
    )
    stands.to_file(tmp_path / "stands.gpkg")
    run(
        "biomass/totals",
        model_dir=biomass_run,
        input=tmp_path / "site",
        parcels=tmp_path / "stands.gpkg",
        output=tmp_path / "t.csv",
        num_samples=39,
    )
    result = biomass.load(biomass_run).totals(cube(LAND), stands.set_axis([7, 5]), num_samples=39)
    expected = pd.read_csv(tmp_path / "t.csv").set_axis([7, 5])
    pd.testing.assert_frame_equal(pd.DataFrame(result.parcels.drop(columns="geometry")), expected)
    assert result.project["biomass_t"] == pytest.approx(
        pd.read_csv(tmp_path / "t_project.csv")["biomass_t"][0]
    )
    np.testing.assert_allclose(np.sort(result.samples)[:, 1], expected["biomass_t_lower"], 1e-3)
    np.testing.assert_allclose(result.samples.sum(axis=0), result.project_samples, rtol=1e-5)


@pytest.mark.filterwarnings("ignore:the imagery is shifted")
def test_novelty_widens_the_bounds_and_adds_no_biomass(biomass_run):
    land, model = simulator.landscape(503, 64), biomass.load(biomass_run)
    land.image[:32] = (900, 1300, 1500, 700, -26)  # Muddy water.
    maps = model.predict(cube(land), num_samples=200, save_samples=True).isel(y=slice(4, 28))
    window = land.grid.whole
    network = model.draw(
        lambda w: cut(land.image, w), window, 200, tile=model.signature("raw_tile")
    )
    own, widened = network.samples[4:28].mean(), float(maps["samples"].mean())
    assert (maps["novelty"] > 2).all() and widened > own + 20
    assert float(maps["mean"].mean()) == pytest.approx(own, abs=3)
    stands = on_ground(land.grid, [shapely.box(0, 4, 64, 28), shapely.box(0, 40, 64, 64)])
    lake, forest = model.totals(cube(land), stands, num_samples=200).parcels.itertuples()
    assert lake.biomass_t / lake.area_ha == pytest.approx(float(maps["mean"].mean()), rel=1e-3)
    assert (
        lake.novel_biomass_t == pytest.approx(lake.biomass_t)
        and lake.biomass_t_upper > 100 * lake.area_ha
    )
    assert forest.novel_biomass_t < 0.15 * forest.biomass_t


def test_evaluation_gives_a_row_a_plot_and_accounts_for_the_rest(biomass_run, tmp_path, capsys):
    land = simulator.landscape(700, 64)
    land.image[:8] = np.nan
    land.write(tmp_path / "site", "a")
    table = plots(land, 80, factor=0.1).rename(columns={"agb": "agb_kg_m2"})
    table.loc[0, "geometry"] = shapely.Point(1e5, 1e6)
    table.to_file(tmp_path / "plots.gpkg")
    run(
        "biomass/evaluate",
        model_dir=biomass_run,
        input=tmp_path / "site",
        labels=tmp_path / "plots.gpkg",
        output_dir=tmp_path / "out",
    )
    rows, metrics = pd.read_csv(tmp_path / "out/predictions.csv"), metrics_of(tmp_path / "out")
    printed = capsys.readouterr().out
    assert (
        "1 dropped: off the imagery" in printed
        and f"{79 - len(rows)} dropped: the imagery" in printed
    )
    np.testing.assert_allclose(rows["label"], table["agb_kg_m2"][rows["row"] - 1] * 10, rtol=1e-5)
    assert (
        metrics["test/count"] == len(rows) and metrics["test/coverage_90"] == rows["covered"].mean()
    )
    assert metrics["test/rmse"] == pytest.approx(
        np.sqrt(np.mean((rows["mean"] - rows["label"]) ** 2)), rel=1e-4
    )
    assert metrics["test/rmse_lower"] < metrics["test/rmse"] < metrics["test/rmse_upper"]
    again = biomass.load(biomass_run).evaluate(cube(land), table).metrics
    assert all(again[key] == pytest.approx(metrics[key]) for key in metrics if "site/" not in key)


def test_labels_that_trained_the_model_cannot_test_it(biomass_run, landscapes):
    with pytest.raises(biomass.UserError, match="all of these labels"):
        biomass.load(biomass_run).evaluate(data_dir=landscapes / "validation")


def test_recalibration_mends_a_local_bias_without_training(biomass_run, tmp_path):
    model, land = biomass.load(biomass_run), simulator.landscape(701, 96)
    heavier = cube(land)["VH"].copy(data=land.biomass * 1.5 + 20).rename("agb")
    before = model.evaluate(cube(land), heavier, num_eval_samples=60).metrics
    crossed = model.evaluate(
        cube(land), heavier, recalibrate=True, output_dir=tmp_path, num_eval_samples=60
    ).metrics
    assert before["test/coverage_90"] < 0.7 and crossed["test/coverage_90"] == pytest.approx(
        0.9, abs=0.04
    )
    assert abs(crossed["test/bias"]) < 0.2 * abs(before["test/bias"])
    local = biomass.load(tmp_path)
    lower, upper = local.predict(cube(land), num_samples=100)["quantiles"].sel(
        quantile=[0.05, 0.95]
    )
    assert float(((lower <= heavier) & (heavier <= upper)).mean()) == pytest.approx(0.9, abs=0.04)
    with pytest.raises(biomass.UserError, match="all of these labels"):
        local.evaluate(cube(land), heavier)
    assert "must stay" in refusal(
        "biomass/evaluate",
        model_dir=biomass_run,
        data_dir=tmp_path,
        output_dir=biomass_run,
        overwrite=True,
    )


def test_fine_tuning_starts_from_the_runs_weights(biomass_run, tmp_path):
    land = simulator.landscape(702, 96)
    done = biomass.prepare_data(cube(land), plots(land, 600), tmp_path / "data", target_unit="t/ha")
    assert done.ground.tally.kept == done.labels_in("training") == 600
    recipe = json.loads((biomass_run / "run.json").read_text())["identity"]
    flags = {
        "data_dir": tmp_path / "data",
        "pretrained": biomass_run,
        "num_folds": 2,
        "train_steps": 2,
        "base_learning_rate": 1e-4,
        "depth": recipe["depth"],
        "num_eval_samples": 40,
    }
    assert f"--width={recipe['width']}" in refusal(
        "biomass/crps", width=3, output_dir=tmp_path / "x", **flags
    )
    run("biomass/crps", width=recipe["width"], output_dir=tmp_path / "run", **flags)
    assert metrics_of(tmp_path / "run")["test/rmse"] < 0.6 * land.biomass.std()


def test_training_and_mapping_from_python_leave_the_process_as_it_was(small_landscapes, tmp_path):
    arguments = [sys.executable, "-c", UNTOUCHED, small_landscapes, tmp_path / "run"]
    environment = {k: v for k, v in os.environ.items() if k != "TF_USE_LEGACY_KERAS"}
    done = subprocess.run(arguments, capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr[-2000:]
