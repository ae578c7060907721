"""Places field plots: a probability sample that is denser where the map is unsure."""

import dataclasses
from collections.abc import Sequence

import geopandas
import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.labels.parcels import Parcels
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.tiling import Workplace
from baselines.surveys import columns, drawing
from baselines.surveys.estimators import Estimate
from biomass.dates import fitting
from biomass.dates.pair import Pair
from biomass.inventory import sums
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import FEWEST_PLOTS, MOST_PLANNED_PLOTS, Planning
from biomass.inventory.sums import Source, Stock

COLUMNS = ("plot", columns.STRATUM, columns.CLUSTER, columns.PROBABILITY)
_FEWEST_CANDIDATES, _CANDIDATES_A_PLOT = 20_000, 40
# Where the map is sure and wrong, one plot would stand for too much ground. So this share of the
# plots is spread evenly.
_EVEN_SHARE = 0.15


@dataclasses.dataclass(frozen=True)
class Plan:
    """The `plots`, and the project's tonnes as the map has them, with the variance to expect.

    That variance is 0 if the model has no uncertainty.
    """

    plots: geopandas.GeoDataFrame
    expected: Estimate


@dataclasses.dataclass(frozen=True)
class Candidates:
    """Random `places` in a project, with the map's `means` and `variances`, in t/ha."""

    places: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    hectares: float

    @classmethod
    def draw(
        cls, source: Source, parcels: Parcels, settings: Planning, place: Workplace
    ) -> "Candidates":
        count = max(
            _FEWEST_CANDIDATES, _CANDIDATES_A_PLOT * (settings.num_plots or MOST_PLANNED_PLOTS)
        )
        places = parcels.random_places(count, np.random.default_rng([settings.seed, 0]))
        pixels = np.floor(places).astype(int)
        found = sums.gather(source, parcels, pixels, pixels[:0], settings.tile_size, place)
        if not (valid := found.probes.valid).any():
            raise UserError("No parcel lies on mapped ground. Check their CRS, and the imagery.")
        means, variances = found.guides[valid].T
        unknown = means.mean(), means.var() + variances.mean() if variances.any() else 0
        means, variances = np.where(valid[:, None], found.guides, unknown).T
        return cls(places, means, variances, parcels.hectares[-1])

    @property
    def sizes(self) -> np.ndarray:
        """With mean 1. Probabilities in proportion to the error's size give the least variance."""
        stddevs = np.sqrt(np.maximum(self.variances, 1e-12))
        return np.asarray(_EVEN_SHARE + (1 - _EVEN_SHARE) * stddevs / stddevs.mean())

    def expected(self, count: int) -> Estimate:
        variance = float(np.mean(self.variances / self.sizes)) / count
        return Estimate(float(self.means.mean()), variance, count - count // 2 - 1).times(
            self.hectares
        )

    def count_for(self, percent: float, level: float) -> int:
        """The fewest plots that give this half-width."""
        if not self.variances.any():
            raise UserError("This model has no uncertainty to plan by. Give --num_plots instead.")
        for count in range(FEWEST_PLOTS, MOST_PLANNED_PLOTS + 1, 2):
            expected = self.expected(count)
            if 100 * expected.half_width(level) <= percent * abs(expected.value):
                return count
        raise UserError(
            f"A half-width of {percent:g}% needs over {MOST_PLANNED_PLOTS:,} plots. Raise it."
        )

    def sample(self, count: int, rng: np.random.Generator) -> drawing.Sample:
        return drawing.draw(
            drawing.stratify(self.means, self.places, self.sizes, count), self.sizes, count, rng
        )


def _table(
    parcels: Parcels, candidates: Candidates, sample: drawing.Sample
) -> geopandas.GeoDataFrame:
    grid, places = parcels.grid, candidates.places[sample.chosen]
    square_metres = np.full(len(places), parcels.pixel_metres**2)
    if grid.crs:  # Candidates are even in pixels, and pixels may differ in area.
        corners = np.floor(places).astype(int).tolist()
        square_metres = np.array(
            [grid.crop(Window(c, r, 1, 1)).pixel_areas().item() for r, c in corners]
        )
    # Of a plot's centre falling on ground as large as the scene's central pixel.
    chances = sample.probabilities * len(candidates.places) / parcels.project_pixels
    chances *= parcels.pixel_metres**2 / square_metres
    numbers = np.arange(len(places)) + 1
    table = dict(zip(COLUMNS, (numbers, sample.strata + 1, numbers, chances), strict=True))
    names = ("longitude", "latitude") if grid.crs else ("x", "y")
    table |= dict(
        zip(names, grid.coordinates(places[:, 0], places[:, 1], "EPSG:4326"), strict=True)
    )
    points = geopandas.points_from_xy(*grid.coordinates(*places.T))
    return geopandas.GeoDataFrame(table, geometry=points, crs=grid.crs)


def plan(
    model: BiomassExport,
    scenes: Sequence[Opened],
    given: geopandas.GeoDataFrame,
    settings: Planning,
    place: Workplace,
) -> Plan:
    """For the stock in one scene, or the change between two."""
    first, *later = (each.scene for each in scenes)
    parcels = Parcels.place(given, first.grid, settings.pixel_size)
    source: Source = Stock(model, first)
    if later:
        pair = Pair.of(first, later[0], settings.years)
        source = fitting.fit(model, pair, settings.match_brightness).difference
    else:
        settings.check_is_for_one_date()
    candidates = Candidates.draw(source, parcels, settings, place)
    count = settings.num_plots or candidates.count_for(
        settings.half_width_percent or 0, settings.interval
    )
    sample = candidates.sample(count, np.random.default_rng([settings.seed, 1]))
    return Plan(_table(parcels, candidates, sample), candidates.expected(count))
