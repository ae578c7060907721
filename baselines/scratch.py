"""Arrays in temporary files, so that training data may exceed memory."""

import contextlib
import math
import tempfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from baselines import errors
from baselines.errors import UserError

_LEAST_BYTES_ON_DISK = 2**22  # Each mapped file holds a descriptor, and there may be many sites.
_CHUNK_BYTES = 2**24


@contextlib.contextmanager
def room_for_temporary_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if not errors.is_full_disk(error):
            raise
        raise UserError(
            f"There is no space left for temporary files in {tempfile.gettempdir()}. Free some "
            "disk space there, or set TMPDIR to a folder on a larger disk."
        ) from error


@contextlib.contextmanager
def file() -> Iterator[IO[bytes]]:
    """A temporary file, which lasts as long as any array that is mapped from it."""
    with room_for_temporary_files(), tempfile.TemporaryFile() as store:
        yield store


def array(shape: tuple[int, ...]) -> np.ndarray:
    """Float32 of unspecified content."""
    size = math.prod(shape) * np.dtype(np.float32).itemsize
    if size < _LEAST_BYTES_ON_DISK:
        return np.empty(shape, np.float32)
    with file() as store:
        # The space is claimed now. A mapped page that later found none would kill the process.
        for start in range(0, size, _CHUNK_BYTES):
            store.write(bytes(min(_CHUNK_BYTES, size - start)))
        store.flush()
        return np.memmap(store, np.float32, "r+", shape=shape)
