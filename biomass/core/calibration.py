"""Fits, on held-out ground, the pixels' distributions and an error that is correlated in space."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from baselines.backend import tf
from baselines.rasters.grid import cut, grown
from biomass.core import forecast, noise, regions, spatial_error, unet
from biomass.core.forecast import LEVELS, SCORES, Forecast
from biomass.core.noise import Noise
from biomass.core.regions import Region
from biomass.core.spatial_error import Blocks
from biomass.core.training import Ensemble, HeldOut

_PIECE = 512
_MOST_PIXELS = 1_500_000
_MOST_MARGINAL_PIXELS = 100_000
_SAMPLES = 32
_FEWEST_BEYOND_A_LEVEL = 30
_MOST_SCORE = 4.5
_MEDIAN = len(SCORES) // 2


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
        median = tf.nn.relu(quantiles[..., _MEDIAN, None])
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


def _stretched(scores: np.ndarray, factor: float) -> np.ndarray:
    return np.asarray(forecast.at_scores(scores[None], np.float32(factor) * SCORES[None])[0])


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
        scores = forecast.at_scores(scores[None], wanted.astype(np.float32)[None]).numpy()[0]
    # A bias that the regions do not agree on belongs to them, not to the model. On new ground it
    # is as likely to be reversed, so it widens the distribution instead of moving it.
    slope = (scores[8] - scores[4]) / (SCORES[8] - SCORES[4])
    shift = float(scores[_MEDIAN])
    means = [slope * found[region == index].mean() for index in np.unique(region)]
    doubt = np.var(means, ddof=1) / len(means) if len(means) > 1 else np.inf
    local = shift * min(1.0, doubt / max(shift**2, 1e-12))
    widening = np.sqrt(1 + (local / slope) ** 2)
    return np.asarray((scores - shift) * widening + shift - local, np.float32)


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


def _allow_for_mixing(ensemble: Ensemble, scores: np.ndarray) -> np.ndarray:
    """Narrows `scores` that were fitted to single members, for use in their mixture.

    A member's held-out error includes its own distance from the consensus. The ensemble's error
    does not, and yet mixing adds that variance to the forecast, so it would count twice too often.
    """
    ground = [region for fold in ensemble.held_out for region in fold.regions]
    everyone = HeldOut(
        regions.some_pieces(ground, 64, _MOST_MARGINAL_PIXELS), list(range(len(ensemble.weights)))
    )
    distances = [np.zeros(1)]
    together = dataclasses.replace(ensemble, held_out=[everyone])
    for piece, outputs in _on_held_out(together, lambda result, _: _warp(result.quantiles, scores)):
        quantiles = np.stack(outputs)[:, np.isfinite(piece.label)]
        consensus = quantiles[..., _MEDIAN].mean(axis=0)
        distances.append(_scores_of(quantiles, consensus)[:, consensus > 0].clip(-2, 2).ravel())
    between = np.mean(np.concatenate(distances) ** 2)
    return _stretched(scores, np.sqrt(max(1 - 2 * between, 0.6)))


def fit(ensemble: Ensemble, labels: np.ndarray) -> Calibration:
    """Calibrates `ensemble` on its held-out ground. `labels` is a sample of the training labels."""
    scale, scores = np.float32(ensemble.model.scaling.target), _marginal_scores(ensemble)
    if len(ensemble.held_out) > 1:
        scores = _allow_for_mixing(ensemble, scores)
    samples = max(8, _SAMPLES // len(ensemble.held_out[0].members))
    even = scipy.special.ndtri((np.arange(samples) + 0.5) / samples)

    def sample_each_way(result: Forecast, source: Noise) -> Any:
        result = dataclasses.replace(result, quantiles=_warp(result.quantiles, scores))
        own = result.sample(source)
        # The constant field has one number a sample, so even spacing removes its sampling noise.
        fields = [*map(source.field, range(len(noise.SCALES))), np.float32(even / even.std())]
        alone = [
            forecast.at_scores(result.quantiles, tf.broadcast_to(f, tf.shape(own))) for f in fields
        ]
        return tf.nn.relu(tf.stack([own, *alone], axis=2))

    measured = [
        (piece, spatial_error.measure(np.concatenate(outputs, axis=-1), piece.label / scale))
        for piece, outputs in _on_held_out(ensemble, sample_each_way, samples)
    ]
    by_size = [
        Blocks.joined(same) for same in zip(*(blocks for _, blocks in measured), strict=True)
    ]
    shares = spatial_error.fit_shares(by_size)
    new_sites = [region.site for region in ensemble.held_out[-1].regions]
    on_new_sites = [
        (blocks[-1], piece.count()) for piece, blocks in measured if piece.site in new_sites
    ]
    wholes, counts = zip(*on_new_sites, strict=True)
    missing = spatial_error.missing_regional_share(shares, wholes, counts, len(new_sites))
    shares[-1] += missing
    return Calibration(
        _stretched(scores, np.sqrt(1 + missing)),
        (shares[1:] / (1 + missing)).astype(np.float32),
        spatial_error.checked_side(by_size),
        np.quantile(labels / scale, LEVELS).astype(np.float32),
    )
