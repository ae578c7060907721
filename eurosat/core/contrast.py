"""A self-supervised term: tell each training chip from all others (Wu et al. 2018).

Labels alone let a network discard whatever does not separate the known classes, so an unseen class
lands on a known one. This term makes it keep those differences.
"""

from typing import Any

from baselines.backend import tf

_DIMENSIONS = 64
_RIVALS = 2048
_TEMPERATURE = 0.2
_KEPT_OF_OLD_EMBEDDING = 0.5


class ChipMemory(tf.Module):
    """Each chip's embedding from earlier epochs, which stands in for a second view of it."""

    def __init__(self, features: int, chips: int, seed: int) -> None:
        super().__init__()
        normal = tf.random.stateless_normal
        self.projection = tf.Variable(normal((features, _DIMENSIONS), (seed, 0)) / features**0.5)
        self.embeddings = tf.Variable(
            tf.nn.l2_normalize(normal((chips, _DIMENSIONS), (seed, 1)), axis=1), trainable=False
        )

    def embed(self, features: Any) -> Any:
        return tf.nn.l2_normalize(features @ self.projection, axis=1)

    def loss(self, embedded: Any, chips: Any, seed: Any) -> Any:
        """The cross-entropy of picking out each chip's own memory among random others."""
        count = self.embeddings.shape[0]
        rivals = tf.range(count)
        if count > _RIVALS:
            rivals = tf.random.stateless_uniform([_RIVALS], [seed, 0], 0, count, tf.int32)
        own = tf.reduce_sum(embedded * tf.gather(self.embeddings, chips), axis=1, keepdims=True)
        others = tf.matmul(embedded, tf.gather(self.embeddings, rivals), transpose_b=True)
        others = tf.where(chips[:, None] == rivals, -1e3, others)
        logits = tf.concat([own, others], axis=1) / _TEMPERATURE
        return tf.reduce_mean(tf.reduce_logsumexp(logits, axis=1) - logits[:, 0])

    def remember(self, embedded: Any, chips: Any) -> None:
        """Called on each replica. All replicas' chips enter every copy of the memory."""

        def update(strategy: Any, embedded: Any, chips: Any) -> None:
            embedded, chips = (strategy.gather(part, axis=0) for part in (embedded, chips))
            # A batch that spans two epochs can hold a chip twice, and writes must not race.
            chips, places = tf.unique(chips)
            embedded = tf.math.unsorted_segment_mean(embedded, places, tf.size(chips))
            blend = embedded + _KEPT_OF_OLD_EMBEDDING * tf.gather(self.embeddings, chips)
            self.embeddings.scatter_update(tf.IndexedSlices(tf.nn.l2_normalize(blend, 1), chips))

        tf.distribute.get_replica_context().merge_call(update, args=(embedded, chips))
