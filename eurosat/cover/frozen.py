"""A trained pixel network as constants, and its raw export."""

from pathlib import Path
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.exports import saving
from baselines.exports.seen import Seen
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.gaussian_process import Posterior, RandomFeatures
from eurosat.calibration.card import LandUseCard
from eurosat.calibration.scores import SERVED
from eurosat.cover import serving
from eurosat.cover.network import PixelClassifier
from eurosat.cover.novelty import Prototypes
from eurosat.cover.surroundings import Surroundings

_RIDGE = 1.0


class FrozenNetwork:
    def __init__(
        self,
        model: PixelClassifier,
        centre: np.ndarray,
        factor: np.ndarray,
        features: np.ndarray,
        prototypes: Prototypes,
    ) -> None:
        """`model` learnt `(features - centre) * factor`, which its first layer now does itself."""
        kernel, bias = model.entry.get_weights()
        self._entry = factor[:, None] * kernel, bias - (centre * factor) @ kernel
        self._block, self._prototypes = model.block.get_weights(), prototypes
        self._random_features = RandomFeatures.of_layer(model.head)
        self._output = model.head._gp_output_layer.kernel.numpy()
        self.parameters = sum(int(tf.size(variable)) for variable in model.learnt)
        gram = gaussian_process.gram([self._random_features(self._hidden(features))])
        self._posterior = Posterior.fit(gram, _RIDGE)

    def _hidden(self, features: Any) -> Any:
        hidden = tf.nn.bias_add(tf.matmul(features, self._entry[0]), self._entry[1])
        return hidden + tf.nn.relu(
            tf.nn.bias_add(tf.matmul(hidden, self._block[0]), self._block[1])
        )

    def passes(self, features: Any) -> dict[str, Any]:
        """For `[N, features]`, as one pass: each output is `[1, N, ...]`."""
        hidden = self._hidden(features)
        waves = self._random_features(hidden)
        outputs = {
            "features": hidden,
            "logits": tf.matmul(waves, self._output),
            "gp_variance": self._posterior.variance(waves),
            SERVED: self._prototypes(features),
        }
        return {name: value[None] for name, value in outputs.items()}


def save(
    path: Path, surroundings: Surroundings, network: FrozenNetwork, card: LandUseCard, seen: Seen
) -> None:
    saving.save(path, serving.raw_signatures(card, surroundings, network.passes), card, seen)
