"""Scores a finished model on new labelled chips, and can calibrate it on them."""

import functools
from pathlib import Path

import numpy as np

from baselines.errors import UserError
from baselines.exports.seen import Seen
from baselines.report.assessment import Assessment
from eurosat.calibration.card import Wishes
from eurosat.chips import prediction
from eurosat.chips.data import Dataset
from eurosat.maps.exported import LandUseExport

FEWEST_CHIPS_TO_RECALIBRATE = 20
_FOLDS = 10


def _recalibrate(
    model: LandUseExport, chips: Dataset, wishes: Wishes, path: Path
) -> dict[str, np.ndarray]:
    """Writes the new export. Returns each known chip's outputs, calibrated without that chip."""
    from eurosat.calibration import serving

    chosen = chips.known("test")
    passes, labels = (
        model.outputs((chips.images[i] for i in chosen), "passes"),
        chips.labels[chosen],
    )
    seen = Seen(model.seen.trained, chips.remembered("test"))
    serving.save(path, model, serving.fit(passes, labels, wishes), wishes, seen)
    card = LandUseExport.open(path).card
    own = np.random.default_rng(0).permutation(len(chosen))
    return serving.cross_validated(passes, labels, own % _FOLDS, card, np.ones(len(own), bool), own)


def assess(
    model: LandUseExport, chips: Dataset, wishes: Wishes, new_export: Path | None = None
) -> Assessment:
    """With `new_export`, writes a recalibrated model there, and scores that by cross-validation."""
    if new_export and (count := len(chips.known("test"))) < FEWEST_CHIPS_TO_RECALIBRATE:
        raise UserError(
            f"Recalibrating needs {FEWEST_CHIPS_TO_RECALIBRATE} new chips of the model's classes, "
            f"and there are {count}. Add chips, or drop --recalibrate."
        )
    from eurosat.reports import evaluation, page

    known = _recalibrate(model, chips, wishes, new_export) if new_export else None
    model = LandUseExport.open(new_export) if new_export else model
    result = evaluation.evaluate(model, chips, [], known)
    order = np.r_[chips.known("test"), chips.unseen("test")]
    outputs = {
        key: np.concatenate([own, result.unseen.get(key, own[:0])])
        for key, own in result.known.items()
    }
    rows = prediction.table([chips.names[index] for index in order], model.classes, outputs)
    rows.insert(1, "label", [chips.titles[index] for index in order])
    rows["correct"] = outputs["probabilities"].argmax(axis=1) == chips.labels[order]
    method = ["Each chip was scored by a calibration fitted on other chips."] if new_export else []
    summary = [page.headline(result.metrics), page.guarantees(model.card), *method]
    subject = "recalibrated, by cross-validation" if new_export else "on new labels"
    report = functools.partial(
        page.write, subject=subject, card=model.card, data=chips, result=result
    )
    return Assessment(
        result.metrics,
        rows.iloc[np.argsort(order)].reset_index(drop=True),
        summary,
        chips.notes,
        report,
    )
