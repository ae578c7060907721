"""Writes Cloud-Optimised GeoTIFFs a window at a time, and checks that the disk took them."""

import contextlib
import dataclasses
import errno
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.windows import Window

from baselines import outputs, provenance
from baselines.errors import UserError
from baselines.listing import Entry
from baselines.quiet import silenced
from baselines.rasters import files
from baselines.rasters.grid import Grid

_RESULT_TAG = "RESULT_OF"
# Maps of format version 1 have no tag. They are known by their name and first band's description.
_UNTAGGED_RESULT = re.compile(
    r"mean: .+ mean|(stddev|aleatoric|epistemic): .+ standard deviation|quantiles: .+ quantile 0.05"
    r"|samples: .+ sample 0|novelty: novelty \(.+|classes: class|(confidence|ood_score): \2"
)
_BLOCK_SIDE = 256


@dataclasses.dataclass(frozen=True)
class Layout:
    """What a raster's bands are. `units` has one for all bands, or one for each."""

    descriptions: Sequence[str]
    units: Sequence[str] | str = ""
    dtype: str = "float32"
    nodata: float = np.nan
    tags: Mapping[str, str] = dataclasses.field(default_factory=dict)
    colours: Mapping[int, tuple[int, ...]] | None = None


@contextlib.contextmanager
def _reporting_failure(path: Path) -> Iterator[None]:
    """GDAL reports a failed write in many ways, and libtiff prints its own."""
    try:
        with silenced():
            yield
    except (rasterio.errors.RasterioError, CPLE_BaseError, SystemError) as error:
        raise _incomplete(path) from error


def _incomplete(path: Path) -> OSError:
    return OSError(errno.ENOSPC, "It could not be written in full", str(path))


class Draft:
    """A plain GeoTIFF being filled, which remembers a checksum of each window."""

    def __init__(self, dataset: Any, path: Path) -> None:
        self._dataset, self._path = dataset, path
        self._checksums: list[tuple[Window | None, int]] = []

    def write(self, values: np.ndarray, window: Window | None = None) -> None:
        """`values` are `[bands, H, W]`, or `[H, W]` for one band. Windows must not overlap."""
        stored = np.ascontiguousarray(values, self._dataset.dtypes[0])
        stored = stored.reshape(-1, *stored.shape[-2:])
        if stored.dtype.kind == "f":  # NaN has many bit patterns, and GDAL keeps only one.
            stored = np.where(np.isnan(stored), np.float32(np.nan), stored)
        self._checksums.append((window, zlib.crc32(stored.data)))
        with _reporting_failure(self._path):
            self._dataset.write(stored, window=window)

    def close_and_check(self) -> None:
        """GDAL keeps quiet about blocks that fail as it closes, and reads them back as nodata."""
        self._dataset.close()
        with rasterio.open(self._dataset.name) as written:
            for window, checksum in self._checksums:
                if zlib.crc32(written.read(window=window).data) != checksum:
                    raise _incomplete(self._path)


def _check_blocks(path: Path) -> None:
    """A COG ends in its full-resolution blocks, so one cut short lacks some of those."""
    size = path.stat().st_size
    with rasterio.open(path) as dataset:
        for (row, column), _ in dataset.block_windows(1):
            offset, length = (
                int(dataset.get_tag_item(f"BLOCK_{item}_{column}_{row}", "TIFF", 1) or 0)
                for item in ("OFFSET", "SIZE")
            )
            if not (offset and length and offset + length <= size):
                raise _incomplete(path)


def _open_draft(path: Path, grid: Grid, layout: Layout) -> Any:
    count, units = len(layout.descriptions), layout.units
    storage = {"tiled": True, "interleave": "band", "bigtiff": "if_safer", "sparse_ok": True}
    shape = {"height": grid.height, "width": grid.width, "count": count}
    place = {"crs": grid.crs, "transform": grid.transform}
    dataset = rasterio.open(
        path, "w", "GTiff", dtype=layout.dtype, nodata=layout.nodata, **shape, **place, **storage
    )
    dataset.descriptions = tuple(layout.descriptions)
    dataset.units = (units,) * count if isinstance(units, str) else units
    dataset.update_tags(**layout.tags)
    if layout.colours:
        dataset.write_colormap(1, layout.colours)
    return dataset


@contextlib.contextmanager
def cog(path: Path, grid: Grid, layout: Layout) -> Iterator[Draft]:
    """Yields a draft to write windows to. It becomes the file at `path` when all is written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".draft-{path.name}")  # The COG driver can only copy a whole raster.
    with contextlib.ExitStack() as cleanup, rasterio.Env(**files.GDAL_SETTINGS):
        cleanup.callback(scratch.unlink, missing_ok=True)
        with _reporting_failure(path):
            dataset = _open_draft(scratch, grid, layout)
        cleanup.callback(silenced()(dataset.close))
        draft = Draft(dataset, path)
        yield draft
        with _reporting_failure(path):
            draft.close_and_check()
            rasterio.shutil.copy(
                scratch,
                path,
                driver="COG",
                compress="deflate",
                level=1,
                predictor="yes",
                blocksize=_BLOCK_SIDE,
                bigtiff="if_safer",
                num_threads="all_cpus",
                resampling="average" if layout.dtype == "float32" else "nearest",
            )
            _check_blocks(path)


def write_array(
    path: Path, image: np.ndarray, grid: Grid, descriptions: Sequence[str], unit: str = ""
) -> None:
    """Writes a whole `[H, W, bands]` image."""
    with cog(path, grid, Layout(descriptions, unit)) as draft:
        draft.write(np.moveaxis(image, -1, 0))


def write_results(
    folder: Path,
    grid: Grid,
    layouts: Mapping[str, Layout],
    parts: Iterable[tuple[Window, Mapping[str, np.ndarray]]],
) -> None:
    """Writes `<name>.tif` for each layout from the tiles in `parts`, marked as our result."""
    with contextlib.ExitStack() as stack:
        drafts = {}
        for name, layout in layouts.items():
            marked = dataclasses.replace(layout, tags={**layout.tags, _RESULT_TAG: provenance.NAME})
            drafts[name] = stack.enter_context(cog(folder / f"{name}.tif", grid, marked))
        for window, maps in parts:
            for name, draft in drafts.items():
                draft.write(maps[name], window)


def staged(
    folder: Path,
    names: Sequence[str],
    layouts: Mapping[str, Layout],
    overwrite: bool,
    others: Mapping[str, provenance.Check] | None = None,
) -> outputs.Staging:
    """Stages the maps in `layouts`, and `others`. Earlier maps with any of the `names` go."""
    results = {f"{name}.tif": is_result for name in names} | dict(others or {})
    unwritten = [f"{name}.tif" for name in names if name not in layouts]
    return outputs.staged(folder, results, overwrite, unwritten)


def is_result(file: Entry | Path) -> bool:
    """Whether a file is a map that we wrote."""
    entry = file if isinstance(file, Entry) else Entry.of(file)
    try:
        with files.opened(entry.uri) as dataset:
            if dataset.tags(ns="IMAGE_STRUCTURE").get("LAYOUT") != "COG":
                return False
            described = f"{entry.path.stem}: {dataset.descriptions[0]}"
            return _RESULT_TAG in dataset.tags() or bool(_UNTAGGED_RESULT.fullmatch(described))
    except UserError:
        return False
