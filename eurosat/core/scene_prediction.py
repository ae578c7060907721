"""Maps a scene with overlapping windows. Each cell takes the class of the window around it."""

import contextlib
import dataclasses
import math
from pathlib import Path
from typing import Any

import numpy as np
from affine import Affine
from rasterio.windows import Window

from baselines import export, outputs
from baselines.errors import UserError
from baselines.rasters import tiling, writing
from baselines.rasters.grid import Grid, tiles
from baselines.rasters.scene import Scene
from eurosat.core import inputs, scene_preview
from eurosat.core.chip_files import CHIP_SIZE
from eurosat.core.model import LandUseModel
from eurosat.core.scene_preview import NODATA, UNKNOWN

_TILE_PIXELS = 1024
_MOST_MISSING_IN_WINDOW = 0.5


@dataclasses.dataclass(frozen=True)
class _Job:
    model: LandUseModel
    scene: Scene
    stride: int
    convert: bool

    def _starts(self, first: int, count: int, limit: int) -> np.ndarray:
        """Where the windows of cells begin. At the scene's edge they move inwards."""
        centred = np.arange(first, first + count) * self.stride - (CHIP_SIZE - self.stride) // 2
        return np.asarray(centred.clip(0, limit - CHIP_SIZE))

    def __call__(self, cells: Window) -> tiling.Arrays:
        grid, stride = self.scene.grid, self.stride
        tops = self._starts(cells.row_off, cells.height, grid.height)
        lefts = self._starts(cells.col_off, cells.width, grid.width)
        top, left = int(tops[0]), int(lefts[0])
        span = Window(left, top, int(lefts[-1]) - left + CHIP_SIZE, int(tops[-1]) - top + CHIP_SIZE)
        image = self.scene.read(span)
        image = inputs.as_picture(image) if self.convert else image
        valid = np.isfinite(image[..., 0])
        shape = (cells.height, cells.width)
        valid_share, windows = np.zeros(shape), {}
        for row, column in np.ndindex(shape):
            y, x = tops[row] - top, lefts[column] - left
            window = np.s_[y : y + CHIP_SIZE, x : x + CHIP_SIZE]
            y, x = (cells.row_off + row) * stride - top, (cells.col_off + column) * stride - left
            own = valid[y : y + stride, x : x + stride]
            valid_share[row, column] = own.sum() / stride**2
            if own.mean() >= 0.5 and 1 - valid[window].mean() <= _MOST_MISSING_IN_WINDOW:
                windows[row, column] = window
        maps = {
            "classes": np.full(shape, NODATA, np.uint8),
            "confidence": np.full(shape, np.nan, np.float32),
            "ood_score": np.full(shape, np.nan, np.float32),
        }
        if windows:
            result = self.model.predict(inputs.fill_gaps(image[w]) for w in windows.values())
            places = tuple(np.transpose(list(windows)))
            best = result["probabilities"].argmax(axis=1) + 1
            maps["classes"][places] = np.where(result["is_ood"], UNKNOWN, best)
            maps["confidence"][places] = result["confidence"]
            maps["ood_score"][places] = result["ood_score"]
        return maps | {"valid_share": valid_share}


def _at_model_resolution(model: LandUseModel, scene: Scene) -> tuple[Scene, str]:
    metres, note = model.card["chip_metres"], ""
    grid = scene.grid.north_up()
    if metres and grid.crs:
        native, wanted = grid.pixel_metres() or 0, metres / CHIP_SIZE
        if native > 8 * metres / model.card["chip_pixels"]:
            raise UserError(
                f"The scene's pixels are {native:,.0f} m, too coarse for a model of "
                f"{metres / model.card['chip_pixels']:.3g} m pixels. Use finer imagery."
            )
        grid = grid.at_resolution(wanted)
    else:
        note = "The scene or the chips have no CRS, so their pixels are taken to be the same size."
        if model.card["chip_pixels"] != CHIP_SIZE:
            if grid.crs is None:
                raise UserError(
                    f"This model's chips were {model.card['chip_pixels']} pixels a side, so the "
                    "scene must be resampled, which needs a CRS. Assign one."
                )
            grid = grid.scaled(*[model.card["chip_pixels"] / CHIP_SIZE] * 2)
    if min(grid.shape) < CHIP_SIZE:
        raise UserError(
            f"At the model's resolution the scene is {grid.width} by {grid.height} pixels, smaller "
            f"than one {CHIP_SIZE}-pixel window. Give a larger scene."
        )
    return scene.on(grid), note


def _write_areas(path: Path, names: dict[int, str], counts: np.ndarray, areas: np.ndarray) -> None:
    import pandas as pd

    codes = list(names)
    table = pd.DataFrame({"code": codes, "class": names.values(), "cells": counts[codes]})
    table["area_ha"] = areas[codes] / 1e4
    table["share"] = table["cells"] / max(1, table["cells"].sum())
    outputs.write_csv(path, table)


def map_scene(
    model: LandUseModel, scene: Scene, stride: int, scheduler: str, work: Path
) -> list[str]:
    """Writes the three rasters, `areas.csv` and `preview.png` in `work`. Returns the summary."""
    layers = [dates[0] for dates in scene.bands]
    pixels, convert = scene.sample_pixels(), inputs.needs_conversion(model.bands, layers)
    warning = inputs.check_ranges(model.bands, layers, pixels)
    if convert:
        inputs.refuse_picture_as_reflectance(inputs.as_picture(pixels))
    scene, note = _at_model_resolution(model, scene)
    job = _Job(model, scene, stride, convert)
    shape = (math.ceil(side / stride) for side in scene.grid.shape)
    grid = Grid(scene.grid.crs, scene.grid.transform @ Affine.scale(stride), *shape)
    names = {**dict(enumerate(model.classes, start=1)), UNKNOWN: "unknown"}
    metres = scene.grid.pixel_metres()
    unit = "m" if metres else "pixels"
    resolution = (
        f"Cells are {stride * (metres or 1):,.0f} {unit} a side, and "
        f"each is judged from the window of {CHIP_SIZE * (metres or 1):,.0f} {unit} around it."
    )
    tags = {"RESOLUTION": resolution, **{f"CLASS_{code}": name for code, name in names.items()}}
    counts, areas = np.zeros(256, int), np.zeros(256) if metres else np.full(256, np.nan)
    identity = (export.identity(model.path), scene.identity(), stride)
    with contextlib.ExitStack() as stack:
        rasters: dict[str, Any] = {
            name: stack.enter_context(writing.cog(work / f"{name}.tif", grid, [name]))
            for name in ("confidence", "ood_score")
        }
        rasters["classes"] = stack.enter_context(
            writing.cog(
                work / "classes.tif", grid, ["class"], dtype="uint8", nodata=NODATA, tags=tags
            )
        )
        rasters["classes"].write_colormap(1, scene_preview.colours(model.classes))
        windows = list(tiles(grid.shape, _TILE_PIXELS // stride))
        for cells, maps in tiling.run_tiles(job, windows, work, identity, scheduler):
            for name, raster in rasters.items():
                raster.write(maps[name], 1, window=cells)
            codes = maps["classes"].ravel()
            counts += np.bincount(codes, minlength=256)
            if metres:
                ground = grid.crop(cells).pixel_areas() * maps["valid_share"]
                areas += np.bincount(codes, ground.ravel(), minlength=256)
    _write_areas(work / "areas.csv", names, counts, areas)
    scene_preview.write_category_names(work / "classes.tif.aux.xml", names)
    scene_preview.draw(work, scene, names, counts)
    mapped = counts.sum() - counts[NODATA]
    shares = f"{counts[UNKNOWN] / max(1, mapped):.1%} of the {mapped:,} mapped cells are unknown"
    return [warning, note, f"{shares}; {counts[NODATA]:,} cells have no data.", resolution]
