"""Ground with lidar as the truth, on which surveys are drawn many times and totalled."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import geopandas
import numpy as np
import shapely
from rasterio.windows import Window

from baselines.ground.sites import Site
from baselines.labels.parcels import Parcels
from baselines.metrics import regression
from baselines.rasters.grid import Grid, cut, pixels_in, tiles
from baselines.rasters.tiling import Workplace
from baselines.surveys.estimators import Design, plain_mean
from biomass.inventory.estimation import Estimates
from biomass.inventory.planning import Candidates
from biomass.inventory.plots import Plots
from biomass.inventory.settings import Planning, Totalling
from biomass.inventory.sums import Source
from biomass.kriging.moments import Moments

TILE = Totalling.tile_size
_SHOT_SPACING, _TRACK_SLANT = 2, 0.3
_GOOD_SHOTS = 0.25  # Quality filters drop the rest.


class _Remembering(Parcels):
    """The same parcels serve every draw."""

    __hash__ = object.__hash__
    __eq__ = object.__eq__

    @functools.cache  # noqa: B019
    def weights(self, window: Window) -> tuple[np.ndarray, Any]:
        return super().weights(window)


@dataclasses.dataclass(frozen=True)
class Remembered:
    """A source that works out each window once."""

    source: Source
    found: dict[Window, Moments] = dataclasses.field(default_factory=dict)

    def moments(self, window: Window) -> Moments:
        tile = Window(window.col_off // TILE * TILE, window.row_off // TILE * TILE, TILE, TILE)
        if tile not in self.found:
            self.found[tile] = self.source.moments(tile)
        return self.found[tile][(pixels_in(window) - (tile.row_off, tile.col_off)) @ [TILE, 1]]

    def identity(self) -> object:
        return None


def squares(site: Site, side: int) -> geopandas.GeoDataFrame:
    """Those that are wholly labelled."""
    assert site.grid is not None
    counts = regression.block_sums(np.isfinite(site.label).astype(int), side)
    top, left = side * np.argwhere(counts == side**2).T
    shapes = geopandas.GeoSeries(shapely.box(left, top, left + side, top + side), crs=site.grid.crs)
    return geopandas.GeoDataFrame(
        geometry=shapes.affine_transform(site.grid.transform.to_shapely())
    )


@dataclasses.dataclass(frozen=True)
class Forest:
    """`lidar` is `[H, W, dates]`. With two dates, the truth is the second less the first."""

    grid: Grid
    lidar: np.ndarray
    parcels: Parcels

    @classmethod
    def of(
        cls, grid: Grid, lidar: Sequence[np.ndarray], stands: geopandas.GeoDataFrame
    ) -> "Forest":
        return cls(grid, np.stack(lidar, axis=-1), _Remembering.place(stands, grid, None))

    @functools.cached_property
    def truth(self) -> np.ndarray:
        """The tonnes of each stand, and last of the project."""
        plane = np.nan_to_num(np.diff(self.lidar, prepend=0)[..., -1])
        found = np.zeros(len(self.parcels.hectares))
        for window in tiles(self.grid.shape, TILE):
            owners, weights = self.parcels.weights(window)
            found[owners] += weights @ cut(plane, window).ravel()
        return found

    def plots(self, places: np.ndarray, design: Design | None) -> Plots:
        values = self.lidar[*np.floor(places).astype(int).T].astype(float)
        return Plots(np.arange(len(places)), places, values, np.ones(len(places), bool), design)

    def random(self, count: int, rng: np.random.Generator) -> Plots:
        return self.plots(self.parcels.random_places(count, rng), Design.of(np.ones(count)))

    def tracks(self, count: int, rng: np.random.Generator) -> Plots:
        """About `count` shots, on parallel lines, each line being a cluster."""
        height, width = self.grid.shape
        rows = np.arange(0, height, _SHOT_SPACING) + 0.5
        lines = round(
            count * height * width / (self.parcels.project_pixels * len(rows) * _GOOD_SHOTS)
        )
        columns = (rng.random((lines, 1)) * width + _TRACK_SLANT * rows) % width
        places = np.column_stack([np.tile(rows, lines), columns.ravel()])
        inside, numbers = self.parcels.hold(places), np.repeat(np.arange(lines), len(rows))
        inside &= rng.random(len(inside)) < _GOOD_SHOTS
        return self.plots(places[inside], Design.of(np.ones(inside.sum()), None, numbers[inside]))

    def planned(self, source: Source, count: int, draws: int) -> Iterator[Plots]:
        for seed in range(draws):
            settings = Planning(seed=seed, num_plots=count)
            candidates = Candidates.draw(source, self.parcels, settings, Workplace())
            sample = candidates.sample(count, np.random.default_rng([seed, 1]))
            design = Design.of(1 / sample.probabilities, sample.strata)
            yield self.plots(candidates.places[sample.chosen], design)

    def plain_half_width(self, count: int) -> float:
        """Of the plain mean of simple random plots, in tonnes, on average over draws."""
        rng = np.random.default_rng(0)
        values = np.diff(self.random(count * 500, rng).values, prepend=0)[:, -1].reshape(500, count)
        design = Design.of(np.ones(count))
        half = np.mean([plain_mean(design, own).half_width(0.9) for own in values])
        return float(half * self.parcels.hectares[-1])

    def covered(self, found: Estimates) -> np.ndarray:
        return np.asarray((found.bounds[:, 0] <= self.truth) & (self.truth <= found.bounds[:, 1]))
