"""A raster's pixel grid, its size on the ground, and windows over it."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyproj
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from baselines.errors import UserError

# A Sentinel-2 tile has 0.12 billion pixels, and Finland at 10 m about 8 billion.
MAX_PIXELS = 10_000_000_000
MAX_SIDE = 1_000_000
_AREA_STEP = 16


@functools.lru_cache(maxsize=64)
def _transformer(source: Any, target: Any) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@dataclasses.dataclass(frozen=True)
class Grid:
    crs: CRS | None
    transform: Affine
    height: int
    width: int

    @classmethod
    def of(cls, dataset: Any) -> "Grid":
        return cls(dataset.crs or None, dataset.transform, dataset.height, dataset.width)

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.width, self.height)

    @property
    def centre(self) -> tuple[float, float]:
        return self.coordinates(self.height / 2, self.width / 2)

    def check_size(self, subject: object) -> None:
        if self.height * self.width > MAX_PIXELS or max(self.shape) > MAX_SIDE:
            raise UserError(
                f"{subject} is {self.width:,} by {self.height:,} pixels, over the limit of "
                f"{MAX_PIXELS:,} pixels or {MAX_SIDE:,} a side. Check the file, or cut it in parts."
            )

    def crop(self, window: Window) -> "Grid":
        corner = Affine.translation(window.col_off, window.row_off)
        return Grid(self.crs, self.transform @ corner, window.height, window.width)

    def offset_in(self, other: "Grid") -> tuple[int, int] | None:
        """The row and column of our corner in `other`, if the two share their pixels."""
        if self.crs != other.crs:
            return None
        mapping = ~other.transform @ self.transform
        column, row = round(mapping.c), round(mapping.f)
        corners = [(0, 0), (self.width, 0), (0, self.height)]
        errors = [math.dist(mapping @ (x, y), (x + column, y + row)) for x, y in corners]
        return (row, column) if max(errors) < 0.01 else None

    def north_up(self) -> "Grid":
        """The same pixels with the rows running southwards."""
        if self.crs is None or self.transform.determinant < 0:
            return self
        flip = Affine.translation(0, self.height) @ Affine.scale(1, -1)
        return dataclasses.replace(self, transform=self.transform @ flip)

    def scaled(self, row_step: float, column_step: float) -> "Grid":
        """The same ground, in pixels that many of ours high and wide."""
        return Grid(
            self.crs,
            self.transform @ Affine.scale(column_step, row_step),
            max(1, round(self.height / row_step)),
            max(1, round(self.width / column_step)),
        )

    def at_resolution(self, metres: float | None, tolerance: float = 0.05) -> "Grid":
        """This grid if its pixels are about `metres` on the ground, else one whose pixels are."""
        sides = self.pixel_sides()
        if metres is None or sides is None or np.allclose(sides, metres, rtol=tolerance):
            return self
        grid = self.scaled(metres / sides[0], metres / sides[1])
        grid.check_size(f"The imagery at {metres:g} m")
        return grid

    def coordinates(self, rows: Any, columns: Any, crs: Any = None) -> tuple[Any, Any]:
        """In `crs`, if there is one and the grid has one. Otherwise in the grid's own."""
        a, b, c, d, e, f = self.transform[:6]
        x, y = a * columns + b * rows + c, d * columns + e * rows + f
        return _transformer(self.crs, crs).transform(x, y) if crs and self.crs else (x, y)

    def pixels_of(self, x: Any, y: Any, crs: Any) -> tuple[np.ndarray, np.ndarray]:
        """The fractional rows and columns of points given in `crs`."""
        x, y = np.asarray(x, float), np.asarray(y, float)
        if self.crs is not None and crs != self.crs:
            x, y = _transformer(crs, self.crs).transform(x, y)
        if self.crs is not None and self.crs.is_geographic:  # Bridge the dateline.
            x = x - 360 * np.round((x - self.centre[0]) / 360)
        a, b, c, d, e, f = (~self.transform)[:6]
        return d * x + e * y + f, a * x + b * y + c

    def holds(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return np.asarray(
            (rows >= 0) & (rows < self.height) & (columns >= 0) & (columns < self.width)
        )

    def beside(self, other: "Grid") -> "Grid":
        """The same ground, with longitudes that run on from `other`'s across the dateline."""
        if not (self.crs and other.crs and self.crs.is_geographic and other.crs.is_geographic):
            return self
        turns = round((other.centre[0] - self.centre[0]) / 360)
        shifted = Affine.translation(360 * turns, 0) @ self.transform
        return dataclasses.replace(self, transform=shifted)

    def latitude(self) -> float | None:
        """Of the centre, if the grid is tied to the Earth."""
        if self.crs is None:
            return None
        x, y, z = self.geocentric(np.array(self.height / 2), np.array(self.width / 2))
        return math.degrees(math.atan2(z, math.hypot(x, y)))

    def bounds_of(self, other: "Grid") -> tuple[float, float, float, float]:
        """The least and greatest column and row of ours that `other` reaches. NaN if none."""
        steps = np.linspace(0, 1, 17)
        lattice = np.meshgrid(steps * other.height, steps * other.width)
        with np.errstate(invalid="ignore"):
            rows, columns = self.pixels_of(*other.coordinates(*lattice), other.crs)
        known = np.isfinite(rows + columns)
        if not known.any():
            return math.nan, math.nan, math.nan, math.nan
        return columns[known].min(), rows[known].min(), columns[known].max(), rows[known].max()

    def meets(self, other: "Grid") -> bool:
        """Whether the two overlap. Without a CRS on both, they are taken to."""
        return not (self.crs and other.crs) or self.footprint(other) is not None

    def is_centred_on(self, other: "Grid") -> bool:
        """Whether our centre lies in `other`. Without a CRS on both, it is taken to."""
        if not (self.crs and other.crs):
            return True
        return bool(other.holds(*other.pixels_of(*self.centre, self.crs)))

    def footprint(self, other: "Grid") -> Window | None:
        """The window of ours that covers `other`, or None if they do not meet."""
        bounds = self.bounds_of(other)
        if math.isnan(bounds[0]):
            return None
        left, top = (max(0, math.floor(edge + 1e-6)) for edge in bounds[:2])
        right = min(self.width, math.ceil(bounds[2] - 1e-6))
        bottom = min(self.height, math.ceil(bounds[3] - 1e-6))
        if top >= bottom or left >= right:
            return None
        return Window(left, top, right - left, bottom - top)

    def geocentric(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Positions on the WGS 84 ellipsoid in metres, with x, y and z on a new last axis."""
        x, y = self.coordinates(rows, columns)
        try:
            transformer = _transformer(self.crs, "EPSG:4978")
        except pyproj.exceptions.ProjError as error:
            raise UserError("The imagery's CRS is not tied to the Earth. Assign one.") from error
        return np.stack(transformer.transform(x, y, np.zeros_like(x)), axis=-1)

    @functools.lru_cache(maxsize=256)  # noqa: B019  (Grids are small values.)
    def pixel_sides(self) -> tuple[float, float] | None:
        """The central pixel's height and width on the ground, in metres."""
        if self.crs is None:
            return None
        rows, columns = self.height / 2 + np.array([0, 1, 0]), self.width / 2 + np.array([0, 0, 1])
        centre, below, beside = self.geocentric(rows, columns)
        return math.dist(centre, below), math.dist(centre, beside)

    def pixel_metres(self) -> float | None:
        sides = self.pixel_sides()
        return math.sqrt(sides[0] * sides[1]) if sides else None

    def side_metres(self) -> float | None:
        """The side of a square as large as the whole grid."""
        metres = self.pixel_metres()
        return metres and metres * math.sqrt(self.height * self.width)

    def pixel_areas(self) -> np.ndarray:
        """Each pixel's true ground area in square metres, whatever the projection distorts."""
        # They change slowly, so they are measured on a lattice and interpolated.
        knots = [np.unique([*range(0, side, _AREA_STEP), side - 1]) for side in self.shape]
        rows, columns = np.meshgrid(*knots, indexing="ij")
        falling = self.geocentric(rows + 1.0, columns + 1.0) - self.geocentric(rows, columns)
        rising = self.geocentric(rows + 1.0, columns) - self.geocentric(rows, columns + 1.0)
        areas = np.linalg.norm(np.cross(falling, rising), axis=-1) / 2
        for own, side in zip(knots[::-1], self.shape[::-1], strict=True):
            areas = np.transpose([np.interp(np.arange(side), own, line) for line in areas])
        return np.ascontiguousarray(areas)


def tiles(shape: tuple[int, int], size: int) -> Iterator[Window]:
    """Windows of at most `size` a side that cover `shape` once, row by row."""
    height, width = shape
    for top in range(0, height, size):
        for left in range(0, width, size):
            yield Window(left, top, min(size, width - left), min(size, height - top))


def pixels_in(window: Window) -> np.ndarray:
    """The rows and columns, `[N, 2]`, of its pixels, row by row."""
    within = np.indices((window.height, window.width)).reshape(2, -1).T
    return np.asarray(within + np.array([window.row_off, window.col_off]))


def grown(window: Window, margin: int) -> Window:
    return Window(
        window.col_off - margin,
        window.row_off - margin,
        window.width + 2 * margin,
        window.height + 2 * margin,
    )


def moved(window: Window, parent: Window) -> Window:
    """`window`, given within `parent`, in the coordinates that `parent` is given in."""
    left, top = window.col_off + parent.col_off, window.row_off + parent.row_off
    return Window(left, top, window.width, window.height)


def relative(window: Window, parent: Window) -> Window:
    """The inverse of `moved`."""
    return moved(window, Window(-parent.col_off, -parent.row_off, 0, 0))


def clipped(window: Window, shape: tuple[int, ...]) -> Window:
    return Window.from_slices(*overlap(window, shape)[0])


def overlap(window: Window, shape: tuple[int, ...]) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """Where `window` meets an array of `shape`: as slices of that array, and of the window."""
    of_array, of_window = [], []
    spans = (window.row_off, window.height), (window.col_off, window.width)
    for (start, length), limit in zip(spans, shape, strict=False):
        first, last = (min(max(edge, 0), limit) for edge in (start, start + length))
        of_array.append(slice(first, last))
        of_window.append(slice(first - start, last - start) if last > first else slice(0, 0))
    return tuple(of_array), tuple(of_window)


def cut(array: np.ndarray, window: Window) -> np.ndarray:
    """A copy of `window` of a float array, with NaN where it runs over the edge."""
    result = np.full((window.height, window.width, *array.shape[2:]), np.nan, np.float32)
    source, target = overlap(window, array.shape)
    result[target] = array[source]
    return result
