"""Scores an exported model on labelled sites."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from baselines.metrics import regression
from baselines.rasters.grid import cut
from biomass.core import regions
from biomass.core.data import Site
from biomass.core.model import BiomassModel
from biomass.core.regions import Region
from biomass.core.spatial_error import BLOCK_SIDES

Scores = dict[str, np.ndarray]
_CLASSES = 5


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """The flat metrics, and the calibration curves by the prefix of their metrics."""

    metrics: dict[str, float]
    curves: dict[str, np.ndarray]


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
    model: BiomassModel, piece: Region, count: int, raw: bool, rng: np.random.Generator
) -> dict[str, Scores]:
    """Scores by what they describe: `pixels`, `area_<side>` and, for raw samples, `member_<i>`."""
    draw = model.draw(functools.partial(cut, piece.site.image), piece.window, count, raw=raw)
    labelled = np.isfinite(piece.label)
    samples, truth = draw.samples[labelled], piece.label[labelled]
    pixels = regression.score(samples, truth, rng) | {"novel": draw.novelty[labelled] > 1}
    spreads = draw.spreads()
    pixels |= {name: spreads[name][labelled] for name in ("aleatoric", "epistemic")}
    areas = score_areas(draw.samples, piece.label, rng)
    result = {"pixels": pixels, **{f"area_{side}": scores for side, scores in areas.items()}}
    for member in range(model.card["members"] if raw else 0):
        own = draw.sample_ids % model.card["members"] == member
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


def evaluate(model: BiomassModel, sites: Sequence[Site], count: int) -> Evaluation:
    metrics: dict[str, float] = {}
    curves = {}
    count = max(count, 10 * model.card["members"]) if model.card["probabilistic"] else 1
    rng = np.random.default_rng(0)
    for prefix in ("", "raw_"):
        parts = collections.defaultdict(list)
        for region in regions.whole(sites):
            pieces = [
                _score_piece(model, p, count, bool(prefix), rng)
                for p in region.pieces(max(BLOCK_SIDES))
            ]
            for name, scores in itertools.chain(*(piece.items() for piece in pieces)):
                parts[name].append(scores)
            own = regression.summarise(joined([piece["pixels"] for piece in pieces]))
            metrics |= {
                f"site/{region.site.name}/{prefix}{key}": value for key, value in own.items()
            }
        pooled = {name: joined(scores) for name, scores in parts.items()}
        figures = _figures(pooled) | _bias_by_class(pooled["pixels"])
        metrics |= {f"test/{prefix}{key}": value for key, value in figures.items()}
        curves[prefix] = regression.calibration_curve(pooled["pixels"]["pit"])
    members = [scores["pit"] for name, scores in pooled.items() if "member" in name]
    curves["raw_member_"] = regression.calibration_curve(np.concatenate(members))
    metrics["test/count"] = len(pooled["pixels"]["truth"])
    metrics["test/novel_share"] = float(pooled["pixels"]["novel"].mean())
    for side in BLOCK_SIDES:
        if area := pooled.get(f"area_{side}"):
            metrics[f"test/count_{side}x{side}"] = len(area["truth"])
    if not model.card["probabilistic"]:
        undefined = ("qce", "coverage_90", "width_90", "aleatoric", "epistemic")
        kept = {
            k: v for k, v in metrics.items() if not any(w in k.rsplit("/")[-1] for w in undefined)
        }
        return Evaluation(kept, {})
    return Evaluation(metrics, curves)
