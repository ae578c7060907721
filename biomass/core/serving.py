"""Builds the biomass SavedModel, the same for every method."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from baselines import backend, export
from baselines.backend import tf
from biomass.core import forecast, unet
from biomass.core.calibration import Calibration
from biomass.core.data import Dataset
from biomass.core.member import Member
from biomass.core.noise import Noise
from biomass.core.novelty import Novelty
from biomass.core.training import Ensemble


def _frozen(model: Member, weights: list[np.ndarray]) -> Callable[[Any, Any], Any]:
    """The network with `weights` as constants."""
    model.network.set_weights(weights)
    specs = [tf.TensorSpec(tensor.shape) for tensor in model.network.inputs]
    traced = tf.function(lambda x, valid: model.network([x, valid])).get_concrete_function(*specs)
    function = backend.freeze(traced)
    return lambda x, valid: tf.nest.flatten(function(x, valid))[0]


class Sampler:
    """Draws samples for one window. Sample `i` comes from member `i % members`."""

    def __init__(
        self, ensemble: Ensemble, novelty: Novelty, calibration: Calibration | None
    ) -> None:
        self._model, self._novelty, self._calibration = ensemble.model, novelty, calibration
        self._networks = [_frozen(ensemble.model, weights) for weights in ensemble.weights]

    def window(
        self, image: Any, origin: Any, seed: Any, sample_ids: Any, margin: Any, calibrated: bool
    ) -> dict[str, Any]:
        """Outputs for the window inside `margin`. `samples` is `[H, W, S]`, member by member."""
        height, width = tf.unstack(tf.shape(image)[:2] - 2 * margin)
        top, left = tf.unstack(origin + margin)
        scale, count = self._model.scaling.target, len(self._networks)
        novelty = self._novelty(image, margin)

        def one_member(index: Any, samples: Any, means: Any) -> tuple[Any, Any, Any]:
            def network(x: Any, valid: Any) -> Any:
                branches = [functools.partial(branch, x, valid) for branch in self._networks]
                return tf.switch_case(index, branches)

            result = self._model.forecast_window(image, origin, network).cropped([margin] * 4)
            calibration = self._calibration if calibrated else None
            result = calibration.apply(result, novelty) if calibration else result.raw()
            own = tf.boolean_mask(sample_ids, sample_ids % count == index)
            # A member that is not asked draws one spare sample, since an empty draw has no shape.
            ids = tf.pad(own, [[0, tf.cast(tf.size(own) == 0, tf.int32)]])
            drawn = result.sample(Noise(seed, ids, top, left, height, width), scale)
            mean = forecast.mean_of(result.quantiles) * scale
            return (
                index + 1,
                samples.write(index, drawn[..., : tf.size(own)]),
                means.write(index, mean),
            )

        # A loop, because a copy of the sampler for each member takes seconds longer to load.
        empty = (tf.TensorArray(tf.float32, count, infer_shape=False) for _ in range(2))
        _, samples, means = tf.while_loop(lambda index, *_: index < count, one_member, (0, *empty))
        inside = image[margin : margin + height, margin : margin + width]
        gap = tf.where(tf.reduce_all(tf.math.is_finite(inside), axis=-1), 0.0, np.nan)
        return {
            "samples": tf.concat(
                [tf.ensure_shape(samples.read(i), [None] * 3) for i in range(count)], axis=2
            ),
            "order": tf.argsort(sample_ids % count, stable=True),
            "novelty": novelty + gap,
            "epistemic": tf.math.reduce_std(
                tf.ensure_shape(means.stack(), [count, None, None]), axis=0
            )
            + gap,
        }

    def signatures(self, bands: int) -> dict[str, Any]:
        count = len(self._networks)

        def specs(batch: int | None, *extra: str) -> list[Any]:
            shapes = {"origin": (2,), "seed": (), "sample_ids": (None,), **dict.fromkeys(extra, ())}
            integers = [
                tf.TensorSpec((batch, *shape), tf.int32, name) for name, shape in shapes.items()
            ]
            return [tf.TensorSpec((batch, None, None, bands), tf.float32, "image"), *integers]

        windows = {
            calibrated: tf.function(functools.partial(self.window, calibrated=calibrated))
            for calibrated in (True, False)
        }

        def one(inputs: tuple[Any, ...]) -> tuple[Any, Any]:
            result = windows[True](*inputs, tf.constant(0))
            samples = tf.transpose(result["samples"], [2, 0, 1])
            samples = tf.gather(samples, tf.argsort(result["order"]))
            return samples + 0 * result["epistemic"], result["novelty"]  # NaN marks nodata.

        def serving_default(image: Any, origin: Any, seed: Any, sample_ids: Any) -> dict[str, Any]:
            samples, novelty = tf.map_fn(
                one, (image, origin, seed, sample_ids), fn_output_signature=(tf.float32, tf.float32)
            )
            return {"samples": samples, "member": sample_ids % count, "novelty": novelty}

        def tile(calibrated: bool) -> Any:
            def signature(image: Any, origin: Any, seed: Any, sample_ids: Any, margin: Any) -> Any:
                result = windows[calibrated](image[0], origin[0], seed[0], sample_ids[0], margin[0])
                result["sample_ids"] = tf.gather(sample_ids[0], result.pop("order"))
                return {key: tf.expand_dims(value, 0) for key, value in result.items()}

            return tf.function(signature, input_signature=specs(1, "margin"))

        return {
            "serving_default": tf.function(serving_default, input_signature=specs(None)),
            "tile": tile(True),
            "raw_tile": tile(False),
        }


def save(
    path: Path,
    ensemble: Ensemble,
    novelty: Novelty,
    calibration: Calibration | None,
    data: Dataset,
    about: dict[str, Any],
) -> None:
    model, members = ensemble.model, len(ensemble.weights)
    card = {
        "task": "biomass",
        "bands": [dataclasses.asdict(band) for band in data.bands],
        "target": dataclasses.asdict(data.target),
        "compositing": dataclasses.asdict(data.compositing),
        "pixel_metres": data.training[0].pixel_metres,
        "halo": unet.halo(model.options.depth),
        "members": members,
        "probabilistic": model.probabilistic,
        "calibration": calibration and {
            "scores": calibration.scores.tolist(),
            "added_shares": calibration.added_shares.tolist(),
            "checked_side": calibration.checked_side,
        },
        "parameters": members * model.parameter_count,
        **about,
    }  # fmt: skip
    warm_up = {
        "image": np.tile(model.scaling.centre, (1, 32, 32, 1)),
        "origin": np.zeros((1, 2), np.int32),
        "seed": np.zeros(1, np.int32),
        "sample_ids": np.arange(members, dtype=np.int32)[None],
    }
    export.save(
        path, Sampler(ensemble, novelty, calibration).signatures(len(data.bands)), card, warm_up
    )
