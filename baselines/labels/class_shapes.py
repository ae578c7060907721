"""Classes at points and in polygons, from vector files and tables."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import rasterio.features
import shapely
from affine import Affine

from baselines.errors import UserError
from baselines.labels import legend, points
from baselines.labels.settings import ClassLabels, Labels
from baselines.labels.tables import Table
from baselines.labels.tally import Tally
from baselines.labels.targets import spelling
from baselines.listing import Entry
from baselines.rasters.grid import Grid

_STEMS = ("class", "label", "landcover", "land_cover", "landuse", "land_use", "lulc", "cover")
_USUAL_COLUMNS = (
    [f"{stem}{end}" for stem in _STEMS for end in ("", "_name", "name")],
    [f"{stem}{end}" for stem in _STEMS for end in ("_id", "_code", "id")],
)
_SMALL_POLYGON = 4.0  # In pixels. It may lie between their centres.


def class_column(table: Table, given: str) -> str:
    """The column that is named, or the usual one. Names come before codes."""
    choices = [[spelling(given)]] if given else _USUAL_COLUMNS
    found = next(filter(None, ([c for c in table.columns if c in own] for own in choices)), [])
    if len(found) != 1:
        raise UserError(
            f"Name the classes' column of {table.path} with --label_column. "
            f"It has {', '.join(table.columns) or 'no columns'}."
        )
    return found[0]


def read_table(entry: Entry, settings: ClassLabels) -> tuple[Table, geopandas.GeoDataFrame]:
    """A file's table, and each row's shape and tidy `label`, which is empty where it has none."""
    table = points.read_table(entry, Labels(layer=settings.layer))
    column = class_column(table, settings.label_column)
    labels = table.cells[column].astype(object).map(legend.tidy, na_action="ignore").fillna("")
    if "\N{REPLACEMENT CHARACTER}" in "".join(set(labels)):
        raise UserError(f"The classes in {table.path} are not in UTF-8. Save the file so.")
    fills = set(map(legend.key, settings.label_nodata))
    blank = labels.map(lambda label: legend.is_blank(label) or legend.key(label) in fills)
    shapes = shapely.points(*table.with_positions([])) if table.shapes is None else table.shapes
    placed = np.isfinite(shapely.bounds(shapes)).all(axis=1)
    rows = geopandas.GeoDataFrame(
        {"label": labels.where(~blank.astype(bool), "")},
        geometry=np.where(placed, shapes, np.array(None)),
        crs=points.crs_of(table, settings.label_crs),
    )
    table = dataclasses.replace(table, values=column)
    return table, rows


def read(
    entries: Sequence[Entry], settings: ClassLabels, grid: Grid, tally: Tally
) -> tuple[geopandas.GeoDataFrame, list[str]]:
    """The labelled rows that lie on `grid`, with shapes in its pixels, and a line on each file."""
    parts, uses = [], []
    for entry in entries:
        table, rows = read_table(entry, settings)
        parts.append(
            usable(table, rows, grid, tally).assign(file=entry.shown).reset_index(names="row")
        )
        uses.append(f"  {entry.shown}: labels, from {table.values}")
    return pd.concat(parts, ignore_index=True), uses


def usable(
    table: Table, rows: geopandas.GeoDataFrame, grid: Grid, tally: Tally
) -> geopandas.GeoDataFrame:
    """The rows that have a class and meet `grid`. Their x becomes a column, and their y a row."""
    tally.read += len(rows)
    tally.drop("no position", rows.geometry.isna().sum())
    rows = rows[rows.geometry.notna()]
    tally.drop("no class", (rows["label"] == "").sum())
    rows = rows[rows["label"] != ""]
    if rows.empty:
        raise UserError(f"No row of {table.path} has a position and a class. Check the file.")
    inside = _on_grid(rows, grid)
    tally.drop("off the raster", len(rows) - len(inside))
    return inside


def _on_grid(rows: geopandas.GeoDataFrame, grid: Grid) -> geopandas.GeoDataFrame:
    if grid.crs is None:
        raise UserError("The raster has no CRS, so labels cannot be placed on it. Assign one.")

    def in_pixels(swapped: bool) -> Any:
        def moved(places: np.ndarray) -> np.ndarray:
            x, y = places.T[::-1] if swapped else places.T
            with np.errstate(invalid="ignore"):
                row, column = grid.pixels_of(x, y, rows.crs)
            return np.nan_to_num(np.column_stack([column, row]), nan=-1, posinf=-1, neginf=-1)

        return shapely.make_valid(shapely.transform(rows.geometry.to_numpy(), moved))

    # A pixel holds its upper and left edges only.
    whole = shapely.box(0, 0, np.nextafter(grid.width, 0), np.nextafter(grid.height, 0))
    shapes = in_pixels(swapped=False)
    inside = shapely.intersects(whole, shapes)
    if not inside.any():
        cause = "Check their CRS, and that the raster shows their place."
        if shapely.intersects(whole, in_pixels(swapped=True)).any():
            cause = "Their coordinates are swapped: exchange the columns."
        raise UserError(f"None of the {len(rows):,} labels lies on the raster. {cause}")
    return geopandas.GeoDataFrame(rows.drop(columns="geometry"), geometry=shapes)[inside]


def with_a_pixel(shape: Any) -> Any:
    """A polygon labels the pixels whose centres it holds. One that holds none becomes a point."""
    if not 0 < shape.area < _SMALL_POLYGON:
        return shape
    left, top, right, bottom = np.floor(shape.bounds)
    centres = np.meshgrid(np.arange(left, right + 1) + 0.5, np.arange(top, bottom + 1) + 0.5)
    return shape if shapely.contains_xy(shape, *centres).any() else shape.point_on_surface()


@dataclasses.dataclass(frozen=True)
class Stencil:
    """`shapes` in the pixels of `grid`, each with the code of its class."""

    shapes: np.ndarray
    codes: np.ndarray
    grid: Grid

    @functools.cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def owners(self, part: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Each pixel's shape by its index, or -1, and where shapes of different classes overlap."""
        top, left = part.offset_in(self.grid) or (0, 0)
        near = self._tree.query(shapely.box(left, top, left + part.width, top + part.height))
        near = near[np.lexsort([near, self.codes[near]])]
        place = Affine.translation(left, top)

        def burnt(shapes: np.ndarray, order: np.ndarray) -> np.ndarray:
            owners = np.full(part.shape, -1, np.int32)
            if len(order):
                pairs = zip(shapes, order.tolist(), strict=True)
                rasterio.features.rasterize(pairs, out=owners, transform=place)
            return owners

        shapes = self.shapes[near]
        last, first = burnt(shapes, near), burnt(shapes[::-1], near[::-1])
        return last, (last >= 0) & (self.codes[last] != self.codes[first])

    def read(self, part: Grid) -> np.ndarray:
        """The class of each pixel, or NaN where there is none or there are two."""
        owners, disputed = self.owners(part)
        return np.where((owners >= 0) & ~disputed, self.codes[owners], np.nan).astype(np.float32)
