"""Checks plan.py's points on north_carolina: the areas that they give, and what they teach.

    python -m benchmarks.cover_points --data_dir=DATA

It takes about 10 minutes of one core.
"""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

import eurosat
from baselines import cli, compare
from benchmarks import cover_cases
from benchmarks.cover_cases import Mapped
from eurosat import predict
from eurosat.accuracy import areas, planning
from eurosat.accuracy.class_map import ClassMap, MapOptions
from eurosat.accuracy.reference import Reference

_SAMPLES, _SAMPLE_POINTS, _LEAST_SHARE = 500, 500, 0.05
_FIRST_POINTS, _ROUNDS, _ROUND_POINTS = 60, 3, 30
_WATER = 6


@dataclasses.dataclass(frozen=True)
class PointsOptions(cli.Options):
    data_dir: str = cli.option("", "The folder of data sets.", required=True, path=True)
    seeds: int = cli.option(5, "Repeats of the rounds of suggested points.", low=1)
    first_seed: int = cli.option(0, "The first of them.", low=0)


def _mapped(ground: Mapped, labels: Any, work: Path) -> tuple[ClassMap, float]:
    """The map that `labels` give, and its macro F1 over all true classes."""
    work = Path(tempfile.mkdtemp(dir=work))
    model = eurosat.train(ground.case(labels, work / "data").folder, work / "run", "pixels")
    flags = {"model_dir": work / "run", "input": ground.scene, "output_dir": work / "map"}
    predict.map_scene(model, cli.with_values(predict.PredictOptions(), **flags))
    best = cover_cases.served(model, [ground.site])["probabilities"].argmax(axis=1)
    truth = cover_cases.at_labels([ground.site], [ground.site.label])
    score = f1_score(truth, np.array(model.card.codes)[best], average="macro")
    return ClassMap.open(MapOptions(str(work / "map"))), float(score)


def _places(own: ClassMap, points: Any) -> np.ndarray:
    return np.column_stack(
        own.grid.pixels_of(points.geometry.x, points.geometry.y, points.crs)
    ).astype(int)


def area_rows(ground: Mapped, own: ClassMap) -> Iterator[list[str]]:
    label, (_, codes) = np.asarray(ground.site.label), next(own.tiles())
    known = np.isfinite(label) & np.isfinite(codes)
    shares = np.bincount(label[known].astype(int)) / known.sum()
    tables = []
    for seed in range(_SAMPLES):
        places = _places(own, planning.for_assessment(own, _SAMPLE_POINTS, seed))
        places = places[known[*places.T]]
        sample = Reference(codes[*places.T].astype(int), label[*places.T].astype(int).astype(str))
        tables.append(
            areas.estimate(sample, own.names, own.hectares, 0.95).table.set_index("class")
        )
    total = sum(own.hectares.values())
    yield ["Class", "True share", "Mapped", "Covered", "Half-width", "A simple random sample's"]
    for code in np.flatnonzero(shares > _LEAST_SHARE).tolist():
        bounds = [table.loc[str(code), ["area_ha_lower", "area_ha_upper"]] for table in tables]
        lower, upper = np.transpose(bounds) / total
        covered = np.mean((lower <= shares[code]) & (shares[code] <= upper))
        plain = 1.96 * np.sqrt(shares[code] * (1 - shares[code]) / _SAMPLE_POINTS)
        figures = (
            shares[code],
            own.hectares.get(code, 0) / total,
            covered,
            np.mean(upper - lower) / 2,
            plain,
        )
        yield [str(code), *(f"{each:.3f}" for each in figures)]


def _teach(ground: Mapped, seed: int, work: Path) -> list[float]:
    """Macro F1 at first, with random and with suggested points, and those two's water points."""
    first = places = ground.random_places(_FIRST_POINTS, seed, without=_WATER)
    own, before = _mapped(ground, ground.points(first), work)
    for _ in range(_ROUNDS):
        new = _places(own, planning.for_training(own, _ROUND_POINTS, seed))
        places = np.concatenate([places, new])
        own, suggested = _mapped(ground, ground.points(places), work)
    others = np.concatenate([first, ground.random_places(_ROUNDS * _ROUND_POINTS, 1000 + seed)])
    random = _mapped(ground, ground.points(others), work)[1]
    found = [np.sum(ground.site.label[*each.T] == _WATER) for each in (others, places)]
    return [before, random, suggested, *found]


def main(options: PointsOptions) -> None:
    root = Path(options.data_dir)
    ground = cover_cases.north_carolina(root)
    with tempfile.TemporaryDirectory() as folder:
        own = _mapped(ground, ground.scene.with_name("points.gpkg"), Path(folder))[0]
        print(compare.markdown(list(area_rows(ground, own))), end="\n\n", flush=True)
        seeds = range(options.first_seed, options.first_seed + options.seeds)
        results = np.array([_teach(ground, seed, Path(folder)) for seed in seeds])
    rows = [["Points", "Macro F1", "Tries that found water", "Water points"]]
    rows.append([f"The first {_FIRST_POINTS}", f"{results[:, 0].mean():.3f}", "-", "-"])
    for column, title in enumerate(("And 90 random", "And 3 x 30 suggested"), start=1):
        scores, water = results[:, column], results[:, column + 2]
        found = f"{np.count_nonzero(water)} of {len(water)}"
        rows.append(
            [title, f"{scores.mean():.3f} ± {scores.std():.3f}", found, f"{water.mean():.1f}"]
        )
    print(compare.markdown(rows))


if __name__ == "__main__":
    cli.run(__doc__, PointsOptions(), main)
