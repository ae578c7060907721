"""Writes SavedModels."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from baselines import outputs
from baselines.backend import tf
from baselines.exports import formats
from baselines.exports.card import Card
from baselines.exports.loading import CARD
from baselines.exports.seen import Seen

_WARM_UP = Path("assets.extra") / "tf_serving_warmup_requests"


def _field(number: int, payload: bytes) -> bytes:
    """One length-delimited protobuf field."""
    length, size = bytearray(), len(payload)
    while size > 0x7F:
        length.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + payload


def _warm_up_record(tensors: Mapping[str, bytes]) -> bytes:
    """A `PredictionLog` holding one request, encoded here so as not to need the serving package."""
    request = _field(1, _field(3, b"serving_default"))
    for name, tensor in tensors.items():
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))
    return _field(6, _field(1, request))


def _card_signatures(card: Card) -> dict[str, Any]:
    text = json.dumps({"format_version": formats.FORMAT_VERSION, **card.as_json()})
    # TensorFlow Serving's REST API can only call a signature that takes something.
    anything = tf.TensorSpec((None,), tf.int32, "anything")
    return {
        "metadata": tf.function(lambda: {"json": tf.constant([text])}, input_signature=[]),
        "card": tf.function(
            lambda anything: {"json": tf.fill(tf.shape(anything), text)}, input_signature=[anything]
        ),
    }


def save(
    path: Path,
    signatures: Mapping[str, Any],
    card: Card,
    seen: Seen,
    warm_up: Mapping[str, Any] | None = None,
    extras: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """Writes a SavedModel whose weights are constants, so that a call can change nothing.

    Args:
        path: The version folder, such as `saved_model/1`.
        signatures: `tf.function`s with input signatures, which close over no variable.
        card: It is stored as JSON, and served by the `metadata` and `card` signatures.
        seen: The examples that made the model.
        warm_up: A request to `serving_default`, which TensorFlow Serving replays on loading.
        extras: Further files for `assets.extra`, each with its arrays.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with outputs.replacing(path) as scratch:
        tf.saved_model.save(tf.Module(), str(scratch), {**signatures, **_card_signatures(card)})
        (scratch / CARD).parent.mkdir()
        formats.write_stamped(scratch / CARD, card.as_json())
        seen.write(scratch)
        for name, arrays in (extras or {}).items():
            np.savez((scratch / CARD).with_name(name), allow_pickle=False, **arrays)
        if warm_up:
            tensors = {k: tf.make_tensor_proto(v).SerializeToString() for k, v in warm_up.items()}
            with tf.io.TFRecordWriter(str(scratch / _WARM_UP)) as writer:
                writer.write(_warm_up_record(tensors))
