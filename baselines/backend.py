"""The one place that loads TensorFlow, tf-keras, TensorFlow Probability and edward2.

`keras`, `tfp` and `ed` load on first use. Prediction needs none of them, and so leaves the
process's own Keras and environment as they were.
"""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from numpy._core._multiarray_umath import __cpu_features__ as cpu_features

from baselines.quiet import silenced

_LAZY_MODULES = {"keras": "tf_keras", "tfp": "tensorflow_probability", "ed": "edward2"}


@contextlib.contextmanager
def _start_up_settings() -> Iterator[None]:
    """TensorFlow reads these once, as it loads. The user's own values stand."""
    settings = {"TF_CPP_MIN_LOG_LEVEL": "3"}
    # Without AVX-512, oneDNN convolves a single image with trainable kernels in a plain loop,
    # hundreds of times slower. TensorFlow would still choose oneDNN on recent Intel laptops.
    if cpu_features.get("AVX2") and not cpu_features.get("AVX512F"):
        settings["TF_ENABLE_ONEDNN_OPTS"] = "0"
    ours = {name: value for name, value in settings.items() if name not in os.environ}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]


with _start_up_settings(), silenced():
    import tensorflow

    tensorflow.config.list_physical_devices()

tf: Any = tensorflow


def freeze(function: Any) -> Any:
    """A concrete function with its variables turned into constants."""
    from tensorflow.python.framework import convert_to_constants

    return convert_to_constants.convert_variables_to_constants_v2(function)


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(name)
    if name != "tfp":
        os.environ["TF_USE_LEGACY_KERAS"] = "1"  # edward2 is Keras 2 code.
        # Its NumPy back end fails to import beside a current SciPy, and we do not use it.
        sys.modules["edward2.numpy"] = None  # type: ignore[assignment]
    with silenced():
        return importlib.import_module(_LAZY_MODULES[name])
