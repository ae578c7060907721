"""Scores a finished pixel model on new labels, and can calibrate it on them."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from baselines.errors import UserError
from baselines.exports.seen import Seen
from baselines.ground import cover, folder
from baselines.ground.pairing import Reading
from baselines.ground.sites import Site
from baselines.labels import legend
from baselines.labels.legend import Legend
from baselines.labels.settings import ClassLabels
from baselines.rasters.inputs.survey import Imagery
from baselines.report.assessment import Assessment
from eurosat.calibration.card import LandUseCard, Wishes
from eurosat.chips import prediction
from eurosat.cover import examples
from eurosat.maps.exported import LandUseExport

if TYPE_CHECKING:
    import pandas as pd

    from eurosat.cover.evaluation import PixelEvaluation

FEWEST_UNITS_TO_RECALIBRATE = 20
_FOLDS = 10
_MOST_ROWS = 10_000


@dataclasses.dataclass(frozen=True)
class Labelled:
    sites: list[Site]
    legend: Legend
    notes: list[str]


def on_scene(card: LandUseCard, imagery: Imagery, labels: ClassLabels) -> Labelled:
    assert card.pixels
    compositing = card.pixels.compositing
    reading = Reading(lambda _: compositing, card.chip_metres, card.bands, context=card.pixels.halo)
    ground = cover.pair(imagery, labels, reading)
    return Labelled(ground.sites, ground.legend, [*ground.files, *ground.tally.lines()])


def in_folder(card: LandUseCard, root: Path, imagery: Imagery, labels: ClassLabels) -> Labelled:
    prepared = folder.Folder(root, imagery, script="eurosat/prepare.py")
    parts, classes = prepared.classified(["testing"], card.bands, labels)
    return Labelled(parts["testing"], classes, [*prepared.files(), *prepared.tally.lines()])


def _in_the_models_codes(card: LandUseCard, classes: Legend) -> tuple[np.ndarray, Legend]:
    """The model's code, or a new one, for each of the labels' codes, and the legend of both."""
    own = dict(zip(card.codes, card.classes, strict=True))
    table, both = np.zeros(legend.CODES.stop, int), dict(own)
    for code, name in classes.items():
        table[code] = legend.code_of(name, own) or min(set(legend.CODES) - both.keys())
        both.setdefault(int(table[code]), name)
    return table, both


def _rows(
    card: LandUseCard, sites: Sequence[Site], names: Legend, result: "PixelEvaluation"
) -> "pd.DataFrame":
    found = result.examples
    rows = prediction.table([sites[i].name for i in found.sites], card.classes, result.outputs)
    places = np.zeros((len(found), 2))
    for index, site in enumerate(sites):
        assert site.grid
        own = found.sites == index
        places[own] = np.column_stack(site.grid.coordinates(*(found.places[own] + 0.5).T))
    rows.insert(1, "label", [names[code] for code in found.codes])
    rows = rows.assign(correct=rows["label"] == rows["class"], x=places[:, 0], y=places[:, 1])
    return rows if found.pixels.sum() <= _MOST_ROWS else rows[:0]


def assess(
    model: LandUseExport, given: Labelled, wishes: Wishes, new_export: Path | None = None
) -> Assessment:
    """With `new_export`, writes a recalibrated model there, and scores that by cross-validation."""
    card, sites = model.card, given.sites
    folder.check_units(card.bands, card.chip_metres, sites)
    table, names = _in_the_models_codes(card, given.legend)
    drawn = examples.draw(sites)
    drawn = dataclasses.replace(drawn, codes=table[drawn.codes])
    old = np.isin(drawn.hashes(sites), model.seen.unfair(bool(new_export)))
    if old.all():
        raise UserError("All of these labels made the model, so they cannot test it. Give others.")
    notes = [f"  {drawn.pixels[old].sum():,.0f} pixels dropped: they made the model"] * bool(
        old.any()
    )
    drawn = drawn[~old]
    labels = drawn.labels(card.codes)
    chosen = (labels >= 0) & drawn.even
    if new_export and drawn[chosen].unit_count < FEWEST_UNITS_TO_RECALIBRATE:
        raise UserError(
            f"Recalibrating needs {FEWEST_UNITS_TO_RECALIBRATE} new polygons or distant points of "
            f"the model's classes, and there are {drawn[chosen].unit_count}. Add labels, or drop "
            "--recalibrate."
        )
    from eurosat.calibration import serving as calibrating
    from eurosat.cover import evaluation, serving
    from eurosat.reports import pixel_page

    if new_export:
        passes = model.signature("passes")(features=evaluation.features_of(model, sites, drawn))
        own = calibrating.rows_of(passes, chosen)
        calibration = calibrating.fit(own, labels[chosen], wishes, drawn.units[chosen])
        seen = Seen(model.seen.trained, drawn.hashes(sites))
        serving.save(new_export, model, calibration, wishes, seen)
        card = LandUseExport.open(new_export).card
        result = evaluation.cross_validated(
            card, passes, drawn, drawn.folds(_FOLDS, 0), labels >= 0
        )
    else:
        result = evaluation.on_sites(model, sites, drawn)
    if all(map(legend.is_code, given.legend.values())) and not set(given.legend.values()) & set(
        card.classes
    ):
        said = result.known["probabilities"].argmax(axis=1)
        legend.refuse_mixed_codes(said, labels[chosen], "the labels (see --class_names)")
    subject = "recalibrated" if new_export else "on new labels"
    return Assessment(
        result.metrics,
        _rows(card, sites, names, result),
        pixel_page.summary(card, result),
        [*given.notes, *notes],
        functools.partial(pixel_page.write, subject=subject, card=card, names=names, result=result),
    )
