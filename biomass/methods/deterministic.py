"""A U-Net trained on the mean squared error. It has no uncertainty."""

from typing import Any

from baselines.backend import tf
from biomass.calibration.forecast import Forecast
from biomass.core.member import Member, masked_mean
from biomass.core.options import DeterministicOptions
from biomass.core.trainer import Ensemble, Trainer
from biomass.kriging.moments import FIELDS, SCORES


def independent_pixels(mean: Any, stddev: Any) -> Forecast:
    """Gaussians, `[H, W, 1]` each, with no correlation between pixels."""
    return Forecast(mean + stddev * SCORES, tf.ones_like(mean) * tf.one_hot(0, FIELDS))


def positive(outputs: Any) -> Any:
    """The paper's final ReLU. Its input starts just above 0, where it cannot be dead."""
    return tf.nn.relu(outputs + 0.1)


class PointEstimator(Member):
    output_channels = 1
    probabilistic = False

    def forecast(self, network: Any, x: Any, valid: Any) -> Forecast:
        return independent_pixels(positive(network(x[None], valid[None])[0]), 0.0)

    def loss_of(self, x: Any, valid: Any, label: Any, labelled: Any, seeds: Any) -> Any:
        estimate = positive(self.network([x, valid], training=True))[..., 0]
        return masked_mean(tf.square(estimate - label), labelled)


def train(trainer: Trainer, options: DeterministicOptions) -> Ensemble:
    model = trainer.build(PointEstimator)
    history = trainer.fit(
        "training", model, trainer.patches(), options.train_steps, anneal=options.anneal
    )
    return trainer.ensemble(PointEstimator, [history.best()])
