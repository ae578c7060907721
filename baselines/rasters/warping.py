"""Reads bands onto another grid: masked first, then resampled."""

from collections.abc import Callable, Sequence

import numpy as np
import rasterio.warp
from rasterio.enums import Resampling
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters import files
from baselines.rasters.acquisition import Mask
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, grown, overlap, tiles
from baselines.rasters.products.common import is_optical

_MAX_SOURCE_PIXELS = 2048**2
_NO_CODE = 0.5
Flagged = Callable[[Grid], np.ndarray]


def _warp(values: np.ndarray, source: Grid, target: Grid, method: Resampling) -> np.ndarray:
    result = np.full((len(values), *target.shape), np.nan, np.float32)
    rasterio.warp.reproject(
        values,
        result,
        src_transform=source.transform,
        src_crs=source.crs,
        dst_transform=target.transform,
        dst_crs=target.crs,
        init_dest_nodata=False,
        resampling=method,
        XSCALE=1,  # Otherwise GDAL sizes its kernel anew for every window.
        YSCALE=1,
    )
    return result


def _flagged_by(mask: Mask, grid: Grid) -> np.ndarray:
    layer = mask.layer
    whole = layer.grid.beside(grid)
    window = whole.footprint(grid)
    if window is None:
        return np.ones(grid.shape, bool)
    with files.opened(layer.uri, layer.path) as dataset:  # Unmasked: a flag of 0 may be "nodata".
        ruled_out = mask.flags.rule_out(dataset.read([layer.index], window=window))
    source = whole.crop(window)
    if source.shape == grid.shape and grid.offset_in(source) == (0, 0):
        return np.asarray(ruled_out[0])
    _require_crs(layer, grid)
    finer = ruled_out.size > 1.5 * grid.height * grid.width
    method = Resampling.max if finer else Resampling.nearest
    return np.asarray(_warp(ruled_out.astype(np.float32), source, grid, method)[0] != 0)


def flagged(masks: Sequence[Mask], grid: Grid) -> np.ndarray:
    """Where any quality band rules out pixels of `grid`. Flags are never interpolated."""
    return np.asarray(np.any([_flagged_by(mask, grid) for mask in masks], axis=0))


def _require_crs(layer: Layer, grid: Grid) -> None:
    if layer.grid.crs is None or grid.crs is None:
        raise UserError(
            f"{layer.path} is not on the same pixels as the other input, and without a CRS on "
            "both they cannot be aligned. Assign the CRS, or put them on one grid."
        )


def _read_native(layers: Sequence[Layer], window: Window, flagged: Flagged | None) -> np.ndarray:
    """A window in the file's own pixels. It may run over the edge."""
    grid = layers[0].grid
    result = np.full((len(layers), window.height, window.width), np.nan, np.float32)
    inside, target = overlap(window, grid.shape)
    if all(span.stop > span.start for span in inside):
        window = Window.from_slices(*inside)
        values = files.read_window(layers, window)
        if len(layers) >= 3 and all(is_optical(x) and x.data_type != "uint8" for x in layers):
            values[:, ~values.any(axis=0)] = np.nan  # Nothing on Earth is black in every band.
        if flagged:
            values[:, flagged(grid.crop(window))] = np.nan
        result[:, *target] = values
    return result


def read_classes_onto(layer: Layer, target: Grid) -> np.ndarray:
    """Codes on `target`: the commonest of finer pixels, or else the one at each centre."""
    source = layer.grid.beside(target)
    if target.offset_in(source) or not (source.crs and target.crs):
        return np.asarray(read_onto([layer], target)[0])
    result = np.full(target.shape, np.nan, np.float32)
    if (window := source.footprint(target)) is None:
        return result
    if window.height * window.width > _MAX_SOURCE_PIXELS and max(target.shape) > 1:
        for part in tiles(target.shape, (max(target.shape) + 1) // 2):
            result[part.toslices()] = read_classes_onto(layer, target.crop(part))
        return result
    ratio = (target.pixel_metres() or 1) / (source.crop(window).pixel_metres() or 1)
    window = grown(window, 2 + min(int(ratio), 256))
    # No data competes as a class does, so that one stray pixel cannot label a large one.
    codes = np.nan_to_num(_read_native([layer], window, None), nan=_NO_CODE)
    method = Resampling.mode if ratio > 1.5 else Resampling.nearest
    result = _warp(codes, source.crop(window), target, method)[0]
    return np.where(result == _NO_CODE, np.nan, result)


def read_onto(
    layers: Sequence[Layer], target: Grid, min_cover: float = 0.5, flagged: Flagged | None = None
) -> np.ndarray:
    """Bands of one file on `target`, as float32 `[bands, H, W]`.

    Finer pixels are averaged by area and coarser ones interpolated, radar as power. A pixel with
    less than `min_cover` of valid ground is NaN. `flagged` tells which pixels of a grid are masked.
    """
    source = layers[0].grid.beside(target)
    if offset := target.offset_in(source):
        return _read_native(
            layers, Window(offset[1], offset[0], target.width, target.height), flagged
        )
    _require_crs(layers[0], target)
    result = np.full((len(layers), *target.shape), np.nan, np.float32)
    window = source.footprint(target)
    if window is None:
        return result
    if window.height * window.width > _MAX_SOURCE_PIXELS and max(target.shape) > 1:
        for part in tiles(target.shape, (max(target.shape) + 1) // 2):
            result[:, *part.toslices()] = read_onto(layers, target.crop(part), min_cover, flagged)
        return result
    # The margin holds the interpolation's neighbours, and all of a target pixel on the edge.
    ratio = (target.pixel_metres() or 1) / (source.crop(window).pixel_metres() or 1)
    window = grown(window, 2 + min(int(ratio), 256))
    values = _read_native(layers, window, flagged)
    decibels = [layer.decibels for layer in layers]
    values[decibels] = 10 ** (values[decibels] / 10)
    valid = np.isfinite(values)
    stack = np.concatenate([np.where(valid, values, 0), valid], dtype=np.float32)
    method = Resampling.average if ratio > 0.9 else Resampling.bilinear
    sums, cover = np.split(_warp(stack, source.crop(window), target, method), 2)
    np.divide(sums, cover, out=result, where=cover >= min_cover - 1e-4)
    result[decibels] = 10 * np.log10(result[decibels])
    return result
