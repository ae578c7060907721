"""Scores a pixel model. Every interval takes a polygon or a block as one draw."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from baselines.errors import UserError
from baselines.ground.sites import Site
from eurosat.calibration import serving
from eurosat.calibration.card import LandUseCard
from eurosat.cover.examples import Examples
from eurosat.maps.exported import LandUseExport
from eurosat.reports import evaluation
from eurosat.reports.evaluation import Evaluation, Outputs


@dataclasses.dataclass(frozen=True)
class PixelEvaluation(Evaluation):
    """`known` and `unseen` are of an even sample of the `examples`, and `outputs` of them all.

    `labels` index the model's classes, with -1 for others.
    """

    examples: Examples
    labels: np.ndarray
    outputs: Outputs
    is_cross_validated: bool


def _scored(
    card: LandUseCard, outputs: Outputs, examples: Examples, is_cross_validated: bool
) -> PixelEvaluation:
    labels = examples.labels(card.codes)
    rows = [(labels >= 0) & examples.even, (labels < 0) & examples.even]
    if not rows[0].any():
        raise UserError(
            f"No test label is of the model's classes ({', '.join(card.classes)}). Check "
            "--label_column, or name the labels' codes with --class_names."
        )
    known, unseen = ({k: v[own] for k, v in outputs.items() if own.any()} for own in rows)
    units = examples.units[rows[0]], examples.units[rows[1]]
    metrics = evaluation.measure(known, labels[rows[0]], unseen, units)
    metrics["test/units"] = len(np.unique(units[0]))
    return PixelEvaluation(metrics, known, unseen, examples, labels, outputs, is_cross_validated)


def features_of(model: LandUseExport, sites: Sequence[Site], examples: Examples) -> np.ndarray:
    assert model.card.pixels
    describe = model.signature("surroundings")
    return examples.gather(sites, lambda x: describe(image=x)["features"], model.card.pixels.halo)


def on_sites(model: LandUseExport, sites: Sequence[Site], examples: Examples) -> PixelEvaluation:
    outputs = model.signature("scores")(features=features_of(model, sites, examples))
    return _scored(model.card, outputs, examples, is_cross_validated=False)


def cross_validated(
    card: LandUseCard, passes: Outputs, examples: Examples, folds: np.ndarray, checked: np.ndarray
) -> PixelEvaluation:
    """Scores each fold by a calibration on the others. Only `checked` known examples count."""
    labels = examples.labels(card.codes)
    outputs = serving.cross_validated(
        passes, labels, folds, card, checked & examples.even, examples.units
    )
    kept = checked | (labels < 0)
    return _scored(card, {k: v[kept] for k, v in outputs.items()}, examples[kept], True)
