"""Writes the raw export: trained networks as constants, with their distances and served score."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from baselines.backend import keras, tf
from baselines.errors import UserError
from baselines.exports import saving
from baselines.exports.seen import Seen
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.distances import Mahalanobis, Neighbours
from baselines.uncertainty.gaussian_process import Posterior, RandomFeatures
from eurosat.calibration import serving
from eurosat.calibration.card import LandUseCard
from eurosat.chips.data import Dataset
from eurosat.chips.files import CHIP_SIZE
from eurosat.chips.views import SYMMETRIES
from eurosat.core.classifier import Backbone, Classifier
from eurosat.core.layers import FoldedLayers, KerasLayers
from eurosat.maps.exported import BATCH

_RIDGE = 1.0
_MOST_NEIGHBOURS = 20_000
_REFERENCE_CHIPS = 1500
# Each sign of an unseen class is scaled so that these quantiles of the training chips are 0 and 1.
_TYPICAL, _UNUSUAL = 0.5, 0.95
_LEAST_SPREAD = 1e-3
# Cloud and photographs can excite one class strongly, and only their remoteness betrays them. So
# beyond this much of it, it counts in full.
_PLAINLY_REMOTE = 1.5
# These keep logarithms finite, for a chip that equals a training chip.
_LEAST_DISTANCE, _LEAST_VARIANCE = 1e-5, 1e-9


def batches(images: np.ndarray, chosen: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(chosen), BATCH):
        yield np.asarray(images[chosen[start : start + BATCH]], np.float32)


def _view(images: Any, index: int) -> Any:
    rows, columns, transposed = SYMMETRIES[index]
    if rows or columns:
        images = tf.reverse(images, [1] * rows + [2] * columns)
    return tf.transpose(images, [0, 2, 1, 3]) if transposed else images


class FrozenNetwork:
    """A trained classifier as constants, with what one exact pass over the training chips adds."""

    def __init__(self, classifier: Classifier, backbone: Backbone, data: Dataset) -> None:
        self._backbone, self._options = backbone, classifier.options
        self._folded = [unit.folded() for unit in classifier.units]
        train = np.random.default_rng(0).permutation(data.known("train"))
        embed = tf.function(
            lambda images: backbone(FoldedLayers(self._folded, 0, 0), images), reduce_retracing=True
        )
        parts = [embed(batch) for batch in batches(data.images, train)]
        features, labels = np.concatenate(parts), data.labels[train]
        self._to_class = Mahalanobis.fit(features, labels)
        self._to_all = Mahalanobis.fit(features, np.zeros_like(labels))
        self._neighbours = Neighbours.fit(features[:_MOST_NEIGHBOURS])
        self._random_features: RandomFeatures | None = None
        if self._options.use_gp_layer:
            head = classifier.head
            self._random_features = RandomFeatures.of_layer(head)
            self._kernel, self._bias = (
                head._gp_output_layer.kernel.numpy(),
                head._gp_output_bias.numpy(),
            )
            gram = gaussian_process.gram(map(self._random_features, parts))
            self._posterior = Posterior.fit(gram, _RIDGE)
        else:
            self._kernel, self._bias = classifier.head.get_weights()
        terms = tf.function(
            lambda images: _terms(self._measure(images, banked=True)), reduce_retracing=True
        )
        typical = [terms(batch) for batch in batches(data.images, train[:_REFERENCE_CHIPS])]
        levels = np.quantile(np.concatenate(typical), (_TYPICAL, _UNUSUAL), axis=0)
        self._centre, upper = levels.astype(np.float32)
        self._spread = np.maximum(upper - self._centre, _LEAST_SPREAD)

    def _passes(self, images: Any) -> Any:
        """The features for each view or dropout mask, `[passes, N, features]`."""
        options = self._options
        masks = options.num_dropout_samples if options.dropout_rate else 1
        weights = tf.nest.map_structure(tf.constant, self._folded)  # One copy for all passes.
        return tf.stack(
            [
                self._backbone(
                    FoldedLayers(weights, options.dropout_rate, index % masks),
                    _view(images, index % options.num_views),
                )
                for index in range(max(options.num_views, masks))
            ]
        )

    def _measure(self, images: Any, banked: bool = False) -> dict[str, Any]:
        passes = self._passes(images)
        features, hidden = tf.reduce_mean(passes, axis=0), tf.reshape(passes, [-1, passes.shape[2]])
        to_class = self._to_class(features)
        measures = {
            "features": features,
            "knn": self._neighbours(features, banked),
            "mahalanobis": to_class,
            "relative_mahalanobis": to_class - self._to_all(features),
        }
        if self._random_features:
            hidden = self._random_features(hidden)
            measures["gp_variance"] = self._posterior.variance(self._random_features(features))
        logits = tf.matmul(hidden, self._kernel) + self._bias
        return measures | {"logits": tf.reshape(logits, [passes.shape[0], -1, logits.shape[1]])}

    def outputs(self, images: Any) -> dict[str, Any]:
        """`logits` and `gp_variance` for each pass, and the others as one row for all passes."""
        measures = self._measure(images)
        isolated, unsupported, between, remote = tf.unstack(
            (_terms(measures) - self._centre) / self._spread, axis=-1
        )
        # Nothing here is fitted on validation chips, so they can set the conformal threshold.
        # The two distances overlap in what they catch, so they share one vote.
        score = isolated + unsupported + (between + remote) / 2
        score += tf.nn.relu(remote - _PLAINLY_REMOTE)
        logits = measures.pop("logits")
        variance = measures.pop("gp_variance", tf.zeros_like(score))
        rows = {name: value[None] for name, value in (measures | {"ood_score": score}).items()}
        return rows | {"logits": logits, "gp_variance": tf.stack([variance] * logits.shape[0])}


def _terms(measures: dict[str, Any]) -> Any:
    """Four signs of an unseen class, `[N, 4]`, each of which misses some such classes."""
    logits = tf.reduce_mean(measures["logits"], axis=0)
    isolated = tf.math.log(tf.nn.relu(measures["knn"]) + _LEAST_DISTANCE)  # From any one chip.
    # No class stands out: the mean log-probability, which is highest when all are equal.
    unsupported = tf.reduce_mean(logits, axis=-1) - tf.reduce_logsumexp(logits, axis=-1)
    between = measures["relative_mahalanobis"]  # Among the data, but in no class.
    remote = tf.math.log(measures.get("gp_variance", measures["mahalanobis"]) + _LEAST_VARIANCE)
    return tf.stack([isolated, unsupported, between, remote], axis=-1)


def check_exportable(backbone: Backbone) -> None:
    """Refuses an architecture that its folded constants would not repeat."""
    images = keras.Input((CHIP_SIZE, CHIP_SIZE, len(backbone.mean)))
    layers = KerasLayers(None, 0.0, None)
    network = keras.Model(images, backbone(layers, images))
    recorded = [layer for unit in layers.units for layer in (unit.convolution, unit.norm) if layer]
    fault = (
        "has weights of its own"
        if len(network.weights) != sum(len(each.weights) for each in recorded)
        else ""
    )
    if not fault:
        chips = np.float32(
            np.random.default_rng(0).normal(backbone.mean, backbone.stddev, (1, *images.shape[1:]))
        )
        replayed = backbone(FoldedLayers([unit.folded() for unit in layers.units], 0, 0), chips)
        expected = network(chips).numpy()
        if not np.allclose(replayed, expected, atol=0.01 * np.abs(expected).max()):
            fault = "gives another result each time that it runs"
    if fault:
        raise UserError(
            f"The architecture {backbone.architecture} {fault}, so it cannot be exported. Build it "
            "from layers.conv, layers.norm_relu, layers.dropout and plain TensorFlow operations."
        )


def save(path: Path, networks: Sequence[FrozenNetwork], card: LandUseCard, seen: Seen) -> None:
    def passes(images: Any) -> dict[str, Any]:
        each = [network.outputs(images) for network in networks]
        return {key: tf.concat([outputs[key] for outputs in each], axis=0) for key in each[0]}

    saving.save(path, {"passes": serving.signature(card, passes)}, card, seen)
