"""Chips and scenes as pictures for people."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from baselines.rasters.bands import EIGHT_BIT, Band
from baselines.rasters.grid import tiles
from baselines.rasters.products.common import RGB_BANDS, canonical
from baselines.rasters.scene import Scene

# None is close to the magenta of unknown.
_COLOURS = ("#e6ab02", "#1b7837", "#56b4e9", "#1f4e9c", "#d95f02", "#666666", "#a6d854", "#8c510a")
_USUAL_COLOURS = {
    "water|lake|river|sea": "#1f4e9c",
    "forest|tree|wood": "#1b7837",
    "urban|built|develop|artificial|town|settlement": "#d95f02",
    "crop|agri|cultiv|field": "#e6ab02",
    "grass|herb|pasture|meadow": "#a6d854",
    "wetland": "#56b4e9",
    "shrub": "#8c510a",
}


def class_colours(names: Sequence[str]) -> list[str]:
    """A colour for each class. Water is blue and forest green, where the names tell."""
    import matplotlib

    usual: dict[str, str] = {}
    for words, colour in _USUAL_COLOURS.items():
        fitting = (n for n in names if n not in usual and re.match(words, n, re.I))
        usual |= dict.fromkeys(itertools.islice(fitting, 1), colour)
    free = [colour for colour in _COLOURS if colour not in usual.values()]
    if len(names) > len(_COLOURS):
        spectrum = matplotlib.colormaps["turbo"](np.linspace(0, 1, len(names) - len(usual)))
        free = list(map(matplotlib.colors.to_hex, spectrum))
    return [usual.get(name) or free.pop(0) for name in names]


def as_rgb(images: np.ndarray, bands: Sequence[Band]) -> np.ndarray:
    """True colour if the bands' names allow, stretched over their ranges. Nodata is white."""
    names = [canonical(band.common_name or band.name.upper().removeprefix("SR_")) for band in bands]
    shown = [names.index(colour) for colour in RGB_BANDS if colour in names]
    if len(shown) < 3:  # Red, green and blue are here in Landsat 8 and Sentinel-2 stacks.
        shown = [3, 2, 1] if len(bands) > 3 else [index % len(bands) for index in range(3)]
    low, high = np.array([(bands[index].low, bands[index].high) for index in shown]).T
    gamma = 0.7
    if bands[0].unit == EIGHT_BIT:  # Already a picture, which only needs brightening.
        low, high = np.zeros(3), np.full(3, high.max())
        gamma = 1
    stretched = (images[..., shown] - low) / np.where(high > low, high - low, 1)
    return np.asarray(np.nan_to_num(stretched, nan=1).clip(0, 1) ** gamma, np.float32)


def thumbnail(scene: Scene, side: int = 800) -> np.ndarray:
    """The whole scene thinned to at most `side` pixels a side."""
    step = max(scene.grid.shape) // side + 1
    rows: dict[int, list[np.ndarray]] = {}
    for window in tiles(scene.grid.shape, step * (1024 // step + 1)):
        rows.setdefault(window.row_off, []).append(scene.read(window)[::step, ::step].copy())
    return np.concatenate([np.concatenate(row, axis=1) for row in rows.values()])
