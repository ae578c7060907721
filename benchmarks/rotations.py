"""Trains on each `idaho` site in turn, and checks the intervals at a site that took no part.

    python -m benchmarks.rotations --data_dir=DATA

The same command resumes.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np

import biomass
from baselines import cli, compare
from baselines.ground import folder
from baselines.metrics.regression import BLOCK_SIDES
from baselines.rasters.tiling import Workplace
from benchmarks import surveyed
from benchmarks.plots import OnSite
from benchmarks.surveyed import Forest
from biomass.inventory import estimation
from biomass.inventory.settings import Totalling

_PARTS = ("testing", "training", "validation")
_STAND_SIDE = 16


@dataclasses.dataclass(frozen=True)
class RotationOptions(cli.Options):
    data_dir: str = cli.option("", "The folder of data sets.", required=True, path=True)
    runs_dir: str = cli.option("runs/benchmarks", "Keeps the runs.", path=True)


def _row(options: RotationOptions, turn: int) -> list[str]:
    run = Path(options.runs_dir, "idaho_crps_0" + f"_turn_{turn}" * bool(turn))
    data = Path(options.runs_dir, f"idaho_turn_{turn}")
    data.mkdir(parents=True, exist_ok=True)
    for part, source in zip(_PARTS, np.roll(_PARTS, -turn), strict=True):
        if not (data / part).exists():
            (data / part).symlink_to(Path(options.data_dir, "idaho", source).resolve())
    model = biomass.load(run) if (run / "metrics.json").exists() else biomass.train(data, run)
    (site,), metrics = folder.load(data).testing, json.loads((run / "metrics.json").read_text())
    assert site.grid is not None
    forest = Forest.of(site.grid, [site.label], surveyed.squares(site, _STAND_SIDE))
    found = estimation.estimate(
        OnSite(model, site), forest.parcels, None, None, Totalling(), Workplace()
    )
    means = found.mean[:-1]
    heaviest = forest.covered(found)[:-1][means >= np.quantile(means, 0.8)].mean()
    sizes = ("", *(f"_{side}x{side}" for side in BLOCK_SIDES if side <= 32))
    return [
        site.name,
        *(f"{metrics[f'test/coverage_90{size}']:.3f}" for size in sizes),
        f"{heaviest:.3f}",
        f"{found.mean[-1] / forest.truth[-1] - 1:+.1%}",
        f"{np.diff(found.bounds[-1])[0] / 2 / forest.truth[-1]:.1%}",
    ]


def main(options: RotationOptions) -> None:
    sizes = [f"{side}x{side}" for side in (1, *BLOCK_SIDES) if side <= 32]
    header = ["New site", *sizes, "Heaviest fifth of 16x16", "Site's error", "Its half-width"]
    print(compare.markdown([header, *(_row(options, turn) for turn in range(len(_PARTS)))]))


if __name__ == "__main__":
    cli.run(__doc__, RotationOptions(), main)
