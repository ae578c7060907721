"""Labels that lie far apart, such as plots, and a model's outputs at just their pixels."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from rasterio.windows import Window

from baselines.ground import sites
from baselines.ground.regions import Region
from baselines.ground.sites import Site
from baselines.rasters.grid import MAX_SIDE, cut

MOST_LABELS = 10_000  # Up to this many plots are each cross-validated and remembered.
_FEWEST_DENSE_LABELS = 100
_NEIGHBOURHOOD = 8  # Labels are dense if they mostly fill the squares of this side that they reach.
_PIXELS_AT_A_TIME = 2**18


def are_scattered(ground: Sequence[Region]) -> bool:
    """Whether the labels are too few or too far apart to show the errors of whole squares."""
    labels = squares = 0
    for piece in (piece for region in ground for piece in region.pieces(1024)):
        places = np.argwhere(np.isfinite(piece.label)) // _NEIGHBOURHOOD
        labels += len(places)
        squares += len(np.unique(places @ [MAX_SIDE, 1]))
    return labels < max(_FEWEST_DENSE_LABELS, squares * _NEIGHBOURHOOD**2 / 3)


@dataclasses.dataclass(frozen=True)
class Scattered:
    """Labelled pixels: the `sites` that they lie on, and their rows and columns, `[N, 2]`."""

    sites: list[Site]
    places: np.ndarray

    @classmethod
    def of(cls, ground: Sequence[Region], most: int = MOST_LABELS) -> "Scattered":
        """All labels of `ground`, or about `most` of them, evenly drawn."""
        counts = [region.count() for region in ground]
        found = [
            sites.labelled_places(region.site, region.window, -(-most * count // sum(counts)))
            for region, count in zip(ground, counts, strict=True)
        ]
        owners = [region.site for region, own in zip(ground, found, strict=True) for _ in own]
        return cls(owners, np.concatenate(found))

    @classmethod
    def joined(cls, parts: Sequence["Scattered"]) -> "Scattered":
        places = np.concatenate([part.places for part in parts])
        return cls([site for part in parts for site in part.sites], places)

    def __len__(self) -> int:
        return len(self.sites)

    def __getitem__(self, rows: slice | np.ndarray) -> "Scattered":
        return Scattered([self.sites[i] for i in np.arange(len(self))[rows]], self.places[rows])

    def each(self, value: Callable[[Site, int, int], Any]) -> np.ndarray:
        """`value(site, row, column)` for every label."""
        pairs = zip(self.sites, self.places.tolist(), strict=True)
        return np.array([value(site, *place) for site, place in pairs])

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return self.each(lambda site, row, column: site.label[row, column])

    @property
    def pixels(self) -> np.ndarray:
        """The places on one plane, on which different sites lie far apart."""
        numbers = {site: index for index, site in enumerate(dict.fromkeys(self.sites))}
        return self.each(lambda site, row, column: (row + 2 * MAX_SIDE * numbers[site], column))

    def outputs(
        self, model: Callable[[np.ndarray, int], Mapping[str, Any]], halo: int
    ) -> dict[str, np.ndarray]:
        """What `model(image, margin)` gives for the inside of the margin, at the labels.

        The labels' surroundings are stacked into tall images, so the work does not grow with the
        ground between them. They keep their place on the coarse cells of a U-Net with this `halo`.
        """
        cell = 1 << (halo // 3).bit_length()
        margin = -(-halo // cell) * cell
        side = cell + 2 * margin

        def surroundings(site: Site, row: int, column: int) -> np.ndarray:
            top, left = (place - place % cell - margin for place in (row, column))
            return cut(site.image, Window(left, top, side, side))

        step, parts = max(1, _PIXELS_AT_A_TIME // side**2), []
        for start in range(0, len(self), step):
            some = self[start : start + step]
            rows, columns = (some.places % cell).T
            rows = rows + side * np.arange(len(some))
            found = model(np.concatenate(some.each(surroundings)), margin)
            parts.append({name: np.asarray(plane)[rows, columns] for name, plane in found.items()})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
