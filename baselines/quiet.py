"""Keeps the chatter of C libraries off the terminal."""

import contextlib
import os
import warnings
from collections.abc import Iterator

_STDERR = 2


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Hides what TensorFlow and libtiff write to the process's stderr, past any log level."""
    original = os.dup(_STDERR)
    try:
        with open(os.devnull, "w") as sink, warnings.catch_warnings(action="ignore"):
            os.dup2(sink.fileno(), _STDERR)
            yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)
