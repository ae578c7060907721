"""The land-use model's card."""

import dataclasses
from typing import ClassVar

from baselines.exports.card import Card
from baselines.rasters.compositing import Compositing
from baselines.uncertainty.temperature import Softening


@dataclasses.dataclass(frozen=True)
class Calibration:
    """All that is fitted on held-out chips of the known classes.

    Attributes:
        scaling: Turns logits into probabilities.
        ood_threshold: Chips with a higher served score are flagged.
        false_alarm_rate: The share of known chips that this may flag, as their count allows.
        set_threshold: The least raw probability of a class in a prediction set.
        set_coverage: The share of sets that hold the true class, likewise.
    """

    scaling: Softening
    ood_threshold: float
    false_alarm_rate: float
    set_threshold: float
    set_coverage: float


@dataclasses.dataclass(frozen=True)
class Wishes:
    """What the user asks of a calibration. A `mean_field_factor` fixes the probabilities."""

    false_alarm_rate: float = 0.05
    set_coverage: float = 0.99
    mean_field_factor: float | None = None


@dataclasses.dataclass(frozen=True)
class Pixelwise:
    """A pixel model's `codes` for its classes, and how far around a pixel it looks."""

    codes: list[int]
    halo: int
    compositing: Compositing


@dataclasses.dataclass(frozen=True, kw_only=True)
class LandUseCard(Card):
    """Besides what every card has:

    Attributes:
        classes: The known classes, in the order of their codes.
        chip_pixels: A training chip's side in its file, or 1 for a pixel model.
        chip_metres: Its side on the ground, if known.
        calibration: None for a raw export.
        wishes: What that calibration was asked for.
        has_gaussian_process: Whether the networks end in one.
        pixels: None for a chip model.
    """

    task: ClassVar[str] = "eurosat"
    classes: list[str]
    chip_pixels: int
    chip_metres: float | None
    calibration: Calibration | None = None
    wishes: Wishes = Wishes()
    has_gaussian_process: bool = True
    pixels: Pixelwise | None = None

    @property
    def codes(self) -> list[int]:
        """Those of the classes in a map."""
        return self.pixels.codes if self.pixels else list(range(1, len(self.classes) + 1))
