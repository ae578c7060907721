"""Gaussian noise fields that depend only on the seed, the sample and the position in the scene."""

import dataclasses
from typing import Any

from baselines.backend import tf
from biomass.kriging.moments import FIELDS, SCALES

_ROWS = 1024
_STRATA = 100


def mix(*parts: Any) -> Any:
    """A 32-bit hash of whole numbers, with broadcasting."""
    state = tf.constant(0x9E3779B9, tf.int64)
    for part in parts:
        state = (state + tf.cast(part, tf.int64)) & 0xFFFFFFFF
        for _ in range(2):
            state = ((state ^ tf.bitwise.right_shift(state, 16)) * 0x45D9F3B) & 0xFFFFFFFF
        state ^= tf.bitwise.right_shift(state, 16)
    return state


def normals(keys: Any, stream: int, count: int) -> Any:
    """`[count, S]` standard normal numbers, a column for each of the samples' `keys`."""
    bits = mix(mix(stream, tf.range(count))[:, None] ^ keys)
    uniform = (tf.cast(tf.bitwise.right_shift(bits, 9), tf.float32) + 0.5) / 2**23
    return tf.math.ndtri(uniform)


def _interpolation(start: Any, length: Any, scale: int) -> tuple[Any, Any]:
    """The lattice nodes under a run of pixels, and linear weights that keep the variance at 1."""
    nodes = start // scale + tf.range((length - 1) // scale + 3)
    distance = tf.abs((start + tf.range(length))[:, None] - nodes * scale)
    weights = tf.nn.relu(1 - tf.cast(distance, tf.float32) / scale)
    return nodes, tf.nn.l2_normalize(weights, axis=1)


@dataclasses.dataclass(frozen=True)
class Noise:
    """The fields of several samples over one window.

    Drawing a number for every pixel and sample would cost more than the rest of sampling. So each
    sample draws a table, and a hash of a node's position picks its row and its sign. The signs
    cancel the correlation between nodes that happen to pick the same row.
    """

    seed: Any
    sample_ids: Any
    top: Any
    left: Any
    height: Any
    width: Any

    @property
    def keys(self) -> Any:
        return mix(self.seed, self.sample_ids)

    def _lattice(self, index: int, rows: Any, columns: Any) -> Any:
        table = normals(self.keys, index, _ROWS)
        picks = mix(self.seed, index, rows[:, None], columns) % (2 * _ROWS // 4)
        parity = tf.cast(2 * (rows[:, None] % 2) + columns % 2, tf.int64)  # Neighbours never share.
        return tf.gather(tf.concat([table, -table], axis=0), 4 * picks + parity)

    def _constant(self) -> Any:
        """`[S]`. Large totals hang on this number, so each 100 samples cover its range evenly."""
        batch = self.sample_ids[:, None] // _STRATA * _STRATA + tf.range(_STRATA)
        rank = tf.reduce_sum(
            tf.cast(mix(self.seed, batch) < self.keys[:, None], tf.float32), axis=1
        )
        within = (tf.cast(mix(self.keys) % _STRATA, tf.float32) + 0.5) / _STRATA
        return tf.math.ndtri((rank + within) / _STRATA)

    def shared(self, count: int) -> Any:
        """`[count, S]`, further numbers that are the same all over the scene."""
        return normals(self.keys, FIELDS, count)

    def field(self, index: int) -> Any:
        """Field `index` as `[H, W, S]`, or `[1, 1, S]` for the constant one."""
        if index == len(SCALES):
            return self._constant()[None, None]
        if SCALES[index] == 1:
            rows, columns = self.top + tf.range(self.height), self.left + tf.range(self.width)
            return self._lattice(index, rows, columns)
        rows, row_weights = _interpolation(self.top, self.height, SCALES[index])
        columns, column_weights = _interpolation(self.left, self.width, SCALES[index])
        across = tf.matmul(column_weights, self._lattice(index, rows, columns))
        values = tf.matmul(row_weights, tf.reshape(across, [tf.size(rows), -1]))
        return tf.reshape(values, [self.height, self.width, -1])

    def blend(self, shares: Any) -> Any:
        """The fields' sum, `[H, W, S]`, each with its variance in `shares`, `[H, W, FIELDS]`."""
        weights = tf.sqrt(shares + 1e-12)
        return tf.add_n([weights[..., i : i + 1] * self.field(i) for i in range(FIELDS)])


def blend_for_patches(shares: Any, seed: Any, count: int) -> Any:
    """As `Noise.blend`, for training: fresh `[N, H, W, count]` noise for square patches."""
    patches, size = shares.shape[:2]
    start = tf.cast(seed % max(SCALES), tf.int32)
    weights = tf.sqrt(shares + 1e-12)

    def field(index: int) -> Any:
        def draw(side: int) -> Any:
            return tf.random.stateless_normal(
                [patches, side, side, count], tf.stack([seed, index + 1])
            )

        if index == len(SCALES) or SCALES[index] == 1:
            return draw(1 if index == len(SCALES) else size)
        interpolation = _interpolation(start, size, SCALES[index])[1]
        across = tf.einsum("xc,nrcs->nrxs", interpolation, draw(interpolation.shape[1]))
        return tf.einsum("yr,nrxs->nyxs", interpolation, across)

    return tf.add_n([weights[..., index : index + 1] * field(index) for index in range(FIELDS)])
