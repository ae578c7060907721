"""Draws field plots from lidar many times, and checks the totals that they give.

    python -m benchmarks.plots --data_dir=DATA

Each row is stored as it ends, so the same command resumes. All rows take about two hours of one
core. They need the default `idaho` run that `benchmarks.reproduce` trains, or train it.
"""

import dataclasses
import fnmatch
import functools
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
from rasterio.windows import Window

import biomass
from baselines import cli, compare, outputs, progress
from baselines.errors import UserError
from baselines.ground import folder
from baselines.ground.folder import Dataset
from baselines.ground.sites import Site
from baselines.rasters import writing
from baselines.rasters.grid import Grid, cut, grown
from baselines.rasters.tiling import Workplace
from benchmarks import surveyed
from benchmarks.surveyed import Forest, Remembered
from biomass import simulator
from biomass.core.options import GpOptions
from biomass.inventory import estimation
from biomass.inventory.estimation import Estimates
from biomass.inventory.exported import BiomassExport
from biomass.inventory.plots import Plots
from biomass.inventory.settings import Totalling
from biomass.kriging.anchors import Anchors
from biomass.kriging.moments import Moments

_GAP = 16  # Pixels between Finland's strips.
_HEADER = [
    "Survey",
    "Draws",
    "Project covered",
    "Half-width",
    "Against the plain mean's",
    "Stands covered",
    "Stands' half-width (t/ha)",
]


@dataclasses.dataclass(frozen=True)
class PlotsOptions(cli.Options):
    data_dir: str = cli.option("", "The folder of data sets.", required=True, path=True)
    runs_dir: str = cli.option(
        "runs/benchmarks", "Keeps the runs and the finished rows.", path=True
    )
    part: str = cli.option("testing", "Where to survey.", choices=("testing", "validation"))
    only: tuple[str, ...] = cli.option(("*",), "Patterns for the rows' titles.")
    draws: int = cli.option(
        500, "Of 60 plots. Other sizes get a fifth, and crps.py and tracks 1 in 25.", low=5
    )


@dataclasses.dataclass(frozen=True)
class OnSite:
    """A model's map of a site that is already in memory."""

    model: BiomassExport
    site: Site

    def moments(self, window: Window) -> Moments:
        return self.model.moments(functools.partial(cut, self.site.image), window)

    def identity(self) -> object:
        return None


class _UnsavedGp:
    """`gp.py`'s own fit and calibration, without novelty or saving, which take far longer."""

    def __init__(self, data: Dataset, site: Site) -> None:
        from baselines.backend import tf
        from biomass.calibration import serving, sparse
        from biomass.calibration.raw import RawModel
        from biomass.methods import gp

        fitted = gp.fit(data, GpOptions())
        raw = RawModel(
            BiomassExport(Path(), fitted.card("gp", data)),
            lambda **inputs: fitted.forecast(**inputs).parts(),
            lambda image, margin: {"novelty": tf.zeros(tf.shape(image)[:2] - 2 * margin)},
        )
        assert fitted.checks is not None
        calibration = sparse.fit(raw, fitted.checks)
        tf.config.run_functions_eagerly(True)
        self.anchors = sparse.anchors(raw, calibration, fitted.checks)
        tf.config.run_functions_eagerly(False)
        self._sampler, self._site, self._halo = serving.Sampler(raw, calibration), site, gp.HALO

    def moments(self, window: Window) -> Moments:
        image = cut(self._site.image, grown(window, self._halo))
        return Moments.of_planes(self._sampler.moments(image, np.zeros(2, np.int32), self._halo))

    def identity(self) -> object:
        return None


def _side_by_side(sites: list[Site]) -> Site:
    """Finland's strips have no CRS. This lays them out on one made-up grid."""

    def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
        return np.hstack(
            [cut(each, Window(0, 0, each.shape[1] + _GAP, len(each))) for each in arrays]
        )

    label, like = joined(site.label for site in sites), simulator.landscape(0, 8).grid
    grid = Grid(like.crs, like.scaled(1 / 3, 1 / 3).transform, *label.shape)
    return Site("finland", joined(site.image for site in sites), label, grid)


@dataclasses.dataclass(frozen=True)
class Trial:
    data: Dataset
    site: Site
    forest: Forest

    @classmethod
    def open(cls, root: Path, name: str, part: str) -> "Trial":
        data = folder.load(root / name)
        if name == "finland":
            site = _side_by_side(getattr(data, part))
            stands = surveyed.squares(site, 16)
        else:
            (site,) = getattr(data, part)
            stands = geopandas.read_file(root / "idaho_change" / site.name / "stands.gpkg")
        assert site.grid is not None
        return cls(data, site, Forest.of(site.grid, [site.label], stands))

    def labelled(self, plots: Plots) -> Site:
        label = np.full(self.site.label.shape, np.nan, np.float32)
        label[*plots.pixels.T] = plots.values[:, 0]
        return dataclasses.replace(self.site, label=label)

    def total(self, source: Any, plots: Plots | None, anchors: Anchors | None = None) -> Estimates:
        placed = (
            anchors.on(self.forest.grid, functools.partial(cut, self.site.image))
            if anchors
            else None
        )
        return estimation.estimate(
            source, self.forest.parcels, plots, placed, Totalling(), Workplace()
        )

    def with_gp(self, plots: Plots) -> Estimates:
        data = dataclasses.replace(self.data, training=[self.labelled(plots)], validation=[])
        model = _UnsavedGp(data, self.site)
        return self.total(model, plots, model.anchors)

    def with_crps(self, runs: Path, plots: Plots) -> Estimates:
        work, site = (
            runs / f"crps_on_plots_{self.site.name}_{plots.pixels.sum()}",
            self.labelled(plots),
        )
        for source, array in (("imagery", site.image), ("lidar", site.label[..., None])):
            names = [f"{source}_{index}" for index in range(array.shape[-1])]
            writing.write_array(
                work / "data/training" / source / "site.tif", array, self.forest.grid, names
            )
        model = biomass.train(work / "data", work / "run")
        outputs.remove(work / "data")
        return self.total(OnSite(model, self.site), plots, model.anchors)


def summarise(
    forest: Forest, total: Callable[[Plots], Estimates], draws: Iterable[Plots], count: int
) -> list[str]:
    rows, refused = [], 0
    for plots in progress.bar(draws, "draws", "draw"):
        try:
            found = total(plots)
        except UserError as error:
            if "not a random sample" not in str(error):
                raise
            refused += 1
            continue
        covered, half = forest.covered(found), np.diff(found.bounds)[:, 0] / 2
        stands = np.mean(half[:-1] / forest.parcels.hectares[:-1])
        rows.append([covered[-1], half[-1], covered[:-1].mean(), stands])
    project, half, stands, stand_half = np.mean(rows, axis=0)
    return [
        f"{len(rows)}" + f" ({refused} refused)" * bool(refused),
        f"{project:.3f}",
        f"{half / forest.truth[-1]:.1%}",
        f"{half / forest.plain_half_width(count):.3f}",
        f"{stands:.3f}",
        f"{stand_half:.0f}",
    ]


def idaho_model(options: PlotsOptions) -> BiomassExport:
    run = Path(options.runs_dir, "idaho_crps_0")
    if (run / "metrics.json").exists():
        return biomass.load(run)
    return biomass.train(Path(options.data_dir, "idaho"), run)


def rows(options: PlotsOptions) -> dict[str, Callable[[], list[str]]]:
    root, runs = Path(options.data_dir), Path(options.runs_dir)
    trial = functools.cache(lambda name: Trial.open(root, name, options.part))

    @functools.cache
    def foreign() -> Remembered:
        return Remembered(OnSite(idaho_model(options), trial("idaho").site))

    def row(name: str, method: str, layout: str, count: int) -> list[str]:
        slow = method == "crps" or layout == "tracks"
        own, draws = (
            trial(name),
            options.draws // (25 if slow else 1 if count == 60 else 5),
        )
        totals: dict[str, Callable[[Plots], Estimates]] = {
            "gp": own.with_gp,
            "crps": functools.partial(own.with_crps, runs),
            "foreign": lambda plots: own.total(foreign(), plots),
        }
        drawn: Iterable[Plots]
        if layout == "planned":
            drawn = own.forest.planned(foreign(), count, draws)
        else:
            place = getattr(own.forest, layout)
            drawn = (place(count, np.random.default_rng([1, seed])) for seed in range(draws))
        return summarise(own.forest, totals[method], drawn, count)

    found = {
        "60 plots alone, gp.py, idaho": ("idaho", "gp", "random", 60),
        "60 plots alone, gp.py, finland": ("finland", "gp", "random", 60),
        "60 plots alone, crps.py, idaho": ("idaho", "crps", "random", 60),
        "60 random plots, a model from other sites": ("idaho", "foreign", "random", 60),
        "60 planned plots, a model from other sites": ("idaho", "foreign", "planned", 60),
        **{f"{n} plots alone, gp.py, idaho": ("idaho", "gp", "random", n) for n in (30, 150, 600)},
        "600 shots on tracks alone, gp.py, idaho": ("idaho", "gp", "tracks", 600),
    }
    return {title: functools.partial(row, *arguments) for title, arguments in found.items()}


def stored_rows(
    options: PlotsOptions, makers: Mapping[str, Callable[[], list[str]]]
) -> list[list[str]]:
    """Works out the chosen rows that are not stored yet. Returns all that are."""
    table = []
    for title, make in makers.items():
        path = Path(options.runs_dir, f"rows_{options.part}_{options.draws}", f"{title}.json")
        if not path.exists() and any(fnmatch.fnmatch(title, each) for each in options.only):
            path.parent.mkdir(parents=True, exist_ok=True)
            outputs.write_text(path, json.dumps(make()))
        table += [[title, *json.loads(path.read_text())]] if path.exists() else []
    return table


def main(options: PlotsOptions) -> None:
    print(compare.markdown([_HEADER, *stored_rows(options, rows(options))]))


if __name__ == "__main__":
    cli.run(__doc__, PlotsOptions(), main)
