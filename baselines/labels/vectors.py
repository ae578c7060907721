"""Reads vector files, and writes their rows back with our columns beside them."""

import errno
import math
import shutil
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import geopandas
import pandas as pd
import pyarrow as pa
import pyogrio
import shapely

from baselines import listing, outputs, provenance
from baselines.errors import UserError
from baselines.listing import Entry
from baselines.provenance import Check

SUFFIXES = (".shp", ".gpkg", ".geojson", ".json", ".kml", ".kmz", ".fgb", ".gml", ".gpx")
_FAILURES = (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError)
_NEARLY_FULL_BYTES = 2**24  # SQLite takes back a failed write, and GDAL then names another cause.
# Left to itself, pandas turns whole numbers with a null among them into floats.
_EXACT_TYPES = {
    pa.bool_(): pd.BooleanDtype(),
    pa.int16(): pd.Int16Dtype(),
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
}
# GDAL gives every KML layer these, which say how Google Earth draws it.
_KML_STYLE = ("altitudeMode", "tessellate", "extrude", "visibility", "drawOrder", "icon")


def _free_name(name: str, taken: Collection[str]) -> str:
    lowered = {other.lower() for other in taken}
    while name.lower() in lowered:
        name += "_"
    return name


def _read_layer(entry: Entry, layer: str) -> geopandas.GeoDataFrame:
    about, table = pyogrio.read_arrow(entry.uri, layer=layer)
    last = table.num_columns - 1  # GDAL puts the shapes after the fields, whatever their names.
    shapes = shapely.from_wkb(table.column(last).to_numpy(), on_invalid="fix")
    fields = table.remove_column(last).to_pandas(types_mapper=_EXACT_TYPES.get)
    fields = fields.reindex(range(len(shapes)))
    name = _free_name("geometry", fields.columns)
    return geopandas.GeoDataFrame(fields.assign(**{name: shapes}), geometry=name, crs=about["crs"])


def _read_layers(entries: list[Entry], subject: Path, layer: str) -> geopandas.GeoDataFrame:
    found = [(e, name) for e in entries for name, kind in pyogrio.list_layers(e.uri) if kind]
    listed = ", ".join(name for _, name in found)
    chosen = [(entry, name) for entry, name in found if layer.lower() in ("", name.lower())]
    # Google Earth's folders are no alternatives: people give each stand one.
    folders = all(entry.path.suffix.lower() in (".kml", ".kmz") for entry in entries)
    if (found and not chosen) or (len(chosen) > 1 and not folders):
        raise UserError(f"{subject} has the layers {listed}. Choose one with --layer.")
    tables = [table for each in chosen if not (table := _read_layer(*each)).empty]
    if not tables:
        raise UserError(
            f"{subject} holds no geometries. Give a GeoPackage, GeoJSON, "
            "Shapefile or KMZ with some."
        )
    table = pd.concat(tables, ignore_index=True)
    if not folders:
        return table
    return table.drop(columns=[c for c in table if c in _KML_STYLE or table[c].isna().all()])


def _read(entries: list[Entry], subject: Path, layer: str) -> geopandas.GeoDataFrame:
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            return _read_layers(entries, subject, layer)
    except _FAILURES as error:
        raise UserError(
            f"Cannot read {subject} ({error}). Give a whole GeoPackage, GeoJSON, Shapefile or KMZ."
        ) from error


def read_entry(entry: Entry, layer: str = "") -> geopandas.GeoDataFrame:
    return _read([entry], entry.path, layer)


def read(path: Path, layer: str = "") -> geopandas.GeoDataFrame:
    """A vector file, or the one that a zip or a folder holds. Its columns keep their types."""
    inside = [e for e in listing.entries(path) if e.path.suffix.lower() in SUFFIXES]
    return _read(inside or [Entry.of(path)], path, layer)


def beside(given: pd.DataFrame, added: pd.DataFrame) -> Any:
    """The user's rows with our columns added. Theirs get a suffix where names collide."""
    ours = {name.lower() for name in added.columns}
    taken = [*added.columns, *map(str, given.columns)]
    colliding = [name for name in given.columns if str(name).lower() in ours]
    renamed = {name: _free_name(f"{name}_input", taken) for name in colliding}
    return given.rename(columns=renamed).reset_index(drop=True).join(added)


def _write_layer(table: geopandas.GeoDataFrame, path: Path, layer: str) -> None:
    # A GeoPackage ignores letter case, and needs two more names for its shapes and row numbers.
    names: list[str] = []
    for name in table.columns:
        twin = name.lower() in map(str.lower, names)
        names.append(_free_name(f"{name}_input", [*names, *table.columns]) if twin else name)
    shapes = names[list(table.columns).index(table.geometry.name)]
    table = table.set_axis(names, axis=1).set_geometry(shapes)
    own = {"GEOMETRY_NAME": _free_name("geom", names), "FID": _free_name("fid", names)}
    try:
        with warnings.catch_warnings(action="ignore"):
            pyogrio.write_dataframe(table, path, layer, "GPKG", use_arrow=True, layer_options=own)
            # A failure as SQLite commits is only a warning.
            whole = len(pyogrio.read_dataframe(path, layer, columns=[])) == len(table)
    except (*_FAILURES, RuntimeError) as error:
        if shutil.disk_usage(path.parent).free > _NEARLY_FULL_BYTES:
            raise UserError(f"Cannot write {path.name} ({error}). Write a .csv file.") from error
        whole = False
    if not whole:
        raise OSError(errno.ENOSPC, "It could not be written in full", str(path))


def write(
    table: geopandas.GeoDataFrame, path: Path, layer: str, earlier: Path | None = None
) -> None:
    """Writes a CSV file, or a GeoPackage that also has all other layers of the `earlier` one."""
    if path.suffix.lower() == ".csv":
        outputs.write_csv(path, pd.DataFrame(table.drop(columns=table.geometry.name)))
        return
    if earlier and earlier.exists():
        shutil.copyfile(earlier, path)
    _write_layer(table, path, layer)


def replaceable(layer: str, *columns: str, most: float = math.inf) -> Check:
    """For a CSV file, or a GeoPackage's `layer` if it has one, with `columns` and `most` in all."""

    def check(path: Path) -> bool:
        if path.suffix.lower() == ".csv":
            return provenance.table(*columns, most=most)(path)
        journal = path.with_name(f"{path.name}-wal")  # It holds edits that the file itself lacks.
        if journal.exists():
            raise UserError(f"{path} is open in another program. Close it there first.")
        if not provenance.starts_with_all("SQLite format 3", "GP")(path):
            return False
        try:
            same = [name for name, _ in pyogrio.list_layers(path) if name.lower() == layer]
        except _FAILURES:
            return False
        found = [set(pyogrio.read_info(path, name)["fields"]) for name in same]
        return all(set(columns) <= fields and len(fields) <= most for fields in found)

    return check
