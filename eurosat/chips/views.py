"""Flips, turns and shifts of chips."""

import numpy as np

from eurosat.chips.files import CHIP_SIZE

# Whether to reverse rows, to reverse columns and to transpose. Early ones differ the most.
SYMMETRIES = (
    (0, 0, 0), (1, 1, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1)
)  # fmt: skip
_SHIFT = 4


def augment(images: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    if kind == "none":
        return images
    turning = kind == "turns"
    margins = ((0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0))
    padded = np.pad(images, margins, "reflect" if turning else "constant")
    result = np.empty_like(images)
    for index, (top, left) in enumerate(rng.integers(2 * _SHIFT + 1, size=(len(images), 2))):
        rows, columns, transposed = (
            SYMMETRIES[rng.integers(8)] if turning else (0, rng.integers(2), 0)
        )
        crop = padded[index, top : top + CHIP_SIZE, left : left + CHIP_SIZE]
        crop = crop[:: 1 - 2 * rows, :: 1 - 2 * columns]
        result[index] = crop.swapaxes(0, 1) if transposed else crop
    return result
