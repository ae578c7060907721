"""Scores pixels.py beside random forests, on four kinds of labels and on held-out classes.

    python -m benchmarks.land_cover --data_dir=DATA

It takes about 25 minutes of one core. The same command reuses finished runs.
"""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

import eurosat
from baselines import cli, compare, outputs
from baselines.metrics import classification, ood
from benchmarks import cover_cases
from benchmarks.cover_cases import Case, Mapped, at_labels

_GEWATA_POINTS = 600
_NEIGHBOURS, _MOST_QUERIES = 3, 30_000
_RIVALS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Forest on pixels": np.nan_to_num,
    "Forest with surroundings": cover_cases.with_surroundings,
}
_POINTS, _BIGEARTHNET = "north_carolina, points", "bigearthnet"
_HELD_OUT = {
    "built-up": {_POINTS: 1, _BIGEARTHNET: 1},
    "water": {_POINTS: 6, _BIGEARTHNET: 6},
}


@dataclasses.dataclass(frozen=True)
class LandCoverOptions(cli.Options):
    data_dir: str = cli.option("", "The folder of data sets.", required=True, path=True)
    runs_dir: str = cli.option("runs/benchmarks/land_cover", "Keeps the runs.", path=True)
    seeds: int = cli.option(3, "Runs of each.", low=1)


def cases(root: Path, runs: Path) -> dict[str, Callable[[int], Case]]:
    """Each case for a seed, which also draws gewata's points."""
    sets, carolina = root / "land_cover", cover_cases.north_carolina(root)
    gewata = Mapped.open(sets / "gewata/landsat7.tif", sets / "gewata/lulc_2011.tif")
    chips = Case(sets / "bigearthnet", cover_cases.load(sets / "bigearthnet").testing)

    def of_carolina(kind: str, _seed: int) -> Case:
        return carolina.case(sets / f"north_carolina/{kind}.gpkg", runs / kind)

    def of_gewata(seed: int) -> Case:
        points = gewata.points(gewata.random_places(_GEWATA_POINTS, seed))
        return gewata.case(points, runs / f"gewata_{seed}")

    return {
        _POINTS: functools.partial(of_carolina, "points"),
        "north_carolina, polygons": functools.partial(of_carolina, "polygons"),
        f"gewata, {_GEWATA_POINTS} points": of_gewata,
        _BIGEARTHNET: lambda _seed: chips,
    }


def _trained(case: Case, runs: Path, seed: int, held_out: int = 0) -> tuple[Any, float]:
    """The model, and the seconds that its whole training command took."""
    run = runs / f"run_{case.folder.name}_{seed}_without_{held_out}"
    if not (timed := run / "seconds.json").exists():
        started = time.perf_counter()
        eurosat.train(
            case.folder, run, "pixels", seed=seed, ood_classes=[held_out] * bool(held_out)
        )
        outputs.write_json(timed, {"seconds": time.perf_counter() - started})
    return eurosat.load(run), json.loads(timed.read_text())["seconds"]


def _truth(case: Case) -> np.ndarray:
    return at_labels(case.truth, [site.label for site in case.truth]).astype(int)


def _quality(probabilities: np.ndarray, codes: Any, truth: np.ndarray) -> list[float]:
    """A class that was never taught counts as wrong."""
    every = np.zeros((len(truth), max(truth.max(), *codes) + 1), np.float32)
    every[:, codes] = probabilities
    found = classification.evaluate(every, truth)
    return [found[name] for name in ("accuracy", "macro_f1", "ece")]


def _rival_features(case: Case, describe: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    taught, codes = cover_cases.rival_examples(cover_cases.load(case.folder).teaching, describe)
    return taught, codes, at_labels(case.truth, [describe(np.array(s.image)) for s in case.truth])


def qualities(case: Case, runs: Path, seed: int) -> dict[str, list[float]]:
    (model, seconds), truth = _trained(case, runs, seed), _truth(case)
    probabilities = cover_cases.served(model, case.truth)["probabilities"]
    found = {"`pixels.py`": [*_quality(probabilities, model.card.codes, truth), seconds]}
    for title, describe in _RIVALS.items():
        taught, codes, tested = _rival_features(case, describe)
        trees = cover_cases.forest(taught, codes, seed)
        found[title] = [*_quality(trees.predict_proba(tested), trees.classes_, truth), np.nan]
    return found


def aurocs(case: Case, runs: Path, seed: int, held_out: int) -> dict[str, float]:
    model, truth = _trained(case, runs, seed, held_out)[0], _truth(case)
    # The neighbours are slow to find, so all methods are scored on a sample.
    some = np.random.default_rng(seed).permutation(len(truth))[:_MOST_QUERIES]
    scores = {"`pixels.py`": cover_cases.served(model, case.truth)["ood_score"][some]}
    taught, codes, tested = _rival_features(case, np.nan_to_num)
    trees = cover_cases.forest(taught[codes != held_out], codes[codes != held_out], seed)
    scores["Forest on pixels"] = -trees.predict_proba(tested[some]).max(axis=1)
    taught, codes, tested = _rival_features(case, cover_cases.with_surroundings)
    taught = taught[codes != held_out]
    index = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(taught / taught.std(axis=0))
    distances = index.kneighbors(tested[some] / taught.std(axis=0))[0]
    scores["Nearest neighbours with surroundings"] = distances.mean(axis=1)
    unseen = truth[some] == held_out
    return {title: ood.auroc(own[~unseen], own[unseen]) for title, own in scores.items()}


def quality_rows(made: dict[str, list[Case]], runs: Path) -> Iterator[list[str]]:
    yield ["Labels", "Method", "Accuracy", "Macro F1", "ECE", "Training (s)"]
    for name, own in made.items():
        results = [qualities(case, runs, seed) for seed, case in enumerate(own)]
        for method in results[0]:
            *scores, seconds = np.mean([each[method] for each in results], axis=0)
            yield [
                name,
                method,
                *(f"{x:.3f}" for x in scores),
                f"{seconds:.0f}".replace("nan", "-"),
            ]


def detection_rows(made: dict[str, list[Case]], runs: Path) -> Iterator[list[str]]:
    columns = {
        f"{cover}, {name.partition(',')[0]}": [
            aurocs(case, runs, seed, code) for seed, case in enumerate(made[name])
        ]
        for cover, codes in _HELD_OUT.items()
        for name, code in codes.items()
    }
    yield ["AUROC", *columns, "Mean"]
    for method in next(iter(columns.values()))[0]:
        means = [np.mean([each[method] for each in own]) for own in columns.values()]
        yield [method, *(f"{value:.3f}" for value in (*means, np.mean(means)))]


def main(options: LandCoverOptions) -> None:
    runs = Path(options.runs_dir)
    makers = cases(Path(options.data_dir), runs)
    made = {name: list(map(make, range(options.seeds))) for name, make in makers.items()}
    print(compare.markdown(list(quality_rows(made, runs))), end="\n\n", flush=True)
    print(compare.markdown(list(detection_rows(made, runs))))


if __name__ == "__main__":
    cli.run(__doc__, LandCoverOptions(), main)
