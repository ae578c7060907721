"""Imagery from any number of files, read window by window on one grid."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from rasterio.windows import Window

from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.rasters import warping
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, overlap, tiles


@dataclasses.dataclass(frozen=True)
class Compositing:
    """How several dates become one image. The defaults are the biomass paper's."""

    percentile: float = 25.0
    months: tuple[int, ...] = (3, 4, 5, 6, 7, 8, 9)
    max_cloud_percent: float = 5.0

    def select(self, layers: list[Layer]) -> list[Layer]:
        """The dates to use. A single date is the user's own choice, and always stays."""
        if len({layer.date for layer in layers}) == 1:
            return layers
        kept = [
            layer
            for layer in layers
            if (not layer.date or int(layer.date[4:6]) in self.months)
            and (layer.cloud_percent or 0) < self.max_cloud_percent
        ]
        if not kept:
            raise UserError(
                f"No date of {layers[0].name} is in months {','.join(map(str, self.months))} with "
                f"under {self.max_cloud_percent:g}% cloud. Give other scenes, or prepare the data "
                "with other --months and --max_cloud_percent."
            )
        return kept


@dataclasses.dataclass(frozen=True)
class ImageryOptions(Options):
    """The flags of every script that reads a user's imagery and writes a result."""

    input: tuple[str, ...] = option((), "Imagery: files or folders, with commas.", required=True)
    bands: tuple[str, ...] = option((), "Names of the input's bands, in the order of the files.")
    overwrite: bool = option(False, "Replace an earlier result.")


def percentile_of_dates(dates: np.ndarray, percentile: float) -> np.ndarray:
    """`np.nanpercentile` over the first axis, which NumPy runs a pixel at a time."""
    ordered = np.sort(dates, axis=0)  # NaN sorts last.
    place = (np.isfinite(dates).sum(axis=0, keepdims=True) - 1).clip(0) * percentile / 100
    below = np.take_along_axis(ordered, np.floor(place).astype(int), axis=0)
    above = np.take_along_axis(ordered, np.ceil(place).astype(int), axis=0)
    return np.asarray((below + (above - below) * (place % 1))[0], np.float32)


def _common_grid(bands: Sequence[Sequence[Layer]]) -> Grid:
    """The finest band's pixels, projected if any are, extended over every file of that band."""

    def preference(dates: Sequence[Layer]) -> tuple[bool, float]:
        grid = dates[0].grid
        return bool(grid.crs and grid.crs.is_geographic), round(
            math.log(grid.pixel_metres() or 1), 1
        )

    finest = min(bands, key=preference)
    grid = finest[0].grid
    if grid.crs is None:
        if len(finest) > 1 and len({layer.path.parent for layer in finest}) == 1:
            raise UserError(
                f"{finest[0].path} and {finest[1].path.name} hold the same band and have no CRS, "
                "so they may be different places. Give --input one site's files."
            )
        return grid
    rows, columns = [], []
    for layer in finest:
        other = layer.grid
        corners = np.meshgrid([0, other.height], [0, other.width])
        corner_rows, corner_columns = grid.pixels_of(*other.coordinates(*corners), other.crs)
        rows += list(corner_rows.flat)
        columns += list(corner_columns.flat)
    top, left = round(min(rows)), round(min(columns))
    union = grid.crop(Window(left, top, round(max(columns)) - left, round(max(rows)) - top))
    if union.height * union.width > 10 * sum(math.prod(layer.grid.shape) for layer in finest) + 1e7:
        raise UserError(f"The files of {finest[0].name} lie far apart. Give one site at a time.")
    return union


@dataclasses.dataclass(frozen=True)
class Scene:
    """Bands in a model's order, each from one layer or a composite of several."""

    bands: tuple[tuple[Layer, ...], ...]
    grid: Grid
    percentile: float

    @classmethod
    def of(cls, bands: Sequence[list[Layer]], compositing: Compositing | None = None) -> "Scene":
        compositing = compositing or Compositing()
        chosen = tuple(tuple(compositing.select(dates)) for dates in bands)
        grid = _common_grid(chosen)
        for dates in chosen:
            if grid.crs and all(d.grid.crs and not grid.footprint(d.grid) for d in dates):
                raise UserError(
                    f"{dates[0].path} does not overlap the other imagery. Give files of one place."
                )
            if grid.crs is None and any(date.grid.shape != grid.shape for date in dates):
                raise UserError(
                    f"{dates[0].path} differs in size from the other imagery, and there is no CRS "
                    "to align them by. Assign the CRS, or put them on one grid."
                )
        return cls(chosen, grid, compositing.percentile)

    def on(self, grid: Grid) -> "Scene":
        return dataclasses.replace(self, grid=grid)

    def read(self, window: Window) -> np.ndarray:
        """Float32 `[H, W, bands]`. A pixel that lacks any band, or lies outside, is NaN in all."""
        image = np.full((window.height, window.width, len(self.bands)), np.nan, np.float32)
        inside, target = overlap(window, self.grid.shape)
        if any(span.stop <= span.start for span in inside):
            return image
        grid = self.grid.crop(Window.from_slices(*inside))
        by_file = collections.defaultdict(list)
        for index, layers in enumerate(self.bands):
            for layer in layers:
                by_file[layer.path].append((index, layer))
        dates = collections.defaultdict(list)
        for entries in by_file.values():
            values = warping.read_onto([layer for _, layer in entries], grid)
            for (index, _), band in zip(entries, values, strict=True):
                dates[index].append(band)
        for index, stack in dates.items():
            several = len(stack) > 1
            band = percentile_of_dates(np.stack(stack), self.percentile) if several else stack[0]
            image[target][..., index] = band
        image[~np.isfinite(image).all(axis=-1)] = np.nan
        return image

    def sample_pixels(self, enough: int = 100_000) -> np.ndarray:
        """Valid pixels, `[N, bands]`, from windows all over the scene. Refuses an empty scene."""
        windows = list(tiles(self.grid.shape, 256))
        found: list[np.ndarray] = []
        for index in np.random.default_rng(0).permutation(len(windows)):
            pixels = self.read(windows[index]).reshape(-1, len(self.bands))
            found.append(pixels[np.isfinite(pixels[:, 0])][::9].copy())
            if sum(map(len, found)) >= enough:
                break
        if not sum(map(len, found)):
            raise UserError(
                f"No pixel of {self.bands[0][0].path} and the other input has all bands valid. "
                "Check that the files overlap and are not all nodata or cloud."
            )
        return np.concatenate(found)

    def identity(self) -> Any:
        """Changes whenever what `read` returns could."""
        paths = sorted({layer.path for dates in self.bands for layer in dates})
        return repr(self), [(path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
