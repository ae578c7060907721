import geopandas
import numpy as np
import pandas as pd
import pytest
import rasterio
import scipy.ndimage
from sklearn.metrics import roc_auc_score

import eurosat
from baselines.metrics import intervals, ood
from baselines.uncertainty import conformal
from eurosat.cover.surroundings import HALO, Surroundings
from eurosat.maps import scenes
from tests import helpers
from tests.eurosat import covers
from tests.eurosat.covers import BANDS, NAMES, TRUTH
from tests.helpers import metrics_of, read, refusal, run, write

PLAIN_TENSORFLOW = """
import json, numpy as np, tensorflow as tf
found = tf.saved_model.load(sys.argv[1]).signatures["serving_default"](image=np.load(sys.argv[2]))
print(json.dumps(found["confidence"].numpy().tolist()))
"""


def test_surroundings_are_weighted_moments_of_the_valid_pixels():
    image = np.random.default_rng(0).normal(5, 2, (70, 66, 1)).astype(np.float32)
    image[30:34, 20:31] = np.nan
    found = Surroundings(np.float32([5]), np.float32([[0.5]]))(image).numpy()
    white, valid = np.nan_to_num(image[..., 0] - 5) / 2, np.isfinite(image[..., 0]) * 1.0
    for scale, reach in enumerate((2, 8, 32)):
        tent = np.outer(*[reach - np.abs(np.arange(1 - reach, reach))] * 2)
        count, first, second = (scipy.ndimage.convolve(x, tent) for x in (valid, white, white**2))
        inside = np.s_[HALO:-HALO, HALO:-HALO]
        mean = first[inside] / count[inside]
        spread = np.sqrt(second[inside] / count[inside] - mean**2)
        np.testing.assert_allclose(found[..., 1 + scale], mean, atol=1e-4)
        np.testing.assert_allclose(found[..., 4 + scale], np.log(spread + 0.03), atol=1e-3)


def test_copies_of_a_pixel_add_no_certainty():
    rng = np.random.default_rng(0)
    known, unseen = rng.normal(size=30).round(1), rng.normal(1, size=20).round(1)
    assert conformal.threshold(known.repeat(50), 0.1, units=30) == conformal.threshold(known, 0.1)
    units = np.arange(6).repeat(100)
    assert intervals.share(units >= 0, units) == pytest.approx(
        intervals.proportion(np.ones(6, bool))
    )
    expected = roc_auc_score(*ood.labelled(known, unseen))
    assert [side.mean() for side in ood.placements(known, unseen)] == pytest.approx([expected] * 2)


def test_polygons_give_a_map_that_flags_the_class_it_never_saw(cover_run):
    metrics, folder = metrics_of(cover_run), cover_run.with_name("map")
    assert metrics["test/units"] == np.sum(covers.polygons()["Class"] != "water")
    assert metrics["test/accuracy"] > 0.9 and metrics["ood/auroc"] > 0.95
    assert "&lt;b&gt;town" in (cover_run / "report.html").read_text()
    with rasterio.open(folder / "probabilities.tif") as dataset:
        probabilities, names = dataset.read(), np.array(dataset.descriptions)
        assert dataset.transform == helpers.UTM
    np.testing.assert_allclose(probabilities.sum(axis=0), 1, atol=1e-3)
    truth, classes = np.vectorize(NAMES.get)(TRUTH), read(folder / "classes.tif")[0]
    assert np.mean((names[probabilities.argmax(axis=0)] == truth)[truth != "water"]) > 0.95
    assert np.mean(classes[truth == "water"] == 255) > 0.9
    assert np.mean(classes[truth != "water"] == 255) < 0.25
    with rasterio.open(folder / "ood_score.tif") as dataset:
        flagged = dataset.read(1) > float(dataset.tags()["OOD_THRESHOLD"])
    np.testing.assert_array_equal(flagged, classes == 255)
    areas = pd.read_csv(folder / "areas.csv")
    assert areas["area_ha"].sum() == pytest.approx(TRUTH.size * 0.09, rel=2e-3)
    np.testing.assert_allclose(areas["share"], areas["area_ha"] / areas["area_ha"].sum())


def test_tiles_band_order_and_serving_change_nothing(cover_run, tmp_path, monkeypatch):
    image, model = covers.image(), eurosat.load(cover_run)
    image[:, 50:60, 60:75] = np.nan
    np.save(tmp_path / "image.npy", np.moveaxis(image, 0, -1))
    whole = helpers.without_this_project(PLAIN_TENSORFLOW, model.path, tmp_path / "image.npy")
    monkeypatch.setattr(scenes, "_TILE_PIXELS", 64)
    maps = model.map(
        write(tmp_path / "a.tif", np.nan_to_num(image[::-1], nan=-1), BANDS[::-1], nodata=-1)
    )
    np.testing.assert_allclose(maps["confidence"], whole, atol=1e-3)
    assert (maps["classes"][50:60, 60:75] == 0).all() and list(maps["class"]) == model.classes
    with pytest.raises(eurosat.UserError, match="units"):
        model.map(write(tmp_path / "b.tif", image / 1e4, BANDS))
    with pytest.raises(eurosat.UserError, match="pixels, not chips"):
        model.predict(np.zeros((1, 64, 64, 4)))


def test_new_labels_score_and_recalibrate_it_but_old_ones_do_not(cover_run, tmp_path):
    model, scene = eurosat.load(cover_run), cover_run.with_name("scene.tif")
    labels = covers.points(400)
    flags = {"recalibrate": True, "false_alarm_rate": 0.3, "output_dir": tmp_path / "new"}
    result = model.evaluate(scene, labels, **flags)
    assert result.metrics["test/false_alarm_rate"] == pytest.approx(0.3, abs=0.07)
    assert result.rows["correct"][result.rows["label"] != "water"].mean() > 0.9
    assert (
        eurosat.load(tmp_path / "new").calibration.ood_threshold < model.calibration.ood_threshold
    )
    with pytest.raises(eurosat.UserError, match="made the model"):
        model.evaluate(scene, covers.polygons().query("Class != 'water'"))
    with pytest.raises(eurosat.UserError, match="paired otherwise"):
        model.evaluate(scene, write(tmp_path / "codes.tif", TRUTH.astype(np.uint8)))


def test_suggested_points_find_the_missing_class_and_lie_apart(cover_run, tmp_path):
    flags = {"purpose": "training", "num_points": 24, "output": tmp_path / "points.gpkg"}
    run("eurosat/plan", map=cover_run.with_name("map"), **flags)
    points = geopandas.read_file(tmp_path / "points.gpkg")
    places = np.column_stack(
        rasterio.transform.rowcol(helpers.UTM, points.geometry.x, points.geometry.y)
    )
    assert len(points) == 24 and np.sum(TRUTH[*places.T] == 3) >= 3
    assert scipy.spatial.distance.pdist(places).min() > 10
    points.assign(label="crop").to_file(tmp_path / "labelled.gpkg")
    flags = {"reference": tmp_path / "labelled.gpkg", "output": tmp_path / "areas.csv"}
    assert "no fair sample" in refusal("eurosat/areas", map=cover_run.with_name("map"), **flags)


def test_fifty_points_teach_a_class_that_has_only_one(tmp_path, capsys):
    labels = covers.points(70)
    labels = labels[(labels["label"] != "water") | ~labels["label"].duplicated()][:50]
    eurosat.prepare_data(covers.write_scene(tmp_path / "scene.tif"), labels, tmp_path / "data")
    flags = {"data_dir": tmp_path / "data", "output_dir": tmp_path / "run", "num_folds": 2}
    assert "classes are" in refusal("eurosat/pixels", ood_classes="lava", **flags)
    run("eurosat/pixels", **flags)
    assert "Not checked: water" in (tmp_path / "run" / "report.html").read_text()
    assert metrics_of(tmp_path / "run")["test/count"] == 49
    best = (
        eurosat.load(tmp_path / "run").map(tmp_path / "scene.tif")["probabilities"].idxmax("class")
    )
    assert np.mean((best.values == np.vectorize(NAMES.get)(TRUTH))[TRUTH != 3]) > 0.85


@helpers.needs_real_data
def test_real_cloud_is_unknown_and_a_clear_date_is_not(tmp_path):
    folder = helpers.SHARED / "land_cover" / "slovenia"
    eurosat.prepare_data(folder, folder / "lulc_polygons.gpkg", tmp_path / "data")
    run("eurosat/pixels", data_dir=tmp_path / "data", output_dir=tmp_path / "run", num_folds=3)
    model = eurosat.load(tmp_path / "run")
    assert len(model.bands) == 10
    with pytest.warns(UserWarning, match="shifted"):
        assert (model.map(folder / "s2_l1c_2015-07-31_cloudy.tif")["classes"] == 255).all()
    assert (model.map(folder / "s2_l1c_2015-08-30.tif")["classes"] == 255).mean() < 0.2
