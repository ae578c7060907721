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
from biomass.core import forecast, marginals, noise, regions, spatial_error, unet
from biomass.core.forecast import LEVELS, SCORES, Forecast
from biomass.core.noise import Noise
from biomass.core.regions import Region
from biomass.core.spatial_error import Blocks
from biomass.core.training import Ensemble, HeldOut

_PIECE = 512
_MOST_PIXELS = 1_500_000
_MOST_MARGINAL_PIXELS = 100_000
_SAMPLES = 32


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
        quantiles = marginals.warp(raw.quantiles, self.scores)
        # At a novelty of 10 the model is lost: anything seen in training is possible here.
        lost = tf.clip_by_value(tf.math.log(novelty + 1e-9) / np.log(10), 0, 1)[..., None]
        median = tf.nn.relu(quantiles[..., marginals.MEDIAN, None])
        reach = median + self.fallback[-3] * (SCORES / SCORES[-3])
        reach = tf.clip_by_value(reach, 0.0, tf.maximum(median, self.fallback[-1]))
        outwards = tf.nn.relu((reach - quantiles) * np.sign(SCORES)) * np.sign(SCORES)
        # A model that is lost errs in the same way all over that ground.
        added = (1 - lost) * self.added_shares + lost * tf.one_hot(noise.FIELDS - 1, noise.FIELDS)
        return dataclasses.replace(raw, quantiles=quantiles + lost * outwards).with_error_term(
            added
        )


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


def _held_out_pixels(ensemble: Ensemble) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Raw quantiles `[members, N, 13]`, with each pixel's label and site."""
    labels = sum(region.count() for fold in ensemble.held_out for region in fold.regions)
    thinning = min(labels, _MOST_PIXELS) // _MOST_MARGINAL_PIXELS + 1
    quantiles, truths, sites = [], [], []
    for piece, outputs in _on_held_out(ensemble, lambda result, _: result.quantiles):
        chosen = tuple(np.argwhere(np.isfinite(piece.label))[::thinning].T)
        quantiles.append(np.stack([output[chosen] for output in outputs]))
        truths.append(piece.label[chosen] / np.float32(ensemble.model.scaling.target))
        sites.append(np.full(len(truths[-1]), id(piece.site)))
    return np.concatenate(quantiles, 1), np.concatenate(truths), np.concatenate(sites)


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
    for piece, outputs in _on_held_out(
        together, lambda result, _: marginals.warp(result.quantiles, scores)
    ):
        quantiles = np.stack(outputs)[:, np.isfinite(piece.label)]
        consensus = quantiles[..., marginals.MEDIAN].mean(axis=0)
        distances.append(
            marginals.scores_of(quantiles, consensus)[:, consensus > 0].clip(-2, 2).ravel()
        )
    between = np.mean(np.concatenate(distances) ** 2)
    return marginals.stretched(scores, np.sqrt(max(1 - 2 * between, 0.6)))


def fit(ensemble: Ensemble, labels: np.ndarray) -> Calibration:
    """Calibrates `ensemble` on its held-out ground. `labels` is a sample of the training labels."""
    scale, pixels = np.float32(ensemble.model.scaling.target), _held_out_pixels(ensemble)
    scores = marginals.fit(*pixels)
    if len(ensemble.held_out) > 1:
        scores = _allow_for_mixing(ensemble, scores)
    samples = max(8, _SAMPLES // len(ensemble.held_out[0].members))
    even = scipy.special.ndtri((np.arange(samples) + 0.5) / samples)

    def sample_each_way(result: Forecast, source: Noise) -> Any:
        result = dataclasses.replace(result, quantiles=marginals.warp(result.quantiles, scores))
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
        marginals.keep_the_mean(marginals.stretched(scores, np.sqrt(1 + missing)), *pixels),
        (shares[1:] / (1 + missing)).astype(np.float32),
        spatial_error.checked_side(by_size),
        np.quantile(labels / scale, LEVELS).astype(np.float32),
    )
