"""Finds the files behind `--labels`, and tells rasters from points."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from baselines import listing
from baselines.errors import UserError
from baselines.listing import Entry
from baselines.rasters import files

# In a folder or a zip, a .txt or .json file is far more often a note than labels.
_POINT_SUFFIXES = (
    (".h5", ".hdf5", ".he5"),
    (".shp", ".gpkg", ".geojson", ".kml", ".kmz", ".fgb"),
    (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods"),
)
_SIDE_FILES = (".dbf", ".shx", ".prj", ".cpg", ".hdr", ".xml", ".ovr", ".tfw", ".qmd")


@dataclasses.dataclass(frozen=True)
class LabelFiles:
    entries: list[Entry]
    skipped: list[Entry]

    @property
    def are_rasters(self) -> bool:
        return files.is_raster(self.entries[0])


def _labels_among(entries: list[Entry]) -> list[Entry]:
    """A folder's rasters, or else its one kind of points. Subfolders count if it has no others."""
    if [entry.path for entry in entries] == [entry.root for entry in entries]:
        return entries
    for level in ([e for e in entries if e.path.parent == e.root], entries):
        kinds = [[e for e in level if e.path.suffix.lower() in own] for own in _POINT_SUFFIXES]
        if found := next(filter(None, [list(filter(files.is_raster, level)), *kinds]), None):
            return found
    return []


def find(paths: Sequence[str | Path]) -> LabelFiles:
    if not paths:
        raise UserError("--labels is required. Give it rasters or points.")
    found, skipped = [], []
    for path in paths:
        entries = listing.entries(path) if Path(path).expanduser().exists() else []
        if not (labels := _labels_among(entries)):
            raise UserError(f"There are no labels at {path}. Check the path.")
        found += labels
        others = set(entries) - set(labels)
        skipped += [e for e in entries if e in others and e.path.suffix.lower() not in _SIDE_FILES]
    kinds = set(map(files.is_raster, found))
    if len(kinds) > 1:
        raise UserError("--labels mixes rasters and points. Give one kind.")
    if kinds == {True} and len({entry.path.stem.lower() for entry in found}) < len(found):
        raise UserError("Two label files share a name, which is the site's. Rename one.")
    return LabelFiles(found, skipped)
