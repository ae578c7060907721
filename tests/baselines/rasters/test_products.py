"""Each producer's files, as generated look-alikes whose true values are known."""

import shutil

import numpy as np
import pytest
import rasterio
from affine import Affine

from baselines.errors import UserError
from baselines.rasters.bands import Band
from baselines.rasters.inputs import account, matching, survey
from tests.helpers import UTM, pixels, scene_of, write

FOREST = {"blue": 250, "green": 500, "red": 300, "nir": 3200, "swir16": 1500, "swir22": 600}
SENTINEL2 = {"B02": 250, "B03": 500, "B04": 300, "B08": 3200}
TEXTURE = np.random.default_rng(0).uniform(0.9, 1.1, (24, 24))
COARSE = {"transform": UTM @ Affine.scale(2)}


def plane(value, add=0, dtype=np.uint16):
    return (value * TEXTURE + add).astype(dtype)


def medians(scene):
    found = np.nanmedian(pixels(scene), axis=(0, 1))
    return dict(zip(scene.names, np.where(np.abs(found) < 2, found * 1e4, found), strict=True))


def clear_rows(scene):
    return list(np.flatnonzero(np.isfinite(pixels(scene)[:, 0, 0])))


def landsat(folder, satellite, date):
    name = f"{satellite}_L2SP_190028_{date}_20200823_02_T1"
    numbers = (2, 3, 4, 5, 6, 7) if satellite in ("LC08", "LC09") else (1, 2, 3, 4, 5, 7)
    for number, value in zip(numbers, FOREST.values(), strict=True):
        write(folder / f"{name}_SR_B{number}.TIF", plane(value / 0.275, 0.2 / 2.75e-5))
    return folder / name


def sentinel2(folder, pattern, add=0, bands=SENTINEL2):
    for band, value in bands.items():
        write(folder / pattern.format(band), plane(value, add))
    return folder


def test_landsats_are_combined_by_meaning_not_number(tmp_path):
    for satellite, date in (("LT05", "20100610"), ("LE07", "20200610"), ("LC09", "20220618")):
        landsat(tmp_path, satellite, date)
    expected = {f"SR_B{n}": value for n, value in enumerate(FOREST.values(), start=2)}
    assert medians(scene_of(tmp_path, percentile=100)) == pytest.approx(expected, rel=0.02)
    assert medians(scene_of(tmp_path, percentile=0)) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("learnt", [{3: 300, 4: 3200}, {4: 300, 5: 3200}], ids=["TM", "OLI"])
@pytest.mark.parametrize("satellite", ["LE07", "LC08"])
def test_a_version_1_landsat_model_finds_its_bands_on_either_sensor(learnt, satellite, tmp_path):
    landsat(tmp_path, satellite, "20200610")
    model = [
        Band(f"SR_B{n}", "landsat", n, "reflectance", 0, v / 1e4, 1) for n, v in learnt.items()
    ]
    found = medians(scene_of(tmp_path, model=model))
    assert list(found.values()) == pytest.approx([300, 3200], rel=0.02)


def test_landsat_masks_snow_and_saturation_also_inside_a_tar(tmp_path):
    name = landsat(tmp_path / "scene", "LC08", "20200610")
    flags, saturation = np.full((24, 24), 21824, np.uint16), np.zeros((24, 24), np.uint16)
    flags[:4], saturation[4:8] = 30048, 0b1000
    write(name.with_name(f"{name.name}_QA_PIXEL.TIF"), flags)
    write(name.with_name(f"{name.name}_QA_RADSAT.TIF"), saturation, nodata=0)
    write(name.with_name(f"{name.name}_SR_QA_AEROSOL.TIF"), plane(96))
    for kind in ("tar", "gztar", "zip"):
        scene = scene_of(shutil.make_archive(name.parent, kind, name.parent))
        assert len(scene.names) == 6 and clear_rows(scene) == list(range(8, 24))
    assert len(list(tmp_path.iterdir())) == 4  # GDAL left nothing beside the downloads.


def test_a_zipped_safe_is_read_by_its_metadata_and_its_finest_layers(tmp_path):
    safe = tmp_path / "S2A_MSIL2A_20230710T100031_N0509_R122_T33TVL_20230710T115157.SAFE"
    images, stem = safe / "GRANULE/L2A_T33TVL_A0_20230710T100031/IMG_DATA", "T33TVL_20230710T100031"
    sentinel2(images / "R10m", stem + "_{}_10m.tif", add=1000)
    write(images / f"R10m/{stem}_TCI_10m.tif", np.stack([plane(40, dtype=np.uint8)] * 3))
    write(images / f"R10m/{stem}_AOT_10m.tif", plane(100))
    write(images / f"R20m/{stem}_B04_20m.tif", np.full((12, 12), 9000, np.uint16), **COARSE)
    classes = np.full((12, 12), 4, np.uint8)
    classes[0], classes[1] = 11, 1
    write(images / f"R20m/{stem}_SCL_20m.tif", classes, **COARSE)
    write(
        images / f"R60m/{stem}_SCL_60m.tif",
        np.full((4, 4), 9, np.uint8),
        transform=UTM @ Affine.scale(6),
    )
    write(images.with_name("QI_DATA") / "MSK_DETFOO_B04.tif", plane(5, dtype=np.uint8))
    write(
        images.with_name("QI_DATA") / "MSK_CLASSI_B00.tif", np.ones((3, 12, 12), np.uint8), **COARSE
    )
    offsets = "".join(f'<BOA_ADD_OFFSET band_id="{i}">-1000</BOA_ADD_OFFSET>' for i in range(13))
    (safe / "MTD_MSIL2A.xml").write_text(f"<a>{offsets}</a>")
    for source in (
        safe,
        shutil.make_archive(tmp_path / "download", "zip", tmp_path, safe.name),
        tmp_path,
    ):
        scene = scene_of(source)
        assert medians(scene) == pytest.approx(SENTINEL2, rel=0.02)
        assert clear_rows(scene) == list(range(4, 24))


@pytest.mark.parametrize(
    ("pattern", "add"),
    [
        ("T33TVL_20230620T100031_{}_10m.tif", 1000),
        ("T33TVL_20230620T100031_{}_10m.tif", 0),
        ("S2B_33TVL_20230710_0_L2A/{}.tif", 0),
        ("S2B_33TVL_20220210_0_L2A/{}.tif", 1000),
        ("S2B_T33TVL_20230710T100031_L2A/{}.tif", 1000),
        ("S2A_MSIL2A_20190710T100031_N0500_R122_T33TVL_20230101T115157/{}.tif", 1000),
        ("site_2023-06-20_{}.tif", 1000),
    ],
)
def test_the_offset_comes_out_right_without_metadata(pattern, add, tmp_path):
    assert medians(scene_of(sentinel2(tmp_path, pattern, add))) == pytest.approx(
        SENTINEL2, rel=0.02
    )


@pytest.mark.parametrize(
    ("pattern", "bands"),
    [
        ("s2_{}.tif", SENTINEL2),
        ("T33TVL_20190620T100031_{}.tif", SENTINEL2),
        ("s2_2023-06-20_{}.tif", {"B02": 200, "B04": 1500, "B08": 2000}),
    ],
    ids=["undated", "perhaps reprocessed", "perhaps desert"],
)
def test_an_offset_that_nothing_settles_is_asked_for(pattern, bands, tmp_path):
    sentinel2(tmp_path, pattern, 1000, bands)
    with pytest.raises(UserError, match="--sentinel2_offset=1000"):
        scene_of(tmp_path)
    for offset in (0, 1000):
        found = medians(scene_of(tmp_path, offset=offset))
        assert found["B04"] == pytest.approx(bands["B04"] + 1000 - offset, rel=0.02)


def test_a_model_that_learnt_the_offset_still_gets_it(tmp_path):
    sentinel2(tmp_path, "T33TVL_20230620T100031_{}.tif", 1000)
    for add in (0, 1000):
        model = [
            Band(n, "sentinel2", 1, "reflectance x 10000", v * 0.8 + add, v + add, 5000)
            for n, v in SENTINEL2.items()
        ]
        assert medians(scene_of(tmp_path, model=model))["B04"] == pytest.approx(300 + add, rel=0.02)


def test_earth_searchs_spelt_names_and_by_products(tmp_path):
    folder = tmp_path / "S2B_33TVL_20210710_0_L2A"
    sentinel2(
        folder, "{}.tif", bands={"red": 300, "nir": 3200, "rededge1": 900, "aot": 90, "wvp": 1500}
    )
    write(folder / "visual.tif", np.stack([plane(40, dtype=np.uint8)] * 3))
    model = [Band(name, "sentinel2", high=4000) for name in ("B04", "B05", "B08")]
    assert list(medians(scene_of(tmp_path, model=model)).values()) == pytest.approx(
        [300, 900, 3200], rel=0.02
    )
    found = survey.survey(survey.Imagery([folder]))
    text = "\n".join(account.lines(found, matching.match(found.acquisitions, model[:2])))
    for line in (
        "red.tif: band B04 of 2021-07-10",
        "nir.tif: skipped: not needed",
        "visual.tif: skipped: a preview",
        "aot.tif: skipped: an aerosol",
        "wvp.tif: skipped: a water-vapour",
    ):
        assert line in text


@pytest.mark.parametrize(("white", "dtype"), [(65535, np.uint16), (1, np.float32)])
def test_copernicus_browser_exports_become_reflectance(white, dtype, tmp_path):
    stem = "2023-06-20-00_00_2023-06-20-23_59_Sentinel-2_L2A"
    for band, value in SENTINEL2.items():
        write(tmp_path / f"{stem}_{band}_(Raw).tiff", plane(value * white / 1e4, dtype=dtype))
    write(tmp_path / f"{stem}_True_color.tiff", np.stack([plane(9000)] * 3))
    assert medians(scene_of(tmp_path)) == pytest.approx(SENTINEL2, rel=0.02)


def test_an_earth_engine_stack_keeps_only_its_measurements(tmp_path):
    cloud = np.where(np.arange(24)[:, None] < 6, 1024, 0) * np.ones(24)
    stack = np.stack([*(plane(v) for v in SENTINEL2.values()), plane(90), plane(40), cloud])
    names = ["B2", "B3", "B4", "B8", "AOT", "TCI_R", "QA60"]
    scene = scene_of(write(tmp_path / "a.tif", np.uint16(stack), names, nodata=0))
    assert scene.names == tuple(names[:4]) and clear_rows(scene) == list(range(6, 24))
    stack[-1] = np.nan
    assert len(clear_rows(scene_of(write(tmp_path / "b.tif", stack, names)))) == 24


def test_hls_joins_its_two_sensors_and_masks_by_fmask(tmp_path):
    for product, day, bands in (
        ("S30", 172, {"B05": 900, "B8A": 3200}),
        ("L30", 180, {"B05": 3200}),
    ):
        stem = f"HLS.{product}.T33TVL.2021{day}T100031.v2.0"
        sentinel2(tmp_path, stem + ".{}.tif", bands={"B04": 300, "SZA": 3000, **bands})
        flags = np.full((24, 24), 64 + 32, np.uint8)  # Low aerosol, and water.
        flags[:4], flags[4:6] = 64 + 2, 64 + 16
        write(tmp_path / f"{stem}.Fmask.tif", flags)
    scene = scene_of(tmp_path, percentile=100)
    assert sorted(medians(scene).values()) == pytest.approx([300, 900, 3200], rel=0.02)
    assert clear_rows(scene) == list(range(6, 24))


def test_planetscope_is_named_and_masked_and_still_fits_an_unnamed_model(tmp_path):
    stem = "20210620_094501_11_2400_3B"
    write(
        tmp_path / f"{stem}_AnalyticMS_SR_clip.tif",
        np.stack([plane(v) for v in SENTINEL2.values()]),
    )
    udm2 = np.zeros((8, 24, 24), np.uint8)
    udm2[0, 5:], udm2[5, :5], udm2[6] = 1, 1, 95
    write(tmp_path / f"{stem}_udm2_clip.tif", udm2)
    scene = scene_of(tmp_path)
    assert scene.names == ("blue", "green", "red", "nir") and clear_rows(scene) == list(
        range(5, 24)
    )
    model = [Band(f"old_{index}", "old", index, high=4000) for index in range(1, 5)]
    np.testing.assert_array_equal(pixels(scene_of(tmp_path, model=model)), pixels(scene))


def test_old_palsar_mosaics_are_envi_files_with_a_mask(tmp_path):
    mask = np.where(np.arange(24)[:, None] < 3, 100, 255) * np.ones(24)
    parts = {"sl_HH": plane(5000), "date": plane(400), "mask": np.uint8(mask)}
    for part, values in parts.items():
        with rasterio.open(
            tmp_path / f"N45E015_08_{part}", "w", "ENVI", 24, 24, 1, "EPSG:32633", UTM, values.dtype
        ) as dataset:
            dataset.write(values, 1)
    scene = scene_of(tmp_path)
    assert medians(scene) == pytest.approx({"HH": 20 * np.log10(5000) - 83}, abs=0.1)
    assert clear_rows(scene) == list(range(3, 24))


def test_terrain_corrected_sentinel1_is_masked_and_the_raw_product_refused(tmp_path):
    stem = "S1A_IW_20210710T051234_DVP_RTC30_G_gpuned_A1B2"
    power, layover = plane(0.1, dtype=np.float32), np.ones((24, 24), np.uint8)
    power[:2], layover[2:5] = 0, 5
    for part, values in {"VV": power, "ls_map": layover, "inc_map": power, "area": power}.items():
        write(tmp_path / "rtc" / f"{stem}_{part}.tif", values)
    scene = scene_of(tmp_path / "rtc")
    assert scene.names == ("VV",) and clear_rows(scene) == list(range(5, 24))
    raw = write(tmp_path / "s1a-iw-grd-vv-20210710t051234-001.tiff", plane(200), crs=None)
    with pytest.raises(UserError, match="terrain-corrected"):
        scene_of(raw)


def test_level_1c_is_masked_by_its_own_classes(tmp_path):
    granule = (
        tmp_path / "S2A_MSIL1C_20210710T100031_N0301_R122_T33TVL_20210710T115157.SAFE/GRANULE/g"
    )
    sentinel2(granule / "IMG_DATA", "T33TVL_20210710T100031_{}.tif")
    classes = np.zeros((3, 12, 12), np.uint8)
    classes[0, 0], classes[2, 1] = 1, 1
    write(granule / "QI_DATA" / "MSK_CLASSI_B00.tif", classes, **COARSE)
    assert clear_rows(scene_of(tmp_path)) == list(range(4, 24))


def test_one_product_cut_into_tiles_is_a_mosaic(tmp_path):
    for column in (0, 24):
        name = f"20210710T100031_20210710T100545_T33TVL-0000000000-{column:010d}.tif"
        stack = np.stack([plane(value) for value in SENTINEL2.values()])
        write(
            tmp_path / name, stack, list(SENTINEL2), transform=UTM @ Affine.translation(column, 0)
        )
    assert np.isfinite(pixels(scene_of(tmp_path))).sum() == 24 * 48 * 4


def test_names_that_only_resemble_a_products_are_left_alone(tmp_path):
    folder = tmp_path / "landsat7_and_more"
    sentinel2(folder, "T33TVL_20210710T100031_{}.tif")
    for stem in ("site_2020_dem", "cloud_forest_slope"):
        write(folder / f"{stem}.tif", plane(700))
    scene = scene_of(folder)
    assert len(scene.names) == 6 and scene.layers[2].common_name == "red"
