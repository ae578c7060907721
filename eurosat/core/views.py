"""Flips, turns and shifts of chips."""

import numpy as np

from eurosat.core.chip_files import CHIP_SIZE

# Whether to reverse rows, to reverse columns and to transpose. Early ones differ the most.
SYMMETRIES = (
    (0, 0, 0), (1, 1, 1), (1, 0, 0), (1, 0, 1), (1, 1, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1)
)  # fmt: skip
_SHIFT = 4


def augment(images: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    if kind == "none":
        return images
    result = np.empty_like(images)
    if kind == "crop_flip":
        padded = np.pad(images, ((0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT), (0, 0)))
        for index, (top, left) in enumerate(rng.integers(2 * _SHIFT + 1, size=(len(images), 2))):
            crop = padded[index, top : top + CHIP_SIZE, left : left + CHIP_SIZE]
            result[index] = crop[:, :: rng.choice((1, -1))]
        return result
    for index, choice in enumerate(rng.integers(len(SYMMETRIES), size=len(images))):
        rows, columns, transposed = SYMMETRIES[choice]
        image = images[index, :: 1 - 2 * rows, :: 1 - 2 * columns]
        result[index] = image.swapaxes(0, 1) if transposed else image
    return result
