"""Loads a prepared folder whose labels are classes."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from baselines.errors import UserError
from baselines.ground import cover, folder, sites
from baselines.ground.blocks import PARTS
from baselines.ground.sites import Site
from baselines.labels import legend
from baselines.labels.legend import Legend
from baselines.labels.settings import ClassLabels
from baselines.rasters.bands import Band, with_ranges
from baselines.rasters.compositing import Compositing
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.products import sentinel2
from baselines.training import run_folder


@dataclasses.dataclass(frozen=True)
class CoverData:
    """Labelled ground.

    Attributes:
        teaching: The training and validation sites, which are cross-validated together.
        testing: May be empty.
        bands: With their ranges.
        legend: Every class of the labels.
        known: Those that the model learns.
        compositing: How dates were combined.
        notes: How the files were read.
    """

    teaching: list[Site]
    testing: list[Site]
    bands: list[Band]
    legend: Legend
    known: Legend
    compositing: Compositing
    notes: list[str]

    def fingerprint(self) -> str:
        arrays = (
            a for s in (*self.teaching, *self.testing) for a in (s.image, s.label, s.polygons)
        )
        return run_folder.fingerprint(array for array in arrays if array is not None)


def _shows_the_air(band: Band) -> bool:
    """Sentinel-2's 60 m bands change with each day's haze, which would make other dates unknown."""
    return band.sensor == sentinel2.SENSOR and band.common_name in ("coastal", "nir09", "cirrus")


def _held_out(ood_classes: Sequence[str], classes: Legend) -> set[int | None]:
    codes = {name: legend.code_of(legend.tidy(name), classes) for name in ood_classes}
    if strays := [name for name, code in codes.items() if code is None]:
        raise UserError(
            f"--ood_classes names {strays[0]}, but the classes are {', '.join(classes.values())}."
        )
    return set(codes.values())


def load(
    root: Path, imagery: Imagery, labels: ClassLabels, ood_classes: Sequence[str] = ()
) -> CoverData:
    prepared = folder.Folder(root, imagery, script="eurosat/prepare.py")
    every = prepared.bands()
    pairs = zip(every, prepared.as_originals(every), strict=True)
    bands = [band for band, original in pairs if not _shows_the_air(original)] or every
    parts, classes = prepared.classified([p for p in PARTS if prepared.has(p)], bands, labels)
    teaching, testing = parts["training"] + parts.get("validation", []), parts.get("testing", [])
    taught = cover.count_pixels(teaching).keys() - _held_out(ood_classes, classes)
    if len(taught) < 2:
        raise UserError(
            "Training needs two classes. Add labels"
            + ", or hold fewer out" * bool(ood_classes)
            + "."
        )
    bands = with_ranges(prepared.as_originals(bands), sites.sample_pixels(teaching)[0])
    folder.check_units(bands, teaching[0].pixel_metres, teaching + testing)
    known = {code: name for code, name in classes.items() if code in taught}
    notes = [*prepared.files(), *prepared.tally.lines()]
    if len(bands) < len(every):
        notes.append("Sentinel-2's B01, B09 and B10 show the atmosphere, and are left out.")
    return CoverData(teaching, testing, bands, classes, known, prepared.compositing, notes)
