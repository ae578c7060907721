"""Fits, on held-out ground, the pixels' distributions and an error that is correlated in space."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.special

from baselines.backend import tf
from baselines.ground import regions, scattered
from baselines.ground.regions import Region
from baselines.metrics.regression import BLOCK_SIDES
from baselines.rasters.grid import cut, grown
from biomass.calibration import forecast, marginals, regional, sparse, spatial_error
from biomass.calibration.card import Calibration
from biomass.calibration.held_out import HeldOut
from biomass.calibration.noise import Noise
from biomass.calibration.raw import RawModel
from biomass.calibration.spatial_error import Blocks
from biomass.kriging.moments import SCALES, SCORES

_PIECE, _SMALL_PIECE = 512, 64
_MOST_PIXELS = 1_500_000
_MOST_MARGINAL_PIXELS = 100_000
_SAMPLES, _FEWEST_SAMPLES_A_MEMBER = 32, 8


@dataclasses.dataclass(frozen=True)
class _Measured:
    """A held-out `piece`, its blocks, and its mean exposure to the regional error."""

    piece: Region
    by_size: list[Blocks]
    exposure: float


class Calibrator:
    """Fits calibrations of one raw export. Its graphs are traced once for all of them."""

    def __init__(self, raw: RawModel) -> None:
        self._raw, self._margin = raw, raw.card.halo
        specs = [
            tf.TensorSpec((None, None, len(raw.card.bands))),
            tf.TensorSpec((3,), tf.int32),
            tf.TensorSpec((), tf.int32),
            tf.TensorSpec(SCORES.shape),
        ]
        self._quantiles = tf.function(self._quantiles_at, input_signature=specs)
        self._samples = tf.function(
            self._sample_each_way, input_signature=[*specs, tf.TensorSpec((None,))]
        )

    def _forecast(
        self, image: Any, place: Any, member: Any, scores: Any, count: Any
    ) -> tuple[Any, Noise]:
        """`place` holds a seed, and the row and column of the window inside the image's halo."""
        height, width = tf.unstack(tf.shape(image)[:2] - 2 * self._margin)
        source = Noise(place[0], tf.range(count), place[1], place[2], height, width)
        result = self._raw.forecast(
            image, place[1:] - self._margin, self._margin, member, source.keys
        )
        return dataclasses.replace(
            result, quantiles=marginals.warp(result.quantiles, scores)
        ), source

    def _quantiles_at(self, image: Any, place: Any, member: Any, scores: Any) -> Any:
        return self._forecast(image, place, member, scores, 1)[0].quantiles

    def _sample_each_way(
        self, image: Any, place: Any, member: Any, scores: Any, constant: Any
    ) -> Any:
        """`[H, W, 1 + FIELDS, S]`: as the method samples, then from each noise field alone."""
        result, source = self._forecast(image, place, member, scores, tf.size(constant))
        own = result.sample(source)
        fields = [*map(source.field, range(len(SCALES))), constant]
        alone = [
            forecast.at_scores(result.quantiles, tf.broadcast_to(f, tf.shape(own))) for f in fields
        ]
        return tf.nn.relu(tf.stack([own, *alone], axis=2))

    def _over(
        self, held_out: Sequence[HeldOut], action: Any, *arguments: Any
    ) -> Iterator[tuple[Region, list[np.ndarray]]]:
        """Each held-out piece, with `action`'s result for each member that has not seen it."""
        seed = 0
        for fold in held_out:
            pieces = regions.some_pieces(fold.regions, _PIECE, _MOST_PIXELS // len(held_out))
            for piece in (each.trimmed(max(BLOCK_SIDES)) for each in pieces):
                image, outputs = cut(piece.site.image, grown(piece.window, self._margin)), []
                for member in fold.members:
                    place = [seed, piece.window.row_off, piece.window.col_off]
                    outputs.append(action(image, place, member, *arguments).numpy())
                    seed += 1
                yield piece, outputs

    def _pixels(self, held_out: Sequence[HeldOut]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Raw quantiles `[members, N, 13]`, with each pixel's label and region."""
        labels = sum(region.count() for fold in held_out for region in fold.regions)
        thinning = min(labels, _MOST_PIXELS) // _MOST_MARGINAL_PIXELS + 1
        quantiles, truths, owners = [], [], []
        numbers: dict[object, int] = {}
        for piece, outputs in self._over(held_out, self._quantiles, SCORES):
            chosen = tuple(np.argwhere(np.isfinite(piece.label))[::thinning].T)
            quantiles.append(np.stack([output[chosen] for output in outputs]))
            truths.append(piece.label[chosen] / np.float32(self._raw.card.target_scale))
            owner = piece if held_out[0].local else piece.site
            owners.append(np.full(len(truths[-1]), numbers.setdefault(owner, len(numbers))))
        return np.concatenate(quantiles, 1), np.concatenate(truths), np.concatenate(owners)

    def _every_member(self, held_out: Sequence[HeldOut], scores: np.ndarray) -> np.ndarray:
        """Quantiles `[members, N, 13]` of some labelled pixels."""
        ground = [region for fold in held_out for region in fold.regions]
        pieces = regions.some_pieces(ground, _SMALL_PIECE, _MOST_MARGINAL_PIXELS)
        everyone = HeldOut(pieces, list(range(self._raw.card.members)))
        found = self._over([everyone], self._quantiles, scores)
        return np.hstack([np.stack(own)[:, np.isfinite(piece.label)] for piece, own in found])

    def _measure(self, held_out: Sequence[HeldOut], scores: np.ndarray) -> Iterator[_Measured]:
        count = max(_FEWEST_SAMPLES_A_MEMBER, _SAMPLES // len(held_out[0].members))
        # The constant field has one number a sample, so even spacing removes its sampling noise.
        even = scipy.special.ndtri((np.arange(count) + 0.5) / count)
        card, constant = self._raw.card, np.float32(even / even.std())
        for piece, outputs in self._over(held_out, self._samples, scores, constant):
            samples, truth = (
                np.concatenate(outputs, -1),
                piece.label / np.float32(card.target_scale),
            )
            means = samples[np.isfinite(truth), -1].mean(axis=-1)
            exposure = float(np.mean(regional.exposure(means, card.label_quantiles)))
            yield _Measured(piece, spatial_error.measure(samples, truth), exposure)

    def fit(self, held_out: Sequence[HeldOut]) -> Calibration:
        """The last of `held_out` is the validation sites, unless it is local."""
        last = held_out[-1]
        if scattered.are_scattered([region for fold in held_out for region in fold.regions]):
            return sparse.fit(self._raw, sparse.Checks.of(self._raw, held_out), last.local)
        pixels = self._pixels(held_out)
        scores = marginals.fit(*pixels)
        if len(held_out) > 1:
            scores = marginals.allow_for_mixing(scores, self._every_member(held_out, scores))
        measured = list(self._measure(held_out, scores))
        by_size = list(map(Blocks.joined, zip(*(each.by_size for each in measured), strict=True)))
        shares = spatial_error.fit_shares(by_size)
        return Calibration(
            marginals.keep_the_mean(scores, *pixels).tolist(),
            shares[1:].tolist(),
            spatial_error.checked_side(by_size),
            0.0 if last.local else _regional(measured, last, shares),
        )


def _regional(measured: Sequence[_Measured], new: HeldOut, shares: np.ndarray) -> float:
    sites = {region.site for region in new.regions}
    there = [each for each in measured if each.piece.site in sites]
    wholes = Blocks.joined([each.by_size[-1] for each in there])
    exposures, labels = np.transpose([(each.exposure, each.piece.count()) for each in there])
    excess = wholes.errors**2 - wholes.variances @ shares
    return regional.updated(excess, exposures, labels, len(sites))
