"""Runs both halves of the toolkit on synthetic data. It needs no download.

    python demo.py

This takes about three minutes on 2 cores. Its figures show that the tools work, and say nothing
about real imagery.
"""

import dataclasses
import subprocess
import sys
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import shapely
from affine import Affine
from rasterio.crs import CRS

from baselines import cli, outputs
from baselines.rasters import writing
from baselines.rasters.grid import Grid
from baselines.rasters.products.common import RGB_BANDS
from biomass import simulator
from eurosat.chips import synthetic

_FOREST_SIDE, _STAND_SIDE, _PLOTS = 192, 24, 60
_PATCHWORK, _PATCH = ("FFFCCC", "FFCCTC", "FRCCTC", "WWWCFF"), 128
_PARCELS = {
    "North": (8, 8, 40, 30),
    "Ridge": (60, 20, 120, 50),
    "Brook": (30, 90, 44, 104),
    "Edge": (170, 150, 210, 180),
}


@dataclasses.dataclass(frozen=True)
class DemoOptions(cli.Options):
    output_dir: str = cli.option("runs/demo", "The folder for the data and the runs.", path=True)
    only_data: bool = cli.option(False, "Only write the synthetic files, for the walk-throughs.")


def _write_scene(folder: Path) -> None:
    """A patchwork of the synthetic classes as reflectance x 10,000, with one cloud, and labels."""
    rng = np.random.default_rng(1)
    names = {name[0]: name for name in synthetic.CLASSES}
    plan = np.array([[names[letter] for letter in row] for row in _PATCHWORK])
    image = np.vstack([np.hstack([synthetic.chip(c, rng, _PATCH) for c in row]) for row in plan])
    image = image * (2750 / 255)
    rows, columns = np.indices(image.shape[:2])
    image += 6000 * np.exp(-((np.hypot(rows - 110, columns - 130) / 75) ** 4))[..., None]
    grid = Grid(CRS.from_epsg(32633), Affine(10, 0, 500_000, 0, -10, 5_600_000), *rows.shape)
    writing.write_array(folder / "scene.tif", image, grid, RGB_BANDS)

    def write(name: str, places: np.ndarray, radius: float) -> None:
        shapes = geopandas.GeoSeries.from_xy(*grid.coordinates(*places.T), crs=grid.crs)
        classes = {"class": plan[*(places // _PATCH).astype(int).T]}
        shapes = shapes.buffer(radius, cap_style="square") if radius else shapes
        geopandas.GeoDataFrame(classes, geometry=shapes).to_file(folder / name)

    # Two polygons in each patch that the cloud does not reach, and a random sample of points.
    corners = np.array([each for each in np.ndindex(plan.shape) if max(each) > 1]) * _PATCH
    write("polygons.gpkg", np.vstack([corners + 40, corners + 90]), radius=100)
    write("reference.gpkg", rng.uniform(0, grid.shape, (300, 2)), radius=0)


def _write_forest(folder: Path) -> None:
    """One forest at two dates, with its stands and a random sample of remeasured plots."""
    forest, rng = simulator.landscape(seed=100, size=_FOREST_SIDE), np.random.default_rng(0)
    felled = np.zeros(forest.grid.shape, bool)
    felled[24:48, 72:120] = felled[120:144, 24:48] = True
    later = simulator.later(forest, felled)
    forest.write(folder / "forest", "site")
    dataclasses.replace(later, image=later.image * 1.03).write(folder / "forest_later", "site")

    def write(name: str, boxes: list[Any], **columns: Any) -> None:
        shapes = geopandas.GeoSeries([shapely.box(*box) for box in boxes], crs=forest.grid.crs)
        placed = shapes.affine_transform(forest.grid.transform.to_shapely())
        geopandas.GeoDataFrame(columns, geometry=placed).to_file(folder / name)

    write("parcels.gpkg", list(_PARCELS.values()), parcel=list(_PARCELS))
    corners = np.mgrid[:_FOREST_SIDE:_STAND_SIDE, :_FOREST_SIDE:_STAND_SIDE].reshape(2, -1).T
    write(
        "stands.gpkg",
        np.hstack([corners, corners + _STAND_SIDE]).tolist(),
        stand=np.arange(len(corners)) + 1,
        district=np.where(corners[:, 0] < _FOREST_SIDE / 2, "West", "East"),
    )
    places = rng.uniform(0, _FOREST_SIDE, (2, _PLOTS))
    plots = dict(
        zip(("lon", "lat"), forest.grid.coordinates(places[0], places[1], "EPSG:4326"), strict=True)
    )
    for name, land in (("agb", forest), ("agb_later", later)):
        plots[name] = land.biomass[*places.astype(int)].round(1)
    pd.DataFrame(plots).to_csv(folder / "plots.csv", index=False)


def write_data(folder: Path) -> None:
    synthetic.write_folders(folder / "chips", per_class=150)
    _write_scene(folder)
    simulator.write_dataset(folder / "landscapes")
    _write_forest(folder)


def _run(command: str, **flags: object) -> None:
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    print(f"\n$ python -m {command}", *arguments, flush=True)
    if status := subprocess.run([sys.executable, "-m", command, *arguments]).returncode:
        sys.exit(status)


def main(options: DemoOptions) -> None:
    root = Path(options.output_dir)
    data, land, forest = root / "synthetic", root / "synthetic_land_use", root / "synthetic_biomass"
    if not (data / "polygons.gpkg").exists():
        root.mkdir(parents=True, exist_ok=True)
        with outputs.replacing(data) as scratch:
            write_data(scratch)
    print(f"Synthetic chips and simulated landscapes: {data}")
    if options.only_data:
        return
    scene, cover, mapped = data / "scene.tif", root / "synthetic_cover", root / "synthetic_map"
    labels = {"labels": data / "polygons.gpkg", "overwrite": True}
    _run("eurosat.prepare", input=scene, output_dir=root / "cover_data", **labels)
    _run("eurosat.pixels", data_dir=root / "cover_data", output_dir=cover)
    _run("eurosat.predict", model_dir=cover, input=scene, output_dir=mapped, overwrite=True)
    reference = {"reference": data / "reference.gpkg", "overwrite": True}
    _run("eurosat.areas", map=mapped, output=root / "areas.csv", **reference)
    _run(
        "eurosat.sngp",
        data_dir=data / "chips",
        ood_classes="Town",
        train_epochs=20,
        output_dir=land,
    )
    _run(
        "biomass.crps",
        data_dir=data / "landscapes",
        train_steps=200,
        num_folds=3,
        output_dir=forest,
    )
    before, after = data / "forest", data / "forest_later"
    shared = {"model_dir": forest, "parcels": data / "stands.gpkg", "overwrite": True}
    shared |= {"plots": data / "plots.csv", "plot_design": "random"}
    _run("biomass.totals", input=before, output=root / "totals.csv", **shared)
    columns = {"before_column": "agb", "after_column": "agb_later", "years": 5}
    _run(
        "biomass.change",
        before=before,
        after=after,
        output=root / "change.csv",
        **shared,
        **columns,
    )
    reports = [*sorted(root.glob("*/report.html")), *sorted(root.glob("*.html"))]
    print("\nReports:", *reports, sep="\n  ")


if __name__ == "__main__":
    cli.run(__doc__, DemoOptions(), main)
