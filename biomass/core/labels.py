"""Reads label rasters, whose nodata tags cannot be trusted."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from baselines.errors import UserError
from baselines.rasters import files, warping
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, tiles

LABEL_NODATA_HELP = "Label values that mean no measurement, or 'none' to say that zeros are real."
_USUAL_FILLS = (255, 999, 9999, 32767, 65535, 99999, 2**31 - 1, 2**32 - 1)
_MOST_VALUES_KEPT = 2_000_000


@dataclasses.dataclass(frozen=True)
class Target:
    name: str
    unit: str

    @property
    def tonnes_per_hectare(self) -> float | None:
        """What one unit is in t/ha of dry biomass, or None if this is not known to be biomass."""
        unit = "".join(self.unit.lower().split()).replace("ha-1", "/ha").replace("²", "2")
        factor = {"t/ha": 1.0, "mg/ha": 1.0, "tonnes/ha": 1.0, "kg/m2": 10.0, "kg/ha": 1e-3}.get(
            unit
        )
        # Carbon, soil and crop yield come in the same units.
        other = any(word in self.name.lower() for word in ("carbon", "co2", "soil", "yield"))
        return None if other else factor


def parse_nodata(given: Sequence[str]) -> tuple[float, ...]:
    try:
        return tuple(float(value) for value in given if value.lower() != "none")
    except ValueError as error:
        raise UserError(
            f"--label_nodata takes numbers or 'none', not {','.join(given)}."
        ) from error


def undeclared_fills(values: np.ndarray, subject: object) -> tuple[float, ...]:
    """The negative fill among measured `values`, if any. Refuses what may or may not be fill."""
    highest = values.max(initial=0)
    ordinary = values[(values >= 0) & (values < highest)]
    if highest in np.array(_USUAL_FILLS, np.float32) and ordinary.size:
        apart = highest > 1.5 * ordinary.max()
        piled = np.sum(values == highest) > 20 * max(1, np.sum(values == ordinary.max()))
        if apart or piled:
            raise UserError(
                f"{subject} holds {highest:.0f}, which looks like fill. Pass "
                f"--label_nodata={highest:.0f} if so, or --label_nodata=none if it is measured."
            )
    # Height models dip just under zero. Those values become 0.
    slack = min(1.0, 0.02 * ordinary.max(initial=0))
    negative = np.unique(values[values <= -max(slack, 1e-6)])
    if len(negative) > 1:
        raise UserError(
            f"{subject} holds negative labels, from {negative[0]:g} to {negative[-1]:g}. List the "
            "fill values in --label_nodata, or pass --label_nodata=none to count them as 0."
        )
    return tuple(negative.tolist())


def refuse_ambiguous_zeros(zero_share: float, subject: object) -> None:
    if zero_share > 0.5:
        raise UserError(
            f"{zero_share:.0%} of the labels in {subject} are 0. Pass --label_nodata=0 if that "
            "means no measurement, or --label_nodata=none if they are real zeros."
        )


@dataclasses.dataclass(frozen=True)
class LabelRaster:
    """A label file with its true fill values. `count` and `zeros` are over its own pixels."""

    layer: Layer
    count: int
    zeros: int
    sparse: bool

    @classmethod
    def open(cls, path: Path, label_nodata: Sequence[str]) -> "LabelRaster":
        layers = files.read_layers(path)
        if len(layers) != 1:
            raise UserError(
                f"{path} has {len(layers)} bands. Save the labels as a one-band raster."
            )
        layer = dataclasses.replace(layers[0], fills=parse_nodata(label_nodata))
        if not label_nodata:
            stored = (
                dataclasses.replace(layer, scale=1.0, offset=0.0) if not layer.offset else layer
            )
            layer = dataclasses.replace(layer, fills=undeclared_fills(_values(stored), path))
        count = zeros = neighbours = 0
        for window in tiles(layer.grid.shape, 2048):
            values = files.read_window([layer], window)[0]
            valid = np.isfinite(values)
            count, zeros = count + int(valid.sum()), zeros + int(np.sum(values == 0))
            neighbours += int(np.sum(valid[1:, 1:] & valid[:-1, 1:] & valid[1:, :-1]))
        return cls(layer, count, zeros, sparse=neighbours < count / 2)

    def read(self, grid: Grid) -> np.ndarray:
        """Area means on `grid`. A dense raster must cover half of a pixel to label it."""
        ratio = (self.layer.grid.pixel_metres() or 1) / (grid.pixel_metres() or 1)
        cover = 0.25 * min(1, ratio**2) if self.sparse else 0.5
        return np.asarray(np.maximum(warping.read_onto([self.layer], grid, cover)[0], 0))


def check_zeros(
    rasters: Sequence[LabelRaster], label_nodata: Sequence[str], subject: object
) -> None:
    if not label_nodata:
        count = sum(raster.count for raster in rasters)
        refuse_ambiguous_zeros(sum(raster.zeros for raster in rasters) / max(1, count), subject)


def _values(layer: Layer) -> np.ndarray:
    """The valid values, thinned if there are very many, but with each window's extremes."""
    step = layer.grid.height * layer.grid.width // _MOST_VALUES_KEPT + 1
    kept = [np.empty(0, np.float32)]
    for window in tiles(layer.grid.shape, 2048):
        values = files.read_window([layer], window)
        if (values := values[np.isfinite(values)]).size:
            kept += [values[::step].copy(), np.array([values.min(), values.max()])]
    return np.concatenate(kept)
