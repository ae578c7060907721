"""A bounded sample of labelled pixels, in units that can be taken to be independent."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.ndimage
from rasterio.windows import Window

from baselines.exports import seen
from baselines.ground import cover
from baselines.ground.sites import Site
from baselines.labels.legend import CODES
from baselines.rasters.grid import MAX_SIDE, cut, grown, tiles

MOST_PIXELS = 100_000
_PIXELS_OF_A_RARE_CLASS = 3000
_TILE = 1024
_FEATURE_TILE = 256
# A unit is a polygon, or else a whole site if there are many, or else a block of ground.
_FEWEST_SITES = 10
_BLOCK_SIDES, _FEWEST_BLOCKS = (32, 16, 8), 30
_LONGEST_PATCH = 128  # A shorter patch of labels stays whole, in the block of its centre.
_MOST_OF_A_SITE = 0.9  # Labels that span more of a small site are its map, not a patch.
# Patches are isolated if under this share of their outline meets a label of another class.
_LEAST_SHARED_OUTLINE = 0.1


@dataclasses.dataclass(frozen=True)
class Examples:
    """Labelled pixels.

    Attributes:
        sites: The index of each one's site.
        places: Their rows and columns, `[N, 2]`.
        codes: Their classes.
        units: Numbers the polygons or blocks. Pixels of one are not independent.
        pixels: How many labelled pixels each stands for.
        even: Marks an equal-probability sample among them. The others are of rare classes.
    """

    sites: np.ndarray
    places: np.ndarray
    codes: np.ndarray
    units: np.ndarray
    pixels: np.ndarray
    even: np.ndarray

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray) -> "Examples":
        return Examples(*(column[rows] for column in vars(self).values()))

    @property
    def unit_count(self) -> int:
        return len(np.unique(self.units))

    @property
    def worth(self) -> np.ndarray:
        """Each one's worth in independent labels: `n` pixels of a class in a unit give sqrt(n)."""
        groups = np.unique(self.units * CODES.stop + self.codes, return_inverse=True)[1]
        return np.asarray(self.pixels / np.sqrt(np.bincount(groups, self.pixels))[groups])

    def labels(self, codes: Sequence[int]) -> np.ndarray:
        """Each one's index among a model's `codes`, or -1."""
        indices = np.full(CODES.stop, -1)
        indices[list(codes)] = np.arange(len(codes))
        return np.asarray(indices[self.codes])

    def bands(self, sites: Sequence[Site]) -> np.ndarray:
        return self.gather(sites, lambda image: image, halo=0)

    def hashes(self, sites: Sequence[Site]) -> np.ndarray:
        """With two neighbours each, since 8-bit pixels alone would often be equal by chance."""

        def with_neighbours(image: np.ndarray) -> np.ndarray:
            return np.nan_to_num(np.dstack([image[1:-1, 1:-1], image[2:, 1:-1], image[1:-1, 2:]]))

        return seen.of_rows(self.gather(sites, with_neighbours, halo=1))

    def folds(self, count: int, seed: int) -> np.ndarray:
        """A fold for each. Units stay whole, and those of each rare class are dealt out evenly."""
        codes, owners = np.unique(self.codes, return_inverse=True)
        rarity = np.bincount(owners, self.pixels)[owners] + owners / len(codes)
        rarest = np.full(self.units.max() + 1, np.inf)
        np.minimum.at(rarest, self.units, rarity)
        order = np.lexsort([np.random.default_rng(seed).random(len(rarest)), rarest])
        return np.asarray(np.argsort(order)[self.units] % count)

    def gather(
        self, sites: Sequence[Site], describe: Callable[[np.ndarray], np.ndarray], halo: int
    ) -> np.ndarray:
        """`[N, features]`: what `describe` gives for the inside of an image's `halo`, at each."""
        keys = np.column_stack([self.sites, self.places // _FEATURE_TILE])
        order = np.lexsort(keys.T)
        groups = np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1)
        found = []
        for rows in groups:
            corner, end = self.places[rows].min(axis=0), self.places[rows].max(axis=0) + 1
            window = Window.from_slices(*np.column_stack([corner, end]).tolist())
            image = cut(sites[self.sites[rows[0]]].image, grown(window, halo))
            found.append(np.asarray(describe(image))[*(self.places[rows] - corner).T])
        return np.asarray(np.concatenate(found)[np.argsort(order)])


def _labelled_tiles(sites: Sequence[Site]) -> Iterator[tuple[int, Window, np.ndarray]]:
    for index, site in enumerate(sites):
        for window in tiles(site.label.shape, _TILE):
            if np.isfinite(codes := np.asarray(site.label[window.toslices()])).any():
                yield index, window, codes


def _anchors(labelled: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The centre of each place's patch of labels or, in a long patch, the place itself."""
    patches, _ = scipy.ndimage.label(labelled, np.ones((3, 3)))
    spans = np.array(
        [[(span.start, span.stop) for span in box] for box in scipy.ndimage.find_objects(patches)]
    )[patches[*places.T] - 1]
    longest = min(_LONGEST_PATCH, _MOST_OF_A_SITE * min(labelled.shape))
    small = np.ptp(spans, axis=2).max(axis=1, initial=0) < longest
    return np.where(small[:, None], spans.sum(axis=2) // 2, places)


def _units(sites: np.ndarray, anchors: np.ndarray, polygons: np.ndarray) -> np.ndarray:
    blocks = sites
    if len(np.unique(sites)) < _FEWEST_SITES:
        for side in _BLOCK_SIDES:
            blocks = (sites * MAX_SIDE + anchors[:, 0] // side) * MAX_SIDE + anchors[:, 1] // side
            if len(np.unique(blocks)) >= _FEWEST_BLOCKS:
                break
    keys = np.where(np.isnan(polygons), blocks, -1 - np.nan_to_num(polygons).astype(int))
    return np.asarray(np.unique(keys, return_inverse=True)[1])


def draw(sites: Sequence[Site], most: int = MOST_PIXELS) -> Examples:
    """All labelled pixels, or about `most` of them and more of each rare class."""
    counts = cover.count_pixels(list(sites))
    even_rate = min(1.0, most / counts.total())
    rates = np.zeros(CODES.stop)
    for code, count in counts.items():
        rates[code] = np.clip(_PIXELS_OF_A_RARE_CLASS / count, even_rate, 1)
    rng, parts = np.random.default_rng(0), []
    for index, window, codes in _labelled_tiles(sites):
        rate, luck = rates[np.nan_to_num(codes).astype(int)], rng.random(codes.shape)
        chosen, corner = luck < rate, np.array([window.row_off, window.col_off])
        places, polygons = np.argwhere(chosen), sites[index].polygons
        owners = (
            np.full(len(places), np.nan) if polygons is None else polygons[*(places + corner).T]
        )
        parts.append(
            {
                "sites": np.full(len(places), index),
                "places": places + corner,
                "codes": codes[chosen].astype(int),
                "pixels": 1 / rate[chosen],
                "even": luck[chosen] < even_rate,
                "anchors": _anchors(np.isfinite(codes), places) + corner,
                "polygons": owners,
            }
        )
    found = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    units = _units(found["sites"], found.pop("anchors"), found.pop("polygons"))
    return Examples(units=units, **found)


def are_isolated_patches(sites: Sequence[Site]) -> bool:
    """Whether the labels are patches drawn well inside their cover, and so show no boundary."""
    labels = alike = unlike = unlabelled = 0
    for _, _, codes in _labelled_tiles(sites):
        labels += np.isfinite(codes).sum()
        for one, other in ((codes[1:], codes[:-1]), (codes[:, 1:], codes[:, :-1])):
            alike += np.sum(one == other)
            unlike += np.sum(np.abs(one - other) > 0)
            unlabelled += np.sum(np.isnan(one) != np.isnan(other))
    return bool(alike > labels / 2 and unlike < _LEAST_SHARED_OUTLINE * (unlike + unlabelled))
