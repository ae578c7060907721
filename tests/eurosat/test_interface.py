"""The Python interface, evaluation on new labels, recalibration, fine-tuning and extending."""

import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pytest
from affine import Affine
from PIL import Image

import eurosat
from baselines.backend import keras, tf
from eurosat.calibration import scores
from eurosat.chips import synthetic
from eurosat.core import networks
from tests.conftest import TINY_LAND_USE
from tests.helpers import metrics_of, read, refusal, run, write

TEN = Affine(10, 0, 500_000, 0, -10, 5_600_000)
RGB = ["B04", "B03", "B02"]


def drawn(names, side=64):
    rng = np.random.default_rng(11)
    return np.stack([synthetic.chip(name, rng, side) for name in names])


def test_arrays_give_the_scripts_table_in_either_unit(land_use_run, tmp_path):
    names, model = ["Crop", "Forest", "River", "Water"] * 3, eurosat.load(land_use_run)
    pictures = drawn(names)
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(tmp_path / f"{index:02d}.png")
    run("eurosat/predict", model_dir=land_use_run, input=tmp_path, output_dir=tmp_path / "out")
    expected = pd.read_csv(tmp_path / "out/predictions.csv").drop(columns="file")
    reflectance = pictures[..., ::-1] * (2750 / 255)
    for table in (
        model.predict(tmp_path),
        model.predict(pictures),
        model.predict(reflectance, bands=RGB[::-1]),
    ):
        pd.testing.assert_frame_equal(
            table.drop(columns="file"), expected, check_dtype=False, atol=1e-3
        )
    with pytest.raises(eurosat.UserError, match="runs from"):
        model.predict(reflectance / 1e4, bands=RGB[::-1])
    features = model.embed(pictures)
    distances = np.linalg.norm(features[:, None] - features, axis=-1) + 1e9 * np.eye(12)
    assert np.mean(np.array(names)[distances.argmin(axis=1)] == names) > 0.8
    card = json.loads(model.signature("card")(anything=np.int32([0]))["json"][0])
    assert card["classes"] == model.classes


def test_tiles_and_zipped_bands_are_a_scene_and_points_on_it_can_be_scored(land_use_run, tmp_path):
    halves = np.uint16(drawn(["Forest", "Water"], 192) * (2750 / 255)).transpose(0, 3, 1, 2)
    for index, half in enumerate(halves):
        write(
            tmp_path / "tiles" / f"{index}.tif",
            half,
            RGB,
            transform=TEN @ Affine.translation(192 * index, 0),
        )
    for band, plane in zip(RGB, np.concatenate(halves, axis=2), strict=True):
        write(tmp_path / "bands" / f"T33UUP_20210601T101031_{band}.tif", plane, transform=TEN)
    model = eurosat.load(land_use_run)
    maps = model.map(tmp_path / "tiles")
    assert maps.odc.geobox.transform == TEN @ Affine.scale(32)
    for index, source in enumerate(
        (tmp_path / "tiles", shutil.make_archive(tmp_path / "safe", "zip", tmp_path / "bands"))
    ):
        run(
            "eurosat/predict",
            model_dir=land_use_run,
            input=source,
            output_dir=tmp_path / str(index),
        )
        np.testing.assert_array_equal(
            read(tmp_path / str(index) / "classes.tif")[0], maps["classes"]
        )
    places = geopandas.points_from_xy(
        [500_640, 503_200, 501_000, 400_000], [5_599_040] * 4, crs=32633
    )
    points = geopandas.GeoDataFrame({"Class": ["forest", "Water", None, "Water"]}, geometry=places)
    result = model.evaluate(tmp_path / "tiles", points.to_crs(4326))
    assert (
        list(result.rows["class"]) == ["Forest", "Water"] and result.metrics["test/accuracy"] == 1
    )
    assert {"  1 dropped: no class", "  1 dropped: off the imagery"} <= set(result.notes)


def test_evaluation_leaves_out_the_chips_that_made_the_model(land_use_run, chips, tmp_path):
    model, trained = eurosat.load(land_use_run), metrics_of(land_use_run)
    result = model.evaluate(data_dir=chips)
    for key in ("test/count", "test/accuracy", "test/ece", "test/accuracy_lower"):
        assert result.metrics[key] == pytest.approx(trained[key], abs=1e-5)
    assert result.metrics["ood/count"] == 60 and len(result.rows) == 48 + 60
    result.rows[["file", "label"]].to_csv(tmp_path / "labels.csv", sep=";", index=False)
    run(
        "eurosat/evaluate",
        model_dir=land_use_run,
        input=chips,
        labels=tmp_path / "labels.csv",
        output_dir=tmp_path / "out",
    )
    assert metrics_of(tmp_path / "out") == pytest.approx(result.metrics)


def test_recalibration_takes_new_rates_and_a_new_score(
    land_use_run, chips, tmp_path, monkeypatch, capsys
):
    for registry in (scores.SCORES, scores.TITLES):
        monkeypatch.setitem(registry, "entropy", None)  # So that it goes again afterwards.

    @scores.score("Entropy of the classes")
    def entropy(evidence):
        return -tf.reduce_sum(tf.math.xlogy(*[evidence.probabilities] * 2), axis=-1)

    flags = {
        "model_dir": land_use_run,
        "data_dir": chips,
        "false_alarm_rate": 0.3,
        "output_dir": tmp_path,
    }
    assert "--recalibrate" in refusal("eurosat/evaluate", **flags)
    run("eurosat/evaluate", recalibrate=True, **flags)
    metrics, fresh = metrics_of(tmp_path), drawn(["Crop", "Forest", "River", "Water"] * 50)
    assert metrics["test/count"] == 96 and metrics["test/false_alarm_rate"] == pytest.approx(
        0.3, abs=0.05
    )
    old, new = (eurosat.load(folder).predict(fresh) for folder in (land_use_run, tmp_path))
    np.testing.assert_allclose(new["ood_score"], old["ood_score"], atol=1e-5)
    assert old["is_ood"].mean() < 0.15 < new["is_ood"].mean() < 0.45
    assert metrics["ood/auroc_entropy"] == pytest.approx(metrics["ood/auroc_msp"], abs=0.05)
    assert "Entropy of the classes" in (tmp_path / "report.html").read_text()
    shutil.copy(land_use_run / "run.json", tmp_path)
    capsys.readouterr()
    run("baselines/compare", tmp_path)
    assert f"{metrics['ood/auroc_entropy']:.3f}" in capsys.readouterr().out.split("| entropy")[1]


def test_fine_tuning_starts_from_the_runs_network(land_use_run, chips, tmp_path):
    flags = {
        "pretrained": land_use_run,
        "ood_classes": "Town",
        "gp_hidden_dim": TINY_LAND_USE["gp_hidden_dim"],
        "train_epochs": 1,
    }
    run("eurosat/sngp", data_dir=chips, output_dir=tmp_path, **flags)
    assert metrics_of(tmp_path)["test/accuracy"] > 0.9


def test_an_architecture_that_cannot_be_exported_is_refused_before_training(
    chips, tmp_path, monkeypatch
):
    def with_its_own_layer(layers, x, width):
        return keras.layers.Conv2D(4, 3)(layers.conv(x, 4, 3, 2))

    monkeypatch.setitem(networks.NETWORKS, "small", with_its_own_layer)
    assert "cannot be exported" in refusal("eurosat/sngp", data_dir=chips, output_dir=tmp_path)
    assert not (tmp_path / "checkpoints").exists()
