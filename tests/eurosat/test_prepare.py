import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine

import eurosat
from baselines.labels import legend
from baselines.labels.settings import ClassLabels
from baselines.rasters.bands import Band, compare
from baselines.rasters.compositing import Compositing
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.survey import Imagery
from eurosat.cover import data, examples
from tests.eurosat import covers
from tests.eurosat.covers import BANDS, NAMES, TRUTH
from tests.helpers import SHARED, UTM, needs_real_data, pixels, read, refusal, run, write


@pytest.fixture
def scene(tmp_path):
    return covers.write_scene(tmp_path / "imagery" / "scene.tif")


def prepared(scene, labels, folder, **flags):
    eurosat.prepare_data(scene, labels, folder, **flags)
    return data.load(folder, Imagery(()), ClassLabels())


def named(found):
    """Each labelled pixel's class by name."""
    (site,) = found.teaching
    return [found.legend[code] for code in site.label[np.isfinite(site.label)]]


def test_polygons_label_their_pixels_however_they_are_saved(scene, tmp_path):
    clean = covers.polygons()
    expected = prepared(scene, clean, tmp_path / "clean")
    assert sorted(expected.legend.values()) == sorted(NAMES.values()) and not expected.testing
    assert (
        pd.Series(named(expected))
        .value_counts()
        .equals(100 * clean["Class"].value_counts().rename_axis(None))
    )
    messy = clean.to_crs("EPSG:4326").rename(columns={"Class": "LULC_NAME"})
    messy.loc[0, "LULC_NAME"] = f" {messy.loc[0, 'LULC_NAME'].upper()} "
    blank = geopandas.GeoDataFrame(
        {"LULC_NAME": [None, "crop"]}, geometry=[messy.geometry[3], None], crs=4326
    )
    pd.concat([messy, blank, messy[5:6]]).to_file(tmp_path / "messy.shp")
    messy.to_wkt(rounding_precision=-1).to_csv(tmp_path / "wkt.csv", sep=";", index=False)
    for name, flags in (("messy.shp", {}), ("wkt.csv", {"label_crs": "EPSG:4326"})):
        found = prepared(scene, tmp_path / name, tmp_path / f"{name}_data", **flags)
        assert named(found) == named(expected)
    drawn = examples.draw(expected.teaching)
    folds = pd.Series(drawn.folds(5, 0))
    assert drawn.unit_count == len(clean) and folds.groupby(drawn.units).nunique().max() == 1
    assert folds.groupby(drawn.codes).nunique().min() == 5
    assert examples.are_isolated_patches(expected.teaching)


def test_disputed_pixels_go_and_a_tiny_polygon_keeps_one(scene, tmp_path):
    boxes = [(0, 0, 10, 10), (5, 0, 15, 10), (40.6, 40.6, 40.9, 40.9)]
    labels = covers.shapes([shapely.box(*box) for box in boxes], label=[0, 7, 300])
    found = prepared(scene, labels, tmp_path / "data", class_names=["7=crop"])
    assert found.legend == {1: "0", 2: "300", 7: "crop"}
    assert pd.Series(named(found)).value_counts().to_dict() == {"0": 50, "crop": 50, "300": 1}


def test_a_map_is_split_with_every_class_in_training_and_no_invented_one(scene, tmp_path):
    codes = (TRUTH * 10).astype(np.uint8)
    codes[2:5, -5:-2] = codes[-5:-2, 2:5] = 50
    codes[2:5, 2:5], codes[40:43, 40:43], codes[-5:-2, -5:-2], codes[40:43, 2:5] = 60, 70, 80, 90
    fine = np.kron(codes, np.ones((3, 3), np.uint8))
    fine[1::3, 1::3] = 10  # The centres alone would mislead.
    labels = write(tmp_path / "map.tif", fine, transform=UTM @ Affine.scale(1 / 3))
    run("eurosat/prepare", input=scene, labels=labels, output_dir=tmp_path / "data")
    parts = {
        part: np.concatenate([read(p).ravel() for p in tmp_path.glob(f"data/{part}/labels/*.tif")])
        for part in ("training", "testing")
    }
    assert set(parts["training"]) == {0, *np.unique(codes)} >= set(parts["testing"])
    assert np.mean(parts["testing"][parts["testing"] > 0] == 10) < 0.5
    assert "pixels.py" in refusal(
        "biomass/gp", data_dir=tmp_path / "data", output_dir=tmp_path / "r"
    )


def test_what_may_be_fill_or_is_no_class_is_refused(scene, tmp_path):
    flags = {"input": scene, "output_dir": tmp_path / "data"}
    zeros = write(tmp_path / "zeros.tif", (TRUTH - 1).astype(np.uint8))
    assert "--label_nodata=0" in refusal("eurosat/prepare", labels=zeros, **flags)
    smooth = write(tmp_path / "smooth.tif", TRUTH + np.float32(0.5))
    assert "not class codes" in refusal("eurosat/prepare", labels=smooth, **flags)
    covers.points(20).assign(label="crop").to_file(one := tmp_path / "one.gpkg")
    assert "another class" in refusal("eurosat/prepare", labels=one, **flags)
    assert "--label_column" in refusal("eurosat/prepare", labels=one, label_column="kind", **flags)
    assert not (tmp_path / "data").exists()
    found = prepared(scene, zeros, tmp_path / "data", label_nodata="none")
    assert found.legend == {1: "1", 2: "2", 3: "3", 4: "0"}


def test_a_map_beside_the_imagery_is_no_predictor(scene, tmp_path):
    write(scene.with_name("landuse.tif"), TRUTH.astype(np.uint8))
    found = prepared(scene.parent, covers.polygons(), tmp_path / "data")
    assert [band.name for band in found.bands] == BANDS


def test_names_come_from_a_table_as_people_save_it(tmp_path):
    path = tmp_path / "names.csv"
    path.write_bytes(
        '\ufeffOur legend\r\nID;Class\r\n\r\n1;"Forêt; dense"\r\n2,0;water\r\n'.encode()
    )
    assert legend.parse_names([str(path)]) == {1: "Forêt; dense", 2: "water"}


def test_dates_stay_apart_and_a_gap_takes_the_nearest(tmp_path):
    def write_dates(folder, *dates):
        for index, date in enumerate(dates):
            image = covers.image(index)
            image[:, :5, : 5 * index] = np.nan
            write(tmp_path / folder / f"scene_{date}.tif", image, BANDS)
        return Imagery([tmp_path / folder])

    write_dates("then", "2020-04-02", "2020-08-09")
    bands = prepared(
        tmp_path / "then", covers.polygons(), tmp_path / "data", separate_dates=True
    ).bands
    assert [band.name for band in bands[:2]] == ["blue_date1", "blue_date2"]
    later = write_dates("now", "2023-05-01", "2023-08-01")
    found = pixels(reading.open_scene(later, bands, Compositing()).scene)
    expected = np.stack([covers.image(0)[0], covers.image(1)[0]], axis=-1)
    expected[:5, :5, 1] = expected[:5, :5, 0]
    np.testing.assert_array_equal(found[..., :2], expected)
    for index, dates in enumerate([["2023-05-01"], ["2023-08-01", "2023-12-01"]]):
        with pytest.raises(eurosat.UserError, match="same seasons"):
            reading.open_scene(write_dates(f"other{index}", *dates), bands, Compositing())


@needs_real_data
def test_an_older_landsat_stacks_last_band_masks_its_cloud(tmp_path):
    folder = SHARED / "land_cover" / "chiapas"
    found = prepared(folder / "LE70220491999322EDC01.tif", folder / "polygons.gpkg", tmp_path / "a")
    cloudy = folder / "LE70220492002106EDC00.tif"
    image = pixels(reading.open_scene(Imagery([cloudy]), found.bands, Compositing()).scene)
    assert image.shape[2] == 6
    np.testing.assert_array_equal(np.isnan(image[..., 0]), read(cloudy)[-1] > 1)


def test_a_site_of_black_water_is_not_in_other_units():
    learnt = [Band("B02", low=1, median=400, high=2200), Band("B08", low=1, median=2500, high=5000)]
    assert not compare(learnt, np.ones((100, 2)))
    with pytest.raises(eurosat.UserError, match="units"):
        compare(learnt, np.full((100, 2), 0.2))
