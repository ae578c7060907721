"""A place's imagery and labels as arrays."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from rasterio.windows import Window

from baselines import scratch
from baselines.labels.tally import Tally
from baselines.rasters.grid import Grid, moved, tiles
from baselines.rasters.scene import Scene

UNDER_NO_IMAGERY = "the imagery there is cloud or nodata"
_MOST_PIXELS_SAMPLED = 200_000
_TILE = 1024


class Labelling(Protocol):
    def read(self, grid: Grid, /) -> np.ndarray:
        """The label of each pixel, or NaN."""


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """Imagery `[H, W, bands]` and labels `[H, W]`, NaN where absent, backed by temporary files.

    `polygons` numbers the polygon that each label came from, if any did.
    """

    name: str
    image: np.ndarray
    label: np.ndarray
    grid: Grid | None = None
    polygons: np.ndarray | None = None

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.label.shape[1], self.label.shape[0])

    @property
    def pixel_metres(self) -> float | None:
        return self.grid.pixel_metres() if self.grid else None


def places(mask_of: Callable[[Window], np.ndarray], area: Window, most: int) -> np.ndarray:
    """Rows and columns, `[N, 2]`, of up to `most` evenly drawn pixels where the mask holds."""
    windows = [moved(tile, area) for tile in tiles((area.height, area.width), _TILE)]
    share = most / max(1, sum(int(mask_of(window).sum()) for window in windows))
    rng, found = np.random.default_rng(0), []
    for window in windows:
        inside = np.argwhere(mask_of(window)) + np.array([window.row_off, window.col_off])
        found.append(inside[rng.random(len(inside)) < share])
    return np.concatenate(found)


def labelled_places(site: Site, area: Window, most: int) -> np.ndarray:
    return places(lambda window: np.isfinite(site.label[window.toslices()]), area, most)


def count_labels(site: Site, area: Window | None = None) -> int:
    return sum(int(np.isfinite(row).sum()) for row in site.label[(area or site.whole).toslices()])


def sample_pixels(sites: Sequence[Site]) -> tuple[np.ndarray, np.ndarray]:
    """Bands `[N, C]` and labels `[N]` of labelled pixels, drawn evenly from `sites`."""
    counts = [count_labels(site) for site in sites]
    images, truths = [], []
    for site, count in zip(sites, counts, strict=True):
        chosen = labelled_places(site, site.whole, _MOST_PIXELS_SAMPLED * count // sum(counts))
        images.append(site.image[*chosen.T])
        truths.append(site.label[*chosen.T])
    return np.concatenate(images), np.concatenate(truths)


def read_site(name: str, scene: Scene, label: Labelling | None, tally: Tally) -> Site:
    """`tally` counts the label's pixels on the scene's grid."""
    grid = scene.grid
    image, truth = scratch.array((*grid.shape, len(scene.names))), scratch.array(grid.shape)
    for window in tiles(grid.shape, _TILE):
        image[window.toslices()] = pixels = scene.read(window)
        values = label.read(grid.crop(window)) if label else np.float32(np.nan)
        labelled, clear = np.isfinite(values), np.isfinite(pixels[..., 0])
        truth[window.toslices()] = np.where(clear, values, np.nan)
        tally.read += int(labelled.sum())
        tally.drop(UNDER_NO_IMAGERY, np.sum(labelled & ~clear))
    return Site(name, image, truth, grid)
