"""Sums every sample over every parcel, and only then takes quantiles."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from rasterio.windows import Window

from baselines import export
from baselines.errors import UserError
from baselines.metrics import regression
from baselines.rasters import tiling
from baselines.rasters.grid import tiles
from baselines.rasters.scene import Scene
from baselines.training.run_folder import fingerprint
from biomass.core.model import BiomassModel, SamplingOptions
from biomass.core.parcels import Parcels

CO2_PER_CARBON = 44 / 12
_MOST_SUMS = 250_000_000


@dataclasses.dataclass(frozen=True)
class _Job:
    model: BiomassModel
    scene: Scene
    parcels: Parcels
    count: int
    seed: int

    def __call__(self, window: Window) -> tiling.Arrays:
        """For each owner: mapped hectares, novel hectares, then each sample's sum."""
        owners, weights = self.parcels.weights(window)
        draw = self.model.draw(self.scene.read, window, self.count, self.seed)
        weights = weights.multiply(draw.valid.ravel()).tocsr()
        samples, step = draw.samples.reshape(-1, self.count), 4096
        sums = np.zeros((len(owners), self.count))
        for start in range(0, len(samples), step):  # In float64, without a second copy of all.
            sums += weights[:, start : start + step] @ samples[start : start + step]
        areas = weights @ np.column_stack([draw.valid.ravel(), draw.novelty.ravel() > 1])
        return {"owners": owners, "sums": np.hstack([areas, sums[:, np.argsort(draw.sample_ids)]])}


def sum_samples(
    model: BiomassModel, scene: Scene, parcels: Parcels, options: SamplingOptions, work: Path
) -> np.ndarray:
    """A row for each parcel and one for the project, with the columns that `_Job` gives."""
    count = options.num_samples if model.card["probabilistic"] else 1
    if len(parcels.hectares) * count > _MOST_SUMS:
        raise UserError(
            f"Parcels times samples may be at most {_MOST_SUMS:,}. Lower --num_samples."
        )
    windows = [w for w in tiles(scene.grid.shape, options.tile_side) if len(parcels.touching(w))]
    shapes = fingerprint([shapely.get_coordinates(parcels.parts), parcels.owners, parcels.hectares])
    identity = (export.identity(model.path), scene.identity(), shapes, count, options.seed)
    job = _Job(model, scene, parcels, count, options.seed)
    sums = np.zeros((len(parcels.hectares), 2 + count))
    for _, part in tiling.run_tiles(job, windows, work, identity, options.scheduler):
        sums[part["owners"]] += part["sums"]
    return sums


def tabulate(
    model: BiomassModel, parcels: Parcels, sums: np.ndarray, level: float, carbon_fraction: float
) -> pd.DataFrame:
    """The totals' columns. Ground that is not mapped gets null, never zero."""
    mapped = np.where(sums[:, 0] > 1e-9 * parcels.hectares, sums[:, 0], np.nan)
    tonnes = np.sort(sums[:, 2:]) * model.target.tonnes_per_hectare
    tonnes[np.isnan(mapped)] = np.nan
    mean = tonnes.mean(axis=1)
    lower, upper = regression.quantiles(tonnes, ((1 - level) / 2, (1 + level) / 2)).T
    if not model.card["probabilistic"]:
        lower = upper = np.full_like(mean, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        table = pd.DataFrame(
            {
                "area_ha": parcels.hectares,
                "mapped_share": np.nan_to_num(mapped / parcels.hectares).clip(0, 1).round(5),
                "novel_share": (sums[:, 1] / mapped).round(5),
            }
        )
        factors = {
            "biomass": 1,
            "carbon": carbon_fraction,
            "co2e": carbon_fraction * CO2_PER_CARBON,
        }
        for name, factor in factors.items():
            for suffix, values in (("", mean), ("_lower", lower), ("_upper", upper)):
                table[f"{name}_t{suffix}"] = values * factor
        table["half_width_percent"] = np.where(mean > 0, 50 * (upper - lower) / mean, np.nan)
    side = (model.card["calibration"] or {}).get("checked_side", 0)
    metres = parcels.pixel_size or parcels.grid.pixel_metres() or 0
    table["beyond_checked_area"] = sums[:, 0] > 1.001 * (side * metres) ** 2 / 1e4
    return table


def describe_project(project: "pd.Series", level: float) -> list[str]:
    if not project["mapped_share"]:
        return ["No parcel lies on mapped ground. Check the parcels' CRS and the imagery's extent."]
    lines = [
        f"Project: {project['area_ha']:,.1f} ha, of which {project['mapped_share']:.1%} is mapped."
    ]
    for name, title in (("biomass", "Biomass"), ("carbon", "Carbon"), ("co2e", "CO2e")):
        total, lower, upper = (project[f"{name}_t{suffix}"] for suffix in ("", "_lower", "_upper"))
        interval = (
            f" ({100 * level:g}% interval {lower:,.0f} to {upper:,.0f})"
            if np.isfinite(lower)
            else ""
        )
        lines.append(f"{title}: {total:,.0f} t{interval}")
    if not np.isfinite(project["biomass_t_lower"]):
        lines.append("This model has no uncertainty, so there are no intervals.")
    elif project["beyond_checked_area"]:
        lines.append("The project is larger than any area on which calibration was checked.")
    return lines
