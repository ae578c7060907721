"""Labels in the forms that people have them."""

import json
import shutil
import zipfile

import geopandas
import h5py
import numpy as np
import pandas as pd
import pytest

from baselines.errors import UserError
from baselines.labels import finding, rasters
from baselines.labels.points import Points
from baselines.labels.settings import Labels
from baselines.labels.tally import Tally
from baselines.labels.targets import Target
from tests.helpers import SHARED, needs_real_data, write

RNG = np.random.default_rng(0)
PLOTS = pd.DataFrame(
    {"lon": 15 + np.arange(40) / 1e3, "lat": 50.5, "agb": RNG.uniform(20, 300, 40).round(1)}
)
VALUES = RNG.uniform(20, 300, (40, 40)).astype(np.float32)


def points(*paths, tally=None, **settings):
    return Points.read(finding.find(paths).entries, Labels(**settings), tally or Tally("rows"))


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def raster_values(*paths, **settings):
    opened, target = rasters.open_all(finding.find(paths).entries, Labels(**settings))
    return np.stack([each.read(each.layer.grid) for each in opened]), target


def test_every_format_gives_the_same_plots(tmp_path):
    with pd.ExcelWriter(tmp_path / "plots.xlsx") as book:
        pd.DataFrame({"About": ["Field work"]}).to_excel(book, sheet_name="notes")
        titled = PLOTS.set_axis(["Longitude (°E)", "Latitude [deg]", "AGB (t/ha)"], axis=1)
        titled.to_excel(book, sheet_name="plots", startrow=2, index=False)
    geo = [
        json.dumps({"type": "Point", "coordinates": pair})
        for pair in zip(PLOTS.lon, PLOTS.lat, strict=True)
    ]
    saved(
        pd.DataFrame({"system:index": range(40), "agb": PLOTS.agb, ".geo": geo}),
        tmp_path / "ee.csv",
    )
    (tmp_path / "shape").mkdir()
    shapes = geopandas.GeoDataFrame(
        PLOTS[["agb"]], geometry=geopandas.points_from_xy(PLOTS.lon, PLOTS.lat), crs=4326
    )
    shapes.to_file(tmp_path / "shape" / "plots.shp")
    shutil.make_archive(tmp_path / "plots", "zip", tmp_path, "shape")
    saved(PLOTS.assign(note="two\nlines, with a comma"), tmp_path / "notes.csv")
    for name in ("plots.xlsx", "ee.csv", "plots.zip", "notes.csv"):
        found = points(tmp_path / name)
        np.testing.assert_allclose([found.x, found.y, found.values], PLOTS.T)


@pytest.mark.parametrize("closed_later", [False, True])
def test_a_stray_quote_cannot_swallow_rows(closed_later, tmp_path):
    lines = PLOTS.assign(note="ok").to_csv(index=False).splitlines()
    lines[5] = lines[5].replace("ok", '"big tree')
    lines[9] += '"' * closed_later
    (tmp_path / "plots.csv").write_text("\n".join(lines))
    with pytest.raises(UserError, match=r"Line 6 .* quote"):
        points(tmp_path / "plots.csv")


def test_units_are_converted_by_header_by_row_and_by_file(tmp_path):
    metric = saved(
        PLOTS.assign(agb=PLOTS.agb / 10).rename(columns={"agb": "AGB (kg m-2)"}), tmp_path / "a.csv"
    )
    odd = np.arange(40) % 2 == 1
    mixed = PLOTS.assign(
        agb=np.where(odd, PLOTS.agb / 10, PLOTS.agb), unit=np.where(odd, "kg/m2", "Mg/ha")
    )
    for path in (metric, saved(mixed, tmp_path / "b.csv")):
        np.testing.assert_allclose(points(path, target_unit="t/ha").values, PLOTS.agb)
    assert points(metric).target.tonnes_per_hectare == pytest.approx(10)
    with pytest.raises(UserError, match="cannot be turned into m"):
        points(metric, target_unit="m")
    files = [
        write(tmp_path / f"{i}.tif", VALUES / size, units=[unit])
        for i, (unit, size) in enumerate([("t/ha", 1), ("kg/m²", 10)])
    ]
    np.testing.assert_allclose(raster_values(*files)[0], [VALUES] * 2, rtol=1e-5)
    with pytest.raises(UserError, match="mix units"):
        raster_values(*files, write(tmp_path / "bare.tif", VALUES))


@pytest.mark.parametrize(
    "header", ["carbon", "AGC", "ACD (Mg/ha)", "stock_tC_ha", "agb_carbon", "C (t/ha)"]
)
def test_carbon_is_not_biomass(header, tmp_path):
    path = saved(PLOTS.rename(columns={"agb": header}), tmp_path / "plots.csv")
    assert points(path, label_column=header, target_unit="t/ha").target == Target("carbon", "t/ha")
    with pytest.raises(UserError, match="carbon fraction"):
        points(path, label_column=header, target_name="biomass")
    assert (
        raster_values(write(tmp_path / "a.tif", VALUES, [header]), target_unit="t/ha")[1].name
        == "carbon"
    )


def test_trees_are_refused_but_subplots_and_mean_diameters_are_not(tmp_path):
    trees = PLOTS.loc[PLOTS.index.repeat(8)].assign(agb=RNG.random(320))
    for table in (
        trees,
        trees.assign(lon=trees.lon + RNG.normal(0, 2e-5, 320), dbh=30),
        PLOTS.assign(tree_id=1),
    ):
        with pytest.raises(UserError, match="one row a plot"):
            points(saved(table, tmp_path / "trees.csv"))
    assert (
        len(points(saved(PLOTS.assign(plot=PLOTS.index // 4, dbh=30), tmp_path / "p.csv")).x) == 40
    )


def test_listed_fills_add_to_those_found_and_only_slight_dips_become_0(tmp_path):
    values = VALUES.copy()
    values[:5], values[5:8], values[8], values[9, 0] = -1, 9999, -99, -0.2
    path = write(tmp_path / "a.tif", values)
    with pytest.raises(UserError, match="--label_nodata=9999"):
        raster_values(path)
    (found,), _ = raster_values(path, label_nodata=("9999",))
    assert np.isnan(found[:9]).all() and found[9, 0] == 0 and np.isfinite(found[9:]).all()
    values[:9] = RNG.uniform(-40, -2, (9, 40))
    for given in ((), ("none",)):
        with pytest.raises(UserError, match="negative"):
            raster_values(write(path, values), label_nodata=given)
    assert np.isnan(raster_values(path, label_nodata=("negative",))[0][0, :9]).all()


def test_codes_above_a_height_map_are_asked_about_and_a_band_can_be_chosen(tmp_path):
    heights = np.uint8(VALUES / 10)
    heights[:3], heights[3, :9] = 101, 103
    with pytest.raises(UserError, match="--label_nodata=101,103"):
        raster_values(write(tmp_path / "a.tif", heights))
    two = write(tmp_path / "b.tif", [VALUES / 5, VALUES], ["sd", "agb"])
    for column in ("2", "AGB"):
        np.testing.assert_array_equal(raster_values(two, label_column=column)[0][0], VALUES)
    with pytest.raises(UserError, match="--label_column"):
        raster_values(two)


@pytest.mark.parametrize(
    "flag", ["l4_quality_flag", "l4a_quality_flag_rel3", "Quality Flag", "l4_quality"]
)
def test_gedis_filters_apply_under_any_name_and_are_counted(flag, tmp_path):
    shots = PLOTS.set_axis(["lon_lowestmode", "lat_lowestmode", "agbd"], axis=1)
    with pytest.raises(UserError, match="without a quality flag"):
        points(saved(shots, tmp_path / "bare.csv"))
    assert len(points(tmp_path / "bare.csv", gedi_filters=("none",)).x) == 40
    row = shots.index
    shots = shots.assign(
        **{flag: np.uint8(row >= 10)},
        degrade_flag=4 * (row < 15),
        sensitivity=np.where(row < 18, 0.9, 0.95),
    )
    with h5py.File(tmp_path / "granule.h5", "w") as granule:
        for beam, part in (("BEAM0000", shots[:20]), ("BEAM0101", shots[20:])):
            for name, column in part.items():
                granule[f"{beam}/{name.lower().replace(' ', '_')}"] = column
        granule.create_group("BEAM1011")
    with zipfile.ZipFile(tmp_path / "granule.zip", "w") as archive:
        archive.write(tmp_path / "granule.h5", "granule.h5")
    for path in (
        saved(shots, tmp_path / "shots.csv"),
        tmp_path / "granule.h5",
        tmp_path / "granule.zip",
    ):
        tally = Tally("rows")
        np.testing.assert_allclose(points(path, tally=tally).values, PLOTS.agb[18:])
        assert list(tally.dropped.values()) == [10, 5, 3]
    with pytest.raises(UserError, match="30 degrade_flag is not 0"):
        points(saved(shots.assign(degrade_flag=4), tmp_path / "degraded.csv"))


@needs_real_data
def test_real_gedi_granules():
    biomass, heights = (next((SHARED / "gedi").glob(f"GEDI0{level}_A*")) for level in (4, 2))
    with pytest.raises(UserError, match="733 degrade_flag"):
        points(biomass)
    found = points(biomass, gedi_filters=("quality",))
    assert len(found.x) == 733 and found.target == Target("biomass", "Mg/ha")
    found = points(heights, target_name="height", gedi_filters=("quality",))
    assert found.target == Target("height", "m") and 2 < np.median(found.values) < 30


def test_a_heap_at_255_is_asked_about_even_without_a_gap(tmp_path):
    values = np.uint8(VALUES * 254 / 300)
    values[:20] = 255
    with pytest.raises(UserError, match="--label_nodata=255"):
        raster_values(write(tmp_path / "a.tif", values))
