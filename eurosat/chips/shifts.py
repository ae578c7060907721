"""Simulated haze, cloud, blur, noise and gain, for testing a model under shift."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.ndimage

from baselines.rasters.bands import EIGHT_BIT, Band

SEVERITIES = (1, 2, 3, 4, 5)
Shift = Callable[[np.ndarray, float, np.ndarray, np.random.Generator], np.ndarray]


def _haze(chips: np.ndarray, level: float, white: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return np.asarray(chips + 0.6 * level * (white - chips))


def _cloud(
    chips: np.ndarray, level: float, white: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    field = scipy.ndimage.gaussian_filter(rng.normal(size=(*chips.shape[:3], 1)), (0, 8, 8, 0))
    edge = np.quantile(field, 1 - 0.8 * level, axis=(1, 2), keepdims=True)
    opacity = np.clip((field - edge) / field.std() * 2 + 0.5, 0, 1)
    return np.asarray(chips + opacity * (white - chips))


def _blur(chips: np.ndarray, level: float, white: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return np.asarray(scipy.ndimage.gaussian_filter(chips, (0, 2.5 * level, 2.5 * level, 0)))


def _noise(
    chips: np.ndarray, level: float, white: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    return np.asarray(chips + 0.06 * level * white * rng.normal(size=chips.shape))


def _gain(chips: np.ndarray, level: float, white: np.ndarray, _: np.random.Generator) -> np.ndarray:
    return chips * (1 - 0.6 * level)


SHIFTS: dict[str, Shift] = {
    "haze": _haze,
    "cloud": _cloud,
    "blur": _blur,
    "noise": _noise,
    "gain": _gain,
}


def apply(chips: np.ndarray, kind: str, severity: int, bands: Sequence[Band]) -> np.ndarray:
    eight_bit = bands[0].unit == EIGHT_BIT
    white = np.array([255 if eight_bit else 1.3 * band.high for band in bands], np.float32)
    level = severity / max(SEVERITIES)
    shifted = SHIFTS[kind](chips.astype(np.float32), level, white, np.random.default_rng(0))
    return shifted.clip(0, 255) if eight_bit else shifted
