"""Imagery from any number of acquisitions, read window by window on one grid."""

import collections
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters import files, warping
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.bands import Band
from baselines.rasters.compositing import Compositing, filled_from_nearest, percentile_of_dates
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, overlap, tiles

# A mosaic may be this many times as large as its tiles together, or have this many empty pixels.
_MOST_SPREAD, _MOST_EMPTY_PIXELS = 10, 1e7
_DAY = len("2021-07-09")


def _common_grid(bands: Sequence[Sequence[Layer]]) -> Grid:
    """The finest band's pixels, projected if any are, extended over every file of that band."""

    def preference(layer: Layer) -> tuple[bool, float]:
        geographic = bool(layer.grid.crs and layer.grid.crs.is_geographic)
        return geographic, round(math.log(layer.grid.pixel_metres() or 1), 1)

    finest = min(bands, key=lambda layers: min(map(preference, layers)))
    grid = min(finest, key=preference).grid
    if grid.crs is None:
        return grid
    bounds = np.array([grid.bounds_of(layer.grid) for layer in finest if layer.grid.crs])
    area = np.prod(bounds[:, 2:] - bounds[:, :2], axis=1).sum()
    size = bounds[:, 2:].max(axis=0) - bounds[:, :2].min(axis=0)
    if not np.prod(size) <= _MOST_SPREAD * area + _MOST_EMPTY_PIXELS:
        raise UserError(f"The files of {finest[0].name} lie far apart. Give one site at a time.")
    left, top = map(round, bounds[:, :2].min(axis=0))
    right, bottom = map(round, bounds[:, 2:].max(axis=0))
    return grid.crop(Window(left, top, right - left, bottom - top))


def _read(
    acquisition: Acquisition, layers: Sequence[Layer], grid: Grid
) -> Iterator[tuple[str, np.ndarray]]:
    """Each of an acquisition's `layers` on `grid`, masked."""
    flagged = functools.cache(functools.partial(warping.flagged, acquisition.masks))
    for stack in files.by_file(layers):
        values = warping.read_onto(stack, grid, flagged=flagged if acquisition.masks else None)
        yield from zip((layer.name for layer in stack), values, strict=True)


@dataclasses.dataclass(frozen=True)
class Scene:
    """A model's bands, in its order. The acquisitions' layers bear the bands' `names`.

    `dates` lists, for each band whose dates are kept apart, their places among the bands.
    """

    names: tuple[str, ...]
    acquisitions: tuple[Acquisition, ...]
    grid: Grid
    compositing: Compositing
    dates: tuple[tuple[int, ...], ...] = ()

    @classmethod
    def of(
        cls,
        bands: Sequence[Band],
        acquisitions: Sequence[Acquisition],
        compositing: Compositing = Compositing(),  # noqa: B008  (It is frozen.)
    ) -> "Scene":
        layers = [layer for acquisition in acquisitions for layer in acquisition.layers]
        by_band = [[layer for layer in layers if layer.name == band.name] for band in bands]
        grid = _common_grid(by_band)
        for own in by_band:
            if grid.crs and not any(grid.meets(layer.grid) for layer in own):
                raise UserError(
                    f"{own[0].path} does not overlap the other imagery. Give files of one place."
                )
            if grid.crs is None and any(layer.grid.shape != grid.shape for layer in own):
                raise UserError(
                    f"{own[0].path} differs in size from the other imagery, and there is no CRS "
                    "to align them by. Assign the CRS, or put them on one grid."
                )
        names = tuple(band.name for band in bands)
        dates = tuple(
            tuple(index for index, band in enumerate(bands) if band.undated_name == name)
            for name in dict.fromkeys(band.undated_name for band in bands if band.date)
        )
        return cls(names, tuple(acquisitions), grid, compositing.at(grid.latitude()), dates)

    def on(self, grid: Grid) -> "Scene":
        return dataclasses.replace(self, grid=grid)

    @property
    def layers(self) -> list[Layer]:
        """One layer for each band."""
        found = {layer.name: layer for each in self.acquisitions[::-1] for layer in each.layers}
        return [found[name] for name in self.names]

    def _composite(
        self, acquisitions: Sequence[Acquisition], names: Sequence[str], grid: Grid
    ) -> dict[str, np.ndarray]:
        """The percentile over dates. Tiles of one day are a mosaic first, and so count once."""
        days: dict[str, dict[object, np.ndarray]] = collections.defaultdict(dict)
        for acquisition in acquisitions:
            date = acquisition.date.text
            day = date if len(date) == _DAY else acquisition
            layers = [layer for layer in acquisition.layers if layer.name in names]
            for name, values in _read(acquisition, layers, grid):
                if day in days[name]:
                    np.copyto(days[name][day], values, where=np.isnan(days[name][day]))
                elif not np.isnan(values).all():
                    days[name][day] = values
        return {
            name: percentile_of_dates(np.stack(list(stack.values())), self.compositing.percentile)
            for name, stack in days.items()
            if stack
        }

    def _read_bands(self, grid: Grid) -> np.ndarray:
        """`[bands, H, W]`. Dates out of season, or of cloudy scenes, only fill what others lack."""
        bands = np.full((len(self.names), *grid.shape), np.nan, np.float32)
        planes, rank = dict(zip(self.names, bands, strict=True)), self.compositing.rank
        lacking = list(self.names)
        for _, group in itertools.groupby(sorted(self.acquisitions, key=rank), key=rank):
            for name, values in self._composite(list(group), lacking, grid).items():
                np.copyto(planes[name], values, where=np.isnan(planes[name]))
            lacking = [name for name in lacking if np.isnan(planes[name]).any()]
        for own in map(list, self.dates):
            bands[own] = filled_from_nearest(bands[own])
        return bands

    def read(self, window: Window) -> np.ndarray:
        """Float32 `[H, W, bands]`. A pixel that lacks any band, or lies outside, is NaN in all."""
        image = np.full((window.height, window.width, len(self.names)), np.nan, np.float32)
        inside, target = overlap(window, self.grid.shape)
        if all(span.stop > span.start for span in inside):
            bands = self._read_bands(self.grid.crop(Window.from_slices(*inside)))
            bands[:, ~np.isfinite(bands).all(axis=0)] = np.nan
            image[target] = np.moveaxis(bands, 0, -1)
        return image

    def sample_pixels(self, enough: int = 100_000) -> np.ndarray:
        """Valid pixels, `[N, bands]`, from windows all over the scene. Refuses an empty scene."""
        windows = list(tiles(self.grid.shape, 256))
        found: list[np.ndarray] = []
        for index in np.random.default_rng(0).permutation(len(windows)):
            pixels = self.read(windows[index]).reshape(-1, len(self.names))
            found.append(pixels[np.isfinite(pixels[:, 0])][::9].copy())
            if sum(map(len, found)) >= enough:
                break
        if not sum(map(len, found)):
            raise self._why_empty()
        return np.concatenate(found)

    def _why_empty(self) -> UserError:
        def present(scene: Scene) -> np.ndarray:
            parts = (scene._read_bands(self.grid.crop(w)) for w in tiles(self.grid.shape, 1024))
            return np.asarray(
                np.any([np.isfinite(part).any(axis=(1, 2)) for part in parts], axis=0)
            )

        masked = present(self)
        if masked.all():
            return UserError(
                f"No pixel has all bands: {self.layers[0].path} and the other input have their "
                "data in different places. Give files of one place, with the same bands."
            )
        index = int(np.argmin(masked))
        bare = tuple(acquisition.but(masks=()) for acquisition in self.acquisitions)
        if present(dataclasses.replace(self, acquisitions=bare))[index]:
            mask = next(mask for each in self.acquisitions for mask in each.masks)
            return UserError(
                f"{mask.layer.name} in {mask.layer.path} masks all of the imagery as cloud, snow "
                "or fill. Add a clearer date."
            )
        return UserError(
            f"Band {self.names[index]} of {self.layers[index].path} is all nodata here. Check its "
            "nodata value, or leave it out."
        )

    def _stamps(self) -> list[dict[str, object]]:
        layers = [layer for each in self.acquisitions for layer in each.layers]
        layers += [mask.layer for each in self.acquisitions for mask in each.masks]
        return [files.stamps(stack[0]) for stack in files.by_file(layers)]

    def files(self) -> list[Path]:
        """All on disk that `read` touches."""
        return sorted(filter(Path.is_file, {Path(name) for own in self._stamps() for name in own}))

    def identity(self) -> Any:
        """Changes whenever what `read` returns could."""
        read = [
            (each.date, each.cloud_cover, each.layers, each.masks) for each in self.acquisitions
        ]
        return self.names, self.grid, self.compositing, read, self._stamps()
