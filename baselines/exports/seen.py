"""Remembers which examples made a model, so that they cannot pass for new ones in its test."""

import dataclasses
import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np

FILE = Path("assets.extra") / "seen.npz"
_MOST_KEPT = 500_000
_NONE = np.empty(0, np.uint64)


def of_arrays(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """A 64-bit hash of each array's values."""
    digests = (hashlib.blake2b(np.float32(each).tobytes(), digest_size=8) for each in arrays)
    return np.frombuffer(b"".join(digest.digest() for digest in digests), np.uint64)


def of_rows(rows: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row of `[N, columns]` numbers."""
    hashes = np.zeros(len(rows), np.uint64)
    for column in np.ascontiguousarray(rows, np.float32).view(np.uint32).T:
        hashes = (hashes ^ column) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return hashes


def smallest(parts: Iterable[np.ndarray]) -> np.ndarray:
    """All distinct hashes or, of very many, the smallest: an even sample that others can repeat."""
    kept = _NONE
    for part in parts:
        kept = np.union1d(kept, part)[:_MOST_KEPT]
    return kept


@dataclasses.dataclass(frozen=True)
class Seen:
    """Hashes of the examples that `trained` the networks, and of those that `calibrated` them."""

    trained: np.ndarray = dataclasses.field(default_factory=_NONE.copy)
    calibrated: np.ndarray = dataclasses.field(default_factory=_NONE.copy)

    @classmethod
    def read(cls, model: Path) -> "Seen":
        if not (model / FILE).exists():
            return cls()
        with np.load(model / FILE) as stored:
            return cls(**stored)

    def write(self, model: Path) -> None:
        np.savez(model / FILE, trained=self.trained, calibrated=self.calibrated)

    @property
    def is_complete(self) -> bool:
        return max(len(self.trained), len(self.calibrated)) < _MOST_KEPT

    def unfair(self, recalibrating: bool) -> np.ndarray:
        """The examples that are no fair test. A new calibration forgets the old one's."""
        return self.trained if recalibrating else np.concatenate([self.trained, self.calibrated])
