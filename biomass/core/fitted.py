"""What any method hands over once it has learnt, and the two exports that are made of that."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from baselines.exports import saving
from baselines.exports.seen import Seen
from baselines.ground import scattered, sites
from baselines.ground.folder import Dataset
from baselines.ground.regions import Region
from biomass.calibration import raw, serving, sparse
from biomass.calibration.card import BiomassCard
from biomass.calibration.fitting import Calibrator
from biomass.calibration.forecast import Forecast
from biomass.calibration.held_out import HeldOut
from biomass.calibration.novelty import Novelty
from biomass.calibration.raw import RawModel
from biomass.calibration.sparse import Checks
from biomass.core.scaling import Scaling
from biomass.kriging.moments import LEVELS


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A method's result.

    Attributes:
        forecast: Takes the arguments of `RawModel.forecast`, by name.
        scaling: Of the bands, for novelty.
        about: The card's fields that depend on the method.
        held_out: The ground to calibrate on.
        checks: From a method that cross-validates each label by itself.
    """

    forecast: Callable[..., Forecast]
    scaling: Scaling
    about: dict[str, Any]
    held_out: list[HeldOut]
    checks: Checks | None = None

    def card(self, method: str, data: Dataset) -> BiomassCard:
        labels = sites.sample_pixels(data.training)[1] / self.about["target_scale"]
        return BiomassCard(
            bands=data.bands,
            method=method,
            target=data.target,
            compositing=data.compositing,
            pixel_metres=data.training[0].pixel_metres,
            label_quantiles=np.quantile(labels, LEVELS).tolist(),
            **self.about,
        )

    def save_raw(self, path: Path, training: list[Region], card: BiomassCard, seen: Seen) -> None:
        novelty = Novelty.fit(self.scaling.inputs, training, self.held_out)
        signatures = raw.signatures(
            len(card.bands),
            lambda **inputs: self.forecast(**inputs).parts(),
            lambda image, margin: {"novelty": novelty(image, margin)},
        )
        saving.save(path, signatures, card, seen)

    def _checks(self, model: RawModel, unsplit: bool) -> Checks | None:
        """Of every label that taught, if they are few and all were held out in turn."""
        if self.checks or len(self.held_out) == 1:
            return self.checks
        ground = [region for fold in self.held_out for region in fold.regions]
        few = sum(map(Region.count, ground)) <= scattered.MOST_LABELS
        wanted = unsplit or (few and scattered.are_scattered(ground))
        return Checks.of(model, self.held_out) if wanted else None

    def save_served(self, path: Path, model: RawModel, calibrate: bool, unsplit: bool) -> None:
        checks, calibration = self._checks(model, unsplit), None
        if calibrate and model.card.probabilistic:
            calibration = (
                sparse.fit(model, checks) if checks else Calibrator(model).fit(self.held_out)
            )
        plots = sparse.anchors(model, calibration, checks) if checks else None
        serving.save(path, model, calibration, model.export.seen, plots)
