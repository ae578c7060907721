"""Adds up the pixels' means and errors over every parcel, tile by tile, without sampling."""

import dataclasses
from typing import Protocol

import numpy as np
from rasterio.windows import Window

from baselines.labels.parcels import Parcels
from baselines.rasters import tiling
from baselines.rasters.grid import pixels_in, tiles
from baselines.rasters.scene import Scene
from baselines.rasters.tiling import Arrays, Workplace
from baselines.training.run_folder import fingerprint
from biomass.inventory.exported import LARGEST_USEFUL_TILE, BiomassExport
from biomass.kriging.errors import LATTICES, Errors, Field
from biomass.kriging.moments import Moments

# The columns of `Sums.planes`: hectares, and tonnes. The quantiles' sums follow.
MAPPED, NOVEL, ESTIMATE, NOVEL_ESTIMATE, FIRST_QUANTILE = range(5)


class Source(Protocol):
    """A map in tonnes a hectare. It can be pickled."""

    def moments(self, window: Window) -> Moments: ...

    def identity(self) -> object: ...


@dataclasses.dataclass(frozen=True)
class Stock:
    """A model's biomass in a scene."""

    model: BiomassExport
    scene: Scene

    def moments(self, window: Window) -> Moments:
        return self.model.moments(self.scene.read, window).times(self.model.tonnes_per_hectare)

    def identity(self) -> object:
        return self.model.identity(), self.scene.identity()


@dataclasses.dataclass(frozen=True)
class Sums:
    """What `gather` finds.

    Attributes:
        planes: A row for each area.
        errors: Likewise.
        probes: A row for each pixel asked for.
        guides: Those pixels' `Moments.guide`, NaN where nothing is mapped.
        guide_total: The project's sum of the guide.
    """

    planes: np.ndarray
    errors: Errors
    probes: Moments
    guides: np.ndarray
    guide_total: float


def planes_of(estimate: np.ndarray, novelty: np.ndarray) -> np.ndarray:
    """`[N, 4]`, what is summed of each pixel. The inputs are NaN where nothing is mapped."""
    valid, novel, estimate = np.isfinite(novelty), novelty > 1, np.nan_to_num(estimate)
    return np.column_stack([valid, novel, estimate, estimate * novel])


def _finest_nodes(pixels: np.ndarray) -> np.ndarray:
    return Field.at(pixels, np.ones(len(pixels)), LATTICES[0]).nodes


@dataclasses.dataclass(frozen=True)
class _Job:
    source: Source
    parcels: Parcels
    probes: np.ndarray
    observed_nodes: np.ndarray

    def __call__(self, window: Window) -> Arrays:
        owners, weights = self.parcels.weights(window)
        within = self.probes - (window.row_off, window.col_off)
        probed = np.flatnonzero(
            ((within >= 0) & (within < (window.height, window.width))).all(axis=1)
        )
        asked = within[probed] @ [window.width, 1]
        needed = (
            np.union1d(weights.indices, asked) if weights.nnz + len(asked) else np.zeros(1, int)
        )
        every = pixels_in(window)
        pixels = every[needed]
        first, last = pixels.min(axis=0), pixels.max(axis=0)
        box = Window.from_slices(*zip(first.tolist(), (last + 1).tolist(), strict=True))
        moments = self.source.moments(box)[(pixels - first) @ [box.width, 1]]
        at_probes = moments[np.searchsorted(needed, asked)]
        result = at_probes.arrays() | {"probed": probed, "guides": at_probes.guide()}
        valid = moments.valid
        weights, moments = weights[:, needed[valid]], moments[valid]
        # Only the nodes that other tiles or plots share need to be kept apart.
        rim = ((every == every[0]) | (every == every[-1])).any(axis=1)
        shared = np.union1d(_finest_nodes(every[rim]), self.observed_nodes)
        errors = Errors.at(pixels[valid], moments).summed(weights).keeping(shared)
        planes = weights @ np.hstack([planes_of(moments.mean, moments.novelty), moments.quantiles])
        result |= {
            "owners": owners,
            "planes": planes,
            "guided": weights @ moments.guide()[:, 0],
            "private": errors.private,
            "common": errors.common,
        }
        for index, field in enumerate(errors.fields):
            rows, nodes, values = field.entries()
            result |= {
                f"rows{index}": owners[rows],
                f"nodes{index}": nodes,
                f"values{index}": values,
            }
        return result


def gather(
    source: Source,
    parcels: Parcels,
    probes: np.ndarray,
    observed: np.ndarray,
    tile_size: int,
    place: Workplace,
) -> Sums:
    """Sums `source` over the parcels.

    Args:
        source: The map.
        parcels: The areas.
        probes: Rows and columns, `[N, 2]`, of pixels whose own moments are wanted.
        observed: Those of the plots that the sums will be conditioned on.
        tile_size: The largest tile's side. It changes no result.
        place: Where to work.
    """
    side, count = min(tile_size, LARGEST_USEFUL_TILE), len(parcels.hectares)
    probed_corners = set(map(tuple, np.unique(probes // side * side, axis=0).tolist()))
    windows = [
        window
        for window in tiles(parcels.grid.shape, side)
        if (window.row_off, window.col_off) in probed_corners or len(parcels.touching(window))
    ]
    job = _Job(source, parcels, probes, _finest_nodes(observed))

    def identity() -> object:
        return source.identity(), parcels.identity(), fingerprint([probes, observed])

    parts = [
        part for _, part in tiling.run_tiles(job, windows or [Window(0, 0, 1, 1)], identity, place)
    ]

    def joined(name: str) -> np.ndarray:
        return np.concatenate([part[name] for part in parts])

    def placed(name: str, rows: str, length: int) -> np.ndarray:
        values = joined(name)
        result = np.zeros((length, *values.shape[1:]))
        np.add.at(result, joined(rows), values)
        return result

    fields = [
        Field.of(joined(f"rows{i}"), joined(f"nodes{i}"), joined(f"values{i}"), count)
        for i in range(len(LATTICES))
    ]
    planes, private, common, guided = (
        placed(name, "owners", count) for name in ("planes", "private", "common", "guided")
    )
    found = Moments(*(placed(f.name, "probed", len(probes)) for f in dataclasses.fields(Moments)))
    found.mean[~parcels.grid.holds(*probes.T)] = np.nan
    guides = np.where(found.valid[:, None], placed("guides", "probed", len(probes)), np.nan)
    errors = Errors(private, fields, common).keeping(job.observed_nodes)
    return Sums(planes, errors, found, guides, float(guided[-1]))
