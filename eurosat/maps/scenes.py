"""Maps a scene with overlapping windows. Each cell takes the class of the window around it."""

import dataclasses
import functools
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from affine import Affine
from rasterio.windows import Window

from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.labels.class_rasters import name_tags
from baselines.labels.legend import UNKNOWN_NAME
from baselines.rasters import tiling
from baselines.rasters.compositing import Compositing
from baselines.rasters.grid import Grid, tiles
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.scene import Scene
from baselines.rasters.tiling import Arrays, Workplace
from baselines.rasters.writing import Layout
from eurosat.chips import inputs
from eurosat.chips.files import CHIP_SIZE
from eurosat.maps import pixels, preview
from eurosat.maps.exported import LandUseExport
from eurosat.maps.preview import NODATA, UNKNOWN

if TYPE_CHECKING:
    import pandas as pd

MOST_MISSING_IN_WINDOW = 0.5
_TILE_PIXELS = 1024
_MOST_COARSENESS = 8  # Of a scene's pixels against the training chips'.
_CODES = 256
_MOST_THREADS = 4  # Each holds a tile, and more would wait for the writer.


@dataclasses.dataclass(frozen=True)
class Striding(Options):
    stride: int | None = option(
        None, "Pixels between a chip model's windows. Default: 32.", low=4, high=CHIP_SIZE
    )

    def stride_for(self, model: LandUseExport) -> int:
        if model.card.pixels and self.stride:
            raise UserError("--stride has no effect on a pixel model. Drop it.")
        return 1 if model.card.pixels else self.stride or CHIP_SIZE // 2


@dataclasses.dataclass(frozen=True)
class _Job:
    model: LandUseExport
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
            if own.mean() >= 0.5 and 1 - valid[window].mean() <= MOST_MISSING_IN_WINDOW:
                windows[row, column] = window
        maps = {
            "classes": np.full(shape, NODATA, np.uint8),
            "probabilities": np.full((len(self.model.classes), *shape), np.nan, np.float32),
            "confidence": np.full(shape, np.nan, np.float32),
            "ood_score": np.full(shape, np.nan, np.float32),
        }
        if windows:
            result = self.model.outputs(inputs.fill_gaps(image[w]) for w in windows.values())
            places = tuple(np.transpose(list(windows)))
            best = result["probabilities"].argmax(axis=1) + 1
            maps["classes"][places] = np.where(result["is_ood"], UNKNOWN, best)
            maps["probabilities"][:, *places] = result["probabilities"].T
            maps["confidence"][places] = result["confidence"]
            maps["ood_score"][places] = result["ood_score"]
        return maps | {"valid_share": valid_share}


def _at_model_resolution(model: LandUseExport, scene: Scene) -> tuple[Scene, str]:
    metres, note = model.card.chip_metres, ""
    grid = scene.grid.north_up()
    if metres and grid.crs:
        native, wanted = grid.pixel_metres() or 0, metres / CHIP_SIZE
        if native > _MOST_COARSENESS * metres / model.card.chip_pixels:
            raise UserError(
                f"The scene's pixels are {native:,.0f} m, too coarse for a model of "
                f"{metres / model.card.chip_pixels:.3g} m pixels. Use finer imagery."
            )
        grid = grid.at_resolution(wanted)
    else:
        note = "The scene or the chips have no CRS, so their pixels are taken to be the same size."
        if model.card.chip_pixels != CHIP_SIZE:
            if grid.crs is None:
                raise UserError(
                    f"This model's chips were {model.card.chip_pixels} pixels a side, so the "
                    "scene must be resampled, which needs a CRS. Assign one."
                )
            grid = grid.scaled(*[model.card.chip_pixels / CHIP_SIZE] * 2)
    if min(grid.shape) < CHIP_SIZE:
        raise UserError(
            f"At the model's resolution the scene is {grid.width} by {grid.height} pixels, smaller "
            f"than one {CHIP_SIZE}-pixel window. Give a larger scene."
        )
    return scene.on(grid), note


def open_scene(model: LandUseExport, imagery: Imagery) -> Opened:
    """The user's imagery at the model's resolution. Refuses it in other units."""
    if model.card.pixels:
        return pixels.open_scene(model, imagery)
    opened = reading.open_scene(imagery, model.bands, Compositing())
    layers, sample = opened.scene.layers, opened.scene.sample_pixels()
    warning = inputs.check_ranges(model.bands, layers, sample)
    if inputs.needs_conversion(model.bands, layers):
        inputs.refuse_picture_as_reflectance(inputs.as_picture(sample))
    scene, note = _at_model_resolution(model, opened.scene)
    return Opened(scene, [*filter(None, [note]), *opened.files], warning)


@dataclasses.dataclass
class Mapper:
    """Yields the maps' tiles, and meanwhile adds up each code's `cells` and `square_metres`."""

    model: LandUseExport
    scene: Scene
    stride: int
    cells: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(_CODES, int))
    square_metres: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(_CODES))

    @functools.cached_property
    def grid(self) -> Grid:
        """The cells'."""
        fine = self.scene.grid
        shape = (math.ceil(side / self.stride) for side in fine.shape)
        return Grid(fine.crs, fine.transform @ Affine.scale(self.stride), *shape)

    @property
    def names(self) -> dict[int, str]:
        return {
            **dict(zip(self.model.card.codes, self.model.classes, strict=True)),
            UNKNOWN: UNKNOWN_NAME,
        }

    @property
    def resolution(self) -> str:
        metres = self.scene.grid.pixel_metres()
        if self.model.card.pixels:
            return f"Each {f'{metres:.3g} m ' if metres else ''}pixel has its own class."
        size, unit = (metres, "m") if metres else (1, "pixels")
        return (
            f"Cells are {self.stride * size:,.0f} {unit} a side, and "
            f"each is judged from the window of {CHIP_SIZE * size:,.0f} {unit} around it."
        )

    def layouts(self) -> dict[str, Layout]:
        tags = {"RESOLUTION": self.resolution, **name_tags(self.names)}
        colours = preview.colours(self.model.card.codes, self.model.classes)
        threshold = {"OOD_THRESHOLD": repr(self.model.calibration.ood_threshold)}
        return {
            "classes": Layout(["class"], dtype="uint8", nodata=NODATA, tags=tags, colours=colours),
            "probabilities": Layout(self.model.classes),
            "confidence": Layout(["confidence"]),
            "ood_score": Layout(["ood_score"], tags=threshold),
        }

    def tiles(self, place: Workplace) -> Iterator[tuple[Window, Arrays]]:
        model, scene = self.model, self.scene
        job: tiling.TileJob = pixels.Job(model, scene)
        if not model.card.pixels:
            job = _Job(
                model, scene, self.stride, inputs.needs_conversion(model.bands, scene.layers)
            )
        windows = list(tiles(self.grid.shape, _TILE_PIXELS // self.stride))
        threads = min(os.process_cpu_count() or 1, _MOST_THREADS) if model.card.pixels else 1
        parts = tiling.run_tiles(
            job, windows, lambda: (model.identity(), scene.identity(), self.stride), place, threads
        )
        for window, maps in parts:
            codes = maps["classes"].ravel()
            self.cells += np.bincount(codes, minlength=_CODES)
            if self.grid.crs:
                ground = self.grid.crop(window).pixel_areas() * maps.get("valid_share", 1)
                self.square_metres += np.bincount(codes, ground.ravel(), minlength=_CODES)
            yield window, maps

    def areas(self) -> "pd.DataFrame":
        """The columns of `areas.csv`. Shares are of the hectares, or without a CRS of the cells."""
        import pandas as pd

        codes = list(self.names)
        table = pd.DataFrame(
            {"code": codes, "class": self.names.values(), "cells": self.cells[codes]}
        )
        table["area_ha"] = self.square_metres[codes] / 1e4 if self.grid.crs else np.nan
        size = table["area_ha" if self.grid.crs else "cells"]
        return table.assign(share=size / (size.sum() or 1))
