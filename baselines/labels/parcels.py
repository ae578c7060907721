"""Parcels on a scene's grid: their true areas, and the share of each pixel that they cover."""

import dataclasses
import functools
from typing import Any

import exactextract
import geopandas
import numpy as np
import pyproj
import scipy.sparse
import shapely
from exactextract.feature import GeoPandasFeatureSource
from exactextract.raster import NumPyRasterSource
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters.grid import Grid
from baselines.training.run_folder import fingerprint

_SEGMENTS_IN_AN_OUTLINE = 64
_HALF_THE_EQUATOR_METRES = 2e7


def _polygons(table: geopandas.GeoDataFrame) -> tuple[np.ndarray, Any]:
    """Valid, flat polygons, and their CRS. A row without a shape gets an empty one."""
    shapes = shapely.force_2d(table.geometry.to_numpy())
    shapes[shapely.is_missing(shapes) | shapely.is_empty(shapes)] = shapely.Polygon()
    if (other := shapely.get_dimensions(shapes) != 2).any():
        row = int(np.argmax(other))
        raise UserError(
            f"Parcel {row + 1} is a {shapes[row].geom_type}. Give polygons, or buffer it."
        )
    shapes, crs = _across_the_dateline(shapes, table.crs)
    return np.asarray(shapely.make_valid(shapes, method="structure", keep_collapsed=False)), crs


def _across_the_dateline(shapes: np.ndarray, crs: Any) -> tuple[np.ndarray, Any]:
    """Shapes whose longitudes run on past 180, where they would jump, and their CRS."""
    points, owners = shapely.get_coordinates(shapes, return_index=True)
    if crs is None or not len(points):
        return shapes, crs
    if not crs.is_geographic:
        # A world map's two edges are one meridian, so no parcel is half of the world wide.
        if np.nanmax(np.diff(shapely.bounds(shapes)[:, ::2])) < _HALF_THE_EQUATOR_METRES:
            return shapes, crs
        geographic = geopandas.GeoSeries(shapes, crs=crs).to_crs(4326)
        return _across_the_dateline(geographic.to_numpy(), geographic.crs)
    if not (np.abs(points) <= (360, 90)).all():
        return shapes, crs
    firsts = points[np.searchsorted(owners, owners), 0]
    firsts = firsts - 360 * np.round((firsts - points[0, 0]) / 360)
    points[:, 0] -= 360 * np.round((points[:, 0] - firsts) / 360)
    return shapely.set_coordinates(shapes.copy(), points), crs


def _ground_hectares(shapes: np.ndarray, crs: Any) -> np.ndarray:
    geographic = geopandas.GeoSeries(shapes, crs=crs).to_crs(4326)
    coordinates = shapely.get_coordinates(geographic)
    if not (np.abs(coordinates) <= (540, 90)).all():
        raise UserError(
            f"The parcels' coordinates do not fit their CRS, {crs.name}. Assign the right one; "
            "GeoJSON without a CRS means longitude and latitude."
        )
    ellipsoid = pyproj.Geod(ellps="WGS84")
    parts, owners = shapely.get_parts(shapely.orient_polygons(geographic), return_index=True)
    areas = [0 if part.is_empty else ellipsoid.geometry_area_perimeter(part)[0] for part in parts]
    return np.bincount(owners, areas, minlength=len(shapes)) / 1e4


class _Shapes(GeoPandasFeatureSource):
    """Polygons in pixel coordinates, for which exactextract's own source would demand a CRS."""

    def __init__(self, shapes: np.ndarray) -> None:
        super().__init__(geopandas.GeoDataFrame(geometry=shapes))

    def srs_wkt(self) -> None:
        return None


@dataclasses.dataclass(frozen=True)
class Parcels:
    """Parcels, then the union of each of their groups, and last the project: the union of all.

    Attributes:
        grid: The scene's.
        pixel_size: A pixel's side in metres, for a grid without a CRS.
        hectares: The whole ground area of each of those areas.
        parts: Their polygons, with columns as x and negated rows as y.
        owners: The index in `hectares` of each part.
        groups: Each parcel's group, numbered from 0. -1 for all if there are none.
    """

    grid: Grid
    pixel_size: float | None
    hectares: np.ndarray
    parts: np.ndarray
    owners: np.ndarray
    groups: np.ndarray

    @classmethod
    def place(
        cls,
        table: geopandas.GeoDataFrame,
        grid: Grid,
        pixel_size: float | None,
        groups: np.ndarray | None = None,
    ) -> "Parcels":
        if grid.crs is None and not pixel_size:
            raise UserError(
                "The imagery has no CRS. Give its pixels' side in metres as --pixel_size."
            )
        if grid.crs is not None and pixel_size:
            raise UserError("The imagery's CRS gives its pixels' size. Drop --pixel_size.")
        if grid.crs is not None and table.crs is None:
            raise UserError("The parcels have no CRS. Assign one; a Shapefile needs its .prj file.")
        shapes, crs = _polygons(table)
        # Edges that are straight in one CRS curve in another.
        step = np.maximum(shapely.length(shapes) / _SEGMENTS_IN_AN_OUTLINE, 1e-9)
        shapes = shapely.segmentize(shapes, step)
        groups = np.full(len(shapes), -1) if groups is None else groups
        unions = [shapely.union_all(shapes[groups == group]) for group in range(groups.max() + 1)]
        shapes = np.append(shapes, [*unions, shapely.union_all(unions or shapes)])

        def to_pixels(points: np.ndarray) -> np.ndarray:
            rows, columns = grid.pixels_of(points[:, 0], points[:, 1], crs)
            return np.column_stack([columns, -rows])

        hectares = None if pixel_size else _ground_hectares(shapes, crs)
        with np.errstate(invalid="ignore"):
            parts, owners = shapely.get_parts(
                shapely.transform(shapes, to_pixels), return_index=True
            )
        if hectares is None:
            hectares = (
                np.bincount(owners, shapely.area(parts), len(shapes)) * (pixel_size or 0) ** 2 / 1e4
            )
        # Ground on the far side of the Earth has no coordinates in a local projection.
        kept = np.isfinite(shapely.length(parts)) & (shapely.get_dimensions(parts) == 2)
        return cls(grid, pixel_size, hectares, parts[kept], owners[kept], groups)

    @property
    def count(self) -> int:
        """Of the parcels alone."""
        return len(self.groups)

    @property
    def pixel_metres(self) -> float:
        return self.pixel_size or self.grid.pixel_metres() or 0.0

    def identity(self) -> str:
        return fingerprint([shapely.get_coordinates(self.parts), self.owners, self.hectares])

    def upwards(self, values: np.ndarray) -> np.ndarray:
        """The parcels' `values`, followed by their sums over each group and over the project."""
        by_group = np.bincount(self.groups, values) if self.groups.max() >= 0 else values[:0]
        return np.concatenate([values, by_group, [values.sum()]])

    @property
    def _project_parts(self) -> np.ndarray:
        return np.asarray(self.parts[self.owners == len(self.hectares) - 1])

    @property
    def project_pixels(self) -> float:
        return float(shapely.area(self._project_parts).sum())

    def hold(self, places: np.ndarray) -> np.ndarray:
        """Whether each of the fractional rows and columns, `[N, 2]`, lies in the project."""
        tree = shapely.STRtree(shapely.points(places[:, 1], -places[:, 0]))
        return np.isin(np.arange(len(places)), tree.query(self._project_parts, "intersects")[1])

    @functools.cached_property
    def _triangles(self) -> tuple[np.ndarray, np.ndarray]:
        """The corners, `[N, 3, 2]`, and the areas of triangles that make up the project."""
        triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(self._project_parts))
        return shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], shapely.area(triangles)

    def random_places(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Fractional rows and columns, `[count, 2]`, drawn evenly over the project's pixels."""
        if not self.project_pixels:
            raise UserError("The parcels have no area on the imagery's grid. Check their CRS.")
        corners, areas = self._triangles
        chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
        x, y = np.einsum("nc,nca->an", rng.dirichlet(np.ones(3), count), chosen)
        return np.column_stack([-y, x])

    @functools.cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.parts)

    def touching(self, window: Window) -> np.ndarray:
        return np.asarray(self._tree.query(shapely.box(*_bounds(window)), predicate="intersects"))

    def weights(self, window: Window) -> tuple[np.ndarray, Any]:
        """The owners that reach into `window`, and their hectares in its pixels (sparse)."""
        touching = self.touching(window)
        if not len(touching):
            return touching, scipy.sparse.csr_array((0, window.height * window.width))
        canvas = NumPyRasterSource(np.zeros((window.height, window.width)), *_bounds(window))
        shapes = _Shapes(self.parts[touching])
        found = exactextract.exact_extract(canvas, shapes, ["cell_id", "coverage"], output="pandas")
        pixels = np.concatenate(found["cell_id"].tolist()).astype(int)
        if self.pixel_size:
            square_metres = np.full(len(pixels), self.pixel_size**2)
        else:
            square_metres = self.grid.crop(window).pixel_areas().ravel()[pixels]
        owners, rows = np.unique(self.owners[touching], return_inverse=True)
        hectares = np.concatenate(found["coverage"].tolist()) * square_metres / 1e4
        entries = hectares, (np.repeat(rows, found["cell_id"].map(len)), pixels)
        return owners, scipy.sparse.csr_array(entries, (len(owners), window.height * window.width))


def _bounds(window: Window) -> tuple[int, int, int, int]:
    return (
        window.col_off,
        -window.row_off - window.height,
        window.col_off + window.width,
        -window.row_off,
    )
