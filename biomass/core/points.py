"""Labels at points: GEDI footprints or field plots, from a table or a vector file."""

import csv
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyproj

from baselines.errors import UserError
from baselines.rasters.grid import Grid
from biomass.core import labels, vectors

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
_DEGREES = (
    ("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"),
    ("lon_lowestmode", "lat_lowestmode"),
)  # fmt: skip
_PROJECTED = (("x", "y"), ("easting", "northing"))
_BIOMASS_COLUMNS = ("agbd", "agb", "biomass")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
# GEDI's flags, and the value that marks a good shot.
_GOOD = {"l4_quality_flag": 1, "l2_quality_flag": 1, "quality_flag": 1, "degrade_flag": 0}


@dataclasses.dataclass(frozen=True)
class PointSettings:
    column: str
    crs: str
    layer: str
    min_sensitivity: float
    nodata: Sequence[str]
    target_name: str


def _key(header: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(header).strip().lower())


def _coordinate_columns(columns: Sequence[str]) -> tuple[str, str] | None:
    return next((pair for pair in (*_DEGREES, *_PROJECTED) if set(pair) <= set(columns)), None)


def _read_table(path: Path) -> pd.DataFrame:
    """Text cells under the first row that names coordinates, indexed by line number."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    for start, line in enumerate(lines[:100]):
        for separator in ",;\t|":
            header = [_key(cell.strip('" ')) for cell in line.split(separator)]
            if _coordinate_columns(header):
                return _read_rows(path, lines[start:], start, separator)
    raise UserError(
        f"{path} has no header row with longitude and latitude, or x and y. "
        "Name the columns so, and save it as a UTF-8 CSV file."
    )


def _read_rows(path: Path, lines: list[str], skipped: int, separator: str) -> pd.DataFrame:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = {}
    try:
        header = [_key(cell) for cell in next(reader)]
        width = max(index for index, name in enumerate(header) if name) + 1
        for row in reader:
            line, cells = skipped + reader.line_num, [cell.strip() for cell in row]
            if any(cells[width:]):
                raise UserError(
                    f"Line {line} of {path} has more cells than the header. Quote any cell that "
                    f"holds {separator!r}."
                )
            if (
                any(cells[1:]) and list(map(_key, cells)) != header
            ):  # Not blank, a note or a header.
                rows[line] = (cells + [""] * width)[:width]
    except csv.Error as error:
        raise UserError(
            f"Line {skipped + reader.line_num} of {path} is not CSV ({error}). Mend it."
        ) from error
    return pd.DataFrame(list(rows.values()), list(rows), header[:width], dtype=object)


def _numbers(table: pd.DataFrame, column: str, path: Path, decimal_comma: bool) -> np.ndarray:
    if list(table.columns).count(column) > 1:
        raise UserError(f"{path} has two columns called {column}. Rename one.")
    cells = table[column]
    if pd.api.types.is_numeric_dtype(cells):
        return np.asarray(cells.astype(float))
    text = cells.fillna("").astype(str).str.lower().replace({"true": "1", "false": "0"})
    text = text.str.replace("\N{MINUS SIGN}", "-")
    if decimal_comma:  # A point beside decimal commas may separate thousands, so it must fail.
        text = text.str.replace(".", "?").str.replace(",", ".")
    values = pd.to_numeric(text, errors="coerce")
    if (unread := ~np.isfinite(values) & ~text.isin(_MISSING)).any():
        row = unread.idxmax()
        raise UserError(
            f"Row {row} of {path} has {cells[row]!r} in {column}. Write plain numbers, all with "
            "the same decimal mark and no thousands separator."
        )
    return np.asarray(values, float)


def _value_column(columns: Sequence[str], settings: PointSettings, path: Path) -> str:
    guesses = {
        _key(settings.target_name),
        *(_BIOMASS_COLUMNS if settings.target_name == "biomass" else ()),
    }
    found = {_key(settings.column)} & set(columns) if settings.column else guesses & set(columns)
    if len(found) != 1:
        raise UserError(
            f"Name the labels' column of {path} with --label_column. It has {', '.join(columns)}."
        )
    return found.pop()


def _crs(settings: PointSettings, own: Any, path: Path) -> Any:
    if not settings.crs and own is None:
        raise UserError(
            f"The coordinates in {path} have no CRS. Give --label_crs, such as EPSG:32633."
        )
    try:
        return pyproj.CRS(settings.crs or own)
    except pyproj.exceptions.CRSError as error:
        raise UserError(
            f"--label_crs={settings.crs} is not a CRS. Write it as EPSG:32633."
        ) from error


@dataclasses.dataclass(frozen=True)
class Points:
    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    crs: Any
    note: str

    @classmethod
    def read(cls, path: Path, settings: PointSettings) -> "Points":
        comma = False
        if path.suffix.lower() in TABLE_SUFFIXES:
            table = _read_table(path)
            pair = _coordinate_columns(list(table.columns)) or ("x", "y")
            value_column = _value_column(list(table.columns), settings, path)
            used = table[[*pair, value_column]].to_numpy().ravel()
            comma = any(re.fullmatch(r"\S*\d,(\d{1,2}|\d{4,})", cell) for cell in used)
            x, y = (_numbers(table, column, path, comma) for column in pair)
            crs = _crs(settings, "EPSG:4326" if pair in _DEGREES else None, path)
        else:
            shapes = vectors.read(path, settings.layer)
            centres = shapes.geometry.representative_point()
            x, y, crs = centres.x.to_numpy(), centres.y.to_numpy(), _crs(settings, shapes.crs, path)
            table = pd.DataFrame(shapes.drop(columns=shapes.geometry.name)).rename(columns=_key)
            value_column = _value_column(list(table.columns), settings, path)
        values = _numbers(table, value_column, path, comma)
        good = np.isfinite(x + y + values)
        for flag in _GOOD.keys() & set(table.columns):
            good &= _numbers(table, flag, path, comma) == _GOOD[flag]
        if "sensitivity" in table.columns:
            good &= _numbers(table, "sensitivity", path, comma) >= settings.min_sensitivity
        good &= ~np.isin(values, labels.parse_nodata(settings.nodata))
        if not settings.nodata and good.any():
            good &= ~np.isin(values, labels.undeclared_fills(values[good], path))
            labels.refuse_ambiguous_zeros(float(np.mean(values[good] == 0)), path)
        # Shot numbers lose digits in spreadsheets, so a repeat is known by its place and value.
        x, y, values = np.unique(np.stack([x, y, np.maximum(values, 0)])[:, good], axis=1)
        note = (
            f"Points: {len(good):,} read, {np.sum(~good):,} missing or of poor quality, "
            f"{good.sum() - len(values):,} repeated."
        )
        return cls(x, y, values, crs, note)

    def on(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns, `[N, 2]`, of pixels that hold points, and the mean in each."""
        if grid.crs is None:
            raise UserError("The imagery has no CRS, so points cannot be placed on it. Assign one.")
        with np.errstate(invalid="ignore"):
            places = np.floor(np.column_stack(grid.pixels_of(self.x, self.y, self.crs)))
        inside = ((places >= 0) & (places < grid.shape)).all(axis=1)
        if not inside.any():
            raise UserError(
                f"None of the {len(self.x):,} usable points lies on the imagery. Check their CRS, "
                "and that longitude and latitude are not swapped."
            )
        pixels, owner = np.unique(places[inside].astype(int), axis=0, return_inverse=True)
        return pixels, np.bincount(owner, self.values[inside]) / np.bincount(owner)
