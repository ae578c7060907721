"""Checks the intervals of totals on many simulated landscapes, where real data offers a few.

    python -m benchmarks.simulated_totals

This takes about a minute.
"""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import cli, compare
from baselines.metrics import regression
from baselines.rasters.grid import cut
from biomass import simulator
from biomass.inventory.exported import BiomassExport
from biomass.reports import evaluation

RECIPE = ("--train_steps=250", "--num_folds=3", "--width=8")
_SIDE, _SAMPLES = 64, 120
_NEW_SEEDS = range(1000, 1120)


def write_landscapes(folder: Path) -> None:
    simulator.write_dataset(folder, counts=(32, 24, 2), size=_SIDE)


def scores(run: Path) -> dict[int, dict[str, float]]:
    """The metrics of sums over squares of new landscapes, by the squares' side."""
    model, rng = BiomassExport.open(run), np.random.default_rng(0)
    found: dict[int, list[dict[str, np.ndarray]]] = {8: [], 32: [], _SIDE: []}
    for seed in _NEW_SEEDS:
        land = simulator.landscape(seed, _SIDE)
        read = functools.partial(cut, land.image)
        samples = model.draw(read, Window(0, 0, _SIDE, _SIDE), _SAMPLES).samples
        for side, parts in found.items():
            drawn, true = (regression.block_sums(maps, side) for maps in (samples, land.biomass))
            parts.append(regression.score(drawn, true, rng))
    return {side: regression.summarise(evaluation.joined(parts)) for side, parts in found.items()}


def main(_: cli.Options) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch) / "data", Path(scratch) / "run"
        write_landscapes(data)
        flags = [*RECIPE, f"--data_dir={data}", f"--output_dir={run}"]
        command = [sys.executable, "-m", "biomass.crps", *flags]
        subprocess.run(command, check=True, stdout=sys.stderr)
        rows = [[f"{side}x{side}", f"{s['coverage_90']:.0%}"] for side, s in scores(run).items()]
    print(compare.markdown([["Parcel, in pixels", "Covered by the 90% interval"], *rows]))


if __name__ == "__main__":
    cli.run(__doc__, cli.Options(), main)
