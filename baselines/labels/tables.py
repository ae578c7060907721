"""Reads tables of points as people save them: delimited text and workbooks."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

from baselines.errors import UserError
from baselines.labels.targets import spelling
from baselines.listing import Entry

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_DEGREES = (
    ("longitude", "latitude"), ("lon", "lat"), ("long", "lat"), ("lng", "lat"),
    ("lon_lowestmode", "lat_lowestmode"),
)  # fmt: skip
_PROJECTED = (("x", "y"), ("easting", "northing"))
_SHAPES = ("geo", "wkt", "geometry")  # Earth Engine's `.geo` is GeoJSON.
_COORDINATE_UNIT = re.compile(r"(_(deg|degrees?|decimal|dd|wgs_?84|m|metres|meters|utm|e|n))+$")
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_MOST_TITLE_ROWS = 100
_DECIMAL_COMMA = re.compile(r"\S*\d,(\d{1,2}|\d{4,})")
Rows = Iterable[tuple[int, list[str]]]  # Each with its line number.


@dataclasses.dataclass(frozen=True)
class Table:
    """Rows with positions.

    Attributes:
        path: Their file.
        cells: Under headers in one `spelling`, and indexed by the numbers that the user sees.
        crs: That of the positions, if the file tells it.
        positions: `[2, N]`, unless they are still text among the cells.
        values: The column of labels, if the format leaves no choice.
        shapes: Each row's geometry, if the file has any.
    """

    path: Path
    cells: pd.DataFrame
    crs: Any = None
    positions: np.ndarray | None = None
    values: str = ""
    shapes: np.ndarray | None = None

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def numbers(self, columns: Sequence[str]) -> np.ndarray:
        """`[columns, N]`, with NaN for blanks. All must have the same decimal mark."""
        for column in columns:
            if self.columns.count(column) > 1:
                raise UserError(f"{self.path} has two columns called {column}. Rename one.")
        texts = [self.cells[c] for c in columns if not pd.api.types.is_numeric_dtype(self.cells[c])]
        comma = any(text.astype(str).str.fullmatch(_DECIMAL_COMMA).any() for text in texts)
        parsed = [self._numbers(column, comma) for column in columns]
        return np.reshape(parsed, (len(columns), len(self.cells)))

    def _numbers(self, column: str, decimal_comma: bool) -> np.ndarray:
        cells = self.cells[column]
        if pd.api.types.is_numeric_dtype(cells):
            return np.asarray(cells.to_numpy(float, na_value=np.nan))
        text = cells.fillna("").astype(str).str.lower().replace({"true": "1", "false": "0"})
        text = text.str.replace("\N{MINUS SIGN}", "-")
        if decimal_comma:  # A point beside decimal commas may separate thousands, so it must fail.
            text = text.str.replace(".", "?").str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce")
        if (unread := ~np.isfinite(values) & ~text.isin(_MISSING)).any():
            row = unread.idxmax()
            raise UserError(
                f"Row {row} of {self.path} has {cells[row]!r} in {column}. Write plain numbers, "
                "all "
                "with the same decimal mark and no thousands separator."
            )
        return np.asarray(values, float)

    def with_positions(self, columns: Sequence[str]) -> np.ndarray:
        """As `numbers`, with x and y in front."""
        if self.positions is not None:
            return np.concatenate([self.positions, self.numbers(columns)])
        return self.numbers([*_position_columns(self.columns), *columns])


def _key(header: str) -> str:
    spelt = spelling(header)
    bare = _COORDINATE_UNIT.sub("", spelt)
    return bare if any(bare in pair for pair in (*_DEGREES, *_PROJECTED)) else spelt


def _position_columns(columns: Sequence[str]) -> tuple[str, ...]:
    choices = (*_DEGREES, *((name,) for name in _SHAPES[:1]), *_PROJECTED, *zip(_SHAPES[1:]))
    return next((names for names in choices if set(names) <= set(columns)), ())


def centres(shapes: Any) -> np.ndarray:
    """`[2, N]`: a point inside each shape, or NaN where there is none."""
    return np.asarray(shapely.bounds(shapely.point_on_surface(shapes))[:, :2].T)


def _table(path: Path, rows: Rows) -> Table:
    """The rows under their header, which comes first."""
    rows = iter(rows)
    titles = next(rows)[1]
    header = list(map(_key, titles))
    width = max(index for index, name in enumerate(header) if name) + 1
    kept = {}
    for line, cells in rows:
        if any(cells[width:]):
            raise UserError(
                f"Line {line} of {path} has more cells than the header. Quote any cell that holds "
                "the separator, or give every column a name."
            )
        if any(cells[1:]) and cells != titles:  # Not blank, a note or a repeated header.
            kept[line] = (cells + [""] * width)[:width]
    frame = pd.DataFrame(list(kept.values()), list(kept), header[:width], dtype=object)
    names = _position_columns(header)
    if len(names) != 1:
        return Table(path, frame, "EPSG:4326" if names in _DEGREES else None)
    geojson, text = names == ("geo",), frame[names[0]].to_numpy(object)
    shapes = (shapely.from_geojson if geojson else shapely.from_wkt)(text, on_invalid="ignore")
    if (unread := shapely.is_missing(shapes) & (text != "")).any():
        raise UserError(
            f"Row {frame.index[unread][0]} of {path} has no readable geometry. Mend it."
        )
    return Table(path, frame, "EPSG:4326" if geojson else None, centres(shapes), shapes=shapes)


def _text_rows(
    path: Path, lines: Sequence[str], skipped: int, separator: str
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    separators, start = lines[0].count(separator), 0
    try:
        for row in reader:
            # A quoted cell may run over several lines, but not over lines that are rows themselves.
            if (
                sum(line.count(separator) >= separators for line in lines[start : reader.line_num])
                > 1
            ):
                raise csv.Error
            yield skipped + start + 1, [cell.strip() for cell in row]
            start = reader.line_num
    except csv.Error as error:
        raise UserError(
            f"Line {skipped + start + 1} of {path} opens a quote that it does not close, which "
            "would swallow the rows after it. Close or remove the quote."
        ) from error


def _is_header(cells: Sequence[str], needed: Sequence[str]) -> bool:
    keys = list(map(_key, cells))
    return bool(set(needed) & set(keys) if needed else _position_columns(keys))


def _no_header(path: Path, needed: Sequence[str]) -> UserError:
    wanted = f"a column {needed[0]}" if needed else "longitude and latitude, x and y, or .geo"
    return UserError(
        f"{path} has no header row with {wanted}. Name the columns so. Text must be saved as UTF-8."
    )


def _read_text(entry: Entry, needed: Sequence[str]) -> Table:
    text = io.TextIOWrapper(io.BytesIO(entry.read_bytes()), "utf-8-sig", errors="replace").read()
    lines = text.split("\n")
    for start, line in enumerate(lines[:_MOST_TITLE_ROWS]):
        for separator in ",;\t|":
            if separator in line and _is_header(line.split(separator), needed):
                return _table(entry.path, _text_rows(entry.path, lines[start:], start, separator))
    raise _no_header(entry.path, needed)


def _read_workbook(entry: Entry, sheet: str, needed: Sequence[str]) -> Table:
    """The one sheet that has positions, or the one that is named."""
    try:
        content = io.BytesIO(entry.read_bytes())
        sheets = pd.read_excel(content, None, header=None, dtype=object, engine="calamine")
    except Exception as error:  # The reader's failures share no base class with pandas's.
        raise UserError(
            f"Cannot read {entry.path} as a workbook ({error}). Save it again."
        ) from error
    found = {}
    for name, frame in sheets.items():
        rows = [[str(cell).strip() for cell in row] for row in frame.fillna("").to_numpy()]
        heads = (i for i, row in enumerate(rows[:_MOST_TITLE_ROWS]) if _is_header(row, needed))
        if (start := next(heads, None)) is not None:
            found[name] = list(enumerate(rows, start=1))[start:]
    if not found:
        raise _no_header(entry.path, needed)
    chosen = [rows for name, rows in found.items() if sheet.lower() in ("", name.lower())]
    if len(chosen) != 1:
        raise UserError(
            f"{entry.path} has positions in the sheets {', '.join(found)}. Choose one with --layer."
        )
    return _table(entry.path, chosen[0])


def read(entry: Entry, sheet: str = "", needed: Sequence[str] = ()) -> Table:
    """The rows under the first header that has one of the `needed` columns, or else positions."""
    if entry.path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _read_workbook(entry, sheet, needed)
    return _read_text(entry, needed)
