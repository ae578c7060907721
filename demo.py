"""Runs both halves of the toolkit on synthetic data. It needs no download.

    python demo.py

This takes about two minutes on 2 cores. Its figures show that the tools work, and say nothing
about real imagery.
"""

import dataclasses
import subprocess
import sys
from pathlib import Path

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


@dataclasses.dataclass(frozen=True)
class DemoOptions(cli.Options):
    output_dir: str = cli.option("runs/demo", "The folder for the data and the runs.", path=True)
    only_data: bool = cli.option(False, "Only write the synthetic files, for the walk-throughs.")


def _write_scene(path: Path) -> None:
    """A patchwork of the synthetic classes as reflectance x 10,000, with one cloud."""
    rng = np.random.default_rng(1)
    plan = ["FFFCCC", "FFCCTC", "FRCCTC", "WWWCFF"]
    names = {name[0]: name for name in synthetic.CLASSES}
    image = np.vstack(
        [np.hstack([synthetic.chip(names[c], rng, 128) for c in row]) for row in plan]
    )
    image = image * (2750 / 255)
    rows, columns = np.indices(image.shape[:2])
    image += 6000 * np.exp(-((np.hypot(rows - 110, columns - 130) / 75) ** 4))[..., None]
    grid = Grid(CRS.from_epsg(32633), Affine(10, 0, 500_000, 0, -10, 5_600_000), *rows.shape)
    writing.write_array(path, image, grid, RGB_BANDS)


def write_data(folder: Path) -> None:
    synthetic.write_folders(folder / "chips", per_class=150)
    _write_scene(folder / "scene.tif")
    simulator.write_dataset(folder / "landscapes")
    forest = simulator.landscape(seed=100, size=192)
    forest.write(folder / "forest", "site")
    stands = {
        "North": (8, 8, 40, 30),
        "Ridge": (60, 20, 120, 50),
        "Brook": (30, 90, 44, 104),
        "Edge": (170, 150, 210, 180),
    }
    shapes = geopandas.GeoSeries(
        [shapely.box(*corners) for corners in stands.values()], crs=forest.grid.crs
    )
    placed = shapes.affine_transform(forest.grid.transform.to_shapely())
    geopandas.GeoDataFrame({"parcel": list(stands)}, geometry=placed).to_file(
        folder / "parcels.gpkg"
    )


def _run(command: str, **flags: object) -> None:
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    print(f"\n$ python -m {command}", *arguments, flush=True)
    if status := subprocess.run([sys.executable, "-m", command, *arguments]).returncode:
        sys.exit(status)


def main(options: DemoOptions) -> None:
    root = Path(options.output_dir)
    data, land, forest = root / "synthetic", root / "synthetic_land_use", root / "synthetic_biomass"
    if not data.exists():
        root.mkdir(parents=True, exist_ok=True)
        with outputs.replacing(data) as scratch:
            write_data(scratch)
    print(f"Synthetic chips and simulated landscapes: {data}")
    if options.only_data:
        return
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
    totals = root / "totals.csv"
    parcels = data / "parcels.gpkg"
    _run(
        "biomass.totals",
        model_dir=forest,
        input=data / "forest",
        parcels=parcels,
        output=totals,
        overwrite=True,
    )
    columns = [
        "parcel",
        "area_ha",
        "mapped_share",
        "biomass_t",
        "biomass_t_lower",
        "biomass_t_upper",
    ]
    print("\nSimulated parcels, with 90% intervals:")
    print(
        pd.read_csv(totals)[columns]
        .round({"area_ha": 1, "mapped_share": 2} | dict.fromkeys(columns[3:], 0))
        .to_string(index=False)
    )
    print(f"\nReports: {land / 'report.html'} and {forest / 'report.html'}")


if __name__ == "__main__":
    cli.run(__doc__, DemoOptions(), main)
