"""Reads and writes vector files."""

from pathlib import Path

import geopandas
import pandas as pd
import pyogrio

from baselines import outputs
from baselines.errors import UserError


def read(path: Path, layer: str = "") -> geopandas.GeoDataFrame:
    try:
        layers = [name for name, geometry in pyogrio.list_layers(path) if geometry]
        if len(layers) > 1 and not layer:
            raise UserError(f"{path} has the layers {', '.join(layers)}. Choose one with --layer.")
        table = geopandas.read_file(path, layer=layer or next(iter(layers), None), on_invalid="fix")
    except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
        raise UserError(
            f"Cannot read {path} ({error}). Give a whole GeoPackage, GeoJSON or Shapefile."
        ) from error
    if not isinstance(table, geopandas.GeoDataFrame) or table.empty:
        raise UserError(
            f"{path} holds no geometries. Give a GeoPackage, GeoJSON or Shapefile with some."
        )
    return table


def write_beside(given: geopandas.GeoDataFrame, added: pd.DataFrame, path: Path) -> None:
    """Writes the user's rows with our columns added. Theirs get a suffix where names collide."""
    geopackage = path.suffix.lower() == ".gpkg"
    taken = {*added.columns, *(["fid"] if geopackage else [])}  # GeoPackage would sort by fid.
    used = taken | {name.lower() for name in given.columns}
    renamed = {}
    for name in given.columns:
        if name.lower() in taken:
            renamed[name] = f"{name}_input"
            while renamed[name].lower() in used:
                renamed[name] += "_"
    table = given.rename(columns=renamed).reset_index(drop=True).join(added)
    if geopackage:
        table.to_file(path, driver="GPKG", layer="totals")
    else:
        outputs.write_csv(path, pd.DataFrame(table.drop(columns=table.geometry.name)))
