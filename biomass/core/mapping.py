"""Maps a scene tile by tile."""

import contextlib
import dataclasses
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import export
from baselines.metrics import regression
from baselines.rasters import tiling, writing
from baselines.rasters.grid import tiles
from baselines.rasters.scene import Scene
from biomass.core.model import BiomassModel, SamplingOptions, novelty_line

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
RASTERS = ("mean", "stddev", "quantiles", "aleatoric", "epistemic", "novelty", "samples")


@dataclasses.dataclass(frozen=True)
class _Job:
    model: BiomassModel
    scene: Scene
    count: int
    seed: int
    keep_samples: bool

    def __call__(self, window: Window) -> tiling.Arrays:
        """Each raster's part, as `[bands, H, W]`."""
        draw = self.model.draw(self.scene.read, window, self.count, self.seed)
        maps = {name: value[..., None] for name, value in draw.spreads().items()}
        maps["novelty"] = draw.novelty[..., None]
        rows = [regression.quantiles(np.sort(row), LEVELS) for row in draw.samples]
        maps["quantiles"] = np.stack(rows)
        if self.keep_samples:
            maps["samples"] = draw.samples[..., np.argsort(draw.sample_ids)]
        return {
            name: np.where(draw.valid, np.moveaxis(value, -1, 0), np.float32(np.nan))
            for name, value in maps.items()
        }


def _descriptions(model: BiomassModel, count: int, keep_samples: bool) -> dict[str, list[str]]:
    name = model.target.name
    descriptions = {
        "mean": [f"{name} mean"],
        "novelty": ["novelty (above 1 is outside what the model has seen)"],
    }
    if model.card["probabilistic"]:  # A spread of 0 would claim certainty.
        descriptions |= {
            "stddev": [f"{name} standard deviation"],
            "quantiles": [f"{name} quantile {level}" for level in LEVELS],
            "aleatoric": [f"{name} aleatoric standard deviation"],
            "epistemic": [f"{name} epistemic standard deviation"],
        }
    if keep_samples:
        descriptions["samples"] = [f"{name} sample {index}" for index in range(count)]
    return descriptions


def write_maps(
    model: BiomassModel, scene: Scene, options: SamplingOptions, keep_samples: bool, work: Path
) -> list[str]:
    """Writes the rasters in `work`, and returns the summary's lines."""
    count = options.num_samples if model.card["probabilistic"] else 1
    job = _Job(model, scene, count, options.seed, keep_samples)
    identity = (export.identity(model.path), scene.identity(), count, options.seed, keep_samples)
    windows = list(tiles(scene.grid.shape, options.tile_side))
    mapped, novel, total = 0, 0, 0.0
    with contextlib.ExitStack() as stack:
        rasters = {
            name: stack.enter_context(
                writing.cog(
                    work / f"{name}.tif",
                    scene.grid,
                    bands,
                    "" if name == "novelty" else model.target.unit,
                )
            )
            for name, bands in _descriptions(model, count, keep_samples).items()
        }
        for window, maps in tiling.run_tiles(job, windows, work, identity, options.scheduler):
            for name, raster in rasters.items():
                raster.write(maps[name], window=window)
            mapped += int(np.isfinite(maps["mean"]).sum())
            novel += int(np.sum(maps["novelty"] > 1))
            total += float(np.nansum(maps["mean"], dtype=np.float64))
    height, width = scene.grid.shape
    metres = scene.grid.pixel_metres()
    return [
        novelty_line(novel / mapped, "the map"),
        f"Mapped {mapped / (height * width):.1%} of {width:,} by {height:,} pixels"
        + (f" of {metres:.3g} m" if metres else "")
        + f". Mean {model.target.name}: {total / mapped:.4g} {model.target.unit}".rstrip()
        + ".",
        ""
        if model.card["probabilistic"]
        else "This model has no uncertainty, so there is no spread.",
    ]
