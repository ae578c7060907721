"""Builds the land-use SavedModel: networks, calibration, scores and thresholds, as constants."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from baselines import export
from baselines.backend import tf
from baselines.uncertainty import conformal
from baselines.uncertainty.temperature import Scaling, mean_field
from eurosat.core.chip_files import CHIP_SIZE
from eurosat.core.data import Dataset
from eurosat.core.member import Member, batches
from eurosat.core.options import LandUseOptions

_UNCERTAINTY_BASELINES_FACTOR = 20.0


def _all_passes(members: Sequence[Member], images: Any) -> dict[str, Any]:
    each = [member.outputs(images) for member in members]
    return {key: tf.concat([outputs[key] for outputs in each], axis=0) for key in each[0]}


def dempster_shafer(logits: Any) -> Any:
    """`K / (K + sum(exp(logits)))`, the paper's equation 4."""
    return tf.sigmoid(math.log(logits.shape[-1]) - tf.reduce_logsumexp(logits, axis=-1))


def _ood_score(passes: dict[str, Any]) -> Any:
    return tf.reduce_mean(passes["ood_score"], axis=0)


def _raw_probabilities(passes: dict[str, Any]) -> Any:
    return Scaling().probabilities(passes["logits"], passes["gp_variance"])


def _scores(passes: dict[str, Any], scaling: Scaling, options: LandUseOptions) -> dict[str, Any]:
    mean = {key: tf.reduce_mean(value, axis=0) for key, value in passes.items()}
    probabilities = scaling.probabilities(passes["logits"], passes["gp_variance"])
    raw = _raw_probabilities(passes)
    factor = options.gp_mean_field_factor
    factor = _UNCERTAINTY_BASELINES_FACTOR if factor is None else factor
    scores = {
        "raw_probabilities": raw,
        "msp": 1 - tf.reduce_max(probabilities, axis=-1),
        "raw_msp": 1 - tf.reduce_max(raw, axis=-1),
        "dsm": dempster_shafer(mean_field(mean["logits"], mean["gp_variance"], factor)),
        "raw_dsm": dempster_shafer(mean["logits"]),
        "energy": -tf.reduce_logsumexp(mean["logits"], axis=-1),
        **{key: mean[key] for key in ("mahalanobis", "relative_mahalanobis", "knn")},
    }
    return scores | ({"gp_variance": mean["gp_variance"]} if options.use_gp_layer else {})


@dataclasses.dataclass(frozen=True)
class Calibration:
    """All that is fitted on the known classes' validation chips."""

    scaling: Scaling
    ood_threshold: float
    false_alarm_rate: float
    set_threshold: float
    set_coverage: float

    @classmethod
    def fit(
        cls, members: Sequence[Member], data: Dataset, options: LandUseOptions
    ) -> "Calibration":
        chosen = data.known("val")
        labels = data.labels[chosen]
        forward = tf.function(lambda images: _all_passes(members, images), reduce_retracing=True)
        results = [forward(batch) for batch in batches(data.images, chosen)]
        passes = {key: np.concatenate([b[key] for b in results], axis=1) for key in results[0]}
        if options.gp_mean_field_factor is None:
            scaling = Scaling.fit(passes["logits"], passes["gp_variance"], labels)
        else:
            scaling = Scaling(mean_field_factor=options.gp_mean_field_factor)
        alarm = conformal.threshold(_ood_score(passes).numpy(), options.false_alarm_rate)
        of_truth = _raw_probabilities(passes).numpy()[np.arange(len(labels)), labels]
        lowest, missed = conformal.threshold(-of_truth, 1 - options.set_coverage)
        return cls(scaling, *alarm, -lowest, 1 - missed)

    def outputs(self, passes: dict[str, Any]) -> dict[str, Any]:
        probabilities = self.scaling.probabilities(passes["logits"], passes["gp_variance"])
        confidence = tf.reduce_max(probabilities, axis=-1)
        score = _ood_score(passes)
        plausible = _raw_probabilities(passes) >= self.set_threshold
        return {
            "probabilities": probabilities,
            "confidence": confidence,
            "ood_score": score,
            "is_ood": ~(score <= self.ood_threshold),  # A chip with NaN is flagged too.
            "prediction_set": plausible | (probabilities >= confidence[:, None]),
        }


def save(
    path: Path,
    members: Sequence[Member],
    data: Dataset,
    options: LandUseOptions,
    about: dict[str, Any],
) -> None:
    calibration = Calibration.fit(members, data, options)
    shape = (CHIP_SIZE, CHIP_SIZE, len(data.bands))

    def signature(finish: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
        spec = tf.TensorSpec((None, *shape), tf.float32, name="image")
        return tf.function(
            lambda image: finish(_all_passes(members, image)), input_signature=[spec]
        )

    def every_score(passes: dict[str, Any]) -> dict[str, Any]:
        return calibration.outputs(passes) | _scores(passes, calibration.scaling, options)

    card = {
        "task": "eurosat",
        "classes": data.classes,
        "bands": [dataclasses.asdict(band) for band in data.bands],
        "chip_pixels": data.chip_pixels,
        "chip_metres": data.chip_metres,
        "calibration": dataclasses.asdict(calibration),
        **about,
    }
    signatures = {
        "serving_default": signature(calibration.outputs),
        "scores": signature(every_score),
    }
    export.save(path, signatures, card, {"image": np.zeros((1, *shape), np.float32)})
