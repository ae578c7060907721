import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from affine import Affine

from eurosat.accuracy import areas, planning
from eurosat.accuracy.class_map import ClassMap, MapOptions
from eurosat.accuracy.reference import Reference
from tests.eurosat import covers
from tests.eurosat.covers import TRUTH
from tests.helpers import UTM, refusal, run, write

# Olofsson et al. (2014), section 5: pixels of each mapped class, and the sample's counts.
PIXELS = [200_000, 150_000, 3_200_000, 6_450_000]
COUNTS = np.array([[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]])


def test_the_worked_example_of_olofsson_et_al(tmp_path):
    codes = np.repeat(np.uint8([1, 2, 3, 4]), PIXELS).reshape(2500, 4000)
    write(tmp_path / "map.tif", codes, crs="EPSG:3035", transform=Affine(30, 0, 4e6, 0, -30, 3e6))
    pixels = np.concatenate(
        [
            start + np.arange(n)
            for start, n in zip(np.cumsum([0, *PIXELS]), COUNTS.sum(1), strict=False)
        ]
    )
    x, y = 4e6 + 30 * (pixels % 4000 + 0.5), 3e6 - 30 * (pixels // 4000 + 0.5)
    true = np.tile([1, 2, 3, 4], 4).repeat(COUNTS.ravel())
    pd.DataFrame({"X": x, "Y": y, "Truth": true * 1.0}).to_csv(
        tmp_path / "points.csv", sep=";", decimal=",", index=False
    )
    flags = {"label_column": "truth", "label_crs": "EPSG:3035", "output": tmp_path / "areas.csv"}
    run("eurosat/areas", map=tmp_path / "map.tif", reference=tmp_path / "points.csv", **flags)
    table = pd.read_csv(tmp_path / "areas.csv")

    def half(name):
        return table[f"{name}_upper"] - table[name]

    np.testing.assert_allclose(table["mapped_ha"], np.multiply(PIXELS, 0.09), rtol=1e-6)
    np.testing.assert_allclose(table["area_ha"], [21_158, 11_686, 285_770, 581_386], atol=1)
    np.testing.assert_allclose(half("area_ha"), [6158, 3756, 15_510, 16_282], atol=1)
    np.testing.assert_allclose(table["overall_accuracy"], 0.947, atol=5e-4)
    np.testing.assert_allclose(table["users_accuracy"], [0.88, 0.73, 0.93, 0.96], atol=5e-3)
    np.testing.assert_allclose(half("users_accuracy"), [0.07, 0.10, 0.04, 0.02], atol=5e-3)
    np.testing.assert_allclose(table["producers_accuracy"], [0.75, 0.85, 0.93, 0.96], atol=5e-3)
    assert half("producers_accuracy")[0] == pytest.approx(0.21, abs=5e-3)
    matrix = pd.read_csv(tmp_path / "areas_matrix.csv", index_col=0)
    np.testing.assert_allclose(matrix.sum(), table["share"])


@pytest.fixture
def noisy_map(tmp_path):
    """A map of `TRUTH` that lacks class 4, errs, and has unknown and empty ground."""
    rng = np.random.default_rng(0)
    codes = np.where(rng.random(TRUTH.shape) < 0.2, rng.integers(1, 4, TRUTH.shape), TRUTH)
    codes[codes == 4] = 255
    codes[:10] = 0
    path = write(tmp_path / "map.tif", codes.astype(np.uint8), nodata=0)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(CLASS_255="unknown")
    return path, codes


def places_of(points):
    return rasterio.transform.rowcol(UTM, points.geometry.x, points.geometry.y)


def test_planned_points_give_intervals_that_cover(noisy_map):
    path, codes = noisy_map
    own, covered = ClassMap.open(MapOptions(str(path))), []
    truth = np.bincount(TRUTH[10:].ravel())[1:] / TRUTH[10:].size * sum(own.hectares.values())
    for seed in range(100):
        places = places_of(planning.for_assessment(own, 240, seed))
        sample = Reference(codes[*places], TRUTH[*places].astype(str))
        table = areas.estimate(sample, own.names, own.hectares, 0.9).table
        covered.append(
            (table["area_ha_lower"][:4] <= truth) & (truth <= table["area_ha_upper"][:4])
        )
    assert list(table["class"]) == ["1", "2", "3", "4", "unknown"] and table["area_ha"][4] == 0
    assert np.mean(covered) == pytest.approx(0.9, abs=0.05)


def test_a_plan_keeps_its_labels_and_its_weights_on_another_map(noisy_map, tmp_path):
    flags = {"map": noisy_map[0], "num_points": 400, "output": tmp_path / "points.gpkg"}
    run("eurosat/plan", **flags)
    run("eurosat/plan", overwrite=True, **flags)
    points = geopandas.read_file(flags["output"])
    assert (1 / points["inclusion_probability"]).sum() == pytest.approx(TRUTH[10:].size)
    points["class"] = TRUTH[*places_of(points)]
    points = points[(points["stratum"] != 2) | (points["point"] < 60)]
    points["inclusion_probability"] = points.groupby("stratum")["point"].transform("size") / points[
        "stratum"
    ].map(pd.Series(noisy_map[1].ravel()).value_counts())
    points.to_file(flags["output"], layer="points")
    assert "not replaced" in refusal("eurosat/plan", overwrite=True, **flags)
    flat = write(tmp_path / "flat.tif", np.uint8(noisy_map[1] > 0), nodata=0)
    run("eurosat/areas", map=flat, reference=flags["output"], output=tmp_path / "areas.csv")
    assert pd.read_csv(tmp_path / "areas.csv")["share"][1] == pytest.approx(0.25, abs=0.06)


def test_samples_that_would_mislead_are_refused(noisy_map, tmp_path):
    points = covers.points(300)
    points["code"] = TRUTH[*places_of(points)]

    def refused(table, **flags):
        table.to_file(tmp_path / "points.gpkg")
        given = {"reference": tmp_path / "points.gpkg", "output": tmp_path / "areas.csv"}
        return refusal("eurosat/areas", map=noisy_map[0], **given, **flags)

    assert "--class_names" in refused(points)
    assert "paired otherwise" in refused(points.assign(label=points["code"] % 3 + 1))
    assert "map says unknown" in refused(points[points["code"] < 4], label_column="code")
    assert "polygons" in refused(points.set_geometry(points.buffer(200)), label_column="code")
    assert not (tmp_path / "areas.csv").exists()


def test_hectares_in_degrees_are_those_on_the_ellipsoid(tmp_path):
    codes = np.uint8([1, 2]).repeat(100)[:, None] * np.ones(50, np.uint8)
    path = write(
        tmp_path / "map.tif", codes, crs="EPSG:4326", transform=Affine(0.01, 0, 10, 0, -0.01, 66)
    )
    outlines = (shapely.box(10, south, 10.5, south + 1).segmentize(0.01) for south in (65, 64))
    expected = [pyproj.Geod(ellps="WGS84").geometry_area_perimeter(x)[0] / 1e4 for x in outlines]
    assert list(ClassMap.open(MapOptions(str(path))).hectares.values()) == pytest.approx(
        expected, rel=1e-5
    )
