"""Writes and opens SavedModels, the boundary between training and everything after it."""

import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from baselines import formats, outputs
from baselines.errors import UserError

CARD = Path("assets.extra") / "model.json"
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


def save(
    path: Path,
    signatures: Mapping[str, Any],
    card: dict[str, Any],
    warm_up: Mapping[str, Any],
) -> None:
    """Writes a SavedModel whose weights are constants, so that a call can change nothing.

    Args:
        path: The version folder, `saved_model/1`.
        signatures: `tf.function`s with input signatures, which close over no variable.
        card: What a user of the model must know: bands, classes, units. It is stored as JSON,
            and served by the `metadata` signature.
        warm_up: A request to `serving_default`, which TensorFlow Serving replays on loading.
    """
    from baselines.backend import tf

    text = json.dumps({"format_version": formats.FORMAT_VERSION, **card})
    metadata = tf.function(lambda: {"json": tf.constant([text])}, input_signature=[])
    path.parent.mkdir(parents=True, exist_ok=True)
    with outputs.replacing(path) as scratch:
        tf.saved_model.save(tf.Module(), str(scratch), {**signatures, "metadata": metadata})
        (scratch / CARD).parent.mkdir()
        formats.write_stamped(scratch / CARD, card)
        tensors = {k: tf.make_tensor_proto(v).SerializeToString() for k, v in warm_up.items()}
        with tf.io.TFRecordWriter(str(scratch / _WARM_UP)) as writer:
            writer.write(_warm_up_record(tensors))


def locate(model_dir: str | Path) -> Path:
    """The SavedModel in a run's folder, in its `saved_model/`, or at `model_dir` itself."""
    root = Path(model_dir)
    for path in (root / "saved_model" / "1", root / "1", root):
        if (path / CARD).exists():
            return path.resolve()
    raise UserError(f"{root} holds no exported model. Give --model_dir a finished run's folder.")


def read_card(path: Path, task: str) -> dict[str, Any]:
    """Reads what `save` stored, without loading TensorFlow."""
    card = formats.read_stamped(path / CARD)
    if card["task"] != task:
        raise UserError(f"{path} is a {card['task']} model. Use the scripts in {card['task']}/.")
    return card


def identity(path: Path) -> tuple[str, int]:
    """Tells one export from a later one in the same folder."""
    return str(path), (path / "saved_model.pb").stat().st_mtime_ns


@functools.lru_cache(maxsize=4)
def _load(path: str, modified: int) -> Any:
    from baselines.backend import tf

    try:
        return tf.saved_model.load(path)
    except (OSError, ValueError, tf.errors.OpError) as error:
        raise UserError(f"The model in {path} is damaged. Copy or train it again.") from error


def signature(path: Path, name: str = "serving_default") -> Callable[..., dict[str, Any]]:
    """One signature as a function from NumPy arrays to NumPy arrays. The model loads once."""
    function = _load(*identity(path)).signatures[name]
    return lambda **inputs: {key: value.numpy() for key, value in function(**inputs).items()}
