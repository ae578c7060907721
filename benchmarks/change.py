"""Checks the change of simulated stands between two dates, without plots and over many surveys.

    python -m benchmarks.change --data_dir=DATA

Each row is stored as it ends, so the same command resumes. All take about ten minutes.
"""

import functools
from collections.abc import Callable, Iterable
from pathlib import Path

import geopandas
import numpy as np

from baselines import cli, compare
from baselines.ground import folder
from baselines.labels import finding, rasters
from baselines.labels.settings import Labels
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.tiling import Workplace
from benchmarks import plots as stock
from benchmarks.plots import PlotsOptions
from benchmarks.surveyed import Forest, Remembered
from biomass.dates import fitting
from biomass.dates.pair import Pair
from biomass.inventory import estimation
from biomass.inventory.plots import Plots
from biomass.inventory.settings import Totalling

_Survey = Callable[[Forest, Remembered], Iterable[Plots | None]]
_PLOTS, _SMALLEST_STAND_HECTARES, _HARVEST = 60, 50 * 0.09, -100
_HEADER = [
    "Plots",
    "Draws",
    "Stands covered",
    "Stands' half-width (t/ha)",
    "Harvests found",
    "False losses",
    "Project covered",
    "Half-width (t/ha)",
    "Against the plain mean's",
]


def _open(options: PlotsOptions) -> tuple[Forest, Remembered]:
    root, model = Path(options.data_dir), stock.idaho_model(options)
    (site,) = getattr(folder.load(root / "idaho"), options.part)
    dates = [root / "idaho_change" / site.name / date for date in ("before", "after")]
    before, after = (
        model.open_scene(Imagery((str(date / "landsat"), str(date / "palsar")))).scene
        for date in dates
    )
    lidar = [
        rasters.open_all(finding.find([date / "lidar"]).entries, Labels())[0][0].read(before.grid)
        for date in dates
    ]
    stands = geopandas.read_file(dates[0].parent / "stands.gpkg")
    difference = fitting.fit(model, Pair.of(before, after)).difference
    return Forest.of(before.grid, lidar, stands), Remembered(difference)


def _summarise(forest: Forest, source: Remembered, draws: Iterable[Plots | None]) -> list[str]:
    hectares, rows = forest.parcels.hectares, []
    large = np.append(hectares[:-1] >= _SMALLEST_STAND_HECTARES, False)
    harvested, gained = large & (forest.truth / hectares < _HARVEST), large & (forest.truth > 0)
    for plots in draws:
        found = estimation.estimate(
            source, forest.parcels, plots, None, Totalling(), Workplace(), signed=True
        )
        covered, half = forest.covered(found), np.diff(found.bounds)[:, 0] / 2 / hectares
        losses = found.bounds[:, 1] < 0
        stands = covered[large], half[large], losses[harvested], losses[gained]
        rows.append([*map(np.mean, stands), covered[-1], half[-1]])
    means = np.mean(rows, axis=0)
    ratio = means[-1] * hectares[-1] / forest.plain_half_width(_PLOTS)
    styles = (".3f", ".1f", ".3f", ".3f", ".3f", ".1f")
    return [
        str(len(rows)),
        *map(format, means, styles, strict=True),
        f"{ratio:.3f}" if plots else "-",
    ]


def main(options: PlotsOptions) -> None:
    opened, count = functools.cache(functools.partial(_open, options)), options.draws

    def row(draws: _Survey) -> list[str]:
        return _summarise(*opened(), draws(*opened()))

    surveys: dict[str, _Survey] = {
        "None": lambda *_: [None],
        "60 remeasured, at random": lambda forest, _: (
            forest.random(_PLOTS, np.random.default_rng([1, seed])) for seed in range(count)
        ),
        "60 from plan.py": lambda forest, source: forest.planned(source, _PLOTS, count),
    }
    makers = {title: functools.partial(row, draws) for title, draws in surveys.items()}
    print(compare.markdown([_HEADER, *stock.stored_rows(options, makers)]))


if __name__ == "__main__":
    cli.run(__doc__, PlotsOptions(), main)
