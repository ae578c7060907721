"""Synthetic chips for the demo and the tests. They only imitate land cover."""

from pathlib import Path

import numpy as np
import scipy.ndimage
from PIL import Image

CLASSES = ("Crop", "Forest", "River", "Town", "Water")
_COLOURS = {
    "Crop": (150, 135, 95),
    "Forest": (40, 75, 60),
    "River": (85, 115, 80),
    "Town": (120, 115, 115),
    "Water": (35, 60, 100),
}


def chip(name: str, rng: np.random.Generator, size: int = 64) -> np.ndarray:
    """One 8-bit RGB chip of class `name`."""

    def texture(scale: float) -> np.ndarray:
        field = scipy.ndimage.gaussian_filter(rng.normal(size=(size, size)), scale)
        return np.asarray(field / field.std())[..., None]

    rows, columns = np.indices((size, size)) - size / 2
    angle = rng.uniform(0, np.pi)
    across = (rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(-12, 12))[..., None]
    image = np.array(_COLOURS[name]) + rng.normal(0, 6, 3) + 2 * texture(6)
    if name == "Crop":
        image += 22 * np.sign(np.sin(across / rng.uniform(2, 5)))
    elif name == "Forest":
        image += 7 * texture(1)
    elif name == "River":
        image = np.where(
            np.abs(across + 2 * texture(9)) < 6, _COLOURS["Water"], image + 6 * texture(2)
        )
    elif name == "Town":
        roofs = rng.normal(0, 40, (size // 4 + 1, size // 4 + 1, 1)) + np.array([15, 0, 0])
        image += roofs.repeat(4, axis=0).repeat(4, axis=1)[:size, :size]
    return np.asarray(image.clip(0, 255), np.uint8)


def write_folders(root: Path, per_class: int, seed: int = 0) -> None:
    rng = np.random.default_rng(seed)
    for name in CLASSES:
        (root / name).mkdir(parents=True, exist_ok=True)
        for index in range(per_class):
            Image.fromarray(chip(name, rng)).save(root / name / f"synthetic_{name}_{index}.png")
