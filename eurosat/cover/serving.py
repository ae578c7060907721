"""Builds a pixel model's served SavedModel around its raw export."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.exports import saving
from baselines.exports.seen import Seen
from eurosat.calibration import serving
from eurosat.calibration.card import Calibration, LandUseCard, Wishes
from eurosat.cover.surroundings import HALO, SCALES, inside
from eurosat.maps.exported import LandUseExport


def _of_image(card: LandUseCard, function: Callable[[Any], dict[str, Any]]) -> Any:
    spec = tf.TensorSpec((None, None, len(card.bands)), tf.float32, name="image")
    return tf.function(lambda image: function(image), input_signature=[spec])


def _of_features(card: LandUseCard, function: Callable[[Any], dict[str, Any]]) -> Any:
    spec = tf.TensorSpec((None, len(card.bands) * (1 + 2 * SCALES)), tf.float32, name="features")
    return tf.function(lambda features: function(features), input_signature=[spec])


def raw_signatures(
    card: LandUseCard, describe: Callable[[Any], Any], passes: Callable[[Any], dict[str, Any]]
) -> dict[str, Any]:
    return {
        "surroundings": _of_image(card, lambda image: {"features": describe(image)}),
        "passes": _of_features(card, passes),
    }


def save(
    path: Path, raw: LandUseExport, calibration: Calibration, wishes: Wishes, seen: Seen
) -> None:
    card = dataclasses.replace(raw.card, calibration=calibration, wishes=wishes)
    raw_surroundings, raw_passes = raw.function("surroundings"), raw.function("passes")

    def describe(image: Any) -> Any:
        return raw_surroundings(image=image)["features"]

    def passes(features: Any) -> dict[str, Any]:
        return dict(raw_passes(features=features))

    def mapped(image: Any, names: Sequence[str] = ()) -> dict[str, Any]:
        features = describe(image)
        rows = serving.served(passes(tf.reshape(features, [-1, features.shape[-1]])), calibration)
        valid = tf.reduce_all(tf.math.is_finite(inside(image, HALO)), axis=-1)
        gaps, maps = tf.where(valid, 0.0, np.nan), {}
        for name in names or rows:
            value = tf.reshape(rows[name], [*tf.unstack(tf.shape(valid)), *rows[name].shape[1:]])
            shape = (..., None) if len(value.shape) == 3 else ...
            maps[name] = value + gaps[shape] if value.dtype.is_floating else value & valid[shape]
        return maps

    def whole(image: Any) -> dict[str, Any]:
        return mapped(tf.pad(image, [[HALO, HALO], [HALO, HALO], [0, 0]], constant_values=np.nan))

    signatures = raw_signatures(card, describe, passes) | {
        "serving_default": _of_image(card, whole),
        "tile": _of_image(card, lambda image: mapped(image, ["probabilities", "ood_score"])),
        "scores": _of_features(card, lambda x: serving.every_score(passes(x), calibration, card)),
    }
    saving.save(
        path, signatures, card, seen, {"image": np.zeros((8, 8, len(card.bands)), np.float32)}
    )
