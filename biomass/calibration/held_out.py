"""The ground that a calibration is fitted on, and which labels a model has already seen."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from baselines.exports import seen
from baselines.ground import regions
from baselines.ground.regions import Region
from baselines.ground.sites import Site

_PIECE = 1024


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """Ground whose labels the members at these indices have not seen.

    The errors of different `regions` count as independent, if they lie on different sites or the
    ground is `local`: the very place that the model is to serve, and no sample of other places.
    """

    regions: list[Region]
    members: list[int]
    local: bool = False


def label_hashes(sites: Sequence[Site]) -> Iterator[tuple[Region, np.ndarray]]:
    """Pieces of the sites, with a hash of the bands and the label of each labelled pixel."""
    for piece in (piece for region in regions.whole(sites) for piece in region.pieces(_PIECE)):
        labelled = np.isfinite(piece.label)
        pixels = piece.site.image[piece.window.toslices()][labelled]
        yield piece, seen.of_rows(np.column_stack([pixels, piece.label[labelled]]))


def remembered(sites: Sequence[Site]) -> np.ndarray:
    return seen.smallest(hashes for _, hashes in label_hashes(sites))
