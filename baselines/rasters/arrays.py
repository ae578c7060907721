"""NumPy and xarray, in and out of the Python interface.

Arrays are saved as temporary GeoTIFFs, so that they pass the very checks that files do.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.crs import CRS
from rasterio.windows import Window

from baselines import scratch
from baselines.errors import UserError
from baselines.quiet import silenced
from baselines.rasters import files
from baselines.rasters.grid import Grid, tiles
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.writing import Layout

_MOST_VALUES_IN_MEMORY = 2**30
_TILE = 2048


def _grid_of(cube: Any) -> Grid:
    """Of a DataArray whose last two axes are y and x."""
    import odc.geo.xr  # noqa: F401  (It gives xarray the `odc` accessor.)

    box = cube.odc.geobox
    if box is None:
        return Grid(None, Affine.identity(), *cube.shape[-2:])
    return Grid(box.crs and CRS.from_wkt(box.crs.wkt), box.transform, *cube.shape[-2:])


def _save(path: Path, planes: Sequence[Any], names: Sequence[str], grid: Grid) -> Path:
    """Writes 2-D arrays as the bands of a file, with what xarray's attributes say of them."""
    about = [getattr(plane, "attrs", {}) for plane in planes]
    nodata = [each.get("nodata", each.get("_FillValue")) for each in about]
    dtype = np.result_type(np.uint8, *(plane.dtype for plane in planes))
    shared = len(set(map(str, nodata))) == 1
    if not shared or any(map(np.ma.is_masked, planes)) or dtype == np.float16:
        dtype = np.dtype(np.float32)
    shape = (grid.width, grid.height, len(planes), grid.crs, grid.transform, dtype)
    options = {"nodata": nodata[0] if shared else None, "tiled": True, "bigtiff": "if_safer"}
    with (
        silenced(),
        rasterio.open(path, "w", "GTiff", *shape, interleave="band", **options) as dataset,
    ):
        dataset.descriptions = tuple(names)
        dataset.units = [str(each.get("units", "")) for each in about]
        dataset.scales = [each.get("scale_factor", 1.0) for each in about]
        dataset.offsets = [each.get("add_offset", 0.0) for each in about]
        for window in tiles(grid.shape, _TILE):
            for index, (plane, fill) in enumerate(zip(planes, nodata, strict=True), start=1):
                part = plane[window.toslices()]
                values = np.asarray(part).astype(dtype)
                if dtype.kind == "f":
                    values[
                        np.ma.getmaskarray(part) if np.ma.is_masked(part) else values == fill
                    ] = np.nan
                dataset.write(values, index, window=window)
    return path


def _bands_of(cube: Any) -> tuple[list[Any], list[str]]:
    """The 2-D planes of a DataArray, and their names where it has any."""
    import odc.geo.xr

    spatial = odc.geo.xr.spatial_dims(cube, relaxed=True) or ()
    cube = cube.transpose(..., *spatial)
    cube = cube.squeeze([axis for axis in cube.dims[:-3] if cube.sizes[axis] == 1])
    if cube.ndim == 2:
        return [cube], [str(cube.name or "")]
    if cube.ndim > 3:
        raise UserError(f"The DataArray has the axes {cube.dims}. Keep only time, band, y and x.")
    labels = cube[cube.dims[0]].to_numpy().tolist()
    described = cube.attrs.get("long_name", ())  # Where rioxarray keeps the bands' names.
    names = labels if isinstance(labels[0], str) else described
    named = not isinstance(names, str) and len(names) == len(labels)
    return list(cube), list(names) if named else [""] * len(labels)


def _save_cube(path: Path, cube: Any) -> list[Path]:
    """A DataArray or Dataset as one file, or one for each date."""
    if "time" in cube.dims:
        days = cube["time"].dt.strftime("%Y-%m-%d").to_numpy()
        names = (f"{path.stem}_{day}_{index}.tif" for index, day in enumerate(days))
        return [
            _save_cube(path.with_name(name), cube.isel(time=index))[0]
            for index, name in enumerate(names)
        ]
    variables = (
        [each for each in cube.data_vars.values() if each.ndim > 1]
        if hasattr(cube, "data_vars")
        else [cube]
    )
    found = [pair for variable in variables for pair in zip(*_bands_of(variable), strict=True)]
    if not found:
        raise UserError("The Dataset has no variable with two spatial axes. Give it the bands.")
    planes, names = zip(*found, strict=True)
    return [_save(path, planes, names, _grid_of(planes[0]))]


def _as_files(given: Any, path: Path) -> list[Path]:
    if isinstance(given, str | os.PathLike):
        return [Path(given)]
    if hasattr(given, "dims"):
        return _save_cube(path, given)
    if not isinstance(given, np.ndarray) or given.ndim not in (2, 3):
        raise UserError(
            "Give a path, an xarray object, or a NumPy array of [height, width, bands]."
        )
    image = given[..., None] if given.ndim == 2 else given
    if (
        image.shape[2] > min(files.MAX_BANDS, max(image.shape[:2]))
        or image.shape[0] < image.shape[2] == image.shape[1]
    ):
        raise UserError(
            f"The array's shape is {image.shape}. Put its bands last: [height, width, bands]."
        )
    planes = [image[..., index] for index in range(image.shape[2])]
    return [
        _save(path, planes, [""] * len(planes), Grid(None, Affine.identity(), *image.shape[:2]))
    ]


@contextlib.contextmanager
def as_files(given: Any, name: str) -> Iterator[list[Path]]:
    """Paths for one path or array, or for a list of them."""
    items = list(given) if isinstance(given, list | tuple) else [given]
    with tempfile.TemporaryDirectory() as folder:
        with scratch.room_for_temporary_files():
            stems = [name + str(index + 1) * (len(items) > 1) for index in range(len(items))]
            (own := Path(folder, name)).mkdir()
            paths = [
                _as_files(item, own / f"{stem}.tif")
                for item, stem in zip(items, stems, strict=True)
            ]
        yield [path for part in paths for path in part]


@contextlib.contextmanager
def as_imagery(
    given: Any, bands: Sequence[str] = (), sentinel2_offset: int | None = None
) -> Iterator[Imagery]:
    with as_files(given, "array") as paths:
        yield Imagery(
            paths, bands.split(",") if isinstance(bands, str) else bands, sentinel2_offset
        )


def as_dataset(
    grid: Grid,
    layouts: Mapping[str, Layout],
    parts: Iterable[tuple[Window, Mapping[str, np.ndarray]]],
    axes: Mapping[str, tuple[str, Sequence[Any]]],
) -> Any:
    """What `writing.write_results` would write, as a georeferenced xarray Dataset.

    `axes` gives the name and the labels of the first axis of each map that has several bands.
    """
    import xarray
    from odc.geo.geobox import GeoBox
    from odc.geo.xr import xr_coords

    count = sum(len(layout.descriptions) for layout in layouts.values())
    if count * grid.height * grid.width > _MOST_VALUES_IN_MEMORY:
        raise UserError(
            f"{count} maps of {grid.width:,} by {grid.height:,} pixels are too much to hold in "
            "memory. Use predict.py, which writes them tile by tile, or give a part of the scene."
        )
    maps = {
        name: np.full((len(layout.descriptions), *grid.shape), layout.nodata, layout.dtype)
        for name, layout in layouts.items()
    }
    for window, part in parts:
        for name, values in maps.items():
            values[:, *window.toslices()] = part[name]
    box = GeoBox(grid.shape, grid.transform, grid.crs and grid.crs.to_wkt())
    coordinates = xr_coords(box, dims=("y", "x"))
    result = xarray.Dataset(coords={**coordinates, **dict(axes.values())})
    for name, layout in layouts.items():
        about = {"units": layout.units, "nodata": layout.nodata, **layout.tags}
        own = (
            ((axes[name][0], "y", "x"), maps[name]) if name in axes else (("y", "x"), maps[name][0])
        )
        result[name] = (*own, about)
        result[name].encoding.update({"grid_mapping": "spatial_ref"} if grid.crs else {})
    return result
