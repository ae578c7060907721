"""Writes the raw export: a method's trained networks as constants, and novelty."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from baselines import backend
from baselines.backend import tf
from baselines.exports import saving
from baselines.exports.seen import Seen
from biomass.calibration import raw
from biomass.calibration.card import BiomassCard
from biomass.calibration.novelty import Novelty
from biomass.core.member import Member
from biomass.core.trainer import Ensemble


def _frozen(model: Member, weights: list[np.ndarray]) -> Callable[[Any, Any], Any]:
    """The network with `weights` as constants."""
    model.network.set_weights(weights)
    specs = [tf.TensorSpec(tensor.shape) for tensor in model.network.inputs]
    traced = tf.function(lambda x, valid: model.network([x, valid])).get_concrete_function(*specs)
    function = backend.freeze(traced)
    return lambda x, valid: tf.nest.flatten(function(x, valid))[0]


def save(path: Path, ensemble: Ensemble, novelty: Novelty, card: BiomassCard, seen: Seen) -> None:
    networks = [_frozen(ensemble.model, weights) for weights in ensemble.weights]

    def forecast(image: Any, origin: Any, margin: Any, member: Any, keys: Any) -> dict[str, Any]:
        def network(x: Any, valid: Any) -> Any:
            return tf.switch_case(member, [functools.partial(each, x, valid) for each in networks])

        result = ensemble.model.forecast_window(image, origin, keys, network).cropped([margin] * 4)
        parts = {field.name: getattr(result, field.name) for field in dataclasses.fields(result)}
        return {name: value for name, value in parts.items() if value is not None}

    signatures = raw.signatures(
        len(card.bands), forecast, lambda image, margin: {"novelty": novelty(image, margin)}
    )
    saving.save(path, signatures, card, seen)
