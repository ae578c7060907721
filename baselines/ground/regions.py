"""Stretches of labelled ground, and their division into spatial folds."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from rasterio.windows import Window

from baselines.ground.sites import Site, count_labels, labelled_places
from baselines.rasters.grid import grown, moved, tiles


@dataclasses.dataclass(frozen=True)
class Region:
    site: Site
    window: Window

    @property
    def label(self) -> np.ndarray:
        return np.asarray(self.site.label[self.window.toslices()])

    def count(self) -> int:
        return count_labels(self.site, self.window)

    def buffered(self, pixels: int) -> "Region":
        """With a margin, which a narrow strip keeps small enough to spare its neighbours."""
        margin = min(pixels, min(self.window.height, self.window.width) // 4)
        return Region(self.site, grown(self.window, margin))

    def trimmed(self, step: int) -> "Region":
        """Without its unlabelled edges. Its corner moves by multiples of `step`."""
        places = np.argwhere(np.isfinite(self.label))
        spans = zip(
            (places.min(0) // step * step).tolist(), (places.max(0) + 1).tolist(), strict=True
        )
        return Region(self.site, moved(Window.from_slices(*spans), self.window))

    def pieces(self, size: int) -> list["Region"]:
        """Its labelled tiles of at most `size` a side."""
        shape = (self.window.height, self.window.width)
        parts = (Region(self.site, moved(tile, self.window)) for tile in tiles(shape, size))
        return [part for part in parts if part.count()]


def whole(sites: Sequence[Site]) -> list[Region]:
    return [Region(site, site.whole) for site in sites]


def some_pieces(regions: Sequence[Region], size: int, most_pixels: int) -> list[Region]:
    """A fixed random choice of labelled tiles, which bounds the work on large data."""
    pieces = [piece for region in regions for piece in region.pieces(size)]
    pieces = [pieces[index] for index in np.random.default_rng(0).permutation(len(pieces))]
    before = itertools.accumulate((p.window.height * p.window.width for p in pieces), initial=0)
    return [piece for piece, spent in zip(pieces, before, strict=False) if spent < most_pixels]


def strips(site: Site, count: int) -> list[Region]:
    """Cuts the labelled extent across its longer side, into strips with equally many labels."""
    places = labelled_places(site, site.whole, 1_000_000)
    axis = int(np.argmax(np.ptp(places, axis=0)))
    cuts = np.quantile(places[:, axis], np.arange(1, count) / count).round().astype(int).tolist()
    strips = []
    for start, stop in itertools.pairwise([0, *cuts, site.label.shape[axis]]):
        spans = [(0, side) for side in site.label.shape]
        spans[axis] = (start, stop)
        strips.append(Region(site, Window.from_slices(*spans)))
    return strips


def folds(sites: Sequence[Site], count: int) -> list[list[Region]]:
    """Whole sites to a fold where there are plenty, so that folds differ as new sites will."""
    by_site = len(sites) >= 2 * count
    regions = whole(sites) if by_site else [strip for s in sites for strip in strips(s, count)]
    result: list[list[Region]] = [[] for _ in range(count)]
    for index, region in enumerate(region for region in regions if region.count()):
        result[index % count].append(region)
    return [fold for fold in result if fold]
