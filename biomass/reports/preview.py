"""A picture of finished maps, beside their imagery."""

from pathlib import Path
from typing import Any

import numpy as np

from baselines.rasters import files
from baselines.rasters.pictures import as_rgb, thumbnail
from baselines.rasters.scene import Scene
from baselines.report import page
from biomass.inventory.exported import BiomassExport
from biomass.reports import figures

_SIDE = 800


@page.styled()
def draw(folder: Path, name: str, model: BiomassExport, scene: Scene) -> None:
    """Of the maps in `folder`, as the file `name` there."""
    unit, grid = f" ({model.target.unit})" * bool(model.target.unit), scene.grid
    panels: dict[str, tuple[str, dict[str, Any]]] = {
        "mean": (f"Mean {model.target.name}{unit}", {}),
        "stddev": (f"Standard deviation{unit}", {"cmap": "Purples"}),
        "novelty": (
            "Novelty: above 1 is unlike the training ground",
            {"cmap": "RdGy_r", "clim": (0, 2)},
        ),
    }
    figure, axes = page.panels(2, 2, 11, float(np.clip(9.5 * grid.height / grid.width, 4, 12)))
    for each in axes.flat:
        each.axis("off")
    sides, step = grid.pixel_sides(), max(grid.shape) // _SIDE + 1
    place = {
        "extent": (0, grid.width, grid.height, 0),
        "aspect": sides[0] / sides[1] if sides else 1,
    }
    axes[0, 0].imshow(as_rgb(thumbnail(scene, _SIDE), model.bands), **place)
    axes[0, 0].set_title("Imagery")
    if sides:
        figures.scale_bar(axes[0, 0], sides[1])
    written = [key for key in panels if (folder / f"{key}.tif").exists()]
    for each, key in zip(axes.flat[1:], written, strict=False):
        with files.opened(folder / f"{key}.tif") as dataset:
            values = dataset.read(1, out_shape=tuple(-(-side // step) for side in grid.shape))
        title, style = panels[key]
        shown = each.imshow(
            values, interpolation="nearest", **place, **figures.colours(values) | style
        )
        figure.colorbar(shown, ax=each, shrink=0.8)
        each.set_title(title)
    page.save(figure, folder / name)
