"""A generator trained on a proper scoring rule, cross-fitted over spatial folds."""

from typing import Any

import numpy as np

from baselines.backend import tf
from biomass.calibration import forecast, noise
from biomass.calibration.forecast import Forecast
from biomass.calibration.held_out import HeldOut
from biomass.core.member import Member, masked_mean
from biomass.core.options import CrpsOptions
from biomass.core.trainer import Ensemble, Trainer
from biomass.kriging.moments import FIELDS, SCORES

_BLOCK_SIZES = (2, 4, 8, 16)
_SAMPLES = 4
_SHARES_AT_FIRST = (2.0, 1.0, 0.0, -1.0, -2.0)  # Logits. A patch says little about wide fields.


def fair_crps(samples: Any, truth: Any) -> Any:
    """The CRPS of samples on the last axis, without the bias of having few."""
    count = samples.shape[-1]
    spread = tf.reduce_sum(tf.abs(samples[..., None] - samples[..., None, :]), axis=(-2, -1))
    error = tf.reduce_mean(tf.abs(samples - truth[..., None]), axis=-1)
    return error - spread / (2 * count * (count - 1))


def _split(outputs: Any) -> tuple[Any, Any]:
    """The U-Net's channels as rising quantiles, and as the noise fields' shares."""
    sizes = [1, 1, len(SCORES) - 1, FIELDS]
    median, spread, gaps, shares = tf.split(outputs, sizes, axis=-1)
    rises = tf.nn.softplus(spread + gaps - 1) + 1e-4
    from_median = (SCORES[None, :] > SCORES[:-1, None]) * 1.0 - (SCORES[:-1, None] < 0)
    return median + 1 + tf.tensordot(rises, from_median.astype("float32"), 1), tf.nn.softmax(
        shares + _SHARES_AT_FIRST
    )


def _draw(quantiles: Any, shares: Any, seed: Any, count: int) -> Any:
    """`[N, H, W, count]` samples for a batch of patches."""
    return tf.nn.relu(forecast.at_scores(quantiles, noise.blend_for_patches(shares, seed, count)))


class FieldGenerator(Member):
    """Runs the U-Net once. A light head turns noise fields of several scales into samples."""

    output_channels = len(SCORES) + 1 + FIELDS

    def forecast(self, network: Any, x: Any, valid: Any) -> Forecast:
        return Forecast(*_split(network(x[None], valid[None])[0]))

    def distribution(self, x: Any, valid: Any) -> tuple[Any, Any]:
        return _split(self.network([x, valid], training=True))

    def generate(self, x: Any, valid: Any, seeds: Any) -> Any:
        return _draw(*self.distribution(x, valid), seeds[0], 1)[..., 0]

    def loss_of(self, x: Any, valid: Any, label: Any, labelled: Any, seeds: Any) -> Any:
        quantiles, shares = self.distribution(x, valid)
        loss = masked_mean(forecast.pixel_crps(quantiles, label), labelled)
        # Block means teach the shares alone, so that they cannot bend the pixels' distributions.
        samples = _draw(tf.stop_gradient(quantiles), shares, seeds[0], _SAMPLES)
        sums = tf.concat([samples, label[..., None], tf.ones_like(samples[..., :1])], axis=-1)
        sums *= labelled[..., None]
        for size in _BLOCK_SIZES:
            if label.shape[1] % size == 0:
                sums = 4 * tf.nn.avg_pool2d(sums, 2, 2, "VALID")
                score = tf.reduce_sum(fair_crps(sums[..., :-2], sums[..., -2]))
                loss += tf.math.divide_no_nan(score, tf.reduce_sum(labelled)) / len(_BLOCK_SIZES)
        return loss


def train(trainer: Trainer, options: CrpsOptions) -> Ensemble:
    trainers = trainer.by_fold(options.num_folds)
    folds = [own.watched for own in trainers]
    histories = [
        own.fit("", own.build(FieldGenerator), own.patches(), options.train_steps)
        for own in trainers
    ]
    # One stopping point for all. Each fold's own best would be a moment that happens to cancel
    # that fold's regional bias, and so would hide it from calibration.
    sizes = [sum(region.count() for region in fold) for fold in folds]
    moment = int(np.argmin(np.dot(sizes, [history.scores.numpy() for history in histories])))
    weights = [history.at(moment) for history in histories]
    held_out = [HeldOut(fold, [index]) for index, fold in enumerate(folds)]
    return trainer.ensemble(FieldGenerator, weights, held_out)
