"""The plots that trained a model. It is drawn towards them wherever a scene includes them."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines.exports import seen
from baselines.ground.scattered import Scattered
from baselines.ground.sites import Site
from baselines.rasters.grid import Grid
from biomass.kriging.conditioning import Observations
from biomass.kriging.moments import Moments

FILE = "plots.npz"
_LONGITUDE_LATITUDE = "EPSG:4326"
_REACH = 512  # Pixels beside a scene within which a plot still belongs to its region.


@dataclasses.dataclass(frozen=True)
class Anchors:
    """A row for each plot, in the model's unit.

    Attributes:
        positions: `[N, 2]`, longitude and latitude, or else the raster's own coordinates.
        hashes: 0 for a plot with a CRS. Otherwise a hash of its bands, by which it is recognised.
        labels: What was measured.
        held_out_mean: The estimate of a model that had not seen the plot.
        held_out_quantiles: `[N, 13]`, likewise.
        moments: What the finished model says there.
    """

    positions: np.ndarray
    hashes: np.ndarray
    labels: np.ndarray
    held_out_mean: np.ndarray
    held_out_quantiles: np.ndarray
    moments: Moments

    @classmethod
    def of(
        cls, plots: Scattered, mean: np.ndarray, quantiles: np.ndarray, moments: Moments
    ) -> "Anchors":
        def position(site: Site, row: int, column: int) -> tuple[float, float]:
            assert site.grid is not None
            return site.grid.coordinates(row + 0.5, column + 0.5, _LONGITUDE_LATITUDE)

        hashes = seen.of_rows(plots.each(lambda site, row, column: site.image[row, column]))
        hashes[plots.each(lambda site, *_: bool(site.grid and site.grid.crs))] = 0
        return cls(plots.each(position), hashes, plots.labels, mean, quantiles, moments)

    @classmethod
    def read(cls, model: Path) -> "Anchors | None":
        if not (path := model / "assets.extra" / FILE).exists():
            return None
        with np.load(path) as stored:
            arrays = dict(stored)
        own = {field.name: arrays.pop(field.name) for field in dataclasses.fields(Moments)}
        return cls(**arrays, moments=Moments(**own))

    def arrays(self) -> dict[str, np.ndarray]:
        own = {name: value for name, value in vars(self).items() if name != "moments"}
        return own | self.moments.arrays()

    def times(self, factor: float) -> "Anchors":
        """In another unit."""
        names = ("labels", "held_out_mean", "held_out_quantiles")
        scaled = {name: getattr(self, name) * factor for name in names}
        return dataclasses.replace(self, moments=self.moments.times(factor), **scaled)

    def on(self, grid: Grid, read: Callable[[Window], np.ndarray]) -> "Placed | None":
        """Those in or near the scene on `grid`, of which `read` supplies any window."""
        x, y = self.positions.T
        with np.errstate(invalid="ignore"):
            places = np.column_stack(grid.pixels_of(x, y, _LONGITUDE_LATITUDE))
        near = ((places > -_REACH) & (places < np.add(grid.shape, _REACH))).all(axis=1)
        rows = np.flatnonzero(near & ((self.hashes == 0) == bool(grid.crs)))
        pixels = np.floor(places[rows]).astype(int)
        if len(rows) and not grid.crs:
            bands = [read(Window(column, row, 1, 1))[0, 0] for row, column in pixels.tolist()]
            same = seen.of_rows(np.array(bands)) == self.hashes[rows]
            rows, pixels = rows[same], pixels[same]
        if not len(rows):
            return None
        moments = self.moments[rows]
        # The model has already used the plots to fit its shape. They now fix only its level.
        level = np.broadcast_to(self.moments.factors.mean(axis=0), moments.factors.shape)
        labels, held_out = self.labels[rows], self.held_out_mean[rows]
        observed = Observations(
            pixels, labels - held_out, dataclasses.replace(moments, factors=level)
        )
        return Placed(observed, places[rows], held_out - moments.mean)


@dataclasses.dataclass(frozen=True)
class Placed:
    """Anchors on a scene. `unlearning` turns the model's estimate into the held-out one."""

    observations: Observations
    places: np.ndarray
    unlearning: np.ndarray
