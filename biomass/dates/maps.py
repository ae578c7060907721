"""Maps change tile by tile."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import scipy.special
from rasterio.windows import Window

from baselines.rasters import tiling
from baselines.rasters.grid import pixels_in, tiles
from baselines.rasters.tiling import Arrays, Workplace
from baselines.rasters.writing import Layout
from baselines.training.run_folder import fingerprint
from biomass.dates.difference import Difference
from biomass.inventory.exported import LARGEST_USEFUL_TILE, BiomassExport
from biomass.kriging.conditioning import Pull

RASTERS = ("change", "change_lower", "change_upper", "loss_probability")


def layouts(model: BiomassExport, interval: float) -> dict[str, Layout]:
    """The maps that `model` gives."""
    ends = (f"{end} bound of the {100 * interval:g}% interval" for end in ("lower", "upper"))
    found = [Layout([f"change in biomass, {kind}"], "t/ha") for kind in ("mean", *ends)]
    found.append(Layout(["probability of loss"]))
    return dict(zip(RASTERS, found if model.card.probabilistic else found[:1], strict=False))


@dataclasses.dataclass(frozen=True)
class _Job:
    difference: Difference
    pull: Pull | None
    interval: float

    def __call__(self, window: Window) -> Arrays:
        moments = self.difference.moments(window)
        mean, stddev, valid = moments.mean.copy(), np.sqrt(moments.variance), moments.valid
        if self.pull:
            mean[valid] += self.pull.at(pixels_in(window)[valid], moments[valid])
        half = stddev * scipy.special.ndtri((1 + self.interval) / 2)
        loss = scipy.special.ndtr(-mean / stddev)
        planes = np.array([mean, mean - half, mean + half, loss], np.float32)
        return dict(zip(RASTERS, planes.reshape(-1, 1, window.height, window.width), strict=True))


def tiles_of(
    difference: Difference, pull: Pull | None, interval: float, tile_size: int, place: Workplace
) -> Iterator[tuple[Window, Arrays]]:
    """Each raster's part, as `[1, H, W]`. `pull` is towards the plots."""

    def identity() -> object:
        return difference.identity(), interval, pull and fingerprint([pull.expected.common])

    windows = tiles(difference.pair.before.grid.shape, min(tile_size, LARGEST_USEFUL_TILE))
    return tiling.run_tiles(_Job(difference, pull, interval), list(windows), identity, place)
