"""Scores an exported model on labelled sites."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from baselines.ground import regions
from baselines.ground.regions import Region
from baselines.ground.sites import Site
from baselines.metrics import intervals, regression
from baselines.metrics.regression import BLOCK_SIDES
from baselines.rasters.grid import cut
from biomass.inventory.exported import BiomassExport, Tile
from biomass.kriging.conditioning import Pull

Scores = dict[str, np.ndarray]
_CLASSES = 5
_NEED_UNCERTAINTY = ("qce", "coverage_90", "width_90", "aleatoric", "epistemic")
_FEWEST_SAMPLES_A_MEMBER = 10
# Errors are correlated in space, so the metrics' intervals count squares, not pixels: the largest
# squares of which there are enough.
_CLUSTER_SIDES, _FEWEST_CLUSTERS = (128, 64, 32, 16), 15


@dataclasses.dataclass(frozen=True)
class Trial:
    """Labelled ground, and what samples it."""

    region: Region
    tile: Tile


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The result.

    Attributes:
        metrics: As in `metrics.json`.
        curves: The calibration curves, by the prefix of their metrics.
        trials: What was scored.
        sites: The sites of that ground.
        pixels: Each labelled pixel's scores, with its place and the index of its `site`.
    """

    metrics: dict[str, float]
    curves: dict[str, np.ndarray]
    trials: Sequence[Trial]
    sites: list[Site]
    pixels: Scores


def trials(model: BiomassExport, sites: Sequence[Site]) -> list[Trial]:
    return [Trial(region, model.signature("tile")) for region in regions.whole(sites)]


def joined(parts: Sequence[Scores]) -> Scores:
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def score_areas(
    samples: np.ndarray, truth: np.ndarray, rng: np.random.Generator
) -> dict[int, Scores]:
    """Scores the means of squares that are at least three quarters labelled."""
    count = np.isfinite(truth).astype(np.float32)
    samples, truth = samples * count[..., None], np.nan_to_num(truth)
    result = {}
    for side in BLOCK_SIDES:
        count, truth, samples = (regression.block_sums(v, 2) for v in (count, truth, samples))
        if (kept := count >= 0.75 * side**2).any():
            means = samples[kept] / count[kept, None], truth[kept] / count[kept]
            result[side] = regression.score(*means, rng)
    return result


def _score_piece(
    model: BiomassExport,
    piece: Region,
    count: int,
    tile: Tile,
    pull: Pull | None,
    members: int,
    rng: np.random.Generator,
) -> dict[str, Scores]:
    """Scores by what they describe: `pixels`, `area_<side>` and, for so many, `member_<i>`."""
    draw = model.draw(functools.partial(cut, piece.site.image), piece.window, count, 0, tile, pull)
    labelled = np.isfinite(piece.label)
    samples, truth = draw.samples[labelled], piece.label[labelled]
    pixels = regression.score(samples, truth, rng, draw.mean[labelled])
    planes = {**draw.spreads(), "novelty": draw.novelty}
    pixels |= {name: planes[name][labelled] for name in ("aleatoric", "epistemic", "novelty")}
    rows, columns = np.nonzero(labelled)
    pixels["pixel_row"] = rows + piece.window.row_off
    pixels["pixel_column"] = columns + piece.window.col_off
    areas = score_areas(draw.samples, piece.label, rng)
    result = {"pixels": pixels, **{f"area_{side}": scores for side, scores in areas.items()}}
    for member in range(members):
        own = draw.sample_ids % members == member
        result[f"member_{member}"] = regression.score(samples[:, own], truth, rng)
    return result


def _figures(scores: dict[str, Scores]) -> dict[str, float]:
    pixels = scores["pixels"]
    figures = regression.summarise(pixels)
    for name in ("aleatoric", "epistemic"):
        figures[f"{name}_stddev"] = float(np.sqrt(np.mean(pixels[name] ** 2, dtype=np.float64)))
    members = [regression.summarise(part) for name, part in scores.items() if "member" in name]
    for name in members[0] if members else ():
        figures[f"member_{name}"] = float(np.mean([member[name] for member in members]))
    for side in BLOCK_SIDES:
        if area := scores.get(f"area_{side}"):
            figures[f"coverage_90_{side}x{side}"] = float(area["covered"].mean())
            figures[f"crps_{side}x{side}"] = float(area["crps"].mean())
    return figures


def _bias_by_class(pixels: Scores) -> dict[str, float]:
    """Classes of the true value with round edges, the last one open."""
    rough = max(float(np.quantile(pixels["truth"], 0.99)), 1e-6) / _CLASSES
    step = float(f"{rough:.1g}")
    edges = [*(step * index for index in range(_CLASSES)), np.inf]
    figures = {}
    for low, high in itertools.pairwise(edges):
        if (inside := (pixels["truth"] >= low) & (pixels["truth"] < high)).any():
            figures[f"bias_by_class/{low:g}-{high:g}"] = float(pixels["error"][inside].mean())
    return figures


def _intervals(pixels: Scores) -> dict[str, float]:
    for side in _CLUSTER_SIDES:
        squares = [pixels["site"], pixels["pixel_row"] // side, pixels["pixel_column"] // side]
        clusters = np.ravel_multi_index(squares, [axis.max() + 1 for axis in squares])
        if len(np.unique(clusters)) >= _FEWEST_CLUSTERS:
            break
    return bounds(pixels, clusters)


def bounds(scores: Scores, clusters: np.ndarray) -> dict[str, float]:
    """The metrics' intervals, with each of `clusters` as one observation."""
    lower, upper = np.sqrt(np.maximum(intervals.mean(scores["error"] ** 2, clusters), 0))
    found = {
        "test/rmse": (lower, upper),
        "test/bias": intervals.mean(scores["error"], clusters),
        "test/crps": intervals.mean(scores["crps"], clusters),
        "test/coverage_90": intervals.share(scores["covered"], clusters),
    }
    return intervals.named(found) | {"test/count_clusters": len(np.unique(clusters))}


def defined(model: BiomassExport, metrics: dict[str, float]) -> dict[str, float]:
    """Without those that need uncertainty, if the model has none."""
    undefined = () if model.card.probabilistic else _NEED_UNCERTAINTY
    return {k: v for k, v in metrics.items() if not any(w in k.rsplit("/")[-1] for w in undefined)}


def _pooled(
    model: BiomassExport,
    tried: Sequence[Trial],
    sites: list[Site],
    count: int,
    raw: bool,
    rng: np.random.Generator,
) -> dict[str, Scores]:
    parts = collections.defaultdict(list)
    pulls = {s: None if raw else model.pull(s.grid, functools.partial(cut, s.image)) for s in sites}
    for trial in tried:
        tile = model.signature("raw_tile") if raw else trial.tile
        for piece in trial.region.pieces(max(BLOCK_SIDES)):
            scores = _score_piece(
                model, piece, count, tile, pulls[piece.site], model.card.members * raw, rng
            )
            scores["pixels"]["site"] = np.full(piece.count(), sites.index(piece.site))
            for name, own in scores.items():
                parts[name].append(own)
    return {name: joined(scores) for name, scores in parts.items()}


def evaluate(model: BiomassExport, tried: Sequence[Trial], count: int) -> Evaluation:
    count = model.sample_count(max(count, _FEWEST_SAMPLES_A_MEMBER * model.card.members))
    sites, rng = list(dict.fromkeys(trial.region.site for trial in tried)), np.random.default_rng(0)
    served, raw = (_pooled(model, tried, sites, count, each, rng) for each in (False, True))
    metrics: dict[str, float] = {}
    curves = {}
    for prefix, pooled in (("", served), ("raw_", raw)):
        pixels = pooled["pixels"]
        figures = _figures(pooled) | _bias_by_class(pixels)
        metrics |= {f"test/{prefix}{key}": value for key, value in figures.items()}
        curves[prefix] = regression.calibration_curve(pixels["pit"])
        for index, site in enumerate(sites):
            own = regression.summarise({k: v[pixels["site"] == index] for k, v in pixels.items()})
            metrics |= {f"site/{site.name}/{prefix}{key}": value for key, value in own.items()}
    members = [scores["pit"] for name, scores in raw.items() if "member" in name]
    curves["raw_member_"] = regression.calibration_curve(np.concatenate(members))
    pixels = served["pixels"]
    metrics |= _intervals(pixels)
    metrics["test/count"] = len(pixels["truth"])
    metrics["test/novel_share"] = float(np.mean(pixels["novelty"] > 1))
    for side in BLOCK_SIDES:
        if area := served.get(f"area_{side}"):
            metrics[f"test/count_{side}x{side}"] = len(area["truth"])
    return Evaluation(
        defined(model, metrics), curves if model.card.probabilistic else {}, tried, sites, pixels
    )
