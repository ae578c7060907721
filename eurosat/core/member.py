"""One trained network as constants, with the distances and scores that it serves."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.uncertainty import gaussian_process
from baselines.uncertainty.distances import FeatureDistances
from baselines.uncertainty.gaussian_process import Posterior, RandomFeatures
from baselines.uncertainty.temperature import mean_field
from eurosat.core.classifier import Backbone, Classifier
from eurosat.core.data import Dataset
from eurosat.core.layers import FoldedLayers
from eurosat.core.model import BATCH
from eurosat.core.views import SYMMETRIES

_RIDGE = 1.0
_REFERENCE_CHIPS = 3000


def batches(images: np.ndarray, chosen: np.ndarray) -> Iterator[np.ndarray]:
    for start in range(0, len(chosen), BATCH):
        yield np.asarray(images[chosen[start : start + BATCH]], np.float32)


def _view(images: Any, index: int) -> Any:
    rows, columns, transposed = SYMMETRIES[index]
    if rows or columns:
        images = tf.reverse(images, [1] * rows + [2] * columns)
    return tf.transpose(images, [0, 2, 1, 3]) if transposed else images


class Member:
    """A trained classifier as constants, with what one exact pass over the training chips adds."""

    def __init__(self, classifier: Classifier, backbone: Backbone, data: Dataset) -> None:
        self._backbone, self._options = backbone, classifier.options
        self._folded = [unit.folded() for unit in classifier.units]
        train = data.known("train")
        embed = tf.function(lambda images: self.embed(images, None), reduce_retracing=True)
        features = [embed(batch) for batch in batches(data.images, train)]
        self.distances = FeatureDistances.fit(np.concatenate(features), data.labels[train])
        self.random_features: RandomFeatures | None = None
        if self._options.use_gp_layer:
            head = classifier.head
            self.random_features = RandomFeatures.of_layer(head)
            self._kernel, self._bias = (
                head._gp_output_layer.kernel.numpy(),
                head._gp_output_bias.numpy(),
            )
            gram = gaussian_process.gram(map(self.random_features, features))
            self.posterior = Posterior.fit(gram, _RIDGE)
        else:
            self._kernel, self._bias = classifier.head.get_weights()
        # The score's terms are scaled on training chips, turned so that none is its own neighbour.
        self._typical = float(np.median(np.concatenate([self._distance(f) for f in features])))
        some = batches(data.images, train[:: len(train) // _REFERENCE_CHIPS + 1])
        terms = np.concatenate([self._terms(embed(_view(batch, 1))) for batch in some])
        self._centre, upper = np.quantile(terms, (0.5, 0.95), axis=0).astype(np.float32)
        self._spread = np.maximum(upper - self._centre, 1e-3)

    def embed(self, images: Any, mask: int | None) -> Any:
        rate = 0.0 if mask is None else self._options.dropout_rate
        return self._backbone(FoldedLayers(self._folded, rate, mask or 0), images)

    def _distance(self, features: Any) -> Any:
        if self.random_features:
            return self.posterior.variance(self.random_features(features))
        return self.distances.mahalanobis(features)

    def _logits(self, features: Any) -> Any:
        hidden = self.random_features(features) if self.random_features else features
        return tf.matmul(hidden, self._kernel) + self._bias

    def _terms(self, features: Any) -> Any:
        """Four signs of an unseen class, `[N, 4]`, each of which misses some such classes."""
        logits = self._logits(features)
        logits -= tf.reduce_mean(logits, axis=-1, keepdims=True)
        distance = self._distance(features) / max(self._typical, 1e-12)
        isolated = tf.math.log(tf.nn.relu(self.distances.nearest_neighbour(features)) + 1e-5)
        # Dempster-Shafer's log odds.
        unsupported = -tf.reduce_logsumexp(mean_field(logits, distance, 1.0), axis=-1)
        faint = -tf.math.log(tf.norm(features, axis=-1) + 1e-6)
        return tf.stack([isolated, unsupported, faint, tf.math.log(distance + 1e-6)], axis=-1)

    def _ood_score(self, features: Any) -> Any:
        """It holds nothing fitted on validation chips, so they can set its conformal threshold."""
        terms = (self._terms(features) - self._centre) / self._spread
        isolated, unsupported, faint, remote = tf.unstack(terms, axis=-1)
        # The last two can only raise the score: cloud and photographs excite the network strongly.
        return isolated + unsupported + tf.nn.relu(faint) / 2 + tf.nn.relu(remote - 1.5)

    def passes(self, images: Any) -> Iterator[dict[str, Any]]:
        """The outputs for each view or dropout mask. A graph keeps only those that it uses."""
        options = self._options
        masks = options.num_dropout_samples if options.dropout_rate else 1
        for index in range(max(options.num_views, masks)):
            features = self.embed(_view(images, index % options.num_views), index % masks)
            variance = self._distance(features) if self.random_features else 0 * features[:, 0]
            yield {
                "logits": self._logits(features),
                "variance": variance,
                "ood_score": self._ood_score(features),
                "mahalanobis": self.distances.mahalanobis(features),
                "knn": self.distances.nearest_neighbour(features),
            }
