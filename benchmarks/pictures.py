"""Redraws `docs/images/` from the demo's runs.

make demo && python benchmarks/pictures.py
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas
import pandas as pd
import rasterio
from rasterio.plot import plotting_extent

from baselines.report import page

_DEMO, _IMAGES = Path("runs/demo"), Path("docs/images")
_DATA = _DEMO / "synthetic"


def _run(module: str, output: Path, *flags: str) -> Path:
    subprocess.run([sys.executable, "-m", module, *flags, f"--output_dir={output}"], check=True)
    return output


@page.styled()
def _draw_biomass(maps: Path) -> None:
    figure, (row,) = page.panels(1, 4, 11, 2.9)
    titles = {"mean": "Mean, t/ha", "samples": "One sample", "stddev": "Standard deviation"}
    for axes, (name, title) in zip(row, titles.items(), strict=False):
        with rasterio.open(maps / f"{name}.tif") as dataset:
            style = {"cmap": "magma"} if name == "stddev" else {"cmap": "YlGn", "vmax": 400}
            shown = axes.imshow(dataset.read(1), extent=plotting_extent(dataset), vmin=0, **style)
        figure.colorbar(shown, ax=axes, shrink=0.8)
        axes.set(title=title, xlim=axes.get_xlim(), ylim=axes.get_ylim())
        axes.axis("off")
    for outline in geopandas.read_file(_DATA / "parcels.gpkg").exterior:
        row[0].plot(*outline.xy, color="crimson", linewidth=1.2)
    totals = pd.read_csv(_DEMO / "totals.csv", index_col="parcel")
    mean, lower, upper = (totals[f"biomass_t{end}"] / 1e3 for end in ("", "_lower", "_upper"))
    row[3].barh(totals.index, mean, xerr=[mean - lower, upper - mean], color="#78b878", capsize=4)
    row[3].set(title="Totals, 90% intervals", xlabel="Thousand tonnes")
    figure.savefig(_IMAGES / "biomass.png")


def main() -> None:
    _IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        root, forest = Path(scratch), f"--input={_DATA}/forest"
        model = f"--model_dir={_DEMO}/synthetic_land_use"
        land = _run("eurosat.predict", root / "land", model, f"--input={_DATA}/scene.tif")
        shutil.copy(land / "preview.png", _IMAGES / "land-use.png")
        shutil.copy(_DEMO / "synthetic_map/preview.png", _IMAGES / "land-cover.png")
        labels = f"--labels={_DATA}/forest/lidar"
        data = _run("biomass.prepare", root / "data", forest, labels, "--target_unit=t/ha")
        shutil.copy(data / "overview.png", _IMAGES)
        model = f"--model_dir={_DEMO}/synthetic_biomass"
        _draw_biomass(_run("biomass.predict", root / "maps", model, forest, "--save_samples"))


if __name__ == "__main__":
    main()
