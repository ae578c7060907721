"""The class map's legend, and a picture of the map beside its scene."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from baselines.rasters import files
from baselines.rasters.bands import Band, with_ranges
from baselines.rasters.pictures import as_rgb, class_colours

NODATA = 0
UNKNOWN = 255
_EUROSAT_COLOURS = {
    "AnnualCrop": "#f2d16b", "Forest": "#1b6b3a", "HerbaceousVegetation": "#9bbf5a",
    "Highway": "#6e6e6e", "Industrial": "#8e5ea2", "Pasture": "#c4e8a0",
    "PermanentCrop": "#d98c3a", "Residential": "#d1495b", "River": "#56b4e9", "SeaLake": "#1f4e9c",
}  # fmt: skip


def colours(codes: Sequence[int], classes: Sequence[str]) -> dict[int, tuple[int, ...]]:
    """RGBA for each code of `classes.tif`."""
    import matplotlib

    if set(classes) <= _EUROSAT_COLOURS.keys():
        chosen = [_EUROSAT_COLOURS[name] for name in classes]
    else:
        chosen = class_colours(classes)
    table: dict[int, tuple[int, ...]] = {NODATA: (0, 0, 0, 0), UNKNOWN: (255, 0, 255, 255)}
    for code, colour in zip(codes, chosen, strict=True):
        table[code] = tuple(round(255 * part) for part in matplotlib.colors.to_rgba(colour))
    return table


def write_category_names(path: Path, names: dict[int, str]) -> None:
    """The side file from which GDAL and QGIS take the labels of a colour table."""
    root = ElementTree.Element("PAMDataset")
    band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for code in range(256):
        ElementTree.SubElement(categories, "Category").text = names.get(code, "")
    ElementTree.ElementTree(root).write(path, encoding="utf-8")


def draw(
    work: Path, image: np.ndarray, bands: Sequence[Band], names: dict[int, str], counts: np.ndarray
) -> None:
    from baselines.report import page

    with page.styled():
        page.save(_figure(work, image, bands, names, counts), work / "preview.png")


def _figure(
    work: Path, image: np.ndarray, bands: Sequence[Band], names: dict[int, str], counts: np.ndarray
) -> Any:
    from matplotlib.patches import Patch

    from baselines.report import page

    with files.opened(work / "classes.tif") as dataset:
        step = max(dataset.shape) // 1000 + 1
        codes = dataset.read(1, out_shape=tuple(-(-side // step) for side in dataset.shape))
        palette = np.array([dataset.colormap(1)[code] for code in range(256)]) / 255
    pixels = image[np.isfinite(image[..., 0])]
    figure, ((left, right),) = page.panels(1, 2, 11, 5)
    if len(pixels):
        left.imshow(as_rgb(image, with_ranges(bands, pixels)))
    right.imshow(palette[codes], interpolation="nearest")
    for axes in (left, right):
        axes.axis("off")
    shown = sorted(filter(counts.__getitem__, names), key=lambda code: -counts[code])[:20]
    patches = [Patch(color=palette[code]) for code in shown]
    figure.legend(patches, [names[code] for code in shown], loc="outside right center")
    return figure
