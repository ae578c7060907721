"""An exported land-use model, as calibration, evaluation and mapping use it."""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import ClassVar

import numpy as np

from baselines.errors import UserError
from baselines.exports.loading import Export
from eurosat.calibration.card import Calibration, LandUseCard

BATCH = 64


@dataclasses.dataclass(frozen=True)
class LandUseExport(Export[LandUseCard]):
    card_type: ClassVar = LandUseCard

    @property
    def classes(self) -> list[str]:
        return self.card.classes

    @property
    def calibration(self) -> Calibration:
        assert self.card.calibration, "A raw export serves only its passes."
        return self.card.calibration

    def require_chips(self, remedy: str) -> None:
        if self.card.pixels:
            raise UserError(f"{self.path} classifies pixels, not chips. {remedy}")

    def outputs(
        self, chips: Iterable[np.ndarray], signature: str = "serving_default"
    ) -> dict[str, np.ndarray]:
        """A signature's outputs for one or more `[64, 64, bands]` chips, read lazily.

        The chips must be in the model's bands and units already: nothing is checked here.
        """
        function, chips, results = self.signature(signature), iter(chips), []
        while batch := list(itertools.islice(chips, BATCH)):
            results.append(function(image=np.array(batch, np.float32)))
        axis = 1 if signature == "passes" else 0
        return {key: np.concatenate([each[key] for each in results], axis) for key in results[0]}
