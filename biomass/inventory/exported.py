"""An exported biomass model, as evaluation, mapping and totals use it."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from rasterio.windows import Window

from baselines.cli import Options, option
from baselines.exports.loading import Export
from baselines.labels.targets import Target
from baselines.rasters import bands
from baselines.rasters.grid import grown
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.inputs.survey import Imagery
from biomass.calibration.card import BiomassCard

RESOLUTION_TOLERANCE = 0.2  # Imagery whose pixels differ less from the model's is not resampled.
_NOVELTY_RAMP = 0.05
_MOST_VALUES_IN_A_TILE = 2**26
_LARGEST_USEFUL_TILE, _TILE_STEP = 512, 16
Tile = Callable[..., dict[str, Any]]  # The `tile` signature, or a function like it.


@dataclasses.dataclass(frozen=True)
class Sampling(Options):
    """How a scene is sampled."""

    num_samples: int = option(500, "Samples, over the whole ensemble.", low=1, high=20_000)
    seed: int = option(0, "Seeds the samples.", low=0, high=2**31 - 1)
    tile_size: int = option(
        256, "The largest tile's side. It changes no result.", low=16, high=8192
    )

    @property
    def tile_side(self) -> int:
        """`tile_size`, lowered if that many samples of such a tile would not fit in memory."""
        fitting = math.isqrt(_MOST_VALUES_IN_A_TILE // self.num_samples) // _TILE_STEP * _TILE_STEP
        return min(self.tile_size, _LARGEST_USEFUL_TILE, fitting)


@dataclasses.dataclass(frozen=True)
class Draw:
    """Samples of a window, `[H, W, S]`, sorted by member. They mean nothing where not `valid`.

    `mean` is that of the distribution before novelty widened it. Format version 1 has none.
    """

    samples: np.ndarray
    sample_ids: np.ndarray
    novelty: np.ndarray
    epistemic: np.ndarray
    mean: np.ndarray | None = None

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.novelty)

    @property
    def novel(self) -> np.ndarray:
        return np.asarray(self.novelty > 1)

    def estimate(self) -> np.ndarray:
        """The samples' mean, but not on novel ground, where widening has raised it."""
        sampled = self.samples.mean(axis=-1)
        if self.mean is None:
            return np.asarray(sampled)
        # A step between the two would let a rounding of the imagery show in the map.
        share = np.clip((self.novelty - 1) / _NOVELTY_RAMP, 0, 1)
        return np.asarray(sampled + share * (self.mean - sampled))

    def spreads(self) -> dict[str, np.ndarray]:
        """The standard deviations. The two parts' variances add up to the total.

        The spread of the members' means comes from their distributions. From a hundred samples
        each it would be mostly sampling noise.
        """
        variance = np.empty(self.novelty.shape, np.float32)
        for row, samples in enumerate(self.samples):  # Rows stay in the cache.
            centred = samples - samples.mean(axis=-1, keepdims=True)
            variance[row] = np.einsum("ws,ws->w", centred, centred) / samples.shape[-1]
        between = np.minimum(self.epistemic**2, variance)
        return {
            "stddev": np.sqrt(variance),
            "aleatoric": np.sqrt(variance - between),
            "epistemic": np.sqrt(between),
        }


@dataclasses.dataclass(frozen=True)
class BiomassExport(Export[BiomassCard]):
    card_type: ClassVar = BiomassCard

    @property
    def target(self) -> Target:
        return self.card.target

    def sample_count(self, wanted: int) -> int:
        return wanted if self.card.probabilistic else 1

    def open_scene(self, imagery: Imagery) -> Opened:
        """The user's imagery as the model learnt it."""
        opened = reading.open_scene(imagery, self.bands, self.card.compositing)
        grid = opened.scene.grid.north_up()
        scene = opened.scene.on(grid.at_resolution(self.card.pixel_metres, RESOLUTION_TOLERANCE))
        return Opened(scene, opened.files, bands.compare(self.bands, scene.sample_pixels()))

    def draw(
        self,
        read: Callable[[Window], np.ndarray],
        window: Window,
        count: int,
        seed: int = 0,
        tile: Tile | None = None,
    ) -> Draw:
        """Samples 0 to `count` - 1 of `window`. `read` supplies any window of the scene."""
        margin = self.card.halo
        outer = grown(window, margin)
        image = read(outer)
        if not np.isfinite(image[margin:-margin, margin:-margin, 0]).any():
            nothing = np.full((window.height, window.width), np.nan, np.float32)
            return Draw(
                np.zeros((*nothing.shape, count), np.float32), np.arange(count), nothing, nothing
            )
        outputs = (tile or self.signature("tile"))(
            image=image[None],
            origin=np.array([[outer.row_off, outer.col_off]], np.int32),
            seed=np.array([seed], np.int32),
            sample_ids=np.arange(count, dtype=np.int32)[None],
            margin=np.array([margin], np.int32),
        )
        return Draw(**{key: np.asarray(value)[0] for key, value in outputs.items()})

    def novelty_line(self, share: float, subject: str) -> str:
        """The sentence that every summary leads with."""
        if round(100 * share, 1) == 0:
            return f"None of {subject} is unlike the ground that the model has seen."
        line = (
            f"{share:.1%} of {subject} is unlike the ground that the model has seen. "
            "Estimates there may be far off, and their intervals are widened."
        )
        if self.card.calibration and not self.has_raw_signatures:
            line += " In format version 1 that also raises them: --reexport the run."
        return line
