"""Classifies a folder of chips."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from baselines import outputs
from baselines.errors import UserError
from baselines.rasters.bands import EIGHT_BIT, Band, shift_warning
from eurosat.core import chip_files, inputs
from eurosat.core.chip_files import ChipFile
from eurosat.core.model import LandUseModel

_CHIPS_CHECKED = 200


def read(file: ChipFile, bands: Sequence[Band], band_names: Sequence[str]) -> np.ndarray:
    """A chip as the input of a model with `bands`."""
    chip = inputs.select(chip_files.decode(file, band_names), bands)
    if chip.layers[0].dtype != "uint8" or bands[0].unit != EIGHT_BIT:
        try:
            inputs.check_ranges(bands, chip.layers, chip.pixels[::8, ::8].reshape(-1, len(bands)))
        except UserError as error:
            raise UserError(f"{file.name}: {error}") from error
    return (
        inputs.as_picture(chip.pixels)
        if inputs.needs_conversion(bands, chip.layers)
        else chip.pixels
    )


def _check(model: LandUseModel, files: Sequence[ChipFile], band_names: Sequence[str]) -> str:
    """Refuses chips of another scale or in other units. Returns a warning of a shift, or ''."""
    bands, first = model.bands, chip_files.decode(files[0], band_names)
    grid, learnt = first.layers[0].grid, model.card["chip_metres"]
    side = (grid.pixel_metres() or 0) * np.sqrt(grid.height * grid.width)
    if side and learnt and not 0.5 <= side / learnt <= 2:
        raise UserError(
            f"{files[0].name} spans {side:,.0f} m, but the model learnt from chips of "
            f"{learnt:,.0f} m. Cut chips of that size, or give --input one raster, to map it."
        )
    some = [read(file, bands, band_names) for file in files[:: len(files) // _CHIPS_CHECKED + 1]]
    pixels = np.reshape(some, (-1, len(bands)))[::7]
    if inputs.needs_conversion(bands, first.layers):
        inputs.refuse_picture_as_reflectance(pixels)
    return shift_warning(bands, pixels)


def classify(model: LandUseModel, source: Path, band_names: Sequence[str], work: Path) -> list[str]:
    """Writes `predictions.csv` in `work`, and returns the summary's lines."""
    import pandas as pd

    bands = model.bands
    with chip_files.listing(source) as files:
        warning = _check(model, files, band_names)
        result = model.predict(read(file, bands, band_names) for file in files)
    classes = np.array(model.classes)
    table = pd.DataFrame(
        {
            "file": [file.name for file in files],
            "class": classes[result["probabilities"].argmax(axis=1)],
            "confidence": result["confidence"],
            "ood_score": result["ood_score"],
            "is_ood": result["is_ood"],
            "prediction_set": ["|".join(classes[members]) for members in result["prediction_set"]],
        }
    )
    outputs.write_csv(work / "predictions.csv", table)
    flagged = result["is_ood"]
    return [
        warning,
        f"{len(files):,} chips, of which {flagged.sum():,} ({flagged.mean():.1%}) are unknown.",
    ]
