"""A snapshot ensemble of U-Nets that give each pixel a Gaussian's mean and variance."""

import math
from typing import Any

from baselines.backend import tf, tfp
from biomass.calibration.forecast import Forecast
from biomass.core.member import Member, masked_mean
from biomass.core.options import MultiheadOptions
from biomass.core.trainer import Ensemble, Trainer
from biomass.methods.deterministic import independent_pixels, positive

# The bounded standard deviation's range, in units of the target's scale.
_LEAST, _MOST = 0.02, 3.0


class GaussianHeads(Member):
    options: MultiheadOptions
    output_channels = 2

    def _moments(self, outputs: Any) -> tuple[Any, Any]:
        mean, spread = tf.split(outputs, 2, axis=-1)
        if not self.options.bound_variance:
            return positive(mean), tf.exp(spread / 2)
        return positive(mean), _LEAST * tf.exp(math.log(_MOST / _LEAST) * tf.sigmoid(spread + 1))

    def forecast(self, network: Any, x: Any, valid: Any) -> Forecast:
        return independent_pixels(*self._moments(network(x[None], valid[None])[0]))

    def loss_of(self, x: Any, valid: Any, label: Any, labelled: Any, seeds: Any) -> Any:
        mean, stddev = self._moments(self.network([x, valid], training=True))
        loss = -tfp.distributions.Normal(mean, stddev).log_prob(label[..., None])
        if self.options.bound_variance:
            # Beta-NLL with beta 0.5 (Seitzer et al. 2022): sure pixels cannot drown out the rest.
            loss *= tf.stop_gradient(stddev)
        return masked_mean(loss[..., 0], labelled)


def train(trainer: Trainer, options: MultiheadOptions) -> Ensemble:
    model = trainer.build(GaussianHeads)
    snapshots = trainer.fit_snapshots(model, model, trainer.patches(), options)
    return trainer.ensemble(GaussianHeads, snapshots)
