"""Reads label rasters, whose nodata tags cannot be trusted."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from baselines.errors import UserError
from baselines.labels import targets
from baselines.labels.gaps import Nodata
from baselines.labels.settings import Labels
from baselines.labels.targets import Target
from baselines.listing import Entry
from baselines.rasters import files, warping
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, tiles

_MOST_VALUES_KEPT = 2_000_000
_TILE = 2048


def choose_band(entry: Entry, column: str) -> Layer:
    layers = files.read_layers(entry)
    if len(layers) == 1 and not column.isdigit():
        return layers[0]
    for number, layer in enumerate(layers, start=1):
        if column and column.lower() in (str(number), layer.name.lower()):
            return layer
    listed = ", ".join(f"{n} ({layer.name or 'unnamed'})" for n, layer in enumerate(layers, 1))
    raise UserError(f"{entry.path} has the bands {listed}. Choose one with --label_column.")


def windows(layer: Layer) -> Iterator[np.ndarray]:
    return (files.read_window([layer], window)[0] for window in tiles(layer.grid.shape, _TILE))


def _values(layer: Layer) -> np.ndarray:
    """The valid values, thinned if there are very many, but with each window's extremes."""
    kept, step = [np.empty(0, np.float32)], 1
    for values in windows(layer):
        if (values := values[np.isfinite(values)]).size:
            kept += [
                values[::step].copy(),
                np.array([values.min(), values.max()])[: 2 * (step > 1)],
            ]
        if sum(map(len, kept)) > _MOST_VALUES_KEPT:
            whole, step = np.concatenate(kept), 2 * step
            kept = [whole[::2], np.array([whole.min(), whole.max()])]
    return np.concatenate(kept)


@dataclasses.dataclass(frozen=True)
class LabelRaster:
    """A label file with its true fill values. The counts are of its own pixels.

    Attributes:
        layer: Decodes the labels in the target's unit.
        count: Labelled pixels.
        zeros: Those that hold 0.
        filled: Pixels that hold a fill which the header does not declare.
        sparse: Whether labelled pixels mostly stand alone.
    """

    layer: Layer
    count: int
    zeros: int
    filled: int
    sparse: bool

    @classmethod
    def open(cls, layer: Layer, nodata: Nodata) -> "LabelRaster":
        declared, least = layer, 0.0 if nodata.negative else -np.inf
        layer = layer.but(nodata=nodata.values)
        # Fills are stored numbers. With an offset, though, only decoded values tell what is under
        # 0.
        found = nodata.find(_values(layer if layer.offset else layer.but(scale=1.0)), layer.path)
        stored = (np.array(found) - layer.offset) / (layer.scale if layer.offset else 1)
        stored = stored.round() if layer.offset else stored
        layer = layer.but(nodata=(*nodata.values, *stored.tolist()), least=least)
        count = zeros = neighbours = 0
        for values in windows(layer):
            valid = np.isfinite(values)
            count, zeros = count + int(valid.sum()), zeros + int(np.sum(values == 0))
            neighbours += int(np.sum(valid[1:, 1:] & valid[:-1, 1:] & valid[1:, :-1]))
        undeclared = layer.nodata or nodata.negative
        every = sum(int(np.isfinite(v).sum()) for v in windows(declared)) if undeclared else count
        return cls(layer, count, zeros, every - count, sparse=neighbours < count / 2)

    def read(self, grid: Grid) -> np.ndarray:
        """Area means on `grid`. A dense raster must cover half of a pixel to label it."""
        ratio = (self.layer.grid.pixel_metres() or 1) / (grid.pixel_metres() or 1)
        cover = 0.25 * min(1, ratio**2) if self.sparse else 0.5
        return np.asarray(np.maximum(warping.read_onto([self.layer], grid, cover)[0], 0))

    def use(self, target: Target) -> str:
        """A line on how the file was read."""
        layer = self.layer
        fills = " and ".join(f"{fill:g}" for fill in layer.nodata) or "all under 0"
        converted = targets.factor(layer.unit, target.unit, layer.path) != 1
        return (
            f"  {layer.entry.shown}: labels"
            + f", converted from {layer.unit}" * converted
            + f"; {fills} is read as nodata ({self.filled:,} pixels)" * bool(self.filled)
        )


def count_outside(layer: Layer, grid: Grid) -> int:
    """How many of a raster's labelled pixels have their centres off `grid`."""
    own, outside = layer.grid, 0
    if not (own.crs and grid.crs):
        return 0
    for window in tiles(own.shape, _TILE // 4):
        part = own.crop(window)
        left, top, right, bottom = grid.bounds_of(part)
        if not (min(left, top) >= 0 and right <= grid.width and bottom <= grid.height):
            rows, columns = np.nonzero(np.isfinite(files.read_window([layer], window)[0]))
            places = grid.pixels_of(*part.coordinates(rows + 0.5, columns + 0.5), own.crs)
            outside += int(np.sum(~grid.holds(*places)))
    return outside


def _title(layer: Layer, named_by_user: bool) -> str:
    """What the file says that it holds. Its name counts only if nothing else tells."""
    stem = layer.path.stem
    says_biomass = any(word in stem.lower() for word in ("agb", "biomass"))
    return f"{layer.name or ('' if named_by_user or says_biomass else stem)} {layer.unit}"


def open_all(
    entries: Sequence[Entry], settings: Labels, usual_unit: str = ""
) -> tuple[list[LabelRaster], Target]:
    """The label rasters in one unit, and what they measure. `usual_unit` is a last resort."""
    layers, nodata = (
        [choose_band(e, settings.label_column) for e in entries],
        Nodata.parse(settings.label_nodata),
    )
    unit = targets.common_unit({str(each.path): each.unit for each in layers}, settings.target_unit)
    unit = unit or usual_unit
    titles = [_title(layer, bool(settings.target_name)) for layer in layers]
    target = targets.target_of(settings.target_name, unit, titles)
    factors = [targets.factor(layer.unit, unit, layer.path) for layer in layers]
    rasters = [LabelRaster.open(layer, nodata) for layer in layers]
    count = sum(raster.count for raster in rasters)
    nodata.check_zeros(sum(raster.zeros for raster in rasters) / max(1, count), layers[0].path)
    return [
        dataclasses.replace(raster, layer=raster.layer.times(factor, raster.layer.unit))
        for raster, factor in zip(rasters, factors, strict=True)
    ], target
