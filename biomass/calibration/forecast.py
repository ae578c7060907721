"""What every biomass method says about a window, and how that becomes samples."""

import dataclasses
from typing import Any

import numpy as np

from baselines.backend import tf
from biomass.calibration.noise import Noise
from biomass.kriging.moments import FIELDS, LEVELS, MASSES, SCORES

_SPACING = float(SCORES[1] - SCORES[0])


def at_scores(quantiles: Any, scores: Any) -> Any:
    """Reads `[..., 13]` quantiles at `[..., S]` normal scores. The outer segments run on."""
    segments = len(SCORES) - 1
    place = scores * (1 / _SPACING) - SCORES[0] / _SPACING
    segment = tf.cast(tf.clip_by_value(tf.stop_gradient(place), 0, segments - 1), tf.int32)
    slopes = quantiles[..., 1:] - quantiles[..., :-1]
    intercepts = quantiles[..., :-1] - slopes * np.arange(segments, dtype=np.float32)
    shape = tf.shape(quantiles)[:-1]
    index = segment + tf.reshape(tf.range(tf.reduce_prod(shape)) * segments, shape)[..., None]
    intercept, slope = (tf.gather(tf.reshape(part, [-1]), index) for part in (intercepts, slopes))
    return intercept + slope * place


def mean_of(quantiles: Any) -> Any:
    return tf.reduce_sum(tf.nn.relu(quantiles) * MASSES, axis=-1)


def stddev_of(quantiles: Any) -> Any:
    deviations = tf.nn.relu(quantiles) - mean_of(quantiles)[..., None]
    return tf.sqrt(tf.reduce_sum(deviations**2 * MASSES, axis=-1))


def pixel_crps(quantiles: Any, label: Any) -> Any:
    """The CRPS as twice the mean pinball loss, with values under 0 counted as 0.

    It is what the fair CRPS of samples estimates, without their noise. Below a positive label a
    negative quantile keeps its gradient.
    """
    label = label[..., None]
    error = label - tf.where(label > 0, quantiles, tf.nn.relu(quantiles))
    return 2 * tf.reduce_sum(tf.maximum(LEVELS * error, (LEVELS - 1) * error) * MASSES, axis=-1)


@dataclasses.dataclass(frozen=True)
class Forecast:
    """One member's distribution over the maps of a window, in units of the target's scale.

    A sample is each pixel's quantile function, read at a standard normal field and cut off at 0.

    Attributes:
        quantiles: `[H, W, 13]`, at `SCORES`.
        shares: `[H, W, FIELDS]`, how much of that field's variance each noise field supplies.
        own_scores: For a generator that makes its own samples: their scores, `[H, W, S]`.
            `shares` then holds only the variance that these lack.
        factors: `[H, W, R]`, weights on normal numbers that the whole scene shares. The noise
            fields share out the variance that these leave.
    """

    quantiles: Any
    shares: Any
    own_scores: Any = None
    factors: Any = None

    def parts(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @property
    def unfactored(self) -> Any:
        """`[H, W, 1]`, the share of the variance that `factors` leave."""
        if self.factors is None:
            return tf.ones_like(self.shares[..., :1])
        return tf.nn.relu(1 - tf.reduce_sum(self.factors**2, axis=-1, keepdims=True))

    def cropped(self, margin: Any) -> "Forecast":
        def crop(values: Any) -> Any:
            shape = tf.shape(values)
            return values[margin[0] : shape[0] - margin[1], margin[2] : shape[1] - margin[3]]

        return Forecast(**{name: crop(value) for name, value in self.parts().items()})

    def with_error_term(self, added: Any) -> "Forecast":
        """Moves the shares `added`, `[..., FIELDS]`, of the variance onto the noise fields."""
        kept = tf.nn.relu(1 - tf.reduce_sum(added, axis=-1, keepdims=True))
        scaled = None if self.own_scores is None else tf.sqrt(kept) * self.own_scores
        return dataclasses.replace(self, shares=kept * self.shares + added, own_scores=scaled)

    def with_regional_error(self, stddev: Any) -> "Forecast":
        """Widens each pixel by a further error of `stddev`, `[H, W]`, on the constant field."""
        mean, variance = (
            mean_of(self.quantiles)[..., None],
            stddev_of(self.quantiles)[..., None] ** 2,
        )
        added = tf.math.divide_no_nan(stddev[..., None] ** 2, variance)
        growth = tf.sqrt(1 + added)
        share = tf.math.divide_no_nan(added, added + self.unfactored)
        return dataclasses.replace(
            self.with_error_term(share * tf.one_hot(FIELDS - 1, FIELDS)),
            quantiles=mean + (self.quantiles - mean) * growth,
            factors=None if self.factors is None else self.factors / growth,
        )

    def raw(self) -> "Forecast":
        """The method's own samples, with nothing added."""
        return (
            self if self.own_scores is None else dataclasses.replace(self, shares=0 * self.shares)
        )

    def sample(self, noise: Noise, scale: float = 1.0) -> Any:
        """`[H, W, S]`, multiplied by `scale`."""
        scores = noise.blend(self.shares)
        if self.own_scores is not None:
            scores += self.own_scores
        if self.factors is not None:
            shared = tf.tensordot(self.factors, noise.shared(self.factors.shape[-1]), 1)
            scores = tf.sqrt(self.unfactored) * scores + shared
        return tf.nn.relu(at_scores(self.quantiles * scale, scores))
