"""Classifies chips, from files or from arrays."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from baselines.errors import UserError
from baselines.rasters.bands import EIGHT_BIT, Band, shift_warning
from eurosat.calibration.card import LandUseCard
from eurosat.chips import files, inputs
from eurosat.chips.files import Chip

if TYPE_CHECKING:
    import pandas as pd

_CHIPS_CHECKED = 200
MOST_SCALE_RATIO = 2  # Between a chip's side on the ground and the training chips'.


@dataclasses.dataclass(frozen=True)
class Chips:
    """Chips that are decoded when they are needed, with `notes` on files that are none."""

    names: list[str]
    decoders: list[Callable[[], Chip]]
    notes: list[str] = dataclasses.field(default_factory=list)

    def inputs(self, bands: Sequence[Band]) -> Iterator[np.ndarray]:
        return (as_input(decode(), bands) for decode in self.decoders)


@contextlib.contextmanager
def opened(given: Any, band_names: Sequence[str]) -> Iterator[Chips]:
    """The chips in a folder or zip, or in arrays of `[H, W, bands]`."""
    if isinstance(given, str | Path):
        with files.listing(Path(given).expanduser()) as listed:
            decoders = [functools.partial(files.decode, file, band_names) for file in listed.chips]
            yield Chips([file.name for file in listed.chips], [*decoders], listed.notes)
        return
    if not len(given) or np.ndim(given[0]) != 3:
        raise UserError(
            "Give chips as a folder or zip, or as an array of [chips, height, width, bands]."
        )
    names = [str(index) for index in range(len(given))]
    pairs = zip(names, given, strict=True)
    yield Chips(
        names,
        [functools.partial(files.of_array, f"Chip {n}", each, band_names) for n, each in pairs],
    )


def as_input(chip: Chip, bands: Sequence[Band]) -> np.ndarray:
    """A chip as the input of a model with `bands`."""
    chip = inputs.select(chip, bands)
    if chip.layers[0].data_type != "uint8" or bands[0].unit != EIGHT_BIT:
        try:
            inputs.check_ranges(bands, chip.layers, chip.pixels[::8, ::8].reshape(-1, len(bands)))
        except UserError as error:
            raise UserError(f"{chip.layers[0].path}: {error}") from error
    converting = inputs.needs_conversion(bands, chip.layers)
    return inputs.as_picture(chip.pixels) if converting else chip.pixels


def check(card: LandUseCard, chips: Chips) -> str:
    """Refuses chips of another scale or in other units. Returns a warning of a shift, or ''."""
    first = chips.decoders[0]()
    side, learnt = first.layers[0].grid.side_metres(), card.chip_metres
    if side and learnt and not 1 / MOST_SCALE_RATIO <= side / learnt <= MOST_SCALE_RATIO:
        raise UserError(
            f"{chips.names[0]} spans {side:,.0f} m, but the model learnt from chips of "
            f"{learnt:,.0f} m. Cut chips of that size, or give --input one raster, to map it."
        )
    some = chips.decoders[:: len(chips.names) // _CHIPS_CHECKED + 1]
    pixels = np.reshape([as_input(decode(), card.bands) for decode in some], (-1, len(card.bands)))[
        ::7
    ]
    if inputs.needs_conversion(card.bands, first.layers):
        inputs.refuse_picture_as_reflectance(pixels)
    return shift_warning(card.bands, pixels)


def table(
    names: Sequence[str], classes: Sequence[str], outputs: dict[str, np.ndarray]
) -> "pd.DataFrame":
    """The columns of `predictions.csv`."""
    import pandas as pd

    titles = np.array(classes)
    return pd.DataFrame(
        {
            "file": names,
            "class": titles[outputs["probabilities"].argmax(axis=1)],
            "confidence": outputs["confidence"],
            "ood_score": outputs["ood_score"],
            "is_ood": outputs["is_ood"],
            "prediction_set": ["|".join(titles[members]) for members in outputs["prediction_set"]],
        }
    )
