"""Fits, on held-out ground, the pixels' distributions and an error that is correlated in space."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from baselines.backend import tf
from baselines.metrics.regression import block_sums
from baselines.rasters.grid import cut, grown
from biomass.core import forecast, noise, regions, unet
from biomass.core.forecast import LEVELS, SCORES, Forecast
from biomass.core.noise import Noise
from biomass.core.regions import Region
from biomass.core.training import Ensemble

BLOCK_SIZES = (2, 4, 8, 16, 32, 64, 128)
_PIECE = 512
_MOST_PIXELS = 1_500_000
_MOST_MARGINAL_PIXELS = 100_000
_SAMPLES = 32
_FEWEST_BEYOND_A_LEVEL = 30
_FEWEST_BLOCKS_TO_CHECK = 10
_MOST_SCORE = 4.5


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What turns a raw forecast into the served one.

    Attributes:
        scores: The calibrated quantile at `SCORES[k]` is the raw one at `scores[k]`.
        added_shares: The share of variance that moves onto each noise field.
        checked_side: The largest square, in pixels a side, of which enough were held out.
        fallback: The labels' own quantiles, which ground that is novel widens towards.
    """

    scores: np.ndarray
    added_shares: np.ndarray
    checked_side: int
    fallback: np.ndarray

    def apply(self, raw: Forecast, novelty: Any) -> Forecast:
        quantiles = _warp(raw.quantiles, self.scores)
        # At a novelty of 10 the model is lost: anything seen in training is possible here.
        lost = tf.clip_by_value(tf.math.log(novelty + 1e-9) / np.log(10), 0, 1)[..., None]
        median = tf.nn.relu(quantiles[..., len(SCORES) // 2, None])
        reach = median + self.fallback[-3] * (SCORES / SCORES[-3])
        reach = tf.clip_by_value(reach, 0.0, tf.maximum(median, self.fallback[-1]))
        outwards = tf.nn.relu((reach - quantiles) * np.sign(SCORES)) * np.sign(SCORES)
        # A model that is lost errs in the same way all over that ground.
        added = (1 - lost) * self.added_shares + lost * tf.one_hot(noise.FIELDS - 1, noise.FIELDS)
        return dataclasses.replace(raw, quantiles=quantiles + lost * outwards).with_error_term(
            added
        )


def _warp(quantiles: Any, scores: np.ndarray) -> Any:
    """Reading all pixels at the same scores is one linear map."""
    identity = np.eye(len(SCORES), dtype=np.float32)
    matrix = forecast.at_scores(identity, np.tile(np.float32(scores), (len(SCORES), 1)))
    return tf.tensordot(quantiles, matrix, 1)


def _scores_of(quantiles: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The inverse of `forecast.at_scores`, for one value a pixel."""
    segment = (np.sum(quantiles <= truth[..., None], axis=-1) - 1).clip(0, len(SCORES) - 2)
    below, above = (
        np.take_along_axis(quantiles, segment[..., None] + i, -1)[..., 0] for i in (0, 1)
    )
    step = SCORES[1] - SCORES[0]
    return np.asarray(SCORES[segment] + step * (truth - below) / np.maximum(above - below, 1e-9))


def label_scores(quantiles: np.ndarray, truth: np.ndarray, ties: np.ndarray) -> np.ndarray:
    """Labels as normal scores under the members' mixture, `[members, N, 13]`.

    `ties` holds uniform numbers that spread labels of 0 over the probability of 0.
    """
    level = scipy.special.ndtr(_scores_of(quantiles, truth)).mean(axis=0, dtype=np.float64)
    level = np.where(truth > 0, level, level * ties)
    return np.asarray(scipy.special.ndtri(level).clip(-_MOST_SCORE, _MOST_SCORE))


def fit_marginals(quantiles: np.ndarray, truth: np.ndarray, region: np.ndarray) -> np.ndarray:
    """The scores at which to read raw quantiles so that labels fall evenly among them."""
    ties = np.random.default_rng(0).random(len(truth))
    supported = np.minimum(LEVELS, 1 - LEVELS) * len(truth) >= _FEWEST_BEYOND_A_LEVEL
    scores = SCORES
    # Shift and scale come first, repeatedly, since a collapsed model's labels start off the scale.
    for step in range(9):
        found = label_scores(_warp(quantiles, scores).numpy(), truth, ties)
        wanted = found.mean() + SCORES * max(found.std(), 0.25) * np.sqrt(1 + 3 / len(truth))
        if step >= 6 and supported.sum() >= 3:
            residual = np.quantile(found, LEVELS[supported]) - wanted[supported]
            wanted += np.interp(SCORES, SCORES[supported], residual)
        scores = forecast.at_scores(scores[None], np.float32(wanted)[None]).numpy()[0]
    # A bias that the regions do not agree on belongs to them, not to the model. On new ground it
    # is as likely to be reversed, so it widens the distribution instead of moving it.
    slope = (scores[8] - scores[4]) / (SCORES[8] - SCORES[4])
    shift = float(scores[len(SCORES) // 2])
    means = [slope * found[region == index].mean() for index in np.unique(region)]
    doubt = np.var(means, ddof=1) / len(means) if len(means) > 1 else np.inf
    local = shift * min(1.0, doubt / max(shift**2, 1e-12))
    widening = np.sqrt(1 + (local / slope) ** 2)
    return np.asarray((scores - shift) * widening + shift - local, np.float32)


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Held-out blocks of one size.

    Attributes:
        errors: `[N]`, the label less the forecast, in the block's mean.
        variances: `[N, 1 + FIELDS]`, the forecast's variance of that mean, first as the method
            gives it and then if one noise field supplied all.
    """

    errors: np.ndarray
    variances: np.ndarray


def fit_shares(sizes: Sequence[Blocks], whole_regions: Blocks) -> np.ndarray:
    """The shares that make the blocks' errors most likely, with an equal say for each size."""
    sizes = [blocks for blocks in (*sizes, whole_regions) if len(blocks.errors)]

    def loss(weights: np.ndarray) -> float:
        total = 0.0
        for blocks in sizes:
            count = len(blocks.errors)
            # The floor keeps water and fields, whose variance is almost 0, from deciding.
            variance = blocks.variances @ weights + 1e-9
            variance += 0.02 * blocks.variances[:, 0].mean()
            total += count / (count + 5) * np.mean(np.log(variance) + blocks.errors**2 / variance)
        return total

    start = np.array([2.0, *[-1.0] * noise.FIELDS])
    best = scipy.optimize.minimize(
        lambda logits: loss(scipy.special.softmax(logits)), start, bounds=[(-12, 12)] * len(start)
    )
    shares = scipy.special.softmax(best.x)[1:]
    # The model's overall level rests on these regions, so it is no surer than their mean.
    regional = np.sum(whole_regions.errors**2) / max(np.sum(whole_regions.variances[:, -1]), 1e-12)
    shares[-1] = max(shares[-1], min(regional / len(whole_regions.errors), 0.9))
    return np.asarray(shares / max(1.0, shares.sum()), np.float32)


def _on_held_out(
    ensemble: Ensemble, action: Callable[[Forecast, Noise], Any], samples: int = 1
) -> Iterator[tuple[Region, list[np.ndarray]]]:
    """Each held-out piece, with `action`'s result for each member that has not seen it."""
    model = ensemble.model
    margin = unet.halo(model.options.depth)
    image_spec = tf.TensorSpec((None, None, len(model.scaling.centre)))

    @tf.function(input_signature=[image_spec, tf.TensorSpec((3,), tf.int32)])
    def run(image: Any, place: Any) -> Any:
        result = model.forecast_window(image, place[1:] - margin).cropped([margin] * 4)
        height, width = tf.unstack(tf.shape(result.quantiles)[:2])
        return action(result, Noise(place[0], tf.range(samples), place[1], place[2], height, width))

    seeds = itertools.count()
    for fold in ensemble.held_out:
        for piece in regions.some_pieces(
            fold.regions, _PIECE, _MOST_PIXELS // len(ensemble.held_out)
        ):
            image, window = cut(piece.site.image, grown(piece.window, margin)), piece.window
            outputs = []
            for member in fold.members:
                model.network.set_weights(ensemble.weights[member])
                outputs.append(run(image, [next(seeds), window.row_off, window.col_off]).numpy())
            yield piece, outputs


def _blocks(samples: np.ndarray, truth: np.ndarray) -> tuple[list[Blocks], list[int]]:
    """Blocks of each size and then the whole, from `[H, W, 1 + FIELDS, S]` samples.

    Also counts each size's blocks that are at least three quarters labelled.
    """
    count = np.isfinite(truth).astype(np.float32)
    samples, truth = samples * count[..., None, None], np.nan_to_num(truth)
    result, dense = [], []
    for size in (*BLOCK_SIZES, None):
        count, truth, samples = (
            block_sums(v, 2 if size else _PIECE) for v in (count, truth, samples)
        )
        # Slivers along an edge would stand for a smaller size than theirs.
        kept = count >= max(min(2, count.max()), count.max() / 4)
        means = samples[kept] / count[kept, None, None]
        errors = truth[kept] / count[kept] - means[:, :2].mean(axis=(1, 2))
        result.append(Blocks(errors, means.var(axis=-1, ddof=1)))
        dense.append(int(np.sum(count >= 0.75 * size**2)) if size else 0)
    return result, dense[:-1]


def _marginal_scores(ensemble: Ensemble) -> np.ndarray:
    labels = sum(region.count() for fold in ensemble.held_out for region in fold.regions)
    thinning = min(labels, _MOST_PIXELS) // _MOST_MARGINAL_PIXELS + 1
    quantiles, truths, sites = [], [], []
    for piece, outputs in _on_held_out(ensemble, lambda result, _: result.quantiles):
        chosen = tuple(np.argwhere(np.isfinite(piece.label))[::thinning].T)
        quantiles.append(np.stack([output[chosen] for output in outputs]))
        truths.append(piece.label[chosen] / np.float32(ensemble.model.scaling.target))
        sites.append(np.full(len(truths[-1]), id(piece.site)))
    return fit_marginals(
        np.concatenate(quantiles, 1), np.concatenate(truths), np.concatenate(sites)
    )


def fit(ensemble: Ensemble, labels: np.ndarray) -> Calibration:
    """Calibrates `ensemble` on its held-out ground. `labels` is a sample of the training labels."""
    scale, scores = np.float32(ensemble.model.scaling.target), _marginal_scores(ensemble)

    def sample_each_way(result: Forecast, source: Noise) -> Any:
        result = dataclasses.replace(result, quantiles=_warp(result.quantiles, scores))
        own = result.sample(source)
        fields = (tf.broadcast_to(source.field(i), tf.shape(own)) for i in range(noise.FIELDS))
        alone = [tf.nn.relu(forecast.at_scores(result.quantiles, field)) for field in fields]
        return tf.stack([own, *alone], axis=2)

    samples = max(4, _SAMPLES // len(ensemble.held_out[0].members))
    measured = [
        _blocks(np.concatenate(outputs, axis=-1), piece.label / scale)
        for piece, outputs in _on_held_out(ensemble, sample_each_way, samples)
    ]
    pooled = [
        Blocks(
            np.concatenate([b.errors for b in same]), np.concatenate([b.variances for b in same])
        )
        for same in zip(*(blocks for blocks, _ in measured), strict=True)
    ]
    dense = np.sum([counts for _, counts in measured], axis=0)
    checked = [
        size for size, n in zip(BLOCK_SIZES, dense, strict=True) if n >= _FEWEST_BLOCKS_TO_CHECK
    ]
    fallback = np.quantile(labels / scale, LEVELS).astype(np.float32)
    return Calibration(
        scores, fit_shares(pooled[:-1], pooled[-1]), max(checked, default=1), fallback
    )
