"""Opens raster files, and describes their bands one by one."""

import contextlib
import dataclasses
import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters.grid import Grid

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img")
MAX_BANDS = 1000
# No measurement has these values, so they are fill even when the header does not say so.
_FILL_MAGNITUDE = 1e30
_USUAL_FILLS = (-9999, -32768)

warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
logging.getLogger("rasterio").setLevel(logging.ERROR)


@contextlib.contextmanager
def opened(source: Any, name: object = None) -> Iterator[Any]:
    """A rasterio dataset. A failure to open or read it becomes one line that names the file."""
    name = name or source
    try:
        with rasterio.Env(GDAL_CACHEMAX=256 * 2**20), rasterio.open(source) as dataset:
            Grid.of(dataset).check_size(name)
            if not 0 < dataset.count <= MAX_BANDS or "complex" in dataset.dtypes[0]:
                raise UserError(f"{name} must hold 1 to {MAX_BANDS} bands of real numbers.")
            yield dataset
    except rasterio.errors.RasterioError as error:
        raise UserError(
            f"Cannot read {name} as a raster ({error.__cause__ or error}). "
            "If it is empty or cut short, copy or download it again."
        ) from error


def visible(path: Path) -> bool:
    return not any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def rasters_in(folder: Path, pattern: str = "*") -> list[Path]:
    return sorted(
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in RASTER_SUFFIXES and visible(path.relative_to(folder))
    )


@dataclasses.dataclass(frozen=True)
class Layer:
    """One band of one file, and how its stored numbers become physical values.

    Attributes:
        path: The file.
        index: The band's place in it, from 1.
        siblings: How many data bands the file has.
        grid: The file's grid.
        dtype: The stored type.
        name: The band's name, or empty if nothing tells it.
        unit: The unit after decoding, where known.
        scale: Multiplies the stored number.
        offset: Is added after that.
        fills: Stored numbers that mean nodata, besides the header's.
        decibels: Whether the value is in dB, and so must be averaged as power.
        amplitude: Whether `scale` gives a radar amplitude, which is then turned into dB.
        quality: A file of quality flags, and the name of their scheme.
        product: The satellite product, where recognised.
        date: The day of acquisition as YYYYMMDD, where known.
        cloud_percent: The scene's cloud cover by its metadata, where known.
    """

    path: Path
    index: int
    siblings: int
    grid: Grid
    dtype: str
    name: str = ""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    fills: tuple[float, ...] = ()
    decibels: bool = False
    amplitude: bool = False
    quality: tuple["Layer", str] | None = None
    product: str = ""
    date: str = ""
    cloud_percent: float | None = None


def layers_of(dataset: Any, path: Path) -> list[Layer]:
    """A file's bands as its header describes them. Alpha is a mask, not a band."""
    data = [i for i, colour in enumerate(dataset.colorinterp) if colour != ColorInterp.alpha]
    # GDAL calls any three 8-bit bands red, green and blue, so descriptions come first.
    colours = [dataset.colorinterp[i].name for i in data]
    coloured = sorted(colours) == ["blue", "green", "red"]
    return [
        Layer(
            path,
            index=i + 1,
            siblings=len(data),
            grid=Grid.of(dataset),
            dtype=dataset.dtypes[i],
            name=(dataset.descriptions[i] or "").strip() or (colour if coloured else ""),
            unit=dataset.units[i] or "",
            scale=dataset.scales[i],
            offset=dataset.offsets[i],
        )
        for i, colour in zip(data, colours, strict=True)
    ]


def read_layers(path: Path) -> list[Layer]:
    with opened(path) as dataset:
        return layers_of(dataset, path)


def decode(dataset: Any, layers: list[Layer], **reading: Any) -> np.ndarray:
    """Physical values as float32 `[bands, H, W]`, with NaN wherever the file has no data."""
    stored = dataset.read([layer.index for layer in layers], masked=True, **reading)
    with np.errstate(over="ignore"):
        values: np.ndarray = stored.data.astype(np.float32)
    values[np.ma.getmaskarray(stored) | (np.abs(values) > _FILL_MAGNITUDE)] = np.nan
    for band, layer in zip(values, layers, strict=True):
        for fill in (*layer.fills, *_USUAL_FILLS):
            band[band == np.float32(fill)] = np.nan
        if (layer.scale, layer.offset) != (1, 0):
            band[:] = band.astype(np.float64) * layer.scale + layer.offset
        if layer.amplitude:
            band[:] = 20 * np.log10(np.where(band > 0, band, np.nan))
    return values


def read_window(layers: list[Layer], window: Window) -> np.ndarray:
    """Decodes a window of several bands of one file."""
    with opened(layers[0].path) as dataset:
        return decode(dataset, layers, window=window)


def glimpse(layer: Layer, side: int = 256) -> np.ndarray:
    """Valid values from a thinned reading of the whole band."""
    shape = (1, min(side, layer.grid.height), min(side, layer.grid.width))
    with opened(layer.path) as dataset:
        values = decode(dataset, [layer], out_shape=shape)
    return np.asarray(values[np.isfinite(values)])
