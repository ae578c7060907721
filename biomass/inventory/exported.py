"""An exported biomass model, as evaluation, mapping and totals use it."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from rasterio.windows import Window

from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.exports.loading import Export
from baselines.labels.targets import Target
from baselines.metrics import regression
from baselines.rasters import bands
from baselines.rasters.grid import Grid, grown, pixels_in
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.inputs.survey import Imagery
from biomass.calibration.card import BiomassCard
from biomass.kriging.moments import LEVELS, PRIOR_SHARES, Moments

if TYPE_CHECKING:  # SciPy's solvers would slow --help.
    from biomass.kriging.anchors import Anchors
    from biomass.kriging.conditioning import Pull

RESOLUTION_TOLERANCE = 0.2  # Imagery whose pixels differ less from the model's is not resampled.
_MOST_VALUES_IN_A_TILE = 2**26
LARGEST_USEFUL_TILE, _TILE_STEP = 512, 16
Tile = Callable[..., dict[str, Any]]  # The `tile` signature, or a function like it.
Read = Callable[[Window], np.ndarray]  # Supplies any window of a scene.


@dataclasses.dataclass(frozen=True)
class Tiling(Options):
    seed: int = option(0, "Seeds all that is drawn at random.", low=0, high=2**31 - 1)
    tile_size: int = option(
        256, "The largest tile's side. It changes no result.", low=16, high=8192
    )


@dataclasses.dataclass(frozen=True)
class Sampling(Tiling):
    """How a scene is sampled."""

    num_samples: int = option(500, "Samples, over the whole ensemble.", low=1, high=20_000)

    @property
    def tile_side(self) -> int:
        """`tile_size`, lowered if that many samples of such a tile would not fit in memory."""
        fitting = math.isqrt(_MOST_VALUES_IN_A_TILE // self.num_samples) // _TILE_STEP * _TILE_STEP
        return min(self.tile_size, LARGEST_USEFUL_TILE, fitting)


@dataclasses.dataclass(frozen=True)
class Draw:
    """Samples of a window, `[H, W, S]`, sorted by member. They mean nothing where not `valid`.

    `mean` is that of the distribution before novelty widened it.
    """

    samples: np.ndarray
    sample_ids: np.ndarray
    novelty: np.ndarray
    epistemic: np.ndarray
    mean: np.ndarray

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.novelty)

    @property
    def novel(self) -> np.ndarray:
        return np.asarray(self.novelty > 1)

    def moments(self) -> Moments:
        """For an export that does not state them. How far errors reach is the prior's guess."""
        ordered = np.sort(self.samples.reshape(self.mean.size, -1))
        return Moments(
            np.where(self.valid, self.mean, np.nan).ravel(),
            ordered.std(axis=1)[:, None] * np.sqrt(PRIOR_SHARES),
            np.zeros((len(ordered), 0), np.float32),
            regression.quantiles(ordered, LEVELS.tolist()),
            self.novelty.ravel(),
        )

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

    def check_is_biomass(self) -> None:
        if self.target.tonnes_per_hectare is None:
            raise UserError(
                f"This model maps {self.target.name} in {self.target.unit or 'unknown units'}, not "
                "biomass, so it gives no carbon. For biomass labels, train with --target_unit=t/ha."
            )

    @property
    def tonnes_per_hectare(self) -> float:
        """What one of the model's units is."""
        self.check_is_biomass()
        return self.target.tonnes_per_hectare or 0

    @property
    def checked_side(self) -> int:
        return self.card.calibration.checked_side if self.card.calibration else 0

    def sample_count(self, wanted: int) -> int:
        return wanted if self.card.probabilistic else 1

    def open_scene(self, imagery: Imagery) -> Opened:
        """The user's imagery as the model learnt it."""
        opened = reading.open_scene(imagery, self.bands, self.card.compositing)
        grid = opened.scene.grid.north_up()
        scene = opened.scene.on(grid.at_resolution(self.card.pixel_metres, RESOLUTION_TOLERANCE))
        return Opened(scene, opened.files, bands.compare(self.bands, scene.sample_pixels()))

    @functools.cached_property
    def anchors(self) -> "Anchors | None":
        from biomass.kriging.anchors import Anchors

        return Anchors.read(self.path)

    def pull(self, grid: Grid | None, read: Read) -> "Pull | None":
        """Towards the plots that trained the model, if any lie in the scene on `grid`."""
        from biomass.kriging.conditioning import Kriging

        plots = self.anchors.on(grid, read) if self.anchors and grid else None
        return Kriging.of(plots.observations).pull() if plots and self.card.probabilistic else None

    def moments(self, read: Read, window: Window) -> Moments:
        """Of each pixel of `window`, row by row, without any `pull`."""
        if not self.has_raw_signatures:
            return self.draw(read, window, self.sample_count(Sampling.num_samples)).moments()
        outer = grown(window, self.card.halo)
        planes = self.signature("moments")(
            image=read(outer),
            origin=np.array([outer.row_off, outer.col_off], np.int32),
            margin=np.int32(self.card.halo),
        )
        return Moments.of_planes(planes)

    def draw(
        self,
        read: Read,
        window: Window,
        count: int,
        seed: int = 0,
        tile: Tile | None = None,
        pull: "Pull | None" = None,
    ) -> Draw:
        """Samples 0 to `count` - 1 of `window`."""
        margin, shape = self.card.halo, (window.height, window.width)
        outer = grown(window, margin)
        image = read(outer)
        if not np.isfinite(image[margin:-margin, margin:-margin, 0]).any():
            nothing = np.full(shape, np.nan, np.float32)
            return Draw(np.zeros((*shape, count), np.float32), np.arange(count), *[nothing] * 3)
        outputs = (tile or self.signature("tile"))(
            image=image[None],
            origin=np.array([[outer.row_off, outer.col_off]], np.int32),
            seed=np.array([seed], np.int32),
            sample_ids=np.arange(count, dtype=np.int32)[None],
            margin=np.array([margin], np.int32),
        )
        planes = {key: np.asarray(value)[0] for key, value in outputs.items()}
        if "mean" not in planes:  # Format version 1.
            planes["mean"] = planes["samples"].mean(axis=-1)
        if pull:
            shift = pull.at(pixels_in(window), self.moments(lambda _: image, window)).reshape(shape)
            planes["mean"] = np.maximum(planes["mean"] + np.float32(shift), 0)
            planes["samples"] = np.maximum(planes["samples"] + np.float32(shift[..., None]), 0)
        return Draw(**planes)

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
