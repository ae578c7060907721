"""Random training patches."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from rasterio.windows import Window

from baselines.ground import sites
from baselines.ground.regions import Region
from baselines.rasters.grid import cut, overlap, relative

_MOST_ANCHORS = 1_000_000


class Recipe(Protocol):
    @property
    def batch_size(self) -> int: ...
    @property
    def patch_size(self) -> int: ...
    @property
    def augment(self) -> bool: ...


class Patches:
    """Patches around the labelled pixels of `regions`, or around any valid pixel if unlabelled.

    Labels in the `hidden` regions are blanked. A batch depends only on the seed and the step.
    """

    def __init__(
        self,
        regions: Sequence[Region],
        options: Recipe,
        seed: Sequence[int],
        hidden: Sequence[Region] = (),
    ) -> None:
        self._regions, self._options, self._seed, self._hidden = regions, options, seed, hidden
        counts = np.array([region.count() for region in regions])
        most = _MOST_ANCHORS // len(regions) + 100
        self._anchors = [
            sites.labelled_places(region.site, region.window, most)
            if count
            else _valid(region, most)
            for region, count in zip(regions, counts, strict=True)
        ]
        weights = counts if counts.any() else np.array([len(found) for found in self._anchors])
        self._shares = weights / weights.sum()

    def _one(self, index: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        site, anchors, size = (
            self._regions[index].site,
            self._anchors[index],
            self._options.patch_size,
        )
        corner = anchors[rng.integers(len(anchors))] - rng.integers(size, size=2)
        top, left = corner.clip(0, np.maximum(0, np.array(site.label.shape) - size)).tolist()
        window = Window(left, top, size, size)
        image, label = cut(site.image, window), cut(site.label, window)
        for region in self._hidden:
            if region.site is site:
                label[overlap(relative(region.window, window), label.shape)[0]] = np.nan
        if self._options.augment:
            turns, step = int(rng.integers(4)), rng.choice((1, -1))
            return np.rot90(image[::step], turns), np.rot90(label[::step], turns)
        return image, label

    def __call__(self, step: int, draw: int = 0) -> dict[str, np.ndarray]:
        rng = np.random.default_rng([*self._seed, step, draw])
        chosen = rng.choice(len(self._regions), self._options.batch_size, p=self._shares)
        images, labels = zip(*(self._one(index, rng) for index in chosen), strict=True)
        return {
            "image": np.stack(images),
            "label": np.stack(labels),
            "seed": rng.integers(2**31, size=len(chosen)),
        }


def _valid(region: Region, most: int) -> np.ndarray:
    image = region.site.image
    return sites.places(
        lambda window: np.isfinite(image[*window.toslices(), 0]), region.window, most
    )
