"""The change in parcels, their groups and the project between two dates."""

import dataclasses
from collections.abc import Callable, Iterator

import geopandas
import numpy as np
import scipy.spatial
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.labels import finding, rasters
from baselines.labels.settings import Labels
from baselines.rasters.grid import Grid
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.tiling import Arrays, Workplace
from biomass.dates import fitting, maps
from biomass.dates.fitting import Fit
from biomass.dates.pair import Pair
from biomass.inventory import estimation, tables, totals
from biomass.inventory.exported import BiomassExport
from biomass.inventory.plots import Plots
from biomass.inventory.project import Project
from biomass.inventory.settings import ChangeTotalling
from biomass.inventory.tables import Totals
from biomass.kriging.anchors import Placed
from biomass.kriging.conditioning import Observations
from biomass.reports import change_wording


@dataclasses.dataclass(frozen=True)
class Change:
    """The `totals`, and the `fit` that they came from."""

    totals: Totals
    fit: Fit

    def map_tiles(self, place: Workplace) -> Iterator[tuple[Window, Arrays]]:
        settings, pull = self.totals.settings, self.totals.estimates.pull
        return maps.tiles_of(
            self.fit.difference, pull, settings.interval, settings.tile_size, place
        )


def _lidar(
    path: str, settings: ChangeTotalling, grid: Grid, unit: str
) -> Callable[..., np.ndarray]:
    found = finding.find([path])
    if not found.are_rasters:
        raise UserError(f"{path} is no raster. Give remeasured plots as --plots.")
    labels = Labels(label_nodata=settings.label_nodata, target_unit=settings.target_unit)
    own, target = rasters.open_all(found.entries, labels, unit)
    if (factor := target.tonnes_per_hectare) is None:
        raise UserError(f"{path} holds {target.name} in {target.unit}. Give biomass in t/ha.")
    return lambda window: factor * np.fmax.reduce([each.read(grid.crop(window)) for each in own])


def _lidar_change(
    settings: ChangeTotalling, grid: Grid, unit: str
) -> Callable[[Window], np.ndarray] | None:
    if not settings.before_lidar:
        return None
    paths = settings.before_lidar, settings.after_lidar
    before, after = (_lidar(path, settings, grid, unit) for path in paths)
    return lambda window: (after(window) - before(window))[..., None]


def _apart_from_plots(lidar: Observations, plots: Plots | None) -> Placed:
    """A plot on a lidar pixel would pass for one that trained the model."""
    if plots:
        distances = scipy.spatial.KDTree(plots.pixels).query(lidar.pixels, p=np.inf)[0]
        lidar = lidar[distances > 1]
    return Placed(lidar, lidar.pixels + 0.5, np.zeros(len(lidar)))


def total(
    model: BiomassExport,
    before: Opened,
    after: Opened,
    given: geopandas.GeoDataFrame,
    settings: ChangeTotalling,
    place: Workplace,
) -> Change:
    model.check_is_biomass()
    pair, grid = Pair.of(before.scene, after.scene, settings.years), before.scene.grid
    dates = settings.dates(model.target, settings.before_column, settings.after_column)
    project = Project.place(given, grid, settings, dates)
    lidar = _lidar_change(settings, grid, model.target.unit)
    fit = fitting.fit(model, pair, settings.match_brightness, lidar)
    known = _apart_from_plots(fit.lidar, project.plots) if fit.lidar else None
    found = estimation.estimate(
        fit.difference, project.parcels, project.plots, known, settings, place, signed=True
    )
    found = totals.without_claims(model, found)
    done = tables.tabulate("change", project, found, settings, model.checked_side, pair.years)
    remarks = change_wording.remarks(fit, project, settings.match_brightness)
    return Change(dataclasses.replace(done, remarks=remarks), fit)
