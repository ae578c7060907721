"""Decides which files show one band: the same measurement, in the same unit, elsewhere or later.

Without such evidence files stay apart, however alike their names are.
"""

import dataclasses
import difflib
import functools
import math
from collections.abc import Sequence

import numpy as np
import shapely
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters import files, warping
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.files import Layer
from baselines.rasters.products.common import REFLECTANCE_SCALES, canonical

_SAME_PLACE = 0.9  # Of the smaller footprint.
# Cloud on forest is some 15 times brighter in red, so only more than this must be another unit.
_MOST_RATIO_OF_DATES = 50
_MOST_RATIO_IN_AN_OVERLAP = 1.5
_OVERLAP_SIDE = 128


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """One band of one acquisition."""

    acquisition: Acquisition
    layer: Layer

    @functools.cached_property
    def stack(self) -> tuple[Layer, ...]:
        """The measurements in the same file."""
        return tuple(each for each in self.acquisition.layers if each.path == self.layer.path)

    @functools.cached_property
    def stack_names(self) -> frozenset[str]:
        return frozenset(canonical(layer.name) for layer in self.stack)


Series = list[View]


def _same_unit(one: Layer, other: Layer) -> bool:
    units = {one.unit, other.unit} - {""}
    return len(units) < 2 or units <= REFLECTANCE_SCALES.keys()


def _same_measurement(one: View, other: View) -> bool:
    first, second = one.layer, other.layer
    levels = {one.acquisition.level, other.acquisition.level} - {""}
    if len({first.sensor, second.sensor} - {""}) > 1 or len(levels) > 1:
        return False
    if not _same_unit(first, second):
        return False
    if first.common_name and second.common_name:
        return first.common_name == second.common_name
    if canonical(first.name) != canonical(second.name):
        return False
    if first.name:
        vouched = one.acquisition.vouched and other.acquisition.vouched
        return vouched or one.stack_names == other.stack_names
    size, other_size = (layer.grid.pixel_metres() or math.nan for layer in (first, second))
    layout = [(layer.siblings, layer.index, layer.data_type) for layer in (first, second)]
    return layout[0] == layout[1] and math.isclose(size, other_size, rel_tol=0.1)


def _another_time(one: View, other: View) -> bool:
    first, second = one.acquisition, other.acquisition
    if not one.layer.name:
        return False
    words, other_words = set(first.variant), set(second.variant)
    if first.vouched and second.vouched:
        return not (first.id == second.id and words != other_words)
    # A stack's band names say what it is. One band has only its file's name, which must not vary.
    alike = words == other_words or (
        len(one.stack) > 1 and (words < other_words or words > other_words)
    )
    return alike and first.date.differs_from(second.date)


def _plainly_disagree(one: Layer, other: Layer) -> bool:
    """Whether the values differ as units do, by more than seasons, cloud or cover can."""
    if not one.statistics or not other.statistics:
        return False
    sizes, signs = [], set()
    for layer in (one, other):
        low, median, high = layer.statistics
        scale = (
            REFLECTANCE_SCALES[layer.unit]
            if one.unit and other.unit and layer.unit in REFLECTANCE_SCALES
            else 1
        )
        sizes.append(max(abs(low), abs(high)) / scale)
        signs.add("decibels" if median < -3 and layer.decibels else "positive" if low >= 0 else "")
    eight_bit = {layer.data_type == "uint8" for layer in (one, other)}
    picture_and_not = len(eight_bit) > 1 and max(sizes) > 255
    far_apart = max(sizes) > _MOST_RATIO_OF_DATES * min(sizes) > 0
    return far_apart or picture_and_not or signs == {"decibels", "positive"}


class _Places:
    """How the footprints of layers relate. Each pair of files is looked at once."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        grids = {layer.uri: layer.grid for layer in layers if layer.grid.crs}
        self._index = {uri: index for index, uri in enumerate(grids)}
        first = next(iter(grids.values()), None)
        boxes = np.array(
            [shapely.box(*first.bounds_of(g)) for g in grids.values() if first], object
        )
        self._boxes, self._areas = boxes, shapely.area(boxes)
        self._shares: dict[int, np.ndarray] = {}
        self._verdicts: dict[tuple[str, str], bool] = {}

    def _shared(self, one: Layer, other: Layer) -> float:
        """The share of the smaller footprint that the other covers. Without a CRS, all."""
        if one.uri not in self._index or other.uri not in self._index:
            return 1.0
        row = self._index[one.uri]
        if row not in self._shares:
            common = shapely.area(shapely.intersection(self._boxes[row], self._boxes))
            self._shares[row] = common / np.minimum(self._areas[row], self._areas)
        return float(self._shares[row][self._index[other.uri]])

    def are_tiles(self, one: View, other: View) -> bool:
        """Whether the two show different ground, and agree on what they share."""
        key = one.layer.uri, other.layer.uri
        if key not in self._verdicts:
            shared = self._shared(one.layer, other.layer)
            if shared > _SAME_PLACE:
                self._verdicts[key] = bool(one.layer.name) and _fill_each_other(
                    one.layer, other.layer
                )
            else:
                named = bool(one.layer.name)
                self._verdicts[key] = named or shared < 1e-6 or _agree_in_overlap(one, other)
        return self._verdicts[key]


def _fill_each_other(one: Layer, other: Layer) -> bool:
    """Whether two files of one grid have their data in different parts of it."""
    if one.grid != other.grid or one.grid.crs is None:
        return False
    first, second = (np.isfinite(files.glimpse([layer])) for layer in (one, other))
    return bool(np.sum(first & second) < min(first.sum(), second.sum()) / 2)


def _agree_in_overlap(one: View, other: View) -> bool:
    window = one.layer.grid.footprint(other.layer.grid)
    if window is None or len(one.stack) != len(other.stack):
        return window is None
    width, height = min(window.width, _OVERLAP_SIDE), min(window.height, _OVERLAP_SIDE)
    left = window.col_off + (window.width - width) // 2
    top = window.row_off + (window.height - height) // 2
    grid = one.layer.grid.crop(Window(left, top, width, height))
    both = np.stack([warping.read_onto(view.stack, grid) for view in (one, other)])
    both = both[..., np.isfinite(both).all(axis=(0, 1))]
    if not both.size:
        return True
    difference = np.median(np.abs(both[0] - both[1]), axis=-1)
    size = np.median(np.abs(both), axis=-1).min(axis=0)
    return bool(np.all(difference <= (_MOST_RATIO_IN_AN_OVERLAP - 1) * size))


def _likeness(one: View, other: View) -> float:
    first, second = ("/".join(view.layer.path.parts[-2:]) for view in (one, other))
    return difflib.SequenceMatcher(None, first, second).ratio()


def _refuse_unknown_places(view: View, kin: Sequence[Series]) -> None:
    """Files of one folder and one band, without a CRS or dates, are most likely other sites."""
    layer = view.layer
    if not layer.name or layer.grid.crs:
        return
    for other in (series[0] for series in kin):
        # One band's file with a word more in its name is rather something derived from it.
        derived = len(view.stack) == 1 and view.acquisition.variant != other.acquisition.variant
        if layer.path.parent == other.layer.path.parent and not derived:
            raise UserError(
                f"{other.layer.path} and {layer.path.name} hold the same band and have no CRS, so "
                "they may be different places. Give --input one site's files."
            )


def gather(acquisitions: Sequence[Acquisition]) -> list[Series]:
    """Every band that the acquisitions offer, as the views that show it."""
    views = [View(each, layer) for each in acquisitions for layer in each.layers]
    places = _Places([view.layer for view in views])

    def belongs(view: View, series: Series) -> bool:
        if not view.layer.name and _plainly_disagree(view.layer, series[0].layer):
            return False
        return all(
            other.acquisition is not view.acquisition
            and (_another_time(view, other) or places.are_tiles(view, other))
            for other in series
        )

    found: list[Series] = []
    for view in views:
        kin = [series for series in found if _same_measurement(view, series[0])]
        homes = [series for series in kin if belongs(view, series)]
        if len(homes) > 1:
            homes.sort(key=lambda series: -max(_likeness(view, other) for other in series))
        if homes:
            homes[0].append(view)
        else:
            _refuse_unknown_places(view, kin)
            found.append([view])
    return found


def refuse_disagreement(series: Series) -> None:
    layers = [view.layer for view in series if view.layer.statistics]
    for layer in layers[1:]:
        if _plainly_disagree(layers[0], layer):
            ranges = [
                f"{each.statistics[0]:.4g} to {each.statistics[2]:.4g}"
                for each in (layers[0], layer)
            ]
            raise UserError(
                f"Band {layer.name} runs from {ranges[0]} in {layers[0].path}, but from "
                f"{ranges[1]} in {layer.path}, so they are not dates or tiles of one band. "
                "Convert them to one unit, or leave one out."
            )
