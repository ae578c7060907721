"""Sums every sample over every parcel, and only then takes quantiles."""

import dataclasses

import geopandas
import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.labels import vectors
from baselines.labels.parcels import Parcels
from baselines.metrics import regression
from baselines.rasters import tiling
from baselines.rasters.grid import tiles
from baselines.rasters.scene import Scene
from baselines.rasters.tiling import Arrays, Workplace
from baselines.training.run_folder import fingerprint
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import Totalling

CO2_PER_CARBON = 44 / 12
_MOST_SUMS = 250_000_000
_PIXELS_AT_A_TIME = 4096
# The sums' first columns. The samples' follow.
_MAPPED, _NOVEL, _ESTIMATE, _NOVEL_ESTIMATE, _FIRST_SAMPLE = range(5)


@dataclasses.dataclass(frozen=True)
class Totals:
    """The result.

    Attributes:
        parcels: The user's rows and columns, with the totals' beside them.
        project: The totals of the parcels' union.
        samples: Each parcel's tonnes of biomass in each sample, `[parcels, samples]`.
        project_samples: The project's, `[samples]`.
    """

    parcels: geopandas.GeoDataFrame
    project: "pd.Series"
    samples: np.ndarray
    project_samples: np.ndarray


@dataclasses.dataclass(frozen=True)
class _Job:
    model: BiomassExport
    scene: Scene
    parcels: Parcels
    count: int
    seed: int

    def __call__(self, window: Window) -> Arrays:
        owners, weights = self.parcels.weights(window)
        draw = self.model.draw(self.scene.read, window, self.count, self.seed)
        weights = weights.multiply(draw.valid.ravel()).tocsr()
        samples = draw.samples.reshape(-1, self.count)
        sums = np.zeros((len(owners), self.count))
        for start in range(0, len(samples), _PIXELS_AT_A_TIME):  # In float64, with no copy of all.
            part = slice(start, start + _PIXELS_AT_A_TIME)
            sums += weights[:, part] @ samples[part]
        estimate = np.where(draw.valid, draw.estimate(), 0)
        planes = np.stack([draw.valid, draw.novel, estimate, estimate * draw.novel], axis=-1)
        firsts = weights @ planes.reshape(len(samples), -1)
        return {"owners": owners, "sums": np.hstack([firsts, sums[:, np.argsort(draw.sample_ids)]])}


def _sum(
    model: BiomassExport, scene: Scene, parcels: Parcels, settings: Totalling, place: Workplace
) -> np.ndarray:
    """A row for each parcel and one for the project, of hectares times each column's map."""
    count = model.sample_count(settings.num_samples)
    if len(parcels.hectares) * count > _MOST_SUMS:
        raise UserError(
            f"Parcels times samples may be at most {_MOST_SUMS:,}. Lower --num_samples."
        )

    def identity() -> object:
        shapes = [shapely.get_coordinates(parcels.parts), parcels.owners, parcels.hectares]
        return (
            model.identity(),
            scene.identity(),
            fingerprint(shapes),
            count,
            settings.seed,
            _FIRST_SAMPLE,
        )

    windows = [w for w in tiles(scene.grid.shape, settings.tile_side) if len(parcels.touching(w))]
    job = _Job(model, scene, parcels, count, settings.seed)
    sums = np.zeros((len(parcels.hectares), _FIRST_SAMPLE + count))
    for _, part in tiling.run_tiles(job, windows, identity, place):
        sums[part["owners"]] += part["sums"]
    return sums


def _tabulate(
    model: BiomassExport, parcels: Parcels, sums: np.ndarray, settings: Totalling
) -> pd.DataFrame:
    """`sums` are in hectares and tonnes, and NaN where nothing is mapped."""
    mean, level = sums[:, _ESTIMATE], settings.interval
    ordered = np.sort(sums[:, _FIRST_SAMPLE:])
    lower, upper = regression.quantiles(ordered, ((1 - level) / 2, (1 + level) / 2)).T
    if not model.card.probabilistic:
        lower = upper = np.full_like(mean, np.nan)
    carbon = settings.carbon_fraction
    with np.errstate(divide="ignore", invalid="ignore"):
        mapped_share = np.nan_to_num(sums[:, _MAPPED] / parcels.hectares).clip(0, 1)
        table = pd.DataFrame(
            {
                "area_ha": parcels.hectares,
                "mapped_share": mapped_share.round(5),
                "novel_share": (sums[:, _NOVEL] / sums[:, _MAPPED]).round(5),
            }
        )
        for name, factor in {
            "biomass": 1,
            "carbon": carbon,
            "co2e": carbon * CO2_PER_CARBON,
        }.items():
            for suffix, values in (("", mean), ("_lower", lower), ("_upper", upper)):
                table[f"{name}_t{suffix}"] = values * factor
        table["half_width_percent"] = np.where(mean > 0, 50 * (upper - lower) / mean, np.nan)
    side = model.card.calibration.checked_side if model.card.calibration else 0
    checked_hectares = (side * (parcels.pixel_size or parcels.grid.pixel_metres() or 0)) ** 2 / 1e4
    table["beyond_checked_area"] = sums[:, _MAPPED] > 1.001 * checked_hectares
    table["novel_biomass_t"] = sums[:, _NOVEL_ESTIMATE]
    return table


def tonnes_per_hectare(model: BiomassExport) -> float:
    """What one of the model's units is. Refuses a model of anything but biomass."""
    if model.target.tonnes_per_hectare is None:
        raise UserError(
            f"This model maps {model.target.name} in {model.target.unit or 'unknown units'}, not "
            "biomass, so it gives no carbon. For biomass labels, train with --target_unit=t/ha."
        )
    return model.target.tonnes_per_hectare


def total(
    model: BiomassExport,
    scene: Scene,
    given: geopandas.GeoDataFrame,
    settings: Totalling,
    place: Workplace,
) -> Totals:
    factor = tonnes_per_hectare(model)
    parcels = Parcels.place(given, scene.grid, settings.pixel_size)
    sums = _sum(model, scene, parcels, settings, place)
    sums[:, _ESTIMATE:] *= factor
    sums[sums[:, _MAPPED] <= 1e-9 * parcels.hectares] = np.nan  # Null, never zero.
    table, samples = _tabulate(model, parcels, sums, settings), sums[:, _FIRST_SAMPLE:]
    return Totals(
        vectors.beside(given, table.iloc[:-1]),
        table.iloc[-1].rename("project"),
        samples[:-1],
        samples[-1],
    )
