"""Builds the served land-use SavedModel around a raw export: probabilities, scores, thresholds.

The raw signature, `passes`, gives each output as `[passes, N, ...]`: a pass is one member's look at
one view of the chips, under one dropout mask.
"""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.exports import saving
from baselines.exports.seen import Seen
from baselines.uncertainty import conformal
from baselines.uncertainty.temperature import Softening
from eurosat.calibration import scores
from eurosat.calibration.card import Calibration, LandUseCard, Wishes
from eurosat.calibration.scores import SERVED, Evidence
from eurosat.chips.files import CHIP_SIZE
from eurosat.maps.exported import LandUseExport

Passes = dict[str, Any]
_UNCERTAINTY_BASELINES_FACTOR = 20.0


def signature(card: LandUseCard, function: Callable[[Any], dict[str, Any]]) -> Any:
    spec = tf.TensorSpec((None, CHIP_SIZE, CHIP_SIZE, len(card.bands)), tf.float32, name="image")
    return tf.function(lambda image: function(image), input_signature=[spec])


def _served_score(passes: Passes) -> Any:
    return tf.reduce_mean(passes[SERVED], axis=0)


def _probabilities(passes: Passes, softening: Softening = Softening()) -> Any:  # noqa: B008
    return softening.probabilities(passes["logits"], passes["gp_variance"])


def _features(passes: Passes) -> Any:
    return tf.concat(tf.unstack(passes["features"]), axis=-1)


def rows_of(passes: Passes, chosen: np.ndarray) -> Passes:
    return {key: value[:, chosen] for key, value in passes.items()}


def fit(
    passes: Passes, labels: np.ndarray, wishes: Wishes, units: np.ndarray | None = None
) -> Calibration:
    """From a raw export's `passes` over held-out examples. Each of `units` counts once."""
    count = None if units is None else len(np.unique(units))
    if wishes.mean_field_factor is None:
        softening = Softening.fit(passes["logits"], passes["gp_variance"], labels, count)
    else:
        softening = Softening(mean_field_factor=wishes.mean_field_factor)
    alarm = conformal.threshold(_served_score(passes).numpy(), wishes.false_alarm_rate, count)
    # Sets go by the raw probabilities, which these chips have not shaped.
    of_truth = _probabilities(passes).numpy()[np.arange(len(labels)), labels]
    lowest, missed = conformal.threshold(-of_truth, 1 - wishes.set_coverage, count)
    return Calibration(softening, *alarm, -lowest, 1 - missed)


def served(passes: Passes, calibration: Calibration) -> dict[str, Any]:
    """The outputs of `serving_default`."""
    probabilities = _probabilities(passes, calibration.scaling)
    confidence, score = tf.reduce_max(probabilities, axis=-1), _served_score(passes)
    plausible = _probabilities(passes) >= calibration.set_threshold
    return {
        "probabilities": probabilities,
        "confidence": confidence,
        SERVED: score,
        "is_ood": ~(score <= calibration.ood_threshold),  # A chip with NaN is flagged too.
        "prediction_set": plausible | (probabilities >= confidence[:, None]),
    }


def every_score(passes: Passes, calibration: Calibration, card: LandUseCard) -> dict[str, Any]:
    """The outputs of `scores`."""
    outputs, factor = served(passes, calibration), card.wishes.mean_field_factor
    means = {
        key: tf.reduce_mean(value, axis=0) for key, value in passes.items() if key != "features"
    }
    logits, variance = means.pop("logits"), means.pop("gp_variance")
    evidence = Evidence(
        logits,
        outputs["probabilities"],
        _probabilities(passes),
        _features(passes),
        variance if card.has_gaussian_process else None,
        _UNCERTAINTY_BASELINES_FACTOR if factor is None else factor,
        means,
    )
    found = {name: function(evidence) for name, function in scores.SCORES.items()}
    applicable = {name: value for name, value in found.items() if value is not None}
    return {**applicable, **outputs, "raw_probabilities": evidence.raw_probabilities}


def cross_validated(
    passes: Passes,
    labels: np.ndarray,
    folds: np.ndarray,
    card: LandUseCard,
    calibrating: np.ndarray,
    units: np.ndarray,
) -> dict[str, np.ndarray]:
    """`every_score` of each fold, under a calibration on the others' `calibrating` examples."""
    results = []
    for fold in np.unique(folds):
        others = calibrating & (folds != fold)
        calibration = fit(rows_of(passes, others), labels[others], card.wishes, units[others])
        results.append(every_score(rows_of(passes, folds == fold), calibration, card))
    back = np.argsort(np.argsort(folds, kind="stable"))
    return {key: np.concatenate([each[key] for each in results])[back] for key in results[0]}


def save(
    path: Path, raw: LandUseExport, calibration: Calibration, wishes: Wishes, seen: Seen
) -> None:
    card, passes = (
        dataclasses.replace(raw.card, calibration=calibration, wishes=wishes),
        raw.function("passes"),
    )
    signatures = {
        "serving_default": signature(card, lambda x: served(passes(image=x), calibration)),
        "scores": signature(card, lambda x: every_score(passes(image=x), calibration, card)),
        "embed": signature(card, lambda x: {"features": _features(passes(image=x))}),
        "passes": signature(card, lambda x: passes(image=x)),
    }
    warm_up = {"image": np.zeros((1, CHIP_SIZE, CHIP_SIZE, len(card.bands)), np.float32)}
    saving.save(path, signatures, card, seen, warm_up)
