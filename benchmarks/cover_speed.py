"""Times all of predict.py with a pixel model, beside a forest's `predict_proba` alone.

    python -m benchmarks.cover_speed --data_dir=DATA

The scene is gewata's, mirrored to each size. Both learn from 600 points and use every core. Run it
on a quiet machine.
"""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import eurosat
from baselines import cli, compare
from baselines.rasters import writing
from baselines.rasters.grid import Grid, tiles
from benchmarks import cover_cases
from benchmarks.cover_cases import Mapped

_POINTS, _TILE = 600, 1024


@dataclasses.dataclass(frozen=True)
class CoverSpeedOptions(cli.Options):
    data_dir: str = cli.option("", "The folder of data sets.", required=True, path=True)
    sides: tuple[str, ...] = cli.option(("1000", "3000", "6000"), "The scenes' sides in pixels.")


def main(options: CoverSpeedOptions) -> None:
    folder = Path(options.data_dir, "land_cover", "gewata")
    ground = Mapped.open(folder / "landsat7.tif", folder / "lulc_2011.tif")
    site, places = ground.site, ground.random_places(_POINTS, 0)
    trees = cover_cases.forest(site.image[*places.T], site.label[*places.T], 0)
    rows = [["Megapixels", "The forest (s)", "Ours (s)", "Ratio"]]
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        case = ground.case(ground.points(places), work / "data")
        names = [band.name for band in eurosat.train(case.folder, work / "run", "pixels").bands]
        for side in map(int, options.sides):
            assert site.grid
            grid = Grid(site.grid.crs, site.grid.transform, side, side)
            image = np.pad(site.image, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side]
            image = np.nan_to_num(image, nan=-9999)
            layout = writing.Layout(names, dtype="int16", nodata=-9999)
            with writing.cog(work / "scene.tif", grid, layout) as draft:
                draft.write(np.moveaxis(image, -1, 0))
            started = time.perf_counter()
            for tile in tiles(grid.shape, _TILE):
                trees.predict_proba(image[tile.toslices()].reshape(-1, len(names)))
            theirs = time.perf_counter() - started
            flags = [
                f"--model_dir={work}/run",
                f"--input={work}/scene.tif",
                f"--output_dir={work}/{side}",
            ]
            started = time.perf_counter()
            subprocess.run(
                [sys.executable, "-m", "eurosat.predict", *flags], check=True, capture_output=True
            )
            ours = time.perf_counter() - started
            rows.append(
                [f"{side**2 / 1e6:g}", f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.2f}"]
            )
    print(compare.markdown(rows))


if __name__ == "__main__":
    cli.run(__doc__, CoverSpeedOptions(), main)
