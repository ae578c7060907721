"""Trains a method's networks, and turns them into constants for the export."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from baselines import backend
from baselines.backend import tf
from baselines.ground import sites
from baselines.ground.folder import Dataset
from baselines.training import devices
from baselines.training.run_folder import Run
from baselines.training.weights import Weights
from biomass.calibration.forecast import Forecast
from biomass.calibration.held_out import HeldOut
from biomass.core.fitted import Fitted
from biomass.core.member import Member
from biomass.core.options import BiomassOptions, CrpsOptions
from biomass.core.scaling import Scaling
from biomass.core.trainer import Ensemble, Trainer
from biomass.methods import unet

Method = Callable[[Trainer, Any], Ensemble]
_FOLDS = 5


def _cross_fitted(method: Method, trainer: Trainer) -> Ensemble:
    """Trains once without each fold, for data that has no validation sites."""
    # A dozen labels that chose the step would no longer be a fair check of it.
    trainers = dataclasses.replace(trainer, keeps_earlier_steps=False).by_fold(_FOLDS)
    found = [method(own, own.options) for own in trainers]
    weights = [each.weights[-1] for each in found if each.weights]
    held_out = [HeldOut(own.watched, [index]) for index, own in enumerate(trainers)]
    return Ensemble(found[0].model, weights, held_out)


def _frozen(model: Member, weights: list[np.ndarray]) -> Callable[[Any, Any], Any]:
    """The network with `weights` as constants."""
    model.network.set_weights(weights)
    specs = [tf.TensorSpec(tensor.shape) for tensor in model.network.inputs]
    traced = tf.function(lambda x, valid: model.network([x, valid])).get_concrete_function(*specs)
    function = backend.freeze(traced)
    return lambda x, valid: tf.nest.flatten(function(x, valid))[0]


def _forecaster(ensemble: Ensemble) -> Callable[..., Forecast]:
    networks = [_frozen(ensemble.model, weights) for weights in ensemble.weights]

    def forecast(image: Any, origin: Any, margin: Any, member: Any, keys: Any) -> Forecast:
        def network(x: Any, valid: Any) -> Any:
            return tf.switch_case(member, [functools.partial(each, x, valid) for each in networks])

        return ensemble.model.forecast_window(image, origin, keys, network).cropped([margin] * 4)

    return forecast


def fit(method: Method, data: Dataset, run: Run, pretrained: Weights | None) -> Fitted | None:
    """Only the chief gets a result."""
    options = run.options
    assert isinstance(options, BiomassOptions)
    if not data.validation:
        options = options.for_few_labels(sum(map(sites.count_labels, data.training)))
    hardware = devices.set_up(options)
    own = Scaling.fit(
        *sites.sample_pixels(data.training), options.robust_inputs, options.target_scale
    )
    scaling = Scaling.from_arrays(pretrained.inputs) if pretrained else own
    trainer = Trainer(options, data, scaling, run, hardware, pretrained)
    if data.validation or isinstance(options, CrpsOptions):
        ensemble = method(trainer, options)
    else:
        ensemble = _cross_fitted(method, trainer)
    if not run.is_chief:
        return None
    Weights(ensemble.weights, scaling.as_arrays()).write(run.path)
    about = {
        "train_seconds": sum(trainer.stage_seconds),
        "parameters": len(ensemble.weights) * ensemble.model.parameter_count,
        "halo": unet.halo(options.depth),
        "members": len(ensemble.weights),
        "probabilistic": ensemble.model.probabilistic,
        "own_samples": ensemble.model.noise_channels > 0,
        "target_scale": scaling.target,
    }
    return Fitted(_forecaster(ensemble), own, about, ensemble.held_out)
