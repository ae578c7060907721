"""Builds the served biomass SavedModel around a raw export, the same for every method."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.exports import saving
from baselines.exports.seen import Seen
from biomass.calibration import forecast, marginals, regional
from biomass.calibration.card import Calibration
from biomass.calibration.forecast import Forecast
from biomass.calibration.noise import Noise
from biomass.calibration.raw import RawModel
from biomass.kriging import anchors
from biomass.kriging.anchors import Anchors
from biomass.kriging.moments import FIELDS, MEDIAN, PRIOR_SHARES, SCORES

_NOVELTY_WHEN_LOST = 10.0
_TWO_SIGMA = int(np.searchsorted(SCORES, 2))
_WARM_UP_SIDE = 32


def _widened(result: Forecast, novelty: Any, label_quantiles: np.ndarray) -> tuple[Forecast, Any]:
    """Widens novel pixels about their median. Also returns how lost the model is, from 0 to 1."""
    lost = tf.math.log(novelty + 1e-9) / np.float32(np.log(_NOVELTY_WHEN_LOST))
    lost = tf.clip_by_value(lost, 0, 1)[..., None]
    # Where it is wholly lost, any label seen in training is within two standard deviations.
    median = tf.nn.relu(result.quantiles[..., MEDIAN, None])
    reach = median + label_quantiles[_TWO_SIGMA] * (SCORES / SCORES[_TWO_SIGMA])
    reach = tf.clip_by_value(reach, 0.0, tf.maximum(median, label_quantiles[-1]))
    outwards = tf.nn.relu((reach - result.quantiles) * np.sign(SCORES)) * np.sign(SCORES)
    return dataclasses.replace(result, quantiles=result.quantiles + lost * outwards), lost


def _gaps(image: Any, margin: Any) -> Any:
    """NaN at the pixels inside `margin` that lack a band, and otherwise 0."""
    height, width = tf.unstack(tf.shape(image)[:2])
    inside = image[margin : height - margin, margin : width - margin]
    return tf.where(tf.reduce_all(tf.math.is_finite(inside), axis=-1), 0.0, np.nan)


@dataclasses.dataclass(frozen=True)
class Sampler:
    """Draws samples for one window. Sample `i` comes from member `i % members`."""

    raw: RawModel
    calibration: Calibration | None

    def _served(self, result: Forecast, novelty: Any) -> tuple[Forecast, Any]:
        """What to sample, and the mean that novelty leaves alone."""
        if not self.calibration:
            return result.raw(), forecast.mean_of(result.quantiles)
        quantiles = marginals.warp(result.quantiles, np.array(self.calibration.scores, np.float32))
        result = dataclasses.replace(result, quantiles=quantiles)
        result, lost = _widened(
            result, novelty, np.array(self.raw.card.label_quantiles, np.float32)
        )
        # A model that is lost errs in the same way all over that ground.
        constant = tf.one_hot(FIELDS - 1, FIELDS)
        added = (1 - lost) * np.array(self.calibration.added_shares, np.float32) + lost * constant
        mean = forecast.mean_of(quantiles)
        stddev = self.calibration.regional * regional.exposure(mean, self.raw.card.label_quantiles)
        return result.with_error_term(added).with_regional_error(stddev), mean

    def moments(self, image: Any, origin: Any, margin: Any) -> dict[str, Any]:
        """The fields of `Moments` for the window inside `margin`, as `[H, W, ...]`."""
        card, novelty = self.raw.card, self.raw.novelty(image, margin)

        def one_member(index: Any) -> tuple[Any, ...]:
            raw = self.raw.forecast(image, origin, margin, index, tf.zeros(1, tf.int64))
            result, mean = self._served(raw, novelty)
            stddev = forecast.stddev_of(result.quantiles)[..., None]
            # A generator's own samples do not say how they are correlated.
            unknown = tf.nn.relu(1 - tf.reduce_sum(result.shares, axis=-1, keepdims=True))
            shares = result.unfactored * (result.shares + unknown * PRIOR_SHARES)
            factors = stddev[..., :0] if result.factors is None else stddev * result.factors
            return mean, stddev**2 * shares, factors, tf.nn.relu(result.quantiles)

        means, *others = tf.map_fn(
            one_member, tf.range(card.members), fn_output_signature=(tf.float32,) * 4
        )
        mean, variances, factors, quantiles = (tf.reduce_mean(x, axis=0) for x in (means, *others))
        dissent = tf.transpose(means - mean, [1, 2, 0]) / card.members**0.5
        gap = _gaps(image, margin)
        planes = {
            "mean": mean + gap,
            "loadings": tf.sqrt(variances),
            "factors": tf.concat([factors, dissent], axis=-1),
            "quantiles": quantiles,
        }
        return {name: x * card.target_scale for name, x in planes.items()} | {
            "novelty": novelty + gap
        }

    def window(
        self, image: Any, origin: Any, seed: Any, sample_ids: Any, margin: Any
    ) -> dict[str, Any]:
        """Outputs for the window inside `margin`. `samples` is `[H, W, S]`, member by member."""
        height, width = tf.unstack(tf.shape(image)[:2] - 2 * margin)
        top, left = tf.unstack(origin + margin)
        scale, count = self.raw.card.target_scale, self.raw.card.members
        novelty = self.raw.novelty(image, margin)

        def one_member(index: Any, samples: Any, means: Any) -> tuple[Any, Any, Any]:
            own = tf.boolean_mask(sample_ids, sample_ids % count == index)
            # A member that is not asked draws one spare sample, since an empty draw has no shape.
            ids = tf.pad(own, [[0, tf.cast(tf.size(own) == 0, tf.int32)]])
            source = Noise(seed, ids, top, left, height, width)
            result = self.raw.forecast(image, origin, margin, index, source.keys)
            result, mean = self._served(result, novelty)
            drawn = result.sample(source, scale)[..., : tf.size(own)]
            return index + 1, samples.write(index, drawn), means.write(index, mean * scale)

        # A loop, because a copy of the sampler for each member takes seconds longer to load.
        empty = (tf.TensorArray(tf.float32, count, infer_shape=False) for _ in range(2))
        _, samples, means = tf.while_loop(lambda index, *_: index < count, one_member, (0, *empty))
        gap = _gaps(image, margin)
        means = tf.ensure_shape(means.stack(), [count, None, None])
        parts = [tf.ensure_shape(samples.read(index), [None] * 3) for index in range(count)]
        return {
            "samples": tf.concat(parts, axis=2),
            "order": tf.argsort(sample_ids % count, stable=True),
            "novelty": novelty + gap,
            "mean": tf.reduce_mean(means, axis=0) + gap,
            "epistemic": tf.math.reduce_std(means, axis=0) + gap,
        }

    @functools.cached_property
    def _window(self) -> Any:
        return tf.function(self.window)

    def _specs(self, batch: int | None, *extra: str) -> list[Any]:
        shapes = {"origin": (2,), "seed": (), "sample_ids": (None,), **dict.fromkeys(extra, ())}
        integers = [
            tf.TensorSpec((batch, *shape), tf.int32, name) for name, shape in shapes.items()
        ]
        bands = len(self.raw.card.bands)
        return [tf.TensorSpec((batch, None, None, bands), tf.float32, "image"), *integers]

    def tile_signature(self) -> Any:
        def tile(image: Any, origin: Any, seed: Any, sample_ids: Any, margin: Any) -> Any:
            result = self._window(image[0], origin[0], seed[0], sample_ids[0], margin[0])
            result["sample_ids"] = tf.gather(sample_ids[0], result.pop("order"))
            return {key: tf.expand_dims(value, 0) for key, value in result.items()}

        return tf.function(tile, input_signature=self._specs(1, "margin"))

    def moments_signature(self) -> Any:
        specs = [
            tf.TensorSpec((None, None, len(self.raw.card.bands)), tf.float32, "image"),
            tf.TensorSpec((2,), tf.int32, "origin"),
            tf.TensorSpec((), tf.int32, "margin"),
        ]
        return tf.function(self.moments, input_signature=specs)

    def default_signature(self) -> Any:
        def one(inputs: tuple[Any, ...]) -> tuple[Any, Any, Any]:
            result = self._window(*inputs, tf.constant(0))
            samples = tf.transpose(result["samples"], [2, 0, 1])
            samples = tf.gather(samples, tf.argsort(result["order"]))
            return samples + 0 * result["mean"], result["mean"], result["novelty"]  # NaN is nodata.

        def serving_default(image: Any, origin: Any, seed: Any, sample_ids: Any) -> dict[str, Any]:
            samples, mean, novelty = tf.map_fn(
                one, (image, origin, seed, sample_ids), fn_output_signature=(tf.float32,) * 3
            )
            member = sample_ids % self.raw.card.members
            return {"samples": samples, "mean": mean, "member": member, "novelty": novelty}

        return tf.function(serving_default, input_signature=self._specs(None))


def save(
    path: Path, raw: RawModel, calibration: Calibration | None, seen: Seen, plots: Anchors | None
) -> None:
    served, card = Sampler(raw, calibration), dataclasses.replace(raw.card, calibration=calibration)
    signatures = {
        "serving_default": served.default_signature(),
        "tile": served.tile_signature(),
        "moments": served.moments_signature(),
        "raw_tile": Sampler(raw, None).tile_signature(),
        **raw.signatures(),
    }
    typical = np.array([band.median for band in card.bands], np.float32)
    warm_up = {
        "image": np.tile(typical, (1, _WARM_UP_SIDE, _WARM_UP_SIDE, 1)),
        "origin": np.zeros((1, 2), np.int32),
        "seed": np.zeros(1, np.int32),
        "sample_ids": np.arange(card.members, dtype=np.int32)[None],
    }
    saving.save(
        path, signatures, card, seen, warm_up, {anchors.FILE: plots.arrays()} if plots else None
    )
