import re
import shutil

import numpy as np
import pandas as pd
import pytest
import rasterio
from affine import Affine
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

from eurosat.chips import synthetic
from eurosat.maps.exported import LandUseExport
from tests import helpers
from tests.conftest import TINY_LAND_USE
from tests.helpers import local_cluster, metrics_of, read, refusal, run, write

PLAIN_TENSORFLOW = """
import json, numpy as np, tensorflow as tf
from tensorflow.python.tools import saved_model_cli
images = np.float32(np.random.default_rng(0).uniform(0, 255, (3, 64, 64, 3)))
model = tf.saved_model.load(sys.argv[1])
serve = model.signatures["serving_default"]
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    spec = graph.signature_def["serving_default"]
    old = session.run(spec.outputs["probabilities"].name, {spec.inputs["image"].name: images})
saved_model_cli._show_inputs_outputs(sys.argv[1], "serve", "serving_default")
outputs = {key: value.numpy().tolist() for key, value in serve(image=images).items()}
card = json.loads(model.signatures["metadata"]()["json"].numpy()[0])
variables = len(serve.variables)
print(json.dumps(dict(outputs=outputs, old=old.tolist(), variables=variables, card=card)))
"""


def test_a_run_learns_and_leaves_everything(land_use_run):
    metrics = metrics_of(land_use_run)
    assert metrics["test/accuracy"] > 0.9 and metrics["ood/auroc"] > 0.8
    assert (metrics["test/count"], metrics["ood/positive_share"]) == (48, 0.2)
    for kind in ("cloud", "haze", "noise"):
        assert metrics[f"shift/{kind}_5/ood_score"] > metrics["shift/none_0/ood_score"]
    events = EventMultiplexer().AddRunsFromDirectory(str(land_use_run / "summaries"))
    events.Reload()
    assert {"scalars", "images", "hparams"} <= set(events.ActivePlugins())
    assert (land_use_run / "report.html").read_text().count("data:image/png") >= 5


def test_the_export_serves_in_plain_tensorflow(land_use_run):
    found = helpers.without_this_project(PLAIN_TENSORFLOW, land_use_run / "saved_model" / "1")
    assert found["variables"] == 0 and found["card"]["classes"] == [
        "Crop",
        "Forest",
        "River",
        "Water",
    ]
    assert all(len(values) == 3 for values in found["outputs"].values())
    assert found["outputs"]["is_ood"] == [True] * 3  # White noise is no land cover.
    np.testing.assert_allclose(found["outputs"]["probabilities"], found["old"], atol=1e-5)


def test_a_chips_result_does_not_depend_on_its_batch(land_use_run):
    model, rng = LandUseExport.open(land_use_run), np.random.default_rng(5)
    images = [synthetic.chip(name, rng) for name in synthetic.CLASSES * 14]
    together = model.outputs(images)
    for index in (0, 3, 69):
        for key, alone in model.outputs(images[index : index + 1]).items():
            np.testing.assert_allclose(alone[0], together[key][index], atol=5e-4)


def test_blank_and_saturated_chips_are_flagged(land_use_run):
    chips = [np.full((64, 64, 3), colour) for colour in (255, 0, (255, 0, 255))]
    assert LandUseExport.open(land_use_run).outputs(chips)["is_ood"].all()


def test_a_folder_with_something_else_is_refused(land_use_run, chips, tmp_path):
    replay = {"flagfile": land_use_run / "flags.cfg"}
    assert "seed is 0, not 1" in refusal("eurosat/sngp", **replay, seed=1, output_dir=land_use_run)
    assert "method" in refusal("eurosat/dropout", **replay, output_dir=land_use_run)
    other = shutil.copytree(chips, tmp_path / "other", ignore=shutil.ignore_patterns("*_7.png"))
    assert "other data" in refusal(
        "eurosat/sngp", **replay, data_dir=other, output_dir=land_use_run
    )
    assert "not a run" in refusal("eurosat/sngp", **replay, output_dir=other)


def test_eval_only_repeats_the_metrics_and_scores_foreign_images(land_use_run, tmp_path):
    copy = shutil.copytree(land_use_run, tmp_path / "copy")
    rng = np.random.default_rng(0)
    for index in range(5):
        write(
            tmp_path / "foreign" / f"{index}.tif",
            rng.integers(256, size=(3, 70, 90), dtype=np.uint8),
        )
    run(
        "eurosat/sngp",
        flagfile=copy / "flags.cfg",
        output_dir=copy,
        eval_only=True,
        ood_dir=tmp_path / "foreign",
    )
    again = metrics_of(copy)
    assert {key: again[key] for key in metrics_of(land_use_run)} == pytest.approx(
        metrics_of(land_use_run)
    )
    assert again["foreign/count"] == 5 and again["foreign/flagged"] >= 0.8


def test_a_nan_loss_stops_the_run(chips, tmp_path):
    flags = {"optimizer": "sgd", "base_learning_rate": 1e30, "width": 8}
    assert "NaN" in refusal("eurosat/deterministic", data_dir=chips, output_dir=tmp_path, **flags)


@pytest.mark.parametrize(
    ("script", "flags"),
    [("dropout", {"num_dropout_samples": 3}), ("ensemble", {"ensemble_size": 2, "num_views": 2})],
)
def test_the_baselines_share_the_evaluation(script, flags, chips, tmp_path, capsys):
    flags |= {"width": 8, "batch_size": TINY_LAND_USE["batch_size"], "train_epochs": 15}
    run(f"eurosat/{script}", data_dir=chips, ood_classes="Town", output_dir=tmp_path, **flags)
    metrics = metrics_of(tmp_path)
    assert metrics["test/accuracy"] > 0.7 and metrics["ood/auroc_mahalanobis"] > 0.6
    assert "ood/auroc_gp_variance" not in metrics
    assert "98.0% of prediction sets" in capsys.readouterr().out  # 48 chips cannot support 99%.


def test_class_names_stay_text(tmp_path):
    synthetic.write_folders(tmp_path / "chips", per_class=5)
    for old, new in {"Crop": "<script>", "Forest": "=1+1", "River": "$_$"}.items():
        (tmp_path / "chips" / old).rename(tmp_path / "chips" / new)
    flags = {"data_dir": tmp_path / "chips", "width": 4, "train_epochs": 1}
    run("eurosat/deterministic", output_dir=tmp_path / "<script>", **flags)
    page = (tmp_path / "<script>" / "report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    flags = {"model_dir": tmp_path / "<script>", "input": tmp_path / "chips"}
    run("eurosat/predict", output_dir=tmp_path, **flags)
    table = (tmp_path / "predictions.csv").read_text()
    assert "'=1+1/" in table and not re.search(r"(^|,)=", table, re.M)


def test_predict_classifies_a_folder(land_use_run, chips, tmp_path):
    run("eurosat/predict", model_dir=land_use_run, input=chips, output_dir=tmp_path)
    table = pd.read_csv(tmp_path / "predictions.csv")
    truth = table["file"].str.split("/").str[0]
    assert len(table) == 300 and (table["class"] == truth)[truth != "Town"].mean() > 0.9
    assert (
        table["is_ood"][truth == "Town"].mean()
        > 0.5
        > 0.15
        > table["is_ood"][truth != "Town"].mean()
    )
    assert "--overwrite" in refusal(
        "eurosat/predict", model_dir=land_use_run, input=chips, output_dir=tmp_path
    )


@pytest.fixture(scope="module")
def reflectance():
    """Forest, water, cloud and a gap side by side, as `[red, green, blue]` x 10,000."""
    rng = np.random.default_rng(3)
    covers = [synthetic.chip(name, rng, 128) for name in ("Forest", "Water")]
    image = np.hstack([*covers, np.full((128, 128, 3), 600), np.zeros((128, 128, 3))])
    return np.uint16(image * (2750 / 255)).transpose(2, 0, 1)


def test_a_scene_is_mapped_the_same_however_it_is_saved(
    land_use_run, reflectance, tmp_path, capsys
):
    ten = Affine(10, 0, 500_000, 0, -10, 5_600_000)
    saved = {"transform": ten, "nodata": 0}

    def mapped(name, source, **flags):
        run(
            "eurosat/predict",
            model_dir=land_use_run,
            input=source,
            output_dir=tmp_path / name,
            **flags,
        )
        return read(tmp_path / name / "classes.tif")[0]

    clean = mapped("clean", write(tmp_path / "a.tif", reflectance, ["B04", "B03", "B02"], **saved))
    assert (clean[:, 9:11] == 255).all() and (clean[:, 12:] == 0).all()
    assert np.mean(clean[:, :3] == 2) > 0.7 and np.mean(clean[:, 5:7] == 4) > 0.7
    with rasterio.open(tmp_path / "clean" / "classes.tif") as dataset:
        assert dataset.res == (320, 320) and dataset.tags()["CLASS_2"] == "Forest"
        assert dataset.colormap(1)[255] == (255, 0, 255, 255)
    assert pd.read_csv(tmp_path / "clean" / "areas.csv")["area_ha"].sum() == pytest.approx(
        491.52, rel=0.002
    )

    for band, plane in zip(("B4", "B3", "B2"), reflectance, strict=True):
        write(tmp_path / "bands" / f"scene_{band}.tif", plane, **saved)
    south_up = {"transform": ten @ Affine(1, 0, 0, 0, -1, 128), "nodata": 0}
    np.testing.assert_array_equal(mapped("files", tmp_path / "bands"), clean)
    unnamed = write(tmp_path / "b.tif", reflectance[::-1, ::-1], **south_up)
    np.testing.assert_array_equal(mapped("flipped", unnamed, bands="B02,B03,B04"), clean)

    with local_cluster(workers=1) as cluster:
        spread = mapped("spread", tmp_path / "a.tif", scheduler=cluster.scheduler_address)
    np.testing.assert_array_equal(spread, clean)

    flags = {"model_dir": land_use_run, "output_dir": tmp_path / "refused"}
    fractions = write(tmp_path / "c.tif", reflectance / 1e4, ["red", "green", "blue"], **saved)
    assert "B04 runs from" in refusal("eurosat/predict", input=fractions, **flags)
    extra = write(tmp_path / "d.tif", np.concatenate([reflectance] * 2), **saved)
    assert "--bands" in refusal("eurosat/predict", input=extra, **flags)
    assert not (tmp_path / "refused").exists()


def test_litert_agrees_with_the_saved_model(land_use_run, tmp_path):
    run("eurosat/export_litert", model_dir=land_use_run, output=tmp_path / "model.tflite")
    rng = np.random.default_rng(9)
    images = np.float32([synthetic.chip(name, rng) for name in synthetic.CLASSES])
    np.save(tmp_path / "images.npy", images)
    code = """
import json, numpy as np
from ai_edge_litert.interpreter import Interpreter
runner = Interpreter(sys.argv[1]).get_signature_runner()
outputs = [runner(image=image[None]) for image in np.load(sys.argv[2])]
print(json.dumps({key: [each[key][0].tolist() for each in outputs] for key in outputs[0]}))
"""
    lite = helpers.without_this_project(code, tmp_path / "model.tflite", tmp_path / "images.npy")
    for key, expected in LandUseExport.open(land_use_run).outputs(images).items():
        np.testing.assert_allclose(lite[key], expected, atol=2e-3)
