"""An exported land-use model, as evaluation and mapping use it."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from baselines import export
from baselines.rasters import bands
from baselines.rasters.bands import Band

BATCH = 64


@dataclasses.dataclass(frozen=True)
class LandUseModel:
    path: Path
    card: dict[str, Any]

    @classmethod
    def open(cls, model_dir: str | Path) -> "LandUseModel":
        path = export.locate(model_dir)
        return cls(path, export.read_card(path, "eurosat"))

    @property
    def bands(self) -> list[Band]:
        return bands.from_card(self.card)

    @property
    def classes(self) -> list[str]:
        return list(self.card["classes"])

    def predict(
        self, chips: Iterable[np.ndarray], signature: str = "serving_default"
    ) -> dict[str, np.ndarray]:
        """The signature's outputs for one or more `[64, 64, bands]` chips, read lazily."""
        function = export.signature(self.path, signature)
        results, waiting = [], []
        for chip in chips:
            waiting.append(chip)
            if len(waiting) == BATCH:
                results.append(function(image=np.array(waiting, np.float32)))
                waiting.clear()
        if waiting:
            results.append(function(image=np.array(waiting, np.float32)))
        return {key: np.concatenate([result[key] for result in results]) for key in results[0]}
