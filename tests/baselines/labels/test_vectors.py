import datetime
import zipfile

import geopandas
import numpy as np
import pandas as pd
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio.crs import CRS

from baselines.errors import UserError
from baselines.labels import vectors
from baselines.labels.parcels import Parcels
from baselines.rasters.grid import Grid

SQUARES = [shapely.box(15, 50, 15.01, 50.01), shapely.box(15.02, 50, 15.03, 50.01)]


def test_every_folder_of_a_kmz_is_read(tmp_path):
    def folder(name, shape):
        ring = " ".join(f"{x},{y}" for x, y in shape.exterior.coords)
        outline = f"<LinearRing><coordinates>{ring}</coordinates></LinearRing>"
        polygon = f"<Polygon><outerBoundaryIs>{outline}</outerBoundaryIs></Polygon>"
        title = f"<name>{name}</name>"
        return f"<Folder>{title}<Placemark>{title}{polygon}</Placemark></Folder>"

    body = "".join(map(folder, ("North", "South"), SQUARES, strict=True))
    with zipfile.ZipFile(tmp_path / "stands.kmz", "w") as archive:
        archive.writestr(
            "doc.kml",
            f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>',
        )
    table = vectors.read(tmp_path / "stands.kmz")
    assert (
        list(table["Name"]) == ["North", "South"] and shapely.equals(table.geometry, SQUARES).all()
    )
    assert len(vectors.read(tmp_path / "stands.kmz", "south")) == 1


def test_users_columns_come_back_exactly(tmp_path):
    columns = {
        "id": pd.array([12345678901234567, None], "Int64"),
        "code": ["007", None],
        "fsc": pd.array([True, None], "boolean"),
        "planted": [datetime.date(1987, 4, 1), None],
        "geom": ["a", "b"],
        "fid": pd.array([9, 9], "Int64"),
    }
    table = geopandas.GeoDataFrame(columns, geometry=SQUARES, crs=4326)
    vectors.write(table, tmp_path / "given.gpkg", "stands")
    given = vectors.read(tmp_path / "given.gpkg").assign(
        Name=["x", "y"], name=["u", "v"], AREA_HA=1
    )
    joined = vectors.beside(given, pd.DataFrame({"area_ha": [2.5, 3.5]}))
    for name in ("out.csv", "out.gpkg"):
        vectors.write(joined, tmp_path / name, "totals")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        "id,code,fsc,planted,geom,fid,Name,name,AREA_HA_input,area_ha",
        "12345678901234567,007,True,1987-04-01,a,9,x,u,1,2.5",
        ",,,,b,9,y,v,1,3.5",
    ]
    found = vectors.read(tmp_path / "out.gpkg")
    pd.testing.assert_frame_equal(found[list(columns)], table[list(columns)])
    assert list(found["Name"] + found["name_input"]) == ["xu", "yv"]


def test_a_geopackage_keeps_its_other_layers(tmp_path):
    path, table = (
        tmp_path / "project.gpkg",
        geopandas.GeoDataFrame({"own": [1, 2]}, geometry=SQUARES, crs=4326),
    )
    table.to_file(path, layer="roads")
    check = vectors.replaceable("totals", "biomass_t")
    for value in (5, 6):
        assert check(path)
        vectors.write(table.assign(biomass_t=value), tmp_path / "new.gpkg", "totals", earlier=path)
        (tmp_path / "new.gpkg").replace(path)
    assert sorted(pyogrio.list_layers(path)[:, 0]) == ["roads", "totals"]
    assert list(vectors.read(path, "totals")["biomass_t"]) == [6, 6]
    table.to_file(path, layer="totals")
    assert not check(path)
    with pytest.raises(UserError, match="--layer"):
        vectors.read(path)


@pytest.mark.parametrize("crs", [4326, 3857, 32760])
def test_a_parcel_across_the_dateline_has_its_true_area(crs):
    grid = Grid(CRS.from_epsg(32760), Affine(30, 0, 818_000, 0, -30, 8_118_000), 100, 100)
    parcel = geopandas.GeoSeries(
        [shapely.box(819_100, 8_116_000, 819_800, 8_116_500)], crs=grid.crs
    )
    assert np.ptp(parcel.to_crs(4326).total_bounds[::2]) > 359
    placed = Parcels.place(parcel.to_crs(crs).to_frame("geometry"), grid, None)
    mapped = placed.weights(grid.whole)[1].sum(axis=1)
    np.testing.assert_allclose([*placed.hectares, *mapped], 35, rtol=0.003)
