"""Writes Cloud-Optimised GeoTIFFs a window at a time."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil

from baselines.rasters.grid import Grid


@contextlib.contextmanager
def cog(
    path: Path,
    grid: Grid,
    descriptions: Sequence[str],
    units: Sequence[str] | str = "",
    *,
    dtype: str = "float32",
    nodata: float = np.nan,
    tags: Mapping[str, str] | None = None,
) -> Iterator[Any]:
    """Yields a dataset to write windows to. It becomes the file at `path` when all is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".draft-{path.name}")  # The COG driver can only copy a whole raster.
    layout = {"tiled": True, "interleave": "band", "bigtiff": "if_safer", "sparse_ok": True}
    shape = {"height": grid.height, "width": grid.width, "count": len(descriptions)}
    place = {"crs": grid.crs, "transform": grid.transform}
    try:
        with rasterio.Env(GDAL_CACHEMAX=256 * 2**20):
            with rasterio.open(
                draft, "w", "GTiff", dtype=dtype, nodata=nodata, **shape, **place, **layout
            ) as dataset:
                dataset.descriptions = tuple(descriptions)
                dataset.units = (units,) * len(descriptions) if isinstance(units, str) else units
                dataset.update_tags(**(tags or {}))
                yield dataset
            rasterio.shutil.copy(
                draft,
                path,
                driver="COG",
                compress="deflate",
                level=1,
                predictor="yes",
                blocksize=256,
                bigtiff="if_safer",
                num_threads="all_cpus",
                resampling="average" if dtype == "float32" else "nearest",
            )
    finally:
        draft.unlink(missing_ok=True)


def write_array(
    path: Path, image: np.ndarray, grid: Grid, descriptions: Sequence[str], unit: str = ""
) -> None:
    """Writes a whole `[H, W, bands]` image."""
    with cog(path, grid, descriptions, unit) as dataset:
        dataset.write(np.moveaxis(image, -1, 0).astype(np.float32))
