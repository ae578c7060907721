"""Labels and parcels that come as tables or arrays, through the Python interface."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from baselines import cli
from baselines.errors import UserError
from baselines.labels.settings import ClassLabels, Labels
from baselines.rasters import arrays


def as_shapes(given: Any, layer: str = "") -> Any:
    """A GeoDataFrame, from one, from a GeoSeries or from a path."""
    import geopandas

    from baselines.labels import vectors

    if isinstance(given, str | os.PathLike):
        return vectors.read(Path(given), layer)
    if isinstance(given, geopandas.GeoSeries):
        given = geopandas.GeoDataFrame(geometry=given)
    if not isinstance(given, geopandas.GeoDataFrame) or given.empty:
        raise UserError("Give the parcels as a path, or as a GeoDataFrame or GeoSeries with rows.")
    return given


def _saved(given: Any, path: Path) -> Any:
    """A table as a file, so that it passes the very checks that files do."""
    if not hasattr(given, "columns"):
        return given
    from baselines.labels import vectors

    if hasattr(given, "crs"):
        vectors.write(given.rename(columns=str), path.with_suffix(".gpkg"), "labels")
        return path.with_suffix(".gpkg")
    given.to_csv(path.with_suffix(".csv"), index=False)
    return path.with_suffix(".csv")


@contextlib.contextmanager
def as_file(given: Any) -> Iterator[Any]:
    """The path of a table. A path, or None, stays as it is."""
    with tempfile.TemporaryDirectory() as folder:
        yield _saved(given, Path(folder, "table"))


@contextlib.contextmanager
def as_labels[Settings: (Labels, ClassLabels)](
    given: Any, kind: type[Settings], **flags: Any
) -> Iterator[Settings]:
    """Settings for a path, a table or a raster array, or a list of those."""
    settings = cli.with_values(kind(), **flags)
    items = list(given) if isinstance(given, list | tuple) else [given]
    with tempfile.TemporaryDirectory() as folder:
        stems = ["table" + str(index + 1) * (len(items) > 1) for index in range(len(items))]
        saved = [_saved(item, Path(folder, stem)) for item, stem in zip(items, stems, strict=True)]
        with arrays.as_files(saved, "site") as paths:
            yield dataclasses.replace(settings, labels=tuple(map(str, paths)))
