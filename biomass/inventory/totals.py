"""The stock of biomass in parcels, their groups and the project."""

import dataclasses

import geopandas
import numpy as np

from baselines.metrics import regression
from baselines.rasters.scene import Scene
from baselines.rasters.tiling import Workplace
from biomass.inventory import estimation, sampled, tables
from biomass.inventory.estimation import Estimates
from biomass.inventory.exported import BiomassExport
from biomass.inventory.project import Project
from biomass.inventory.settings import StockTotalling, Totalling
from biomass.inventory.sums import ESTIMATE, Stock
from biomass.inventory.tables import Totals


def _from_samples(
    stock: Stock, project: Project, settings: Totalling, place: Workplace
) -> Estimates:
    planes, samples = sampled.gather(stock, project.parcels, settings.sampling, place)
    levels = (1 - settings.interval) / 2, (1 + settings.interval) / 2
    bounds = regression.quantiles(np.sort(samples), levels)
    return Estimates(planes, planes[:, ESTIMATE], bounds, lambda: samples)


def without_claims(model: BiomassExport, found: Estimates) -> Estimates:
    """A model without uncertainty gives no bounds, but a survey's hold for the project."""
    if model.card.probabilistic:
        return found
    bounds = found.bounds.copy()
    bounds[: -1 if found.survey else None] = np.nan
    return dataclasses.replace(found, bounds=bounds, draw=lambda: found.mean[:, None])


def total(
    model: BiomassExport,
    scene: Scene,
    given: geopandas.GeoDataFrame,
    settings: StockTotalling,
    place: Workplace,
) -> Totals:
    stock, factor = Stock(model, scene), model.tonnes_per_hectare
    project = Project.place(
        given, scene.grid, settings, settings.dates(model.target, settings.label_column)
    )
    anchors = model.anchors.times(factor).on(scene.grid, scene.read) if model.anchors else None
    has_only_samples = model.card.own_samples or not model.has_raw_signatures
    if (settings.num_samples or has_only_samples) and not (project.plots or anchors):
        found = _from_samples(stock, project, settings, place)
    else:
        found = estimation.estimate(stock, project.parcels, project.plots, anchors, settings, place)
    return tables.tabulate(
        "biomass", project, without_claims(model, found), settings, model.checked_side
    )
