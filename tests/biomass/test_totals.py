import json
import shutil

import geopandas
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from baselines.labels.parcels import Parcels
from baselines.rasters.grid import Grid, tiles
from benchmarks import simulated_totals
from biomass import simulator
from tests.biomass.forests import HECTARES, NAMES, on_ground
from tests.helpers import read, refusal, run, write


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        (5070, Affine(30, 0, -1_563_195, 0, -30, 2_709_165)),
        (32633, Affine(30, 0, 300_000, 0, -30, 5_600_000) @ Affine.rotation(20)),
        (4326, Affine(0.001, 0, 179.98, 0, -0.001, 51)),
        (3857, Affine(100, 0, 0, 0, -100, 6_621_293)),
    ],
)
def test_totals_of_a_constant_map_are_exact(crs, transform):
    grid = Grid(CRS.from_epsg(crs), transform, 50, 50)
    ring = shapely.Point(24.3, 25.1).buffer(20).difference(shapely.box(20.5, 20.5, 30.2, 27.9))
    table = on_ground(grid, [ring])
    equal_area = pyproj.CRS(
        proj="laea", lat_0=50, lon_0=table.to_crs(4326).total_bounds[0], ellps="WGS84"
    )
    exact = table.segmentize(transform.a / 10).to_crs(equal_area).area[0] / 1e4
    parcels = Parcels.place(table.to_crs(equal_area), grid, None)
    found = sum(parcels.weights(w)[1].sum(axis=1) for w in tiles(grid.shape, 32))
    np.testing.assert_allclose([*found, *parcels.hectares], exact, rtol=2e-5)


def test_intervals_cover_true_totals_over_many_landscapes(biomass_run):
    found = simulated_totals.scores(biomass_run)
    assert found[8]["coverage_90"] == pytest.approx(0.9, abs=0.04)
    # The regional variance is estimated from a few dozen landscapes and errs on the wide side,
    # so large totals are held to their level and to a bound on their width.
    for side in (32, 64):
        assert found[side]["coverage_90"] > 0.87
        assert found[side]["width_90"] < 1.5 * (2 * 1.645 * found[side]["rmse"])


@pytest.fixture
def site(tmp_path, biomass_run):
    land = simulator.landscape(0, 64)
    land.image[:, 56:] = np.nan
    land.write(tmp_path / "site", "a")
    return land, {"model_dir": biomass_run, "input": tmp_path / "site", "num_samples": 39}


def test_parcels_are_summed_sample_by_sample(site, tmp_path, capsys):
    land, flags = site
    bow_tie = shapely.Polygon([(0, 40), (10, 50), (10, 40), (0, 50)])
    shapes = [
        shapely.box(2, 2, 12.5, 12), shapely.box(8, 2, 20, 12), shapely.box(48, 0, 64, 8),
        shapely.box(100, 100, 110, 110), None, bow_tie,
    ]  # fmt: skip
    names = ["=1+1", "overlaps", "half", "outside", "blank", "invalid"]
    table = on_ground(land.grid, shapes, name=names, area_ha=range(6))
    table.to_crs(4326).to_file(tmp_path / "parcels.geojson")
    run(
        "biomass/totals",
        parcels=tmp_path / "parcels.geojson",
        output=tmp_path / "t.csv",
        tile_size=16,
        **flags,
    )
    assert "unlike the ground" in capsys.readouterr().out.splitlines()[0]
    run("biomass/predict", output_dir=tmp_path / "maps", save_samples=True, **flags)
    tonnes, (means,) = (
        np.nan_to_num(read(tmp_path / "maps" / f"{name}.tif")) * HECTARES
        for name in ("samples", "mean")
    )
    found = pd.read_csv(tmp_path / "t.csv")
    assert list(found["name"]) == ["'=1+1", *names[1:]] and list(found["area_ha_input"]) == list(
        range(6)
    )
    sums = np.sort(tonnes[:, 2:12, 2:12].sum(axis=(1, 2)) + tonnes[:, 2:12, 12].sum(axis=1) / 2)
    first = found.iloc[0]
    np.testing.assert_allclose(
        first[["biomass_t", "biomass_t_lower", "biomass_t_upper"]].astype(float),
        [means[2:12, 2:12].sum() + means[2:12, 12].sum() / 2, sums[1], sums[-2]],
        1e-3,
    )
    assert first["co2e_t"] == pytest.approx(first["biomass_t"] * 0.47 * 44 / 12, rel=1e-3)
    np.testing.assert_allclose(found["mapped_share"], [1, 1, 0.5, 0, 0, 1], atol=1e-3)
    assert list(found["biomass_t"].isna()) == [False, False, False, True, True, False]
    assert found["area_ha"][5] == pytest.approx(50 * 0.09, rel=0.002)
    project = pd.read_csv(tmp_path / "t_project.csv").iloc[0]
    once = means[2:12, 2:20].sum() + found["biomass_t"][[2, 5]].sum()
    assert project["biomass_t"] == pytest.approx(once, rel=1e-3)

    table.to_crs(3857).to_file(tmp_path / "parcels.shp")
    run(
        "biomass/totals",
        parcels=tmp_path / "parcels.shp",
        output=tmp_path / "t.gpkg",
        overwrite=True,
        **flags,
    )
    np.testing.assert_allclose(
        geopandas.read_file(tmp_path / "t.gpkg")["biomass_t"], found["biomass_t"], 1e-3
    )


@pytest.mark.filterwarnings("ignore:'crs' was not provided")
def test_imagery_without_a_crs_needs_a_pixel_size(biomass_run, tmp_path):
    image = simulator.landscape(0, 96).image.transpose(2, 0, 1)
    write(tmp_path / "bare.tif", image, NAMES, crs=None, transform=Affine.identity())
    geopandas.GeoDataFrame(geometry=[shapely.box(0, 0, 10, 10), shapely.box(0, 0, 96, 96)]).to_file(
        tmp_path / "p.gpkg"
    )
    flags = {
        "model_dir": biomass_run,
        "input": tmp_path / "bare.tif",
        "parcels": tmp_path / "p.gpkg",
        "output": tmp_path / "t.csv",
    }
    assert "--pixel_size" in refusal("biomass/totals", **flags)
    run("biomass/totals", pixel_size=30, num_samples=20, **flags)
    found = pd.read_csv(tmp_path / "t.csv")
    assert found["area_ha"][0] == pytest.approx(9) and list(found["beyond_checked_area"]) == [
        False,
        True,
    ]


def test_carbon_is_refused_for_another_target(site, biomass_run, tmp_path):
    model = shutil.copytree(biomass_run / "saved_model", tmp_path / "model")
    card = model / "1" / "assets.extra" / "model.json"
    card.write_text(
        json.dumps(json.loads(card.read_text()) | {"target": {"name": "height", "unit": "m"}})
    )
    flags = site[1] | {
        "model_dir": model,
        "parcels": tmp_path / "p.gpkg",
        "output": tmp_path / "t.csv",
    }
    assert "height in m, not biomass" in refusal("biomass/totals", **flags)
