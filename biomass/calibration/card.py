"""The biomass model's card."""

import dataclasses
from typing import ClassVar

from baselines.exports.card import Card
from baselines.labels.targets import Target
from baselines.rasters.compositing import Compositing


@dataclasses.dataclass(frozen=True)
class Calibration:
    """What turns a raw forecast into the served one.

    Attributes:
        scores: The calibrated quantile at `SCORES[k]` is the raw one at `scores[k]`.
        added_shares: The share of variance that moves onto each noise field.
        checked_side: The largest square, in pixels a side, of which enough were held out.
        regional: The standard deviation of a further error, which a whole region shares, as a
            share of each pixel's `regional.exposure`.
    """

    scores: list[float]
    added_shares: list[float]
    checked_side: int
    regional: float = 0.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class BiomassCard(Card):
    """Besides what every card has:

    Attributes:
        target: What the model maps.
        compositing: How it combines several dates.
        pixel_metres: The size of its pixels, if its imagery had a CRS.
        halo: How many pixels around a pixel it looks at.
        members: How many networks it mixes.
        probabilistic: Whether it has any uncertainty.
        own_samples: Whether its generator makes samples that `moments` can only approximate.
        calibration: None for a raw export.
        target_scale: The unit of the `forecast` signature, in the target's unit.
        label_quantiles: Of the training labels, in that unit. Novel ground widens towards them.
    """

    task: ClassVar[str] = "biomass"
    target: Target
    compositing: Compositing
    pixel_metres: float | None
    halo: int
    members: int
    probabilistic: bool
    own_samples: bool = False
    calibration: Calibration | None = None
    target_scale: float = 1.0
    label_quantiles: list[float] = dataclasses.field(default_factory=list)
