"""What every biomass method says about a window, and how that becomes samples."""

import dataclasses
from typing import Any

import numpy as np
import scipy.stats

from baselines.backend import tf
from biomass.calibration.noise import Noise

# A pixel's distribution is its quantiles at these standard normal scores, joined by lines.
SCORES = np.linspace(-3, 3, 13, dtype=np.float32)
MEDIAN = len(SCORES) // 2
LEVELS = scipy.stats.norm.cdf(SCORES).astype(np.float32)
# The probability that each quantile stands for, in integrals over the distribution.
MASSES = (scipy.stats.norm.pdf(SCORES) / scipy.stats.norm.pdf(SCORES).sum()).astype(np.float32)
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
    """

    quantiles: Any
    shares: Any
    own_scores: Any = None

    def cropped(self, margin: Any) -> "Forecast":
        def crop(values: Any) -> Any:
            shape = tf.shape(values)
            return values[margin[0] : shape[0] - margin[1], margin[2] : shape[1] - margin[3]]

        own = self.own_scores
        return Forecast(crop(self.quantiles), crop(self.shares), own if own is None else crop(own))

    def with_error_term(self, added: Any) -> "Forecast":
        """Moves the shares `added`, `[..., FIELDS]`, of the variance onto the noise fields."""
        kept = tf.nn.relu(1 - tf.reduce_sum(added, axis=-1, keepdims=True))
        scaled = None if self.own_scores is None else tf.sqrt(kept) * self.own_scores
        return Forecast(self.quantiles, kept * self.shares + added, scaled)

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
        return tf.nn.relu(at_scores(self.quantiles * scale, scores))
