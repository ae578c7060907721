"""Maps a scene tile by tile."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from baselines.metrics import regression
from baselines.rasters import tiling
from baselines.rasters.grid import tiles
from baselines.rasters.scene import Scene
from baselines.rasters.tiling import Arrays, Workplace
from baselines.rasters.writing import Layout
from biomass.inventory.exported import BiomassExport, Sampling

if TYPE_CHECKING:
    from biomass.kriging.conditioning import Pull

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
RASTERS = ("mean", "stddev", "quantiles", "aleatoric", "epistemic", "novelty", "samples")


def layouts(model: BiomassExport, sampling: Sampling, keep_samples: bool) -> dict[str, Layout]:
    """The maps that `model` gives."""
    kinds = {"mean": ["mean"]}
    if model.card.probabilistic:  # A spread of 0 would claim certainty.
        kinds |= {
            "stddev": ["standard deviation"],
            "quantiles": [f"quantile {level}" for level in LEVELS],
            "aleatoric": ["aleatoric standard deviation"],
            "epistemic": ["epistemic standard deviation"],
        }
    if keep_samples:
        kinds["samples"] = [f"sample {i}" for i in range(model.sample_count(sampling.num_samples))]
    name, unit = model.target.name, model.target.unit
    found = {key: Layout([f"{name} {kind}" for kind in own], unit) for key, own in kinds.items()}
    return found | {"novelty": Layout(["novelty (above 1 is outside what the model has seen)"])}


@dataclasses.dataclass(frozen=True)
class _Job:
    model: BiomassExport
    scene: Scene
    count: int
    seed: int
    keep_samples: bool
    pull: "Pull | None"

    def __call__(self, window: Window) -> Arrays:
        """Each raster's part, as `[bands, H, W]`."""
        draw = self.model.draw(self.scene.read, window, self.count, self.seed, pull=self.pull)
        planes = {"mean": draw.mean, "novelty": draw.novelty, **draw.spreads()}
        maps = {name: value[..., None] for name, value in planes.items()}
        rows = [regression.quantiles(np.sort(row), LEVELS) for row in draw.samples]
        maps["quantiles"] = np.stack(rows)
        if self.keep_samples:
            maps["samples"] = draw.samples[..., np.argsort(draw.sample_ids)]
        return {
            name: np.where(draw.valid, np.moveaxis(value, -1, 0), np.float32(np.nan))
            for name, value in maps.items()
        }


@dataclasses.dataclass
class Mapper:
    """Yields the maps' tiles, and counts `mapped` and `novel` pixels and their `total`."""

    model: BiomassExport
    scene: Scene
    sampling: Sampling
    keep_samples: bool = False
    mapped: int = 0
    novel: int = 0
    total: float = 0.0

    def tiles(self, place: Workplace) -> Iterator[tuple[Window, Arrays]]:
        settings = (
            self.model.sample_count(self.sampling.num_samples),
            self.sampling.seed,
            self.keep_samples,
        )
        job = _Job(
            self.model, self.scene, *settings, self.model.pull(self.scene.grid, self.scene.read)
        )
        windows = list(tiles(self.scene.grid.shape, self.sampling.tile_side))
        parts = tiling.run_tiles(
            job, windows, lambda: (self.model.identity(), self.scene.identity(), settings), place
        )
        for window, maps in parts:
            self.mapped += int(np.isfinite(maps["mean"]).sum())
            self.novel += int(np.sum(maps["novelty"] > 1))
            self.total += float(np.nansum(maps["mean"], dtype=np.float64))
            yield window, maps
