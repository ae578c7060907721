"""GEDI's footprints: NASA's HDF5 files, and the quality filters under every release's names."""

import contextlib
import dataclasses
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from baselines.errors import UserError
from baselines.labels.settings import Labels
from baselines.labels.tables import Table
from baselines.labels.targets import spelling
from baselines.listing import Entry

HDF5_SUFFIXES = (".h5", ".hdf5", ".he5")
_POSITION = ("lon_lowestmode", "lat_lowestmode")
_OWN_COLUMNS = re.compile(r"shot_num(be|ber)?|(lat|lon)_lowest(mode)?")
_RELATIVE_HEIGHT = re.compile(r"rh_?(\d{1,3})")


@dataclasses.dataclass(frozen=True)
class _Flag:
    """The filter that a column serves, its names, and the value that marks a good shot."""

    filter: str
    names: str
    good: int


# Shapefiles cut names to ten letters, and joined tables add the product's level to them.
_FLAGS = (
    _Flag("quality", r"l\d[a-c]?_qualit(y(_flag(_rel\d)?)?)?|quality_fl(ag(_rel\d)?)?", 1),
    _Flag("quality", r"elev_highestreturn_outlier_flag|elev_highe", 0),
    _Flag("degrade", r"degrade_in(clude_flag)?", 1),
    _Flag("degrade", r"degrade_fl(ag)?", 0),
)
_SENSITIVITY = r"sensitivity?"


def _named(pattern: str, columns: list[str]) -> list[str]:
    return [name for name in columns if re.fullmatch(rf"({pattern})(_l\d[a-c])?", name)]


def failures(table: Table, settings: Labels) -> Iterator[tuple[str, np.ndarray]]:
    """Each test that applies to `table`, as a reason and the rows that fail it."""
    columns, filters = table.columns, settings.gedi_filters
    is_gedi = any(map(_OWN_COLUMNS.fullmatch, columns))
    if is_gedi and "quality" in filters and not _named(_FLAGS[0].names, columns):
        raise UserError(
            f"{table.path} holds GEDI shots without a quality flag, such as l4_quality_flag, and "
            "many shots are wrong. Export it too, or pass --gedi_filters=none if they are filtered."
        )
    # Release 3 says which degraded shots are still good, which supersedes the older flag.
    flags = _FLAGS[:-1] if _named(_FLAGS[-2].names, columns) else _FLAGS
    for flag in flags:
        for name in _named(flag.names, columns) if flag.filter in filters else ():
            yield f"{name} is not {flag.good}", table.numbers([name])[0] != flag.good
    for name in _named(_SENSITIVITY, columns) if "sensitivity" in filters else ():
        passing = table.numbers([name])[0].astype(np.float32) >= np.float32(
            settings.min_sensitivity
        )
        yield f"{name} is under {settings.min_sensitivity:g}", ~passing


def _beam(group: Any, wanted: str) -> dict[str, np.ndarray]:
    """One beam's positions, flags and the `wanted` variable."""
    variables = {**group.get("geolocation", {}), **group}  # Level 2B keeps positions apart.
    patterns = (*(flag.names for flag in _FLAGS), _SENSITIVITY, *_POSITION, re.escape(wanted))
    names = _named("|".join(patterns), list(variables))
    columns = {
        name: variables[name][()] for name in names if getattr(variables[name], "ndim", 0) == 1
    }
    if (
        (height := _RELATIVE_HEIGHT.fullmatch(wanted))
        and "rh" in variables
        and int(height[1]) <= 100
    ):
        columns.pop(wanted, None)
        columns[f"{wanted}_m"] = variables["rh"][:, int(height[1])]
    elif wanted == "rh100" and wanted in columns:  # Level 2B has it in centimetres.
        columns["rh100_m"] = columns.pop(wanted) / 100
    elif wanted == "agbd" and wanted in columns:
        columns["agbd_mg_ha"] = columns.pop(wanted)
    return columns


def read(entry: Entry, settings: Labels) -> Table:
    """The shots of every beam. A height model gets `rh98` unless told otherwise."""
    import h5py

    wanted = spelling(settings.label_column) or (
        "rh98" if "height" in settings.target_name else "agbd"
    )
    source = io.BytesIO(entry.read_bytes()) if entry.archive else entry.path
    try:
        with contextlib.closing(h5py.File(source, "r")) as granule:
            groups = [granule[name] for name in granule if name.startswith("BEAM")]
            beams = [pd.DataFrame(_beam(group, wanted)) for group in groups]
    except OSError as error:
        raise UserError(f"Cannot read {entry.path} as HDF5. Download it again.") from error
    beams = [beam for beam in beams if set(_POSITION) <= set(beam.columns)]
    if not beams:
        raise UserError(f"{entry.path} has no beams with positions. Give GEDI Level 2A, 2B or 4A.")
    cells = pd.concat(beams, ignore_index=True)
    found = [name for name in cells.columns if name in (wanted, f"{wanted}_m", f"{wanted}_mg_ha")]
    if not found:
        raise UserError(
            f"{entry.path} has no {wanted}. Biomass is in Level 4A. For heights from Level 2A, "
            "pass --label_column=rh98 --target_name=height."
        )
    return Table(entry.path, cells, "EPSG:4326", values=found[0])
