"""Calibration on scattered labels, which cannot show the error of any whole square."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.ground import scattered
from baselines.ground.scattered import Scattered
from biomass.calibration import forecast, marginals, regional, serving
from biomass.calibration.card import Calibration
from biomass.calibration.held_out import HeldOut
from biomass.calibration.raw import RawModel
from biomass.kriging.anchors import Anchors
from biomass.kriging.conditioning import Observations
from biomass.kriging.moments import PRIOR_SHARES, SCALES, Moments

_SCALE_DOUBT = 0.8  # Each scale's variance is within a factor of 4 of its prior, 9 times in 10.
_GROUPS = 20  # Neighbouring labels are not independent, so a bias is judged on groups of them.
_MOST_LABELS_FOR_MIXING = 1000


@dataclasses.dataclass(frozen=True)
class Checks:
    """Labels, and the raw quantiles, `[members, N, 13]`, of members that have not seen them."""

    labels: Scattered
    quantiles: np.ndarray

    @classmethod
    def of(cls, raw: RawModel, held_out: Sequence[HeldOut]) -> "Checks":
        parts = [Scattered.of(f.regions, scattered.MOST_LABELS) for f in held_out]
        found = [_quantiles(raw, own, f.members) for own, f in zip(parts, held_out, strict=True)]
        return cls(Scattered.joined(parts), np.concatenate(found, axis=1))


def _quantiles(raw: RawModel, labels: Scattered, members: Sequence[int]) -> np.ndarray:
    def model(image: np.ndarray, margin: int) -> dict[str, Any]:
        origin, keys = tf.zeros(2, tf.int32), tf.zeros(1, tf.int64)
        found = [raw.forecast(image, origin, margin, tf.constant(i), keys) for i in members]
        return {"quantiles": np.stack([each.quantiles for each in found], axis=2)}

    return np.moveaxis(labels.outputs(model, raw.card.halo)["quantiles"], 1, 0)


def _shares(pixels: np.ndarray, residuals: np.ndarray, stddevs: np.ndarray) -> np.ndarray:
    """The noise fields' shares of the variance: the prior's, updated by pairs of labels."""
    loadings = stddevs[:, None] * np.sqrt(PRIOR_SHARES)
    nothing = np.zeros((len(pixels), 0))
    plots = Observations(pixels, residuals, Moments(residuals, loadings, nothing, nothing, nothing))
    # A model learns the level of its own labels, so they say nothing about the constant field.
    local = PRIOR_SHARES[:-1] * plots.variance_factors(_SCALE_DOUBT)[: len(SCALES)]
    return np.append(local / local.sum() * (1 - PRIOR_SHARES[-1]), PRIOR_SHARES[-1])


def fit(raw: RawModel, checks: Checks, local: bool = False) -> Calibration:
    """`local` labels lie at the very place that the model is to serve, and did not train it."""
    labels, quantiles = checks.labels, checks.quantiles
    truth = labels.labels / np.float32(raw.card.target_scale)
    groups = np.arange(len(truth)) * _GROUPS // len(truth)
    scores = marginals.fit(quantiles, truth, groups)
    if len(quantiles) < raw.card.members:
        some = labels[:: len(labels) // _MOST_LABELS_FOR_MIXING + 1]
        everyone = _quantiles(raw, some, range(raw.card.members))
        scores = marginals.allow_for_mixing(scores, marginals.warp(everyone, scores).numpy())
    scores = marginals.keep_the_mean(scores, quantiles, truth, groups)
    warped = marginals.warp(quantiles, scores)
    means = np.mean(forecast.mean_of(warped), axis=0)
    residuals = truth - means
    shares = _shares(labels.pixels, residuals, np.mean(forecast.stddev_of(warped), axis=0))
    exposure = np.mean(regional.exposure(means, raw.card.label_quantiles))
    sampling_error = float(residuals.std() / np.sqrt(len(truth)) / max(exposure, 1e-9))
    share = min(sampling_error, regional.PRIOR) if local else regional.PRIOR
    return Calibration(scores.tolist(), shares.tolist(), 1, share)


def anchors(raw: RawModel, calibration: Calibration | None, checks: Checks) -> Anchors:
    """For `checks` that cross-validate the labels which trained the model."""
    sampler, scale = serving.Sampler(raw, calibration), np.float32(raw.card.target_scale)
    function = sampler.moments_signature()
    moments = checks.labels.outputs(
        lambda image, margin: function(image, tf.zeros(2, tf.int32), margin), raw.card.halo
    )
    quantiles = checks.quantiles.mean(axis=0)
    if calibration:
        quantiles = marginals.warp(quantiles, np.array(calibration.scores)).numpy()
    mean = np.asarray(forecast.mean_of(quantiles))
    return Anchors.of(checks.labels, mean * scale, quantiles * scale, Moments(**moments))
