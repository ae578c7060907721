"""Totals from whole sampled maps: every sample is summed over every parcel."""

import dataclasses

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.labels.parcels import Parcels
from baselines.rasters import tiling
from baselines.rasters.grid import tiles
from baselines.rasters.tiling import Arrays, Workplace
from biomass.inventory import sums
from biomass.inventory.exported import Sampling
from biomass.inventory.sums import Stock

_MOST_SUMS = 250_000_000
_PIXELS_AT_A_TIME = 4096


@dataclasses.dataclass(frozen=True)
class _Job:
    stock: Stock
    parcels: Parcels
    count: int
    seed: int

    def __call__(self, window: Window) -> Arrays:
        owners, weights = self.parcels.weights(window)
        draw = self.stock.model.draw(self.stock.scene.read, window, self.count, self.seed)
        weights = weights.multiply(draw.valid.ravel()).tocsr()
        samples = draw.samples.reshape(-1, self.count)
        drawn = np.zeros((len(owners), self.count))
        for start in range(0, len(samples), _PIXELS_AT_A_TIME):  # In float64, with no copy of all.
            part = slice(start, start + _PIXELS_AT_A_TIME)
            drawn += weights[:, part] @ samples[part]
        planes = weights @ sums.planes_of(draw.mean.ravel(), draw.novelty.ravel())
        return {
            "owners": owners,
            "sums": np.hstack([planes, drawn[:, np.argsort(draw.sample_ids)]]),
        }


def gather(
    stock: Stock, parcels: Parcels, sampling: Sampling, place: Workplace
) -> tuple[np.ndarray, np.ndarray]:
    """The first columns of `Sums.planes`, and each area's tonnes in each sample."""
    count = stock.model.sample_count(sampling.num_samples)
    if len(parcels.hectares) * count > _MOST_SUMS:
        raise UserError(
            f"Parcels times samples may be at most {_MOST_SUMS:,}. Lower --num_samples."
        )
    windows = [w for w in tiles(parcels.grid.shape, sampling.tile_side) if len(parcels.touching(w))]
    job = _Job(stock, parcels, count, sampling.seed)
    found = np.zeros((len(parcels.hectares), sums.FIRST_QUANTILE + count))
    for _, part in tiling.run_tiles(
        job, windows, lambda: (stock.identity(), parcels.identity(), count, sampling.seed), place
    ):
        found[part["owners"]] += part["sums"]
    found[:, sums.ESTIMATE :] *= stock.model.tonnes_per_hectare
    return found[:, : sums.FIRST_QUANTILE], found[:, sums.FIRST_QUANTILE :]
