"""A finished map of classes, ours or anyone's."""

import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.labels import class_rasters, legend
from baselines.labels.legend import UNKNOWN_NAME, Legend
from baselines.labels.settings import CLASS_NAMES_HELP
from baselines.listing import Entry
from baselines.rasters import files
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, tiles

_TILE = 1024
_SQUARE_METRES = 1e4


@dataclasses.dataclass(frozen=True)
class MapOptions(Options):
    map: str = option("", "A raster of classes, or predict.py's folder.", required=True, path=True)
    map_nodata: tuple[str, ...] = option(
        (), "The map's values that mean no data, if its header lacks them, or none."
    )
    class_names: tuple[str, ...] = option((), CLASS_NAMES_HELP)


@dataclasses.dataclass(frozen=True)
class ClassMap:
    """`names` has every class by its code, and `pixels` counts those that occur."""

    layer: Layer
    names: Legend
    pixels: dict[int, int]

    @classmethod
    def open(cls, options: MapOptions) -> "ClassMap":
        path = Path(options.map)
        path = path / "classes.tif" if path.is_dir() else path
        if not path.exists():
            raise UserError(f"There is no map at {path}. Check the path.")
        entry = Entry.of(path)
        if len(files.read_layers(entry)) > 1:
            raise UserError(f"{path} has several bands. Give a map with one band of class codes.")
        given = legend.parse_names(options.class_names)
        layer, counts, names = class_rasters.open_layer(
            entry, "", options.map_nodata, given, "--map_nodata"
        )
        if layer.grid.crs is None:
            raise UserError(f"{path} has no CRS, so it has no hectares or positions. Assign one.")
        if not counts:
            raise UserError(f"{path} is all nodata. Check its nodata value, and --map_nodata.")
        codes = sorted((counts.keys() | names.keys()) - set(layer.nodata))
        return cls(layer, {c: names.get(c, str(c)) for c in codes}, dict(sorted(counts.items())))

    @property
    def grid(self) -> Grid:
        return self.layer.grid

    @property
    def unknown(self) -> int | None:
        """The code of what the model had not seen, if the map has one."""
        return next((code for code, name in self.names.items() if name == UNKNOWN_NAME), None)

    def tiles(self) -> Iterator[tuple[Window, np.ndarray]]:
        """The codes, with NaN for no data."""
        for window in tiles(self.grid.shape, _TILE):
            yield window, files.read_window([self.layer], window)[0]

    @functools.cached_property
    def hectares(self) -> dict[int, float]:
        """The true ground area of each code that occurs."""
        codes, sums = np.array(list(self.pixels)), np.zeros(len(self.pixels))
        for window, values in self.tiles():
            valid = np.isfinite(values)
            areas = self.grid.crop(window).pixel_areas()[valid]
            sums += np.bincount(np.searchsorted(codes, values[valid]), areas, len(codes))
        return dict(zip(self.pixels, (sums / _SQUARE_METRES).tolist(), strict=True))

    def pick(self, ranks: dict[int, np.ndarray]) -> np.ndarray:
        """Rows and columns of the pixels with these `ranks` within their codes, in that order."""
        found = {code: np.zeros((len(own), 2), int) for code, own in ranks.items()}
        passed = dict.fromkeys(ranks, 0)
        for window, values in self.tiles():
            for code, own in ranks.items():
                places = np.argwhere(values == code) + np.array([window.row_off, window.col_off])
                here = (own >= passed[code]) & (own < passed[code] + len(places))
                found[code][here] = places[own[here] - passed[code]]
                passed[code] += len(places)
        return np.concatenate(list(found.values()))


def values_at(layers: list[Layer], places: np.ndarray) -> np.ndarray:
    """`[N, bands]` of one file, at rows and columns. Only tiles that hold a place are read."""
    found = np.full((len(places), len(layers)), np.nan, np.float32)
    keys = np.unique(places // _TILE, axis=0, return_inverse=True)[1].ravel()
    for rows in np.split(np.argsort(keys), np.cumsum(np.bincount(keys))[:-1]):
        corner, end = places[rows].min(axis=0), places[rows].max(axis=0) + 1
        window = Window.from_slices(*np.column_stack([corner, end]).tolist())
        found[rows] = files.read_window(layers, window)[:, *(places[rows] - corner).T].T
    return found
