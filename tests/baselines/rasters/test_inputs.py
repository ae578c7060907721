"""Which files are one band, how dates and tiles combine, and what counts as fill."""

import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from rasterio.crs import CRS

from baselines.errors import UserError
from baselines.rasters import compositing, fills, writing
from baselines.rasters.bands import Band
from baselines.rasters.grid import Grid
from baselines.rasters.inputs import dates, matching, survey
from tests.baselines.rasters.test_products import SENTINEL2, clear_rows, medians, plane
from tests.helpers import UTM, pixels, scene_of, write

NAMES = list(SENTINEL2)
STACK = np.stack([plane(value) for value in SENTINEL2.values()])


def east(columns):
    return {"transform": UTM @ Affine.translation(columns, 0)}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        *((f"x_{spelt}_B04", "2021-07-19") for spelt in (
            "20210719", "20210719T100031", "2021-07-19", "2021_7_19", "2021.07.19", "19.07.2021",
            "19-07-2021", "07-19-2021", "19Jul2021", "2021-Jul-19", "July_19_2021", "doy2021200",
        )),
        ("LE70220492021200EDC01", "2021-07-19"),
        ("2021-07-19/R10m/B04", "2021-07-19"),
        ("tiles/2021/7/19/B04", "2021-07-19"),
        ("2020-01-01/x_2021", "2021"),
        ("x_2021-07", "2021-07"),
        ("july_2021", "2021-07"),
        ("x_02-03-2021", "2021 (02-03)"),
        ("plot_190028_20219999_marsh", ""),
    ],
)  # fmt: skip
def test_dates_are_read_in_the_usual_spellings(path, text):
    date = dates.read(path.split("/")[::-1])
    assert (date.text, date.month) == (text, 7 * text.startswith("2021-07"))


@pytest.mark.parametrize(
    "stems",
    [
        ("spring", "autumn"),
        ("landsat8_2021-06-01", "sentinel2_2021-06-05"),
        ("mean_2020", "spread_2021"),
        ("s2_l1c_2021-06-01", "s2_l2a_2021-06-05"),
    ],
)
def test_files_stay_apart_without_evidence_and_a_model_finds_each_again(stems, tmp_path):
    for factor, stem in enumerate(stems, start=1):
        write(tmp_path / f"{stem}.tif", STACK[:3] * factor, NAMES[:3])
    scene = scene_of(tmp_path)
    assert sorted(medians(scene).values()) == pytest.approx(
        [250, 300, 500, 500, 600, 1000], rel=0.02
    )
    again = scene_of(tmp_path, model=[Band(name) for name in scene.names])
    np.testing.assert_array_equal(pixels(again), pixels(scene))
    with pytest.raises(UserError, match="could both be B04") as refusal:
        scene_of(tmp_path, model=[Band("B04")])
    assert all(stem in str(refusal.value) for stem in stems)


def test_the_user_can_say_that_files_are_dates(tmp_path):
    for factor, stem in enumerate(("spring", "autumn"), start=1):
        write(tmp_path / f"{stem}.tif", STACK * factor)
    assert medians(scene_of(tmp_path, names=NAMES))["B04"] == pytest.approx(375, rel=0.02)


@pytest.mark.parametrize("derived", ["VV_VH_ratio", "VH_over_VV", "VH_texture", "VH_2_std"])
def test_a_derived_layer_is_no_date_of_its_band(derived, tmp_path):
    for stem, value in {"VV": -9, "VH": -15, derived: 6}.items():
        write(tmp_path / f"S1_{stem}.tif", plane(value, dtype=np.float32))
    assert sorted(medians(scene_of(tmp_path)).values()) == pytest.approx([-15, -9, 6], rel=0.02)
    found = medians(scene_of(tmp_path, model=[Band("VV"), Band("VH")]))
    assert found == pytest.approx({"VV": -9, "VH": -15}, rel=0.02)


@pytest.mark.parametrize(("band", "values"), [("VH", (-15, 0.03)), ("B4", (0.03, 300))])
def test_dates_in_two_units_are_refused_with_both_files(band, values, tmp_path):
    for year, value in zip((2020, 2021), values, strict=True):
        write(tmp_path / f"x_{year}-07-01_{band}.tif", plane(value, dtype=np.float32))
    with pytest.raises(UserError, match=r"x_2020.*x_2021.*one unit"):
        scene_of(tmp_path)


def test_tiles_of_several_kinds_find_their_own(tmp_path):
    for name, column in (("west", 0), ("east", 20)):
        write(tmp_path / f"{name}_optical.tif", STACK, **east(column))
        write(tmp_path / f"{name}_height.tif", plane(900), **east(column))
        write(tmp_path / f"{name}_slope.tif", plane(30), **east(column))
    scene = scene_of(tmp_path)
    assert scene.grid.shape == (24, 44) and np.isfinite(pixels(scene)).all()
    expected = [30, 250, 300, 500, 900, 3200]
    found = survey.survey(survey.Imagery([tmp_path])).acquisitions
    again = scene_of(*sorted(tmp_path.iterdir(), reverse=True), model=matching.describe(found)[0])
    np.testing.assert_allclose(np.median(pixels(again), (0, 1)), np.median(pixels(scene), (0, 1)))
    for half in (pixels(scene)[:, :20], pixels(scene)[:, 24:]):
        assert sorted(np.median(half, axis=(0, 1))) == pytest.approx(expected, rel=0.02)


def test_season_and_cloud_choose_among_dates_but_empty_no_pixel(tmp_path):
    summer = plane(3000)
    summer[:6] = 0
    write(tmp_path / "T33TVL_20210710T100031_B08.tif", summer)
    write(tmp_path / "T33TVL_20210110T100031_B08.tif", plane(700))
    write(tmp_path / "T33TWL_20211010T100031_B08.tif", plane(2000), **east(24))
    found = pixels(scene_of(tmp_path))[..., 0]
    parts = [np.median(part) for part in (found[6:, :24], found[:6, :24], found[:, 24:])]
    assert parts == pytest.approx([3000, 700, 2000], rel=0.03)


def test_tiles_of_one_day_count_as_one_date(tmp_path):
    for stem, value in {
        "T33TVL_20210710": 1000,
        "T33TWL_20210710": 1000,
        "T33TVL_20210810": 3000,
    }.items():
        write(tmp_path / f"{stem}T100031_B08.tif", plane(value))
    assert medians(scene_of(tmp_path, percentile=50))["B08"] == pytest.approx(2000, rel=0.02)


@pytest.mark.parametrize(("latitude", "expected"), [(50, 700), (-32, 3000), (2, 1850)])
def test_the_season_follows_the_latitude(latitude, expected, tmp_path):
    place = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 20, 0, -0.001, latitude)}
    for month, value in (("01", 3000), ("07", 700)):
        write(tmp_path / f"2021-{month}-15" / "B08.tif", plane(value), **place)
    assert medians(scene_of(tmp_path, percentile=50))["B08"] == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("stems", "setting"),
    [
        (["2021-07-01"], {"percentile": 50}),
        (["2020", "2021"], {"months": [7]}),
        (["2020-07-01", "2021-07-01"], {"months": [1]}),
        (["2020-07-01", "2021-07-01"], {"max_cloud_percent": 20}),
    ],
)
def test_a_setting_without_effect_is_refused(stems, setting, tmp_path):
    scene = scene_of(*(write(tmp_path / f"x_{stem}.tif", STACK, NAMES) for stem in stems))
    with pytest.raises(UserError, match=f"--{next(iter(setting))} can have no effect"):
        compositing.choose(scene.acquisitions, **setting)


@pytest.mark.parametrize("fill", [-1, 0, 1, -999, 9999, 32767])
@pytest.mark.parametrize("rows", [1, 20])
def test_undeclared_fill_is_found(fill, rows, tmp_path):
    stack = np.int16(STACK)
    stack[:, :rows] = fill
    assert clear_rows(scene_of(write(tmp_path / "a.tif", stack))) == list(range(rows, 24))


def test_real_piles_are_no_fill():
    rng = np.random.default_rng(0)
    tree_cover = np.where(rng.random((3, 1, 5000))[0] < 0.9, 0, rng.integers(1, 100, (3, 5000)))
    classes = rng.choice([0, 10, 20, 80], (1, 5000))
    for values in (
        tree_cover,
        tree_cover[:1],
        classes,
        np.full((2, 50), 3),
        rng.normal(size=(2, 99)),
    ):
        assert fills.piles(np.float32(values)) == []


def test_alpha_is_known_by_its_values(tmp_path):
    alpha = np.where(np.arange(24)[:, None] < 6, 0, 65535) * np.ones(24)
    path = write(tmp_path / "drone.tif", np.uint16([*STACK, plane(900), alpha]))
    with rasterio.open(path, "r+") as dataset:
        dataset.colorinterp = [*dataset.colorinterp[:5], rasterio.enums.ColorInterp.alpha]
    assert len(scene_of(path).names) == 5 and clear_rows(scene_of(path)) == list(range(6, 24))
    aerial = np.uint8([plane(value) for value in (75, 95, 65, 170)])
    scene = scene_of(write(tmp_path / "aerial.tif", aerial, photometric="RGB", alpha="YES"))
    np.testing.assert_array_equal(pixels(scene), aerial.transpose(1, 2, 0))


def test_netcdf_variables_are_bands_and_their_time_axis_gives_dates(tmp_path):
    import scipy.io

    with scipy.io.netcdf_file(tmp_path / "cube.nc", "w") as cube:
        axes = {
            "time": ([10, 190], "days since 2021-01-01"),
            "lat": (50 - np.arange(24) / 1e3, "degrees_north"),
            "lon": (15 + np.arange(24) / 1e3, "degrees_east"),
        }
        for name, (values, unit) in axes.items():
            cube.createDimension(name, len(values))
            axis = cube.createVariable(name, "d", [name])
            axis[:], axis.units = values, unit
        for name in ("B04", "B08"):
            band = cube.createVariable(name, "f", list(axes))
            band[:], band.grid_mapping = [plane(700), plane(SENTINEL2[name])], "crs"
        cube.createVariable("crs", "i", []).spatial_ref = CRS.from_epsg(4326).to_wkt()
    assert medians(scene_of(tmp_path / "cube.nc")) == pytest.approx(
        {"B04": 300, "B08": 3200}, rel=0.02
    )


def test_links_are_followed_once_and_our_results_are_no_input(tmp_path):
    write(tmp_path / "elsewhere" / "a.tif", STACK, NAMES)
    (tmp_path / "input").mkdir()
    (tmp_path / "input" / "linked").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "loop").symlink_to(tmp_path / "input")
    grid = Grid(CRS.from_epsg(32633), UTM, 24, 24)
    parts = [(grid.whole, {"anything": plane(5)})]
    writing.write_results(
        tmp_path / "input" / "maps", grid, {"anything": writing.Layout(["x"])}, parts
    )
    writing.write_array(
        tmp_path / "input" / "mean.tif", plane(5)[..., None], grid, ["biomass mean"]
    )
    assert scene_of(tmp_path / "input").names == tuple(NAMES)


def test_tiles_join_across_the_dateline(tmp_path):
    for name, left, value in (("a", 179.976, 300), ("b", -180, 400)):
        place = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, left, 0, -0.001, -17)}
        write(tmp_path / f"{name}_B04.tif", np.full((24, 24), value, np.uint16), **place)
    scene = scene_of(tmp_path)
    np.testing.assert_array_equal(pixels(scene)[0, :, 0], [300] * 24 + [400] * 24)
    assert set(pixels(scene.on(scene.grid.scaled(2, 2))).ravel().round()) == {300, 400}
    projected = Grid(CRS.from_epsg(32760), Affine(100, 0, 818_000, 0, -100, 8_117_000), 8, 30)
    found = pixels(scene.on(projected))[..., 0]
    assert np.isfinite(found).all() and (found[0, 0], found[0, -1]) == pytest.approx((300, 400))


def test_a_scenes_identity_follows_its_masks_and_a_vrts_sources(tmp_path):
    source = write(tmp_path / "source.tif", STACK, NAMES)
    (tmp_path / "in").mkdir()
    rasterio.shutil.copy(source, tmp_path / "in" / "stack.vrt", driver="VRT")
    classes = np.full((24, 24), 4, np.uint8)
    identities = []
    for path, values in (
        (tmp_path / "in/SCL.tif", classes),
        (tmp_path / "in/SCL.tif", classes + 1),
        (source, STACK),
    ):
        write(path, values, NAMES if path == source else None)
        identities.append(repr(scene_of(tmp_path / "in").identity()))
    assert len(set(identities)) == 3 and identities[-1] == repr(
        scene_of(tmp_path / "in").identity()
    )


def test_an_empty_scene_blames_its_true_cause(tmp_path):
    write(tmp_path / "a/B04.tif", plane(300))
    write(tmp_path / "a/SCL.tif", np.full((24, 24), 9, np.uint8))
    write(tmp_path / "b/B04.tif", plane(300))
    write(tmp_path / "b/B08.tif", np.full((24, 24), np.nan))
    for folder, cause in (("a", "SCL.tif masks all"), ("b", "B08.tif is all nodata")):
        with pytest.raises(UserError, match=cause):
            scene_of(tmp_path / folder).sample_pixels()
