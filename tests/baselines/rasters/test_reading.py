import numpy as np
import pytest
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from rasterio.crs import CRS
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters import bands
from baselines.rasters.bands import Band
from baselines.rasters.compositing import percentile_of_dates
from baselines.rasters.grid import Grid, cut, tiles
from tests.helpers import SHARED, UTM, needs_real_data, pixels, scene_of, write

LANDSAT = "LC08_L2SP_008059_{}_20200825_02_T1"
CLEAR, CLEAR_BUT_SHADOW, CLOUD = 21824, 23888, 22280
MTL = """GROUP = IMAGE_ATTRIBUTES
  CLOUD_COVER = {}
END_GROUP = IMAGE_ATTRIBUTES
GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS
  REFLECTANCE_MULT_BAND_4 = 2.75e-05
  REFLECTANCE_ADD_BAND_4 = -0.2
END_GROUP = LEVEL2_SURFACE_REFLECTANCE_PARAMETERS
GROUP = LEVEL1_RADIOMETRIC_RESCALING
  REFLECTANCE_MULT_BAND_4 = 2.0000E-05
  REFLECTANCE_ADD_BAND_4 = -0.100000
END_GROUP = LEVEL1_RADIOMETRIC_RESCALING
"""
SENTINEL2_OFFSET = '<a><BOA_ADD_OFFSET band_id="3">-1000</BOA_ADD_OFFSET></a>'


def landsat(folder, date, value, flags=CLEAR, cloud=1):
    name = LANDSAT.format(date)
    write(folder / f"{name}_SR_B4.TIF", np.full((2, 2), value, np.uint16), nodata=0)
    write(folder / f"{name}_ST_B10.TIF", np.full((2, 2), 40000, np.uint16))
    write(folder / f"{name}_QA_PIXEL.TIF", np.full((2, 2), flags, np.uint16))
    (folder / f"{name}_MTL.txt").write_text(MTL.format(cloud))


@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 40))
def test_tiles_cover_each_pixel_once(height, width, size):
    seen = np.zeros((height, width))
    for window in tiles((height, width), size):
        seen[window.toslices()] += 1
    assert (seen == 1).all()


@given(st.integers(-20, 20), st.integers(-20, 20), st.integers(1, 15), st.integers(1, 15))
def test_a_cut_equals_a_slice_of_the_padded_array(top, left, height, width):
    array = np.arange(56.0).reshape(7, 8)
    padded = np.pad(array, 40, constant_values=np.nan)
    expected = padded[40 + top : 40 + top + height, 40 + left : 40 + left + width]
    np.testing.assert_array_equal(cut(array, Window(left, top, width, height)), expected)


def test_a_web_mercator_pixel_has_its_true_area():
    grid = Grid(CRS.from_epsg(3857), Affine(100, 0, 0, 0, -100, 6_621_293.7), 1, 1)  # 51 N
    latitude, squared = np.radians(51), 0.00669437999
    exact = 1e4 * np.cos(latitude) ** 2 * (1 - squared) / (1 - squared * np.sin(latitude) ** 2) ** 2
    assert grid.pixel_areas()[0, 0] == pytest.approx(exact, rel=1e-4)


def test_landsat_uses_level_2_factors_and_masks_shadow(tmp_path):
    landsat(tmp_path, "20191201", 20000, [[CLEAR, CLEAR_BUT_SHADOW], [CLOUD, 1]])
    np.testing.assert_allclose(
        pixels(scene_of(tmp_path)), [[[0.35], [np.nan]], [[np.nan], [np.nan]]]
    )


def test_dates_become_the_papers_composite(tmp_path):
    for day, value in enumerate((10000, 12000, 14000, 16000, 18000), start=1):
        landsat(tmp_path, f"2019060{day}", value)
    landsat(tmp_path, "20190610", 8000, flags=CLOUD)
    landsat(tmp_path, "20190611", 8000, cloud=30)
    landsat(tmp_path, "20191201", 8000)
    np.testing.assert_allclose(pixels(scene_of(tmp_path)), 12000 * 2.75e-5 - 0.2, rtol=1e-6)


@pytest.mark.filterwarnings("ignore:All-NaN")
def test_percentile_of_dates_agrees_with_numpy():
    rng = np.random.default_rng(0)
    dates = np.where(rng.random((4, 9, 9)) < 0.5, np.nan, rng.random((4, 9, 9)))
    np.testing.assert_allclose(
        percentile_of_dates(dates, 25), np.nanpercentile(dates, 25, axis=0), 1e-6
    )


@pytest.mark.parametrize(
    ("stored", "metadata", "tags"),
    [
        (1500, SENTINEL2_OFFSET, {}),
        (500, "<a/>", {}),
        (500, None, {}),
        (1500, SENTINEL2_OFFSET, {"scales": [1e-4], "offsets": [-0.1]}),
    ],
)
def test_the_sentinel2_offset_comes_from_metadata_once(tmp_path, stored, metadata, tags):
    write(
        tmp_path / "T33UUP_20240601T101031_B04_10m.tif", np.full((4, 4), stored, np.uint16), **tags
    )
    coarse = {"transform": UTM @ Affine.scale(2)}
    write(
        tmp_path / "T33UUP_20240601T101031_B04_20m.tif", np.full((2, 2), 9000, np.uint16), **coarse
    )
    write(tmp_path / "T33UUP_20240601T101031_SCL_20m.tif", np.uint8([[4, 9], [4, 4]]), **coarse)
    if metadata:
        (tmp_path / "MTD_MSIL2A.xml").write_text(metadata)
    expected = np.full((4, 4), 500.0)
    expected[:2, 2:] = np.nan
    np.testing.assert_allclose(pixels(scene_of(tmp_path))[..., 0], expected, rtol=1e-6)


def test_an_offset_already_applied_is_refused(tmp_path):
    write(tmp_path / "T33UUP_20240601T101031_B04.tif", np.full((4, 4), 300, np.uint16))
    (tmp_path / "MTD_MSIL2A.xml").write_text(SENTINEL2_OFFSET)
    with pytest.raises(UserError, match="already"):
        scene_of(tmp_path)


@pytest.mark.parametrize(
    ("name", "stored", "expected"),
    [
        (
            "N23W161_20_sl_HH_F02DAR.tif",
            np.uint16([[1000, 3000], [2000, 1]]),
            10 * np.log10(14e6 / 3) - 83,
        ),
        ("s1_vv.tif", np.float32([[-10, -20], [-20, -10]]), 10 * np.log10(0.055)),
    ],
)
def test_radar_is_averaged_in_power(tmp_path, name, stored, expected):
    scene = scene_of(write(tmp_path / name, stored))
    assert pixels(scene.on(scene.grid.scaled(2, 2))).item() == pytest.approx(expected, abs=1e-3)


def test_masks_of_every_kind_become_nan(tmp_path):
    values, hole = np.full((3, 2, 2), 50, np.uint8), np.array([[False, True], [False, False]])
    alpha = np.concatenate([values, np.uint8(~hole * 255)[None]])
    paths = [
        write(tmp_path / "a.tif", np.where(hole, 0, values), nodata=0),
        write(tmp_path / "f.tif", np.where(hole, -9999, np.int16(values))),
        write(tmp_path / "g.tif", np.where(hole, 0, np.int16(values)), ["B2", "B3", "B4"]),
        write(tmp_path / "b.tif", values, mask=~hole),
        write(tmp_path / "c.tif", alpha, photometric="RGB", alpha="YES"),
        write(tmp_path / "d.tif", np.where(hole, np.nan, values), nodata=0),
        write(tmp_path / "e.tif", np.float32(np.where(hole, -3.4e38, np.float32(values)))),
    ]
    for path in paths:
        np.testing.assert_array_equal(
            pixels(scene_of(path)), np.where(hole, np.nan, values).transpose(1, 2, 0)
        )


def test_rotated_south_up_and_dateline_grids_land_on_the_right_ground(tmp_path):
    values = np.arange(16, dtype=np.float32).reshape(4, 4)
    north_up = Grid(CRS.from_epsg(32633), UTM, 4, 4)
    flipped = write(tmp_path / "f.tif", values[::-1], transform=UTM @ Affine(1, 0, 0, 0, -1, 4))
    turned = write(tmp_path / "t.tif", values.T, transform=UTM @ Affine(0, 1, 0, 1, 0, 0))
    assert scene_of(flipped).grid.north_up() == north_up
    for path in (flipped, turned):
        np.testing.assert_allclose(pixels(scene_of(path).on(north_up))[..., 0], values, atol=1e-4)
    across = Grid(CRS.from_epsg(4326), Affine(0.5, 0, 179, 0, -0.5, 52), 4, 4)
    np.testing.assert_allclose(across.pixels_of([-179.5], [51], "EPSG:4326"), [[2], [3]])


def test_bands_are_matched_by_name_folder_or_count(tmp_path):
    def matched(model, *paths, names=()):
        return pixels(scene_of(*paths, names=names, model=model))[0, 0].tolist()

    def stack(name, *values):
        return write(tmp_path / name, np.float32(values)[:, None, None])

    for number in (2, 11, 12):
        stack(f"named/x_b{number}.tif", number)
    assert matched([Band("B02"), Band("B11"), Band("B12")], tmp_path / "named") == [2, 11, 12]
    model = [Band("a_1", "a", 1), Band("a_2", "a", 2), Band("b_1", "b", 1), Band("b_2", "b", 2)]
    assert matched(model, stack("b/s.tif", 3, 4), stack("a/s.tif", 1, 2)) == [1, 2, 3, 4]
    assert matched(model[:3], stack("one.tif", 3), stack("two.tif", 1, 2)) == [1, 2, 3]
    with pytest.raises(UserError, match="--bands"):
        matched(model, stack("p.tif", 1, 2), stack("q.tif", 3, 4))
    assert matched(model, stack("r.tif", 4, 3, 2, 1), names=["b_2", "b_1", "A_2", "a_1"]) == [
        1,
        2,
        3,
        4,
    ]


@pytest.mark.parametrize(
    ("learnt", "found"),
    [((200, 600, 2500), (0.02, 0.25)), ((0.02, 0.06, 0.25), (200, 2500)),
     ((-22, -14, -3), (0.006, 0.5)), ((0.006, 0.04, 0.5), (-22, -3))],
)  # fmt: skip
def test_other_units_are_refused_with_both_ranges(learnt, found):
    with pytest.raises(UserError, match=rf"Band X runs from .* learnt {learnt[0]} to {learnt[2]}"):
        bands.compare([Band("X", "", 1, "", *learnt)], np.linspace(*found)[:, None])


def test_one_band_in_other_units_is_refused_but_dark_water_is_not():
    known = [Band(name, "optical", 1, "", 200, 900, 4000) for name in ("B02", "B03", "B08")]
    pixels = np.linspace((300, 300, 1), (900, 900, 3), 99).round()
    assert "shifted" in bands.compare(known, pixels)
    with pytest.raises(UserError, match="Band B08"):
        bands.compare(known, pixels * (1, 1, 0.1))


def test_a_shift_is_told_apart_from_other_units():
    known = [Band("B02", "", 1, "", 700, 1000, 2000)]
    assert "shifted as a whole" in bands.compare(known, np.linspace(100, 900)[:, None])
    assert bands.compare(known, np.linspace(700, 1900)[:, None]) == ""


def test_damaged_and_absurd_files_are_refused(tmp_path):
    whole = write(tmp_path / "whole.tif", np.random.default_rng(0).random((300, 300))).read_bytes()
    (tmp_path / "empty.tif").touch()
    (tmp_path / "short.tif").write_bytes(whole[: len(whole) // 2])
    huge = '<VRTDataset rasterXSize="2000000000" rasterYSize="9">'
    huge += '<VRTRasterBand band="1"/></VRTDataset>'
    (tmp_path / "huge.vrt").write_text(huge)
    for name, cause in (
        ("empty.tif", "Cannot read"),
        ("short.tif", "cut short"),
        ("huge.vrt", "limit"),
    ):
        with pytest.raises(UserError, match=cause):
            pixels(scene_of(tmp_path / name))


@needs_real_data
@pytest.mark.parametrize(
    ("name", "count", "median"),
    [
        ("landsat8_c2l2", 7, (0.01, 0.06)),
        ("palsar2_mosaic", 3, (30, 40)),
        ("rasterio/RGB2.byte.tif", 3, (10, 40)),
        ("rasterio/float_raster_with_nodata.tif", 1, (0, 0.25)),
        ("rasterio/rotated.tif", 1, (60, 90)),
        ("rasterio/white-gemini-iv.vrt", 3, (40, 110)),
        ("rasterio/389225main_sw_1965_1024.jpg", 3, (40, 110)),
        ("rio-tiler/cog_dateline.tif", 1, (21_000, 23_000)),
        ("rio-tiler/cog_nodata_nan.tif", 1, (0.1, 0.2)),
        ("rio-tiler/cog_rgb_mask.tif", 3, (60, 120)),
        ("rio-tiler/cog_rgba.tif", 3, (60, 120)),
        ("rio-tiler/cog_scale.tif", 2, (1000, 1001)),
        ("rio-tiler/cog_scale_epsg4326.tif", 2, (1000, 1001)),
    ],
)
def test_real_rasters_are_decoded(name, count, median):
    found = scene_of(SHARED / "rasters" / name).sample_pixels()
    assert found.shape[1] == count and median[0] <= np.median(found[:, 0]) <= median[1]


@needs_real_data
def test_a_real_raster_with_no_data_is_refused():
    with pytest.raises(UserError, match="nodata"):
        scene_of(SHARED / "rasters/rio-tiler/inverted_lat.tif").sample_pixels()
