"""Opens raster files, describes their bands one by one, and decodes them."""

import contextlib
import dataclasses
import datetime
import functools
import threading
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from baselines import listing
from baselines.errors import UserError
from baselines.listing import Entry
from baselines.rasters.grid import Grid

RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img", ".nc", ".nc4")
MAX_BANDS = 1000
GDAL_SETTINGS = {"GDAL_CACHEMAX": 256 * 2**20, "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO"}
# No measurement has these values, so they are fill even when the header does not say so.
_FILL_MAGNITUDE = 1e30
_USUAL_FILLS = (-9999, -32768)
_GLIMPSE_SIDE = 256
_GLIMPSE_PATCHES = 8  # On each axis, where thinning would have to read a large file whole.
_MOST_PIXELS_THINNED = 2048**2
_OPENING = threading.Lock()  # All threads share the filters of warnings.
_ALPHA_LEVELS = (0, 1, 255, 65535)


@contextlib.contextmanager
def opened(source: Any, name: object = None) -> Iterator[Any]:
    """A rasterio dataset. A failure to open or read it becomes one line that names the file."""
    name = name or source
    try:
        with rasterio.Env(**GDAL_SETTINGS):
            ungeoreferenced = rasterio.errors.NotGeoreferencedWarning
            with _OPENING, warnings.catch_warnings(action="ignore", category=ungeoreferenced):
                dataset = rasterio.open(source)
            with dataset:
                Grid.of(dataset).check_size(name)
                real = 0 < dataset.count <= MAX_BANDS and "complex" not in dataset.dtypes[0]
                if not real and not (dataset.driver == "netCDF" and dataset.subdatasets):
                    raise UserError(f"{name} must hold 1 to {MAX_BANDS} bands of real numbers.")
                yield dataset
    except rasterio.errors.RasterioError as error:
        raise UserError(
            f"Cannot read {name} as a raster ({error.__cause__ or error}). "
            "If it is empty or cut short, copy or download it again."
        ) from error


def is_raster(entry: Entry) -> bool:
    path = entry.path
    if path.suffix.lower() in RASTER_SUFFIXES:
        return True
    # ENVI, as in the older PALSAR mosaics: bare numbers beside a header.
    bare = path.suffix.lower() in ("", ".dat", ".bsq", ".bil")
    return bare and entry.find(path.parent, f"{path.stem}.hdr") is not None


def rasters_in(folder: Path) -> list[Path]:
    paths = sorted(folder.glob("[!.]*"))
    return [path for path in paths if path.suffix.lower() in RASTER_SUFFIXES]


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """One band of one file: what it measures, and how its stored numbers become that.

    Where STAC's `eo` and `raster` extensions have a field, it has their name.

    Attributes:
        entry: The file.
        index: The band's place in it, from 1.
        siblings: How many bands the file has, besides any alpha.
        grid: The file's grid.
        data_type: The stored type.
        name: The band's name, or empty if nothing tells it.
        name_is_guess: Whether the name comes only from the band's place in the file.
        sensor: The family of instruments that took it, where known.
        common_name: What that sensor measures in it, such as `nir08`, where known.
        unit: The unit after decoding, where known.
        scale: Multiplies the stored number.
        offset: Is added after that.
        nodata: Stored numbers that mean no data.
        blanks: Stored numbers that mean no data where every band holds them.
        least: Decoded values under this mean no data.
        alpha: The index of the file's alpha band, or 0.
        decibels: Whether the value is in dB, and so must be averaged as power.
        amplitude: Whether `scale` gives a radar amplitude, which is then turned into dB.
        variable: Its variable, in a NetCDF file that has several.
        time: Its place on such a file's time axis, as YYYY-MM-DD.
        statistics: The 2nd, 50th and 98th percentiles of a glimpse, if it showed any data.
    """

    entry: Entry
    index: int
    siblings: int
    grid: Grid
    data_type: str
    name: str = ""
    name_is_guess: bool = False
    sensor: str = ""
    common_name: str = ""
    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0
    nodata: tuple[float, ...] = ()
    blanks: tuple[float, ...] = ()
    least: float = -np.inf
    alpha: int = 0
    decibels: bool = False
    amplitude: bool = False
    variable: str = ""
    time: str = ""
    statistics: tuple[float, ...] = ()

    @property
    def path(self) -> Path:
        return self.entry.path

    @property
    def uri(self) -> str:
        return _uri(self.entry, self.variable)

    @property
    def is_scaled(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    def but(self, **changes: Any) -> "Layer":
        return dataclasses.replace(self, **changes)

    def times(self, factor: float, unit: str) -> "Layer":
        """The same measurement in another unit."""
        statistics = tuple(value * factor for value in self.statistics)
        scaled = {"scale": self.scale * factor, "offset": self.offset * factor}
        return self.but(unit=unit, statistics=statistics, **scaled)


def _uri(entry: Entry, variable: str) -> str:
    return f'NETCDF:"{entry.uri}":{variable}' if variable else entry.uri


def _thinned(dataset: Any, indexes: Sequence[int]) -> np.ndarray:
    """Stored numbers from all over the file, `[bands, H, W]`."""
    shape = [min(_GLIMPSE_SIDE, side) for side in dataset.shape]
    if dataset.overviews(1) or dataset.height * dataset.width <= _MOST_PIXELS_THINNED:
        return _read_stored(dataset, indexes, out_shape=(len(indexes), *shape))
    height, width = (max(1, side // _GLIMPSE_PATCHES) for side in shape)
    tops = np.linspace(0, dataset.height - height, _GLIMPSE_PATCHES, dtype=int)
    lefts = np.linspace(0, dataset.width - width, _GLIMPSE_PATCHES, dtype=int)
    rows = [[Window(left, top, width, height) for left in lefts] for top in tops]
    return np.block([[_read_stored(dataset, indexes, window=w) for w in row] for row in rows])


def _alpha_band(dataset: Any) -> int:
    """The band that is tagged as alpha and looks it. Aerial near-infrared is often so tagged."""
    for index, colour in enumerate(dataset.colorinterp, start=1):
        if colour == ColorInterp.alpha:
            values = np.nan_to_num(_thinned(dataset, [index]))
            # A margin of zeros says nothing, and a true alpha may fade out along an edge.
            if not values.any() or np.isin(values[values != 0], _ALPHA_LEVELS).mean() > 0.5:
                return index
    return 0


def _time_of(dataset: Any, index: int) -> str:
    """A NetCDF band's date, from an axis whose unit is like 'days since 2021-01-01'."""
    for key, value in dataset.tags(index).items():
        axis = key.removeprefix("NETCDF_DIM_")
        step, since, start = dataset.tags().get(f"{axis}#units", "").partition(" since ")
        if since:
            import pandas as pd

            moment: datetime.datetime = pd.Timestamp(start) + pd.to_timedelta(float(value), step)
            return moment.date().isoformat()
    return ""


def layers_of(dataset: Any, entry: Entry, variable: str = "") -> list[Layer]:
    """A dataset's bands as its header describes them. Alpha is a mask, not a band."""
    alpha = _alpha_band(dataset)
    indexes = [index for index in dataset.indexes if index != alpha]
    # GDAL calls any three 8-bit bands red, green and blue, so descriptions come first.
    colours = [dataset.colorinterp[index - 1].name.replace("alpha", "nir") for index in indexes]
    coloured = sorted(colours) in (["blue", "green", "red"], ["blue", "green", "nir", "red"])
    grid, layers = Grid.of(dataset), []
    for index, colour in zip(indexes, colours, strict=True):
        tags = dataset.tags(index)
        time = _time_of(dataset, index) if dataset.driver == "netCDF" else ""
        alone = len(indexes) == 1 or bool(time)
        name = (dataset.descriptions[index - 1] or "").strip()
        name = name or (tags.get("NETCDF_VARNAME", "") if alone else "")
        layers.append(
            Layer(
                entry,
                index,
                siblings=len(indexes),
                grid=grid,
                data_type=dataset.dtypes[index - 1],
                name=name or (colour if coloured else ""),
                name_is_guess=not name and coloured and "nir" in colours,
                unit=dataset.units[index - 1] or tags.get("units", ""),
                scale=dataset.scales[index - 1],
                offset=dataset.offsets[index - 1],
                alpha=alpha,
                variable=variable,
                time=time,
            )
        )
    return layers


def read_layers(entry: Entry) -> list[Layer]:
    with opened(entry.uri, entry.path) as dataset:
        if dataset.count:
            return layers_of(dataset, entry)
        variables = [name.rpartition(":")[2] for name in dataset.subdatasets]
    layers = []
    for variable in variables:
        with opened(_uri(entry, variable), entry.path) as dataset:
            layers += layers_of(dataset, entry, variable)
    # Such files also hold the bounds of their axes, which are no images.
    images = [layer for layer in layers if not layer.grid.transform.is_identity] or layers
    return [layer.but(siblings=len(images)) for layer in images]


def _read_stored(dataset: Any, indexes: Sequence[int], **reading: Any) -> np.ndarray:
    """Stored numbers as float32, with NaN by the header's nodata value and mask."""
    stored = dataset.read(list(indexes), **reading)
    with np.errstate(over="ignore"):
        values: np.ndarray = stored.astype(np.float32)
    for band, numbers, index in zip(values, stored, indexes, strict=True):
        if (nodata := dataset.nodatavals[index - 1]) is not None:
            with np.errstate(over="ignore"):
                band[numbers == nodata] = np.nan
    flags = dataset.mask_flag_enums[indexes[0] - 1]
    if MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags:
        values[dataset.read_masks(list(indexes), **reading) == 0] = np.nan
    return without_usual_fills(values)


def without_usual_fills(values: np.ndarray) -> np.ndarray:
    """Sets them to NaN, in place."""
    values[(np.abs(values) > _FILL_MAGNITUDE) | np.isin(values, _USUAL_FILLS)] = np.nan
    return values


def _physical(stored: np.ndarray, layers: Sequence[Layer]) -> np.ndarray:
    """Decodes `stored` in place. Its last band is the alpha, if the file has one."""
    values = stored[: len(layers)]
    if layers[0].alpha:
        values[:, ~(stored[-1] > 0)] = np.nan
    for blank in layers[0].blanks:
        values[:, (values == np.float32(blank)).all(axis=0)] = np.nan
    for band, layer in zip(values, layers, strict=True):
        for fill in layer.nodata:
            band[band == np.float32(fill)] = np.nan
        if layer.is_scaled:
            band[:] = band.astype(np.float64) * layer.scale + layer.offset
        if layer.least > -np.inf:
            band[band < layer.least] = np.nan
        if layer.amplitude:
            band[:] = 20 * np.log10(np.where(band > 0, band, np.nan))
    return values


def _indexes(layers: Sequence[Layer]) -> list[int]:
    return [layer.index for layer in layers] + [layers[0].alpha] * bool(layers[0].alpha)


def decode(dataset: Any, layers: Sequence[Layer], **reading: Any) -> np.ndarray:
    """Physical values as float32 `[bands, H, W]`, with NaN wherever the file has no data."""
    return _physical(_read_stored(dataset, _indexes(layers), **reading), layers)


def read_window(layers: Sequence[Layer], window: Window) -> np.ndarray:
    """Decodes a window of several bands of one file."""
    with opened(layers[0].uri, layers[0].path) as dataset:
        return decode(dataset, layers, window=window)


@functools.lru_cache(maxsize=16)
def _glimpse(uri: str, path: Path, _stamp: object) -> np.ndarray:
    with opened(uri, path) as dataset:
        return _thinned(dataset, dataset.indexes)


def glimpse(layers: Sequence[Layer]) -> np.ndarray:
    """Decodes a small sample of several bands of one file, as `[bands, H, W]`."""
    entry = layers[0].entry
    stored = _glimpse(layers[0].uri, entry.path, listing.stamp(entry.archive or entry.path))
    return _physical(stored[np.array(_indexes(layers)) - 1], layers)


def percentiles(layer: Layer, levels: Sequence[float]) -> tuple[float, ...]:
    """Of a glimpse's valid values. Empty if there are none."""
    values = glimpse([layer])
    valid = values[np.isfinite(values)]
    return tuple(np.percentile(valid, levels).tolist()) if valid.size else ()


def by_file(layers: Sequence[Layer]) -> list[list[Layer]]:
    """`layers` in groups that one read serves."""
    groups: dict[str, list[Layer]] = {}
    for layer in layers:
        groups.setdefault(layer.uri, []).append(layer)
    return list(groups.values())


def stamps(layer: Layer) -> dict[str, object]:
    """Changes with any file that reading `layer` touches: a VRT's sources and side files too."""
    if layer.entry.archive:
        return {str(layer.entry.archive): listing.stamp(layer.entry.archive)}
    found: dict[str, object] = {}
    waiting = [layer.uri]
    while waiting:
        with opened(waiting.pop()) as dataset:
            names = [name for name in dataset.files if name not in found]
        for name in names:
            found[name] = _stamp_behind(name)
            if name != layer.uri and Path(name).suffix.lower() in RASTER_SUFFIXES:
                waiting.append(name)
    return found


def _stamp_behind(name: str) -> object:
    """The stamp of a file, or of the archive in a GDAL name such as `/vsizip/a.zip/b.tif`."""
    path = Path(name.split("/", 2)[2] if name.startswith("/vsi") else name)
    return next((listing.stamp(p) for p in (path, *path.parents) if p.is_file()), None)
