"""Tells a folder or archive of chips from one that holds a scene."""

import itertools
from pathlib import Path

from baselines import listing
from baselines.exports import formats
from baselines.rasters import files, writing
from baselines.rasters.grid import Grid, grown
from baselines.rasters.inputs import names
from eurosat.calibration.card import LandUseCard
from eurosat.chips.files import PICTURE_SUFFIXES
from eurosat.chips.prediction import MOST_SCALE_RATIO

_MOST_FILES_OPENED = 50


def _are_tiles(grids: list[Grid], card: LandUseCard) -> bool:
    """Whether georeferenced rasters are too large for chips. Without a scale, they must adjoin."""
    first = grids[0]
    if card.chip_metres and (side := first.side_metres()):
        return side > MOST_SCALE_RATIO * card.chip_metres
    large = first.crs is not None and min(first.shape) > MOST_SCALE_RATIO * card.chip_pixels
    around = first.crop(grown(first.whole, 1))
    return large and (len(grids) == 1 or any(grid.crs and around.meets(grid) for grid in grids[1:]))


def holds_chips(path: Path, card: LandUseCard) -> bool:
    if card.pixels or not (path.is_dir() or listing.is_archive(path)):
        return False
    entries = listing.entries(path, enter=lambda folder: not formats.is_our_folder(folder))
    rasters = list(filter(files.is_raster, entries))
    named = next((entry for entry in rasters if names.band_in(entry.path.stem)), None)
    if named and len(card.bands) > 1 and files.read_layers(named)[0].siblings == 1:
        return False  # A file for each band.
    pictures = sum(entry.path.suffix.lower() in PICTURE_SUFFIXES for entry in entries)
    theirs = itertools.islice(itertools.filterfalse(writing.is_result, rasters), _MOST_FILES_OPENED)
    grids = [files.read_layers(entry)[0].grid for entry in theirs]
    # Products come with a thumbnail or two, and chips with a stray raster.
    return not grids or pictures > 2 * len(rasters) or not _are_tiles(grids, card)
