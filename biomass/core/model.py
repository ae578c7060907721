"""An exported biomass model, as evaluation, mapping and totals use it."""

import dataclasses
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from baselines import export
from baselines.cli import option
from baselines.rasters import bands, naming
from baselines.rasters.bands import Band
from baselines.rasters.grid import grown
from baselines.rasters.scene import Compositing, Scene
from baselines.rasters.tiling import MappingOptions
from biomass.core.labels import Target

_MOST_VALUES_IN_A_TILE = 2**26


@dataclasses.dataclass(frozen=True)
class SamplingOptions(MappingOptions):
    """The flags of the scripts that sample a scene."""

    num_samples: int = option(500, "Samples, over the whole ensemble.", low=1, high=20_000)
    seed: int = option(0, "Seeds the samples.", low=0, high=2**31 - 1)
    tile_size: int = option(
        256, "The largest tile's side. It changes no result.", low=16, high=8192
    )

    @property
    def tile_side(self) -> int:
        """`tile_size`, lowered if that many samples of such a tile would not fit in memory."""
        return min(
            self.tile_size, 512, math.isqrt(_MOST_VALUES_IN_A_TILE // self.num_samples) // 16 * 16
        )


@dataclasses.dataclass(frozen=True)
class Draw:
    """Samples of a window, `[H, W, S]`, sorted by member. They mean nothing where not `valid`."""

    samples: np.ndarray
    sample_ids: np.ndarray
    novelty: np.ndarray
    epistemic: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.novelty)

    def spreads(self) -> dict[str, np.ndarray]:
        """The mean and standard deviations. The two parts' variances add up to the total.

        The spread of the members' means comes from their distributions. From a hundred samples
        each it would be mostly sampling noise.
        """
        mean, variance = np.empty((2, *self.novelty.shape), np.float32)
        for row, samples in enumerate(self.samples):  # Rows stay in the cache.
            mean[row] = samples.mean(axis=-1)
            centred = samples - mean[row, :, None]
            variance[row] = np.einsum("ws,ws->w", centred, centred) / samples.shape[-1]
        between = np.minimum(self.epistemic**2, variance)
        return {
            "mean": mean,
            "stddev": np.sqrt(variance),
            "aleatoric": np.sqrt(variance - between),
            "epistemic": np.sqrt(between),
        }


@dataclasses.dataclass(frozen=True)
class BiomassModel:
    path: Path
    card: dict[str, Any]

    @classmethod
    def open(cls, model_dir: str | Path) -> "BiomassModel":
        path = export.locate(model_dir)
        return cls(path, export.read_card(path, "biomass"))

    @property
    def bands(self) -> list[Band]:
        return bands.from_card(self.card)

    @property
    def target(self) -> Target:
        return Target(**self.card["target"])

    def open_scene(self, options: MappingOptions) -> tuple[Scene, str]:
        """The user's imagery as the model learnt it, and a warning if it is shifted as a whole."""
        layers = naming.match(naming.discover(options.input, options.bands), self.bands)
        scene = Scene.of(layers, Compositing(**self.card["compositing"]))
        scene = scene.on(
            scene.grid.north_up().at_resolution(self.card["pixel_metres"], tolerance=0.2)
        )
        return scene, bands.compare(self.bands, scene.sample_pixels())

    def draw(
        self,
        read: Callable[[Window], np.ndarray],
        window: Window,
        count: int,
        seed: int = 0,
        raw: bool = False,
    ) -> Draw:
        """Samples 0 to `count` - 1 of `window`. `read` supplies any window of the scene."""
        margin = self.card["halo"]
        outer = grown(window, margin)
        image = read(outer)
        if not np.isfinite(image[margin:-margin, margin:-margin, 0]).any():
            nothing = np.full((window.height, window.width), np.nan, np.float32)
            return Draw(
                np.zeros((*nothing.shape, count), np.float32), np.arange(count), nothing, nothing
            )
        outputs = export.signature(self.path, "raw_tile" if raw else "tile")(
            image=image[None],
            origin=np.array([[outer.row_off, outer.col_off]], np.int32),
            seed=np.array([seed], np.int32),
            sample_ids=np.arange(count, dtype=np.int32)[None],
            margin=np.array([margin], np.int32),
        )
        return Draw(**{key: value[0] for key, value in outputs.items()})


def novelty_line(share: float, subject: str) -> str:
    """The sentence that every summary leads with."""
    if share < 0.0005:
        return f"None of {subject} is unlike the ground that the model has seen."
    return (
        f"{share:.1%} of {subject} is unlike the ground that the model has seen. "
        "Estimates there may be far off, and their intervals are widened."
    )
