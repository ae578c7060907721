"""Maps and totals in a few sentences."""

from typing import Any

import numpy as np

from biomass.inventory.exported import BiomassExport
from biomass.inventory.maps import Mapper


def of_maps(done: Mapper) -> list[str]:
    model, grid = done.model, done.scene.grid
    metres = grid.pixel_metres()
    mean = f"{done.total / done.mapped:.4g} {model.target.unit}".rstrip()
    return [
        model.novelty_line(done.novel / done.mapped, "the map"),
        f"Mapped {done.mapped / (grid.height * grid.width):.1%} of {grid.width:,} by "
        f"{grid.height:,} pixels{f' of {metres:.3g} m' if metres else ''}. "
        f"Mean {model.target.name}: {mean}.",
        *(
            ["This model has no uncertainty, so there is no spread."]
            * (not model.card.probabilistic)
        ),
    ]


def of_project(model: BiomassExport, project: Any, level: float) -> list[str]:
    if not project["mapped_share"]:
        return ["No parcel lies on mapped ground. Check the parcels' CRS and the imagery's extent."]
    lines = [
        model.novelty_line(project["novel_share"], "the project"),
        f"Project: {project['area_ha']:,.1f} ha, of which {project['mapped_share']:.1%} is mapped.",
    ]
    for name, title in (("biomass", "Biomass"), ("carbon", "Carbon"), ("co2e", "CO2e")):
        total, lower, upper = (project[f"{name}_t{suffix}"] for suffix in ("", "_lower", "_upper"))
        interval = f" ({100 * level:g}% interval {lower:,.0f} to {upper:,.0f})"
        lines.append(f"{title}: {total:,.0f} t{interval if np.isfinite(lower) else ''}")
    if project["novel_share"]:
        lines.append(f"Of the biomass, {project['novel_biomass_t']:,.0f} t lies on novel ground.")
    if not np.isfinite(project["biomass_t_lower"]):
        lines.append("This model has no uncertainty, so there are no intervals.")
    elif project["beyond_checked_area"]:
        lines.append("The project is larger than any area on which calibration was checked.")
    return lines
