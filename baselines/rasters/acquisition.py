"""What a sensor saw of one place at one time. STAC calls it an item."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid


@dataclasses.dataclass(frozen=True)
class Date:
    """A date as exact as its source: `text` may be 2021, 2021-07 or 2021-07-09.

    Month 0 is unknown.
    """

    text: str = ""
    month: int = 0

    def differs_from(self, other: "Date") -> bool:
        return not (self.text.startswith(other.text) or other.text.startswith(self.text))


@dataclasses.dataclass(frozen=True)
class Flags:
    """Which values of a quality band rule a pixel out: any of these `bits`, or these `classes`."""

    bits: int = 0
    classes: tuple[int, ...] = ()

    def rule_out(self, values: np.ndarray) -> np.ndarray:
        # A flag that is missing says nothing. Earth Engine leaves QA60 empty for two whole years.
        known = np.isfinite(values) & (values >= 0)
        numbers = np.where(known, values, 0).astype(np.int64)
        return np.asarray(known & ((numbers & self.bits != 0) | np.isin(numbers, self.classes)))


@dataclasses.dataclass(frozen=True)
class Mask:
    layer: Layer
    flags: Flags


@dataclasses.dataclass(frozen=True, eq=False)
class Acquisition:
    """The bands of one product or one file, with the masks that apply to all of them.

    Attributes:
        id: The producer's name for it, or else what its files' names share.
        layers: Its measurements. Each says which sensor took it.
        masks: Its quality bands.
        by_products: Bands that are no predictors, such as previews, each with what it is.
        date: When it was taken.
        cloud_cover: The percentage that its metadata gives, if any.
        level: The processing level, where known.
        vouched: Whether the producer's naming, a time axis or the user says what its bands are.
        variant: Words in its files' names that may mark something derived, such as `std`.
        metadata: The side files that were read.
        inferred_offset: The Sentinel-2 offset that is taken off although no metadata gives it.
    """

    id: str
    layers: tuple[Layer, ...]
    masks: tuple[Mask, ...] = ()
    by_products: tuple[tuple[Layer, str], ...] = ()
    date: Date = Date()
    cloud_cover: float | None = None
    level: str = ""
    vouched: bool = False
    variant: tuple[str, ...] = ()
    metadata: tuple[Path, ...] = ()
    inferred_offset: int = 0

    @property
    def footprint(self) -> Grid:
        return self.every_layer[0].grid

    @property
    def every_layer(self) -> list[Layer]:
        others = [*(mask.layer for mask in self.masks), *(layer for layer, _ in self.by_products)]
        return [*self.layers, *others]

    @property
    def names(self) -> list[str]:
        """The names of its first file and of the folders above, which may tell what it is."""
        return self.every_layer[0].entry.names

    def but(self, **changes: Any) -> "Acquisition":
        return dataclasses.replace(self, **changes)

    def with_layers(self, layers: Sequence[Layer], **changes: Any) -> "Acquisition":
        return self.but(layers=tuple(layers), **changes)

    def masking_by(self, layer: Layer, flags: Flags) -> "Acquisition":
        """Moves `layer` from the measurements to the masks."""
        kept = [other for other in self.layers if other is not layer]
        return self.with_layers(kept, masks=(*self.masks, Mask(layer, flags)))

    def setting_aside(self, layers: Sequence[Layer], what: str) -> "Acquisition":
        """Moves `layers` from the measurements or the masks to the by-products."""
        return self.but(
            layers=tuple(layer for layer in self.layers if layer not in layers),
            masks=tuple(mask for mask in self.masks if mask.layer not in layers),
            by_products=(*self.by_products, *((layer, what) for layer in layers)),
        )
