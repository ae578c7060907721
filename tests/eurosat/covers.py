"""A simulated scene of square fields, and labels on it."""

import geopandas
import numpy as np
import shapely

from tests.helpers import UTM, write

NAMES = {1: "crop", 2: "forest", 3: "water", 4: "<b>town</b>"}
BANDS = ["blue", "green", "red", "nir"]
_MEANS = np.array(
    [[800, 1100, 1200, 2500], [300, 500, 300, 3200], [500, 400, 250, 150], [1700] * 4]
)
FIELD = 24
TRUTH = np.kron(
    np.random.default_rng(0).permutation(48).reshape(6, 8) % 4 + 1, np.ones((FIELD, FIELD), int)
)


def image(seed=0):
    noise = np.random.default_rng(seed).normal(1, 0.08, (*TRUTH.shape, 4))
    return np.moveaxis(_MEANS[TRUTH - 1] * noise, -1, 0).astype(np.float32)


def write_scene(path, seed=0):
    return write(path, image(seed), BANDS)


def shapes(pixel_shapes, **columns):
    placed = geopandas.GeoSeries(pixel_shapes, crs="EPSG:32633").affine_transform(UTM.to_shapely())
    return geopandas.GeoDataFrame(columns, geometry=placed)


def polygons():
    """10x10 pixels in each field of the upper four rows."""
    rows, columns = np.mgrid[7 : 4 * FIELD : FIELD, 7 : 8 * FIELD : FIELD].reshape(2, -1)
    names = [NAMES[code] for code in TRUTH[rows, columns]]
    return shapes(shapely.box(columns, rows, columns + 10, rows + 10), Class=names)


def points(count, seed=0):
    chosen = np.random.default_rng(seed).choice(TRUTH.size, count, replace=False)
    rows, columns = np.unravel_index(chosen, TRUTH.shape)
    names = [NAMES[code] for code in TRUTH[rows, columns]]
    return shapes(shapely.points(columns + 0.5, rows + 0.5), label=names)
