"""A Gaussian process on the bands at several scales and on position, for few labels."""

import dataclasses
import time
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.ground import regions
from baselines.ground.folder import Dataset
from baselines.ground.scattered import Scattered
from biomass.calibration import forecast
from biomass.calibration.forecast import Forecast
from biomass.calibration.held_out import HeldOut
from biomass.calibration.sparse import Checks
from biomass.core.fitted import Fitted
from biomass.core.options import GpOptions
from biomass.core.scaling import Scaling
from biomass.kriging.moments import PRIOR_SHARES, SCORES
from biomass.methods import gp_regression
from biomass.methods.gp_regression import Regression

BLURS = (0.0, 1.0, 3.0)  # Standard deviations, in pixels.
HALO = 8
_FACTORS = 16  # The posterior's main directions, which move the whole scene together.
_SOFTNESS = 0.05  # Estimates bend towards 0 over this share of the labels' mean.
_MOST_SLOPE = 1.5
_NOVELTY_FOLDS = 5


def descriptors(scaling: Scaling, image: Any, margin: Any) -> Any:
    """`[H, W, blurs * bands]` inside `margin`: the scaled bands, blurred over valid pixels."""
    planes = tf.concat(scaling.inputs(image), axis=-1)
    planes = tf.pad(planes, [[HALO, HALO], [HALO, HALO], [0, 0]])
    height, width = tf.unstack(tf.shape(planes)[:2])
    planes = planes[None, margin : height - margin, margin : width - margin]
    parts = [planes[0, HALO:-HALO, HALO:-HALO, :-1]]
    for blur in BLURS[1:]:
        bell = np.exp(-((np.arange(-HALO, HALO + 1) / blur) ** 2) / 2).astype(np.float32)
        down = np.tile(bell[:, None, None, None], (1, 1, len(scaling.centre) + 1, 1))
        sums = tf.nn.depthwise_conv2d(planes, down, [1] * 4, "VALID")
        sums = tf.nn.depthwise_conv2d(sums, down.swapaxes(0, 1), [1] * 4, "VALID")[0]
        parts.append(tf.math.divide_no_nan(sums[..., :-1], sums[..., -1:]))
    return tf.concat(parts, axis=-1)


def _distribution(fitted: Regression, estimate: Any, variance: Any) -> tuple[Any, Any]:
    """The quantiles of labels, given the process's posterior, and their standard deviation.

    They are those of a squared normal, which is skewed near 0 and almost normal far from it.
    """
    softness = _SOFTNESS * fitted.level
    mean = softness * (tf.nn.softplus(estimate / softness) + _SOFTNESS)
    noise = float(fitted.basis.settings.noise.sum()) * gp_regression.relative_noise(
        mean / fitted.level
    )
    stddev = tf.sqrt(variance + noise)
    # This slope gives the square about the wanted coefficient of variation.
    ratio = (stddev / mean)[..., None]
    roots = 1 + tf.minimum(ratio / 2 + ratio**2 / 10, _MOST_SLOPE) * SCORES
    shape = roots * tf.abs(roots)
    return shape * (mean / forecast.mean_of(shape))[..., None], stddev


@dataclasses.dataclass(frozen=True)
class Process:
    """A fitted process. The descriptors less `centre`, over `spread`, are the regression's."""

    scaling: Scaling
    centre: np.ndarray
    spread: np.ndarray
    fitted: Regression

    @classmethod
    def fit(cls, labels: Scattered, scaling: Scaling, buffer: int) -> "Process":
        """`labels` come in a random order, and `scaling.target` is their standard deviation."""
        x = labels.outputs(lambda *window: {"x": descriptors(scaling, *window)}, HALO)["x"]
        by_blur = x.var(axis=0).reshape(len(BLURS), -1)
        spread = np.sqrt(len(BLURS) * by_blur.sum(axis=1)).repeat(by_blur.shape[1]) + 1e-9
        centre, y = x.mean(axis=0), labels.labels.astype(float) / scaling.target
        fitted = gp_regression.fit(
            (x - centre).astype(float) / spread, y, labels.pixels, len(BLURS), buffer
        )
        return cls(scaling, centre, spread, fitted)

    def held_out_quantiles(self) -> np.ndarray:
        held_out = np.array([self.fitted.held_out_means, self.fitted.held_out_variances], "float32")
        return np.asarray(_distribution(self.fitted, *held_out)[0])

    def _features(self, x: Any) -> tuple[Any, Any]:
        """As `Basis` gives them, and the Matern kernel's variance that they leave out."""
        basis, own = self.fitted.basis, self.fitted.basis.settings
        near = x * np.float32(np.sqrt(own.closeness * own.weights))
        centres = np.float32(basis.centres)
        squares = tf.reduce_sum(near**2, axis=1, keepdims=True) + np.sum(centres**2, axis=1)
        kernel = gp_regression.matern(tf.nn.relu(squares - 2 * near @ centres.T), tf)
        curved = kernel @ np.float32(basis.whitening)
        linear = x * np.float32(np.sqrt(own.linear * own.weights))
        unresolved = tf.nn.relu(own.curved - tf.reduce_sum(curved**2, axis=1))
        return tf.concat([tf.ones_like(x[:, :1]), linear, curved], axis=1), unresolved

    def forecast(self, image: Any, margin: Any) -> Forecast:
        """The imagery's part. Position comes in where the export meets its plots again."""
        x = (descriptors(self.scaling, image, margin) - self.centre) / self.spread
        features, unresolved = self._features(tf.reshape(x, [-1, len(self.centre)]))
        fitted = self.fitted
        estimate = fitted.level + tf.linalg.matvec(features, np.float32(fitted.weights))
        doubts = features @ np.float32(fitted.root)
        variance = tf.reduce_sum(doubts**2, axis=1) + unresolved
        quantiles, stddev = _distribution(fitted, estimate, variance)
        parts = (
            quantiles,
            tf.ones_like(x[..., :1]) * PRIOR_SHARES,
            doubts[:, :_FACTORS] / stddev[:, None],
        )
        quantiles, shares, factors = (
            tf.reshape(part, [*tf.unstack(tf.shape(x)[:2]), part.shape[-1]]) for part in parts
        )
        return Forecast(quantiles, shares, factors=factors)


def fit(data: Dataset, options: GpOptions) -> Fitted:
    started, taught = time.perf_counter(), [*data.training, *data.validation]
    labels = Scattered.of(regions.whole(taught), options.max_labels)
    order = np.random.default_rng(options.seed).permutation(len(labels))
    pixels = labels.each(lambda site, row, column: site.image[row, column])
    scaling = Scaling.fit(pixels, labels.labels, target=float(labels.labels.std()))
    process = Process.fit(labels[order], scaling, options.fold_buffer)
    about = {
        "train_seconds": time.perf_counter() - started,
        "parameters": len(process.fitted.weights),
        "halo": HALO,
        "members": 1,
        "probabilistic": True,
        "target_scale": scaling.target,
    }
    return Fitted(
        lambda image, margin, **_: process.forecast(image, margin),
        scaling,
        about,
        [HeldOut(fold, [0]) for fold in regions.folds(taught, _NOVELTY_FOLDS)],
        Checks(labels, process.held_out_quantiles()[None, np.argsort(order)]),
    )
