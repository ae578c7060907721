"""Simulated forests as users hold them: xarray imagery, stands and plots."""

import geopandas
import numpy as np
import odc.geo.xr
import shapely
from odc.geo.geobox import GeoBox

from baselines.metrics.regression import block_sums
from biomass import simulator

NAMES = [band for bands in simulator.SOURCES.values() for band in bands]
HECTARES = 0.09 / 0.9996**2  # Of a pixel, on the ground.
FOREST = simulator.landscape(40, 96)


def on_ground(grid, shapes, **columns):
    placed = geopandas.GeoSeries(shapes, crs=grid.crs).affine_transform(grid.transform.to_shapely())
    return geopandas.GeoDataFrame(columns, geometry=placed)


def squares(grid):
    top, left = np.mgrid[: grid.height : 16, : grid.width : 16].reshape(2, -1)
    owners = np.where(left < grid.width / 2, "<b>West", "East")
    return on_ground(grid, shapely.box(left, top, left + 16, top + 16), owner=owners)


STANDS = squares(FOREST.grid)


def stand_sums(plane):
    return block_sums(plane, 16).ravel() * HECTARES


def cube(land):
    box = GeoBox(land.grid.shape, land.grid.transform, "EPSG:32633")
    planes = {name: odc.geo.xr.wrap_xr(land.image[..., i], box) for i, name in enumerate(NAMES)}
    return next(iter(planes.values())).to_dataset(name=NAMES[0]).assign(planes)


def plots(land, count, factor=1.0):
    rows, columns = np.divmod(
        np.random.default_rng(0).permutation(land.biomass.size)[:count], land.grid.width
    )
    places = geopandas.points_from_xy(
        *land.grid.coordinates(rows + 0.5, columns + 0.5), crs=land.grid.crs
    )
    return geopandas.GeoDataFrame({"agb": land.biomass[rows, columns] * factor}, geometry=places)
