"""Chooses points to label: a stratified random sample, or those that would teach the most."""

import collections
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd

from baselines.errors import UserError
from baselines.labels import vectors
from baselines.listing import Entry
from baselines.rasters import files
from baselines.surveys.columns import PROBABILITY, STRATUM
from eurosat.accuracy.class_map import ClassMap, values_at
from eurosat.accuracy.reference import REASON

LAYER = "points"
PLACE_COLUMNS = ("point", "longitude", "latitude")
_FEWEST_IN_A_STRATUM = 2
_ENOUGH_IN_A_STRATUM = 50  # For a rare class's accuracy (Olofsson et al. 2014, section 5.1.2).
_CANDIDATES_OF_A_CLASS = 4000
_SHARE_UNKNOWN = 1 / 3
_SPACING = 0.3  # Of the distance between as many points on a square grid.


def is_unlabelled(path: Path) -> bool:
    """Whether a file may be replaced. One with a column more holds labels."""
    kinds = [(*PLACE_COLUMNS, STRATUM, PROBABILITY), (*PLACE_COLUMNS, REASON)]
    return any(vectors.replaceable(LAYER, *own, most=len(own))(path) for own in kinds)


def allocate(pixels: np.ndarray, count: int) -> np.ndarray:
    """Points for each stratum: up to half are shared equally, and the rest go by size."""
    fewest = np.minimum(pixels, _FEWEST_IN_A_STRATUM).sum()
    if not fewest <= count <= pixels.sum():
        raise UserError(
            f"--num_points must be from {fewest} to {pixels.sum():,} for this map, which has "
            f"{len(pixels)} classes."
        )
    least = np.clip(count // (2 * len(pixels)), _FEWEST_IN_A_STRATUM, _ENOUGH_IN_A_STRATUM)
    points = np.minimum(pixels, least)
    for _ in range(count - points.sum()):  # Sainte-Laguë's rule.
        points[np.argmax(np.where(points < pixels, pixels / (points + 0.5), 0))] += 1
    return np.asarray(points)


def _draw(own: ClassMap, counts: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    pairs = zip(own.pixels.items(), counts, strict=True)
    return own.pick({code: rng.choice(size, count, replace=False) for (code, size), count in pairs})


def _as_points(own: ClassMap, places: np.ndarray, about: pd.DataFrame) -> geopandas.GeoDataFrame:
    rows, columns = (places + 0.5).T
    values = np.arange(1, len(places) + 1), *own.grid.coordinates(rows, columns, "EPSG:4326")
    table = pd.DataFrame(dict(zip(PLACE_COLUMNS, values, strict=True)))
    shapes = geopandas.points_from_xy(*own.grid.coordinates(rows, columns), crs=own.grid.crs)
    return geopandas.GeoDataFrame(table.join(about.reset_index(drop=True)), geometry=shapes)


def for_assessment(own: ClassMap, count: int, seed: int) -> geopandas.GeoDataFrame:
    """The order is random, so a sample that is labelled only partway is still fair."""
    rng, pixels = np.random.default_rng(seed), np.array(list(own.pixels.values()))
    counts = allocate(pixels, count)
    about = pd.DataFrame(
        {
            STRATUM: np.repeat(list(own.pixels), counts),
            PROBABILITY: np.repeat(counts / pixels, counts),
        }
    )
    places, order = _draw(own, counts, rng), rng.permutation(count)
    return _as_points(own, places[order], about.iloc[order])


@dataclasses.dataclass(frozen=True)
class Candidates:
    """Pixels' `places`, `probabilities`, `ood_score`, and whether they are `unknown`."""

    places: np.ndarray
    probabilities: np.ndarray
    ood_score: np.ndarray
    unknown: np.ndarray

    @property
    def likeliest(self) -> np.ndarray:
        """`[N, 2]`: the best class and the next."""
        return np.argsort(-self.probabilities, axis=1)[:, :2]


def _in_turns(rows: np.ndarray, groups: np.ndarray, urgency: np.ndarray) -> list[Iterator[int]]:
    """A queue for each group, most urgent first. Larger groups come first."""
    queues = collections.defaultdict(list)
    for row in rows[np.argsort(-urgency[rows], kind="stable")].tolist():
        queues[groups[row]].append(row)
    return [iter(queue) for queue in sorted(queues.values(), key=len, reverse=True)]


def suggest(found: Candidates, count: int, spacing: float) -> list[int]:
    """Unknown places under each class in turn, then close calls between each two in turn."""
    best, second = found.likeliest.T
    ordered = np.sort(found.probabilities, axis=1)
    pairs = np.minimum(best, second) * ordered.shape[1] + np.maximum(best, second)
    unknown = np.flatnonzero(found.unknown), best, found.ood_score
    unsure = np.flatnonzero(~found.unknown), pairs, ordered[:, -2] - ordered[:, -1]
    chosen: list[int] = []

    def take(queues: list[Iterator[int]], until: int, distance: float) -> None:
        waiting = collections.deque(queues)
        while waiting and len(chosen) < until:
            queue = waiting.popleft()
            if (row := next((row for row in queue if nearest[row] > distance), None)) is not None:
                chosen.append(row)
                np.minimum(nearest, np.hypot(*(found.places - found.places[row]).T), out=nearest)
                waiting.append(queue)

    nearest = np.full(len(found.places), np.inf)
    take(_in_turns(*unknown), round(_SHARE_UNKNOWN * count), spacing)
    for distance in (spacing, 0):
        take(_in_turns(*unsure), count, distance)
        take(_in_turns(*unknown), count, distance)
    return chosen


def for_training(own: ClassMap, count: int, seed: int) -> geopandas.GeoDataFrame:
    paths = [own.layer.path.with_name(f"{name}.tif") for name in ("probabilities", "ood_score")]
    layers = [files.read_layers(Entry.of(path)) for path in paths if path.exists()]
    if len(layers) < len(paths) or any(each[0].grid != own.grid for each in layers):
        raise UserError(
            "--purpose=training needs this map's probabilities.tif and ood_score.tif beside it. "
            "Give --map the folder that predict.py wrote."
        )
    pixels = np.array(list(own.pixels.values()))
    if count > pixels.sum():
        raise UserError(f"The map has only {pixels.sum():,} pixels. Lower --num_points.")
    counts = np.minimum(pixels, max(_CANDIDATES_OF_A_CLASS, count))
    places = _draw(own, counts, np.random.default_rng(seed))
    probabilities, scores = (values_at(each, places) for each in layers)
    unknown = np.repeat(list(own.pixels), counts) == own.unknown
    found = Candidates(places, probabilities, scores[:, 0], unknown)
    chosen = suggest(found, count, _SPACING * np.sqrt(pixels.sum() / count))
    names = np.array([layer.name for layer in layers[0]])[found.likeliest[chosen]]
    reasons = np.where(unknown[chosen], "unknown", [f"unsure: {a} or {b}" for a, b in names])
    return _as_points(own, places[chosen], pd.DataFrame({REASON: reasons}))
