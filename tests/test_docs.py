"""Runs the docs' commands and code, with training cut short."""

import re
import shlex
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest

import biomass
import eurosat
from benchmarks import tables
from biomass import simulator
from tests.helpers import ROOT, SHARED, metrics_of, needs_real_data, read, run

SHORTER = {
    "eurosat/pixels": ["--num_folds=2"],
    "eurosat/sngp": ["--train_epochs=30", "--width=16", "--gp_hidden_dim=128"],
    "biomass/crps": [
        "--train_steps=100",
        "--num_folds=2",
        "--width=8",
        "--depth=1",
        "--num_eval_samples=40",
    ],
    "biomass/predict": ["--num_samples=40"],
}


def blocks(page, language):
    found = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)
    return [body for kind, body in found if kind == language]


def follow(*shell_blocks):
    for line in "".join(shell_blocks).replace("\\\n", "").splitlines():
        _, path, *flags = shlex.split(line)
        script = path.removesuffix(".py")
        run(script, *flags, *SHORTER.get(script, []))


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_land_use_walk_through():
    follow(*blocks("walkthrough-land-use.md", "sh"))
    crop = pd.read_csv("example/areas.csv").set_index("class").loc["Crop"]
    assert crop["area_ha"] == pytest.approx(10 * 128**2 / 100, rel=0.05)
    assert read("example/map/classes.tif")[0, 110, 130] == 255  # The cloud.
    assert len(geopandas.read_file("example/to_label.gpkg")) == 30


def test_the_chips_walk_through():
    follow(*blocks("walkthrough-chips.md", "sh"))
    areas = pd.read_csv("example/map/areas.csv").set_index("class")["share"]
    assert areas["Crop"] > 0.1 and areas["Forest"] > 0.1 and areas["unknown"] > 0.05


def test_the_biomass_walk_through():
    follow(*blocks("walkthrough-biomass.md", "sh"))
    ridge = pd.read_csv("example/totals.csv").set_index("parcel").loc["Ridge"]
    truth = simulator.landscape(100, 192).biomass[20:50, 60:120].sum() * 0.09
    assert ridge["biomass_t"] == pytest.approx(truth, rel=0.15)
    change = pd.read_csv("example/change.csv")
    assert list(change["stand"][change["change_t_upper"] < 0]) == [14, 26, 34]


def test_the_plots_walk_through():
    follow(*blocks("walkthrough-plots.md", "sh"))
    project = pd.read_csv("example/stock_project.csv").iloc[0]
    truth = simulator.landscape(100, 192).biomass.sum() * 0.09
    assert project["biomass_t"] == pytest.approx(truth, rel=0.1) and project["worth_plots"] > 150


@needs_real_data
@pytest.mark.parametrize(
    ("index", "folder", "result", "typical"),
    [(0, "foster", "height", (12, 26)), (1, "sparse_gedi", "gedi", (2, 10))],
)
def test_the_public_samples_take_three_commands(index, folder, result, typical, tmp_path):
    for path in (SHARED / folder).iterdir():
        (tmp_path / path.name).symlink_to(path)
    follow(blocks("walkthrough-biomass.md", "")[index])
    lower, _, median, _, upper = read(f"{result}/map/quantiles.tif")
    assert typical[0] < np.nanmean(median) < typical[1] and np.nanmin(upper - lower) > 0
    assert metrics_of(tmp_path / result / "run")["test/coverage_90"] > 0.7


def python_page(package, trained, monkeypatch):
    """The variables that a package's examples leave. A shared run stands in for their training."""

    def train(data_dir, output_dir, method):
        assert Path(data_dir).is_dir() and (ROOT / package.__name__ / f"{method}.py").exists()
        return package.load(trained[method])

    monkeypatch.setattr(package, "train", train)
    follow(*blocks("python.md", "sh"))
    found, examples = {}, blocks("python.md", "python")
    exec("\n".join(examples[:2] if package is biomass else examples[2:]), found)
    return found


def test_the_python_page_on_biomass(biomass_run, monkeypatch):
    found = python_page(biomass, {"crps": biomass_run}, monkeypatch)
    assert (found["upper"] > found["maps"]["mean"]).mean() > 0.95
    assert found["change"].maps["loss_probability"][24:48, 72:120].mean() > 0.8
    assert len(found["surveyed"].groups) == 2 and len(found["plan"].plots) == 40
    assert found["check"].metrics["test/coverage_90"] > 0.8


def test_the_python_page_on_land_use(land_use_run, monkeypatch):
    found = python_page(eurosat, {"sngp": land_use_run, "pixels": land_use_run}, monkeypatch)
    assert found["table"]["class"][0] == found["same"]["class"][0] == "Forest"
    assert found["land_use"]["classes"].attrs["CLASS_2"] == "Forest"


def test_the_tables_show_the_stored_results():
    for page in (ROOT / "docs").glob("*.md"):
        assert tables.filled(page.read_text()) == page.read_text(), "python -m benchmarks.tables"


def test_a_new_method_is_one_file(small_landscapes, tmp_path, monkeypatch):
    (tmp_path / "median.py").write_text(blocks("extending.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)
    run(
        tmp_path / "median",
        data_dir=small_landscapes,
        output_dir="run",
        train_steps=80,
        width=8,
        depth=1,
    )
    assert metrics_of(tmp_path / "run")["test/rmse"] < 70
