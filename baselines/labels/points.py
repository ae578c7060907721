"""Labels at points: GEDI footprints or field plots, from tables or vector files."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyproj

from baselines.errors import UserError
from baselines.labels import gedi, tables, targets, vectors
from baselines.labels.gaps import Nodata
from baselines.labels.settings import Labels
from baselines.labels.tables import Table
from baselines.labels.tally import Tally
from baselines.labels.targets import Target, spelling
from baselines.listing import Entry
from baselines.rasters.grid import Grid

_BIOMASS_COLUMNS = ("agbd", "agb", "biomass")
_NOT_AN_ESTIMATE = re.compile(
    r"_(se|sd|std|stddev|err|error|var|pi|lower|upper|dead|c|carbon)(_|$)"
)
_TREE_ID = re.compile(r"(tree|stem)_?(id|tag)")
_OF_A_TREE = re.compile(
    r"(tree|stem)(_?(no|nr|num|number))?|(dbh|dia|diameter)(_cm|_mm|_in)?|species"
)
_PLOT_ID = re.compile(r"plot(_?(id|no|nr|num|number|name|code))?")
_CENSUS = re.compile(r"year|date|census")
_FEWEST_TREES_IN_A_PLOT = 5  # Inventories have up to four subplots.
_PLOT_METRES = 30.0
_METRES_IN_A_DEGREE = 111_000.0


def read_table(entry: Entry, settings: Labels) -> Table:
    suffix = entry.path.suffix.lower()
    if suffix in (*tables.TEXT_SUFFIXES, *tables.WORKBOOK_SUFFIXES):
        return tables.read(entry, settings.layer)
    if suffix in gedi.HDF5_SUFFIXES:
        return gedi.read(entry, settings)
    shapes = vectors.read_entry(entry, settings.layer)
    cells = pd.DataFrame(shapes.drop(columns=shapes.geometry.name)).rename(columns=spelling)
    cells.index += 1
    outlines = shapes.geometry.to_numpy()
    return Table(entry.path, cells, shapes.crs, tables.centres(outlines), shapes=outlines)


def _value_column(table: Table, settings: Labels) -> str:
    """The column that is named or usual, with or without a unit after it."""
    name = spelling(settings.target_name or "biomass")
    usual = {name, *(_BIOMASS_COLUMNS if name == "biomass" else ())}
    wanted = {spelling(settings.label_column)} if settings.label_column else usual
    found = {table.values} if table.values else wanted & set(table.columns)
    found = found or {
        column
        for column in table.columns
        if column.startswith(tuple(f"{each}_" for each in wanted))
        and targets.unit_in(column)
        and column != "agbd_t"  # GEDI's transformed value, not tonnes.
        and not _NOT_AN_ESTIMATE.search(column)
    }
    if len(found) != 1:
        raise UserError(
            f"Name the labels' column of {table.path} with --label_column. "
            f"It has {', '.join(table.columns)}."
        )
    return found.pop()


def crs_of(table: Table, given: str) -> pyproj.CRS:
    if not given and table.crs is None:
        raise UserError(
            f"The coordinates in {table.path} have no CRS. Give --label_crs, such as EPSG:32633."
        )
    try:
        return pyproj.CRS(given or table.crs)
    except pyproj.exceptions.CRSError as error:
        raise UserError(f"--label_crs={given} is not a CRS. Write it as EPSG:32633.") from error


def _refuse_trees(table: Table, column: str, places: np.ndarray, values: np.ndarray) -> None:
    """`places` are in metres. Averaging trees' masses would pass for a density."""

    def named(pattern: re.Pattern[str]) -> list[np.ndarray]:
        return [cells.to_numpy() for name, cells in table.cells.items() if pattern.fullmatch(name)]

    def crowded(*keys: Any) -> bool:
        counts = pd.Series(values).groupby([*keys, *named(_CENSUS)], dropna=False).nunique()
        return bool(len(counts) and counts.median() >= _FEWEST_TREES_IN_A_PLOT)

    of_trees = bool(named(_OF_A_TREE)) and (
        crowded(*np.floor(places / _PLOT_METRES)) or any(map(crowded, named(_PLOT_ID)))
    )
    unit = targets.unit_in(column)
    by_mass = unit is not None and unit.kind == "mass"
    if named(_TREE_ID) or of_trees or by_mass or crowded(*places):
        raise UserError(
            f"The rows of {table.path} look like single trees or masses, not plots' densities. Sum "
            f"{column} for each plot, divide by the plot's area, and give one row a plot."
        )


def _stated_units(table: Table, column: str) -> "pd.Series[str]":
    """Each row's unit: by a column of units, else by the header."""
    unit = targets.unit_in(column)
    own = unit.text if unit and unit.kind != "mass" else ""
    listed = {"unit", "units", f"{column}_unit", f"{column}_units"} & set(table.columns)
    if not listed:
        return pd.Series(own, table.cells.index)
    cells = table.cells[min(listed)].fillna("").astype(str)
    # A "unit" may also be a part of the forest.
    return (
        cells.where(cells != "", own)
        if any(map(targets.unit_in, set(cells)))
        else pd.Series(own, cells.index)
    )


def _good_rows(table: Table, rows: np.ndarray, settings: Labels, tally: Tally) -> np.ndarray:
    """`rows` holds x, y and the value. Each dropped row counts under its first fault."""
    nodata, values = Nodata.parse(settings.label_nodata), rows[2]
    good = np.ones(len(values), bool)

    def drop(reason: str, failing: np.ndarray) -> None:
        tally.drop(reason, np.sum(good & failing))
        good[failing] = False

    drop("no position", ~np.isfinite(rows[:2]).all(axis=0))
    for reason, failing in gedi.failures(table, settings):
        drop(reason, failing)
    drop("no value", ~np.isfinite(values))
    drop("the value is negative", (values < 0) & nodata.negative)
    for fill in nodata.values:
        drop(f"the value is {fill:g}, which is nodata", values == fill)
    for fill in nodata.find(values[good], table.path):
        drop(f"the value is {fill:g}, which is read as nodata", values == fill)
    return good


@dataclasses.dataclass(frozen=True)
class Points:
    """Usable labels in the target's unit.

    Attributes:
        x: Positions in `crs`.
        y: Likewise.
        values: The labels.
        crs: The first file's.
        origins: Each point's `file` and `row`.
        target: What the values measure.
        uses: What each file was read as.
    """

    x: np.ndarray
    y: np.ndarray
    values: np.ndarray
    crs: Any
    origins: pd.DataFrame
    target: Target
    uses: list[str]

    @classmethod
    def read(cls, entries: Sequence[Entry], settings: Labels, tally: Tally) -> "Points":
        parts, columns, crs = [], {}, None
        for entry in entries:
            table = read_table(entry, settings)
            column, own_crs = _value_column(table, settings), crs_of(table, settings.label_crs)
            rows = table.with_positions([column])
            tally.read += rows.shape[1]
            metres = _METRES_IN_A_DEGREE if own_crs.is_geographic else 1.0
            _refuse_trees(table, column, rows[:2] * metres, rows[2])
            good = _good_rows(table, rows, settings, tally)
            crs = crs or own_crs
            if own_crs != crs:
                rows[:2] = pyproj.Transformer.from_crs(own_crs, crs, always_xy=True).transform(
                    *rows[:2]
                )
            part = pd.DataFrame(rows.T, table.cells.index, ["x", "y", "value"])
            part = part.assign(unit=_stated_units(table, column), file=entry.shown, row=part.index)
            parts.append(part[good])
            columns[entry.shown] = column
        found = pd.concat(parts, ignore_index=True)
        if found.empty:
            remedy = "Check the file."
            if any("flag" in reason or "sensitivit" in reason for reason in tally.dropped):
                remedy = (
                    "Add other shots, or leave a test out of "
                    "--gedi_filters=quality,degrade,sensitivity."
                )
            raise UserError(
                f"None of the {tally.read:,} rows of {entries[0].path} is usable"
                + (f" ({tally.reasons})" if tally.read else "")
                + f". {remedy}"
            )
        target = _convert(found, settings, list(columns.values()))
        Nodata.parse(settings.label_nodata).check_zeros(
            np.mean(found["value"] == 0), entries[0].path
        )
        # Shot numbers lose digits in spreadsheets, so a repeat is known by its place and value.
        kept = found.drop_duplicates(["x", "y", "value"], ignore_index=True)
        tally.drop("a repeat of another row", len(found) - len(kept))
        uses = [f"  {file}: labels, from {column}" for file, column in columns.items()]
        x, y, values = kept[["x", "y", "value"]].to_numpy().T
        return cls(x, y, np.maximum(values, 0), crs, kept[["file", "row"]], target, uses)

    def pixels_on(self, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
        """Which points lie on `grid`, and the rows and columns, `[N, 2]`, of those."""
        if grid.crs is None:
            raise UserError("The imagery has no CRS, so points cannot be placed on it. Assign one.")
        with np.errstate(invalid="ignore"):
            places = grid.pixels_of(self.x, self.y, self.crs)
            swapped = grid.holds(*grid.pixels_of(self.y, self.x, self.crs))
        inside = grid.holds(*places)
        if not inside.any():
            cause = "Check their CRS, and that the imagery shows their place."
            raise UserError(
                f"None of the {len(self.x):,} usable points lies on the imagery. "
                + (
                    "Their coordinates are swapped: exchange the columns."
                    if swapped.any()
                    else cause
                )
            )
        return inside, np.floor(np.column_stack(places)[inside]).astype(int)


def _convert(found: pd.DataFrame, settings: Labels, columns: Sequence[str]) -> Target:
    """Brings the values of `found` to one unit, in place."""
    firsts = found.drop_duplicates(["file", "unit"])
    stated = {f"row {each.row} of {each.file}": each.unit for each in firsts.itertuples()}
    unit = targets.common_unit(stated, settings.target_unit)
    factors = {own: targets.factor(own, unit, subject) for subject, own in stated.items()}
    found["value"] *= found["unit"].map(factors)
    titles = {f"{column} {own}" for column in columns for own in stated.values()}
    return targets.target_of(settings.target_name, unit, sorted(titles))
