"""Rasters of class codes: labels, or a finished map."""

import collections
import dataclasses
import re
from collections.abc import Mapping, Sequence

import numpy as np

from baselines.errors import UserError
from baselines.labels import legend, rasters
from baselines.labels.legend import UNKNOWN_NAME, Legend
from baselines.labels.settings import ClassLabels
from baselines.listing import Entry
from baselines.rasters import files, fills, warping
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid

_NAME_TAG = re.compile(r"CLASS_(\d+)")
_MOST_VALUES = 255


def name_tags(names: Mapping[int, str]) -> dict[str, str]:
    """The tags in which our rasters keep their classes' names."""
    return {f"CLASS_{code}": name for code, name in names.items()}


def names_in(layer: Layer) -> Legend:
    with files.opened(layer.uri, layer.path) as dataset:
        tags = dataset.tags()
    return {int(found[1]): tags[tag] for tag in tags if (found := _NAME_TAG.fullmatch(tag))}


def count_values(layer: Layer) -> collections.Counter[int]:
    """The pixels of each value. Refuses a raster that does not hold classes."""
    counts: collections.Counter[int] = collections.Counter()
    for window in rasters.windows(layer):
        values, own = np.unique(window[np.isfinite(window)], return_counts=True)
        counts.update(dict(zip(values.astype(int).tolist(), own.tolist(), strict=True)))
        if (values % 1).any() or len(counts) > _MOST_VALUES:
            raise UserError(
                f"{layer.path} holds measurements, not class codes. Give a raster of up to "
                f"{legend.MOST_CLASSES} whole numbers, and resample it by nearest neighbour only."
            )
    return counts


def open_layer(
    entry: Entry, band: str, nodata: Sequence[str], names: Legend, flag: str
) -> tuple[Layer, collections.Counter[int], Legend]:
    """The band with all its fill values, the pixels of each other value, and the names of values.

    `nodata` is what the user gave as `flag`. A value that may or may not be fill is refused.
    """
    layer = rasters.choose_band(entry, band)
    words = [legend.key(each) for each in nodata]
    if not all(word == "none" or legend.is_code(word) for word in words):
        raise UserError(
            f"{flag} takes whole numbers or 'none' for a raster, not {','.join(words)}."
        )
    names = names_in(layer) | names
    blank = [code for code, name in names.items() if legend.is_blank(name) and name != UNKNOWN_NAME]
    layer = layer.but(nodata=(*(int(word) for word in words if word != "none"), *blank))
    counts = count_values(layer)
    with files.opened(layer.uri, layer.path) as dataset:
        declared = dataset.nodatavals[layer.index - 1] is not None
    # Where the header declares a fill, 0 is a class. A code such as 255 may be a second fill.
    doubtful = [
        value
        for value in sorted(counts.keys() - names.keys())
        if fills.is_code(value) or value < 0 or (value == 0 and not declared)
    ]
    if doubtful and not words:
        listed = ",".join(map(str, doubtful))
        raise UserError(
            f"{layer.path} holds {listed}, which may mean no data. Pass {flag}={listed} if so, or "
            f"{flag}=none if it is a class."
        )
    return layer, counts, names


@dataclasses.dataclass(frozen=True)
class ClassRaster:
    """A raster of labels: the code that each of its values stands for, and their pixel `count`."""

    layer: Layer
    codes: dict[int, int]
    count: int

    def read(self, grid: Grid) -> np.ndarray:
        """The commonest class in each pixel of `grid`, or NaN."""
        values = warping.read_classes_onto(self.layer, grid)
        codes = np.full(grid.shape, np.nan, np.float32)
        for value, code in self.codes.items():
            codes[values == value] = code
        return codes


def open_all(entries: Sequence[Entry], settings: ClassLabels) -> tuple[list[ClassRaster], Legend]:
    given = legend.parse_names(settings.class_names)
    opened = [
        open_layer(entry, settings.label_column, settings.label_nodata, given, "--label_nodata")
        for entry in entries
    ]
    names = {code: name for _, _, own in opened for code, name in own.items()}
    values = {value for _, counts, _ in opened for value in counts}
    values = {value for value in values if not legend.is_blank(names.get(value, str(value)))}
    classes, codes = legend.build([str(value) for value in sorted(values)], names)
    by_value = {int(label): code for label, code in codes.items()}
    found = [
        ClassRaster(layer, by_value, sum(counts[value] for value in by_value))
        for layer, counts, _ in opened
    ]
    return found, classes
