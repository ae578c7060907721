"""Measures the time and peak memory of whole commands, on small and large simulated inputs.

    python -m benchmarks.scale --land_use_run=RUN --biomass_run=RUN

With a full Sentinel-2 tile this takes about half an hour of processor time and 15 GB of disk.
Memory is the resident set less mapped files, which the system can always reclaim.
"""

import contextlib
import dataclasses
import io
import resource
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import psutil
import rasterio
import shapely
from affine import Affine
from PIL import Image

from baselines import cli
from baselines.rasters.bands import Band
from baselines.rasters.grid import tiles
from biomass import simulator
from biomass.inventory.exported import BiomassExport
from eurosat.chips import synthetic

_CORNER = (500_000, 5_600_000)


@dataclasses.dataclass(frozen=True)
class ScaleOptions(cli.Options):
    land_use_run: str = cli.option(
        "", "A default sngp.py run on EuroSAT.", required=True, path=True
    )
    biomass_run: str = cli.option("", "A default crps.py run.", required=True, path=True)
    side: int = cli.option(10_980, "The large scene's side in pixels.", low=1000)
    work: str = cli.option("all", "What to measure.", choices=("all", "mapping", "training"))


def measure(
    title: str, module: str, kill_if: Callable[[], bool] = lambda: False, **flags: object
) -> None:
    def processor_seconds() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    arguments = [f"--{name}" + f"={value}" * (name != "help") for name, value in flags.items()]
    before, peak = processor_seconds(), 0
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen([sys.executable, "-m", module, *arguments], stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - memory.shared)
            if kill_if():
                process.kill()
            time.sleep(0.2)
        if process.returncode and not kill_if():
            log.seek(0)
            sys.exit(log.read().decode())
    print(f"| {title} | {processor_seconds() - before:.1f} | {peak / 1e9:.2f} |", flush=True)


def write_scene(path: Path, bands: list[Band], side: int, metres: float) -> Path:
    """Smooth noise across each band's range, repeated to fill the scene."""
    texture = simulator.landscape(0, 512).centre
    texture = (texture - texture.min()) / np.ptp(texture)
    block = np.stack([band.low + texture * (band.high - band.low) for band in bands]).astype(
        np.int16
    )
    transform = Affine(metres, 0, _CORNER[0], 0, -metres, _CORNER[1])
    with rasterio.open(
        path, "w", "GTiff", side, side, len(bands), "EPSG:32633", transform, "int16", tiled=True
    ) as dataset:
        dataset.descriptions = [band.name for band in bands]
        for window in tiles((side, side), 512):
            dataset.write(block[:, : window.height, : window.width], window=window)
    return path


def write_chips(path: Path, count: int) -> Path:
    rng, contents = np.random.default_rng(0), []
    for name in synthetic.CLASSES * 200:
        Image.fromarray(synthetic.chip(name, rng)).save(buffer := io.BytesIO(), "JPEG")
        contents.append((name, buffer.getvalue()))
    with zipfile.ZipFile(path, "w") as archive:
        for index in range(count):
            name, content = contents[index % len(contents)]
            archive.writestr(f"{name}/{index}.jpg", content)
    return path


def mapping(options: ScaleOptions, root: Path) -> None:
    model = BiomassExport.open(options.biomass_run)
    metres = model.card.pixel_metres or 10
    colours = [Band(name, low=600, high=1500) for name in ("B04", "B03", "B02")]
    shared: dict[str, Any] = {"output_dir": root / "map", "overwrite": True}
    middle = options.side // 512 * 256

    def halfway() -> bool:
        return any(root.glob(f"map/*/tiles-*/{middle}_0_256_256.npz"))

    for side in (options.side // 10, options.side):
        scene = write_scene(root / "colours.tif", colours, side, 10)
        measure(
            f"Land-use map, {side:,} pixels a side",
            "eurosat.predict",
            model_dir=options.land_use_run,
            input=scene,
            **shared,
        )
        scene = write_scene(root / "bands.tif", model.bands, side, metres)
        flags: dict[str, Any] = {"model_dir": options.biomass_run, "input": scene}
        title = f"Biomass map, {side:,} pixels a side, 10 samples"
        few: dict[str, Any] = {"num_samples": 10}
        if side == options.side:
            measure(
                f"{title}, killed halfway", "biomass.predict", halfway, **few, **flags, **shared
            )
            measure("The same, resumed", "biomass.predict", **few, **flags, **shared)
        else:
            measure(title, "biomass.predict", **few, **flags, **shared)
            measure("The same, 500 samples", "biomass.predict", **flags, **shared)
            step = side * metres / 100
            x, y = (axis.ravel() * step for axis in np.indices((100, 100)))
            centres = shapely.points(_CORNER[0] + x + step / 2, _CORNER[1] - y - step / 2)
            geopandas.GeoSeries(shapely.buffer(centres, step / 2), crs=32633).to_file(
                root / "parcels.gpkg"
            )
            measure(
                "Totals of 10,000 parcels on it",
                "biomass.totals",
                parcels=root / "parcels.gpkg",
                output=root / "totals.csv",
                **flags,
            )


def training(root: Path) -> None:
    measure("--help", "eurosat.sngp", help=True)
    measure("Loading TensorFlow", "baselines.backend")
    for count in (27_000, 270_000):
        flags: dict[str, Any] = {
            "data_dir": write_chips(root / "chips.zip", count),
            "output_dir": root / f"run{count}",
        }
        measure(
            f"sngp.py on {count:,} chips, one epoch at width 8",
            "eurosat.sngp",
            train_epochs=1,
            width=8,
            **flags,
        )
        if count == 27_000:
            again = {"flagfile": root / f"run{count}" / "flags.cfg", "eval_only": True, **flags}
            measure("The same with --eval_only: load, score, report", "eurosat.sngp", **again)
    for side in (700, 2200):
        site, data = root / f"site{side}", root / f"data{side}"
        simulator.landscape(0, side).write(site, "a")
        measure(
            f"prepare.py, {side:,} pixels a side",
            "biomass.prepare",
            input=site,
            labels=site / "lidar",
            output_dir=data,
        )
    measure(
        "crps.py on the latter, 50 steps a fold",
        "biomass.crps",
        data_dir=data,
        train_steps=50,
        output_dir=root / "crps",
    )


def main(options: ScaleOptions) -> None:
    print("| Command | Processor time (s) | Memory (GB) |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        if options.work != "training":
            mapping(options, Path(scratch))
        if options.work != "mapping":
            training(Path(scratch))


if __name__ == "__main__":
    cli.run(__doc__, ScaleOptions(), main)
