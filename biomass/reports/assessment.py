"""Scores a finished model on new labels, and can calibrate it on them."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from baselines.errors import UserError
from baselines.exports.seen import Seen
from baselines.ground import folder, pairing, regions, sites
from baselines.ground.pairing import Ground, Reading
from baselines.ground.regions import Region
from baselines.ground.sites import Site
from baselines.labels import targets
from baselines.labels.settings import Labels
from baselines.labels.targets import Target
from baselines.rasters import bands
from baselines.rasters.inputs.survey import Imagery
from baselines.report.assessment import Assessment
from biomass.calibration import held_out
from biomass.calibration.held_out import HeldOut
from biomass.inventory.exported import RESOLUTION_TOLERANCE, BiomassExport

if TYPE_CHECKING:
    import pandas as pd

    from biomass.reports.evaluation import Evaluation, Trial

SAMPLES = 250
FEWEST_LABELS_TO_RECALIBRATE = 20
_FOLDS = 3
_STRIPS_A_FOLD = 3
_MOST_ROWS = 100_000


def _as_learnt(model: BiomassExport, labels: Labels) -> Labels:
    """Unless the user says otherwise, labels that state no unit are in the model's."""
    name = labels.target_name or (model.target.name if model.target.name != "target" else "")
    return dataclasses.replace(
        labels, target_name=name, target_unit=labels.target_unit or model.target.unit
    )


def _convert(ground: Ground, wanted: Target) -> None:
    if ground.target.name != wanted.name and not (
        ground.target.tonnes_per_hectare and wanted.tonnes_per_hectare
    ):
        raise UserError(
            f"The labels are {ground.target.name}, but the model maps {wanted.name}. "
            "Give labels of that."
        )
    factor = targets.factor(ground.target.unit, wanted.unit, "The labels' file")
    for site in ground.sites:
        np.multiply(site.label, factor, out=site.label)
    if ground.points is not None:
        ground.points["value"] *= factor


def from_files(model: BiomassExport, imagery: Imagery, labels: Labels) -> Ground:
    card = model.card
    reading = Reading(
        lambda _: card.compositing, card.pixel_metres, card.bands, RESOLUTION_TOLERANCE, card.halo
    )
    return pairing.pair(imagery, _as_learnt(model, labels), reading)


def from_folder(model: BiomassExport, root: Path, imagery: Imagery, labels: Labels) -> Ground:
    """The test sites of a prepared folder."""
    prepared = folder.Folder(root, imagery)
    parts, target = prepared.labelled(["testing"], model.bands, labels)
    known = target if target.unit else model.target
    return Ground(
        parts["testing"],
        model.bands,
        known,
        model.card.compositing,
        prepared.files(),
        prepared.tally,
    )


def _drop_seen(model: BiomassExport, ground: Ground, recalibrating: bool) -> list[Site]:
    """Blanks the labels that made the model. Returns the sites that still have some."""
    seen, before = model.seen, ground.count()
    for piece, hashes in held_out.label_hashes(ground.sites):
        known = np.isin(hashes, seen.unfair(recalibrating))
        if known.any() and not seen.is_complete:
            raise UserError(
                f"Labels of {piece.site.name} made this model, so they cannot test it. "
                "Give only others."
            )
        label = piece.site.label[piece.window.toslices()]
        label[np.isfinite(label)] = np.where(known, np.nan, label[np.isfinite(label)])
    ground.tally.drop("the model was trained or calibrated on it", before - ground.count())
    if not ground.count():
        raise UserError(
            "The model was trained or calibrated on all of these labels. Give new ones."
        )
    return [site for site in ground.sites if sites.count_labels(site)]


def _folds(labelled: Sequence[Site]) -> list[list[Region]]:
    """Strips of ground in turn, so that each fold samples the whole place."""
    count = max(1, round(_FOLDS * _STRIPS_A_FOLD / len(labelled)))
    strips = [each for site in labelled for each in regions.strips(site, count) if each.count()]
    return [fold for index in range(_FOLDS) if (fold := strips[index::_FOLDS])]


def _recalibrate(model: BiomassExport, labelled: Sequence[Site], path: Path) -> "list[Trial]":
    """Writes the new export at `path`.

    Returns each fold with a sampler that was fitted without it.
    """
    from biomass.calibration import serving
    from biomass.calibration.fitting import Calibrator
    from biomass.calibration.raw import RawModel
    from biomass.reports.evaluation import Trial

    raw, folds, everyone = RawModel.of(model), _folds(labelled), list(range(model.card.members))
    calibrator, trials = Calibrator(raw), []
    for fold in folds:
        others = [region for other in folds if other is not fold for region in other]
        sampler = serving.Sampler(raw, calibrator.fit([HeldOut(others, everyone, local=True)]))
        tile = sampler.tile_signature()
        trials += [Trial(region, tile) for region in fold]
    whole = HeldOut([region for fold in folds for region in fold], everyone, local=True)
    seen = Seen(model.seen.trained, held_out.remembered(labelled))
    serving.save(path, raw, calibrator.fit([whole]), seen, model.anchors)
    return trials


def check_can_recalibrate(model: BiomassExport) -> None:
    model.require_raw_signatures("be recalibrated")
    if not model.card.probabilistic:
        raise UserError("This model has no uncertainty to calibrate. Train one with crps.py.")


def _rows(ground: Ground, result: "Evaluation") -> "pd.DataFrame":
    """A row for each point or, if there are few enough, for each labelled pixel."""
    import pandas as pd

    pixels = result.pixels
    if ground.points is None and len(pixels["truth"]) > _MOST_ROWS:
        return pd.DataFrame()
    places = ["pixel_row", "pixel_column"]
    table = pd.DataFrame({name: pixels[name] for name in (*places, "lower", "upper", "novelty")})
    table.insert(2, "mean", pixels["truth"] + pixels["error"])
    if ground.points is not None:
        table = ground.points.rename(columns={"value": "label"}).merge(table, on=places)
    else:
        table.insert(0, "site", np.array([site.name for site in result.sites])[pixels["site"]])
        table.insert(1, "label", pixels["truth"])
        for index, site in enumerate(result.sites):
            own = table[places][pixels["site"] == index] + 0.5
            assert site.grid is not None
            table.loc[own.index, ["x", "y"]] = np.column_stack(
                site.grid.coordinates(*own.to_numpy().T)
            )
        table = table[["site", "x", "y", *table.columns[1:-2]]]
    table["covered"] = table["label"].between(table["lower"], table["upper"])
    return table.drop(columns=places if result.curves else [*places, "lower", "upper", "covered"])


def assess(
    model: BiomassExport, ground: Ground, count: int, new_export: Path | None = None
) -> Assessment:
    """With `new_export`, writes a recalibrated model there, and scores that by cross-validation."""
    _convert(ground, model.target)
    folder.check_units(model.bands, model.card.pixel_metres, ground.sites)
    labelled = _drop_seen(model, ground, recalibrating=new_export is not None)
    if (
        new_export
        and (found := sum(map(sites.count_labels, labelled))) < FEWEST_LABELS_TO_RECALIBRATE
    ):
        raise UserError(
            f"Recalibrating needs {FEWEST_LABELS_TO_RECALIBRATE} labelled pixels, and there are "
            f"{found}. Add labels, or drop --recalibrate."
        )
    from biomass.reports import evaluation, page

    trials = (
        _recalibrate(model, labelled, new_export)
        if new_export
        else evaluation.trials(model, labelled)
    )
    result = evaluation.evaluate(model, trials, count)
    method = (
        ["Each label was scored by a calibration fitted on other ground."] if new_export else []
    )
    warning = bands.shift_warning(model.bands, sites.sample_pixels(labelled)[0])
    summary = list(filter(None, [warning, page.headline(model, result.metrics), *method]))
    subject = "recalibrated, by cross-validation" if new_export else "on new labels"
    report = functools.partial(page.write, subject=subject, model=model, result=result)
    notes = [*ground.files, *ground.tally.lines()]
    return Assessment(result.metrics, _rows(ground, result), summary, notes, report)
