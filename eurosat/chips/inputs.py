"""Turns a chip or a window of a scene into a model's input. Training and prediction share it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.ndimage
from PIL import Image

from baselines.errors import UserError
from baselines.rasters import bands as band_ranges
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.bands import EIGHT_BIT, Band
from baselines.rasters.files import Layer
from baselines.rasters.inputs import matching
from baselines.rasters.products.common import SCALED_REFLECTANCE
from eurosat.chips.files import CHIP_SIZE, Chip

# EuroSAT's JPEGs show this reflectance x 10,000, and all above it, as 255.
_WHITE = 2750.0


def is_eight_bit(layers: Sequence[Layer]) -> bool:
    return all(layer.data_type == "uint8" and layer.scale == 1 for layer in layers)


def needs_conversion(bands: Sequence[Band], layers: Sequence[Layer]) -> bool:
    """Whether reflectance is being given to a model of 8-bit pictures."""
    return bands[0].unit == EIGHT_BIT and not is_eight_bit(layers)


def as_picture(reflectance: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(reflectance * np.float32(255 / _WHITE), 0, 255))


def check_ranges(bands: Sequence[Band], layers: Sequence[Layer], pixels: np.ndarray) -> str:
    """Refuses `pixels` in other units than the model's. Returns a warning of a shift, or ''."""
    if bands[0].unit != EIGHT_BIT and is_eight_bit(layers) and max(b.high for b in bands) > 255:
        raise UserError(
            f"Band {bands[0].name} is 8-bit (0 to 255), but the model learnt {bands[0].low:.4g} to "
            f"{bands[0].high:.4g}. Give it imagery in the units it was trained on."
        )
    if not needs_conversion(bands, layers):
        return band_ranges.compare(bands, pixels)
    gain = _WHITE / 255
    reflectance = [
        dataclasses.replace(
            b,
            unit=SCALED_REFLECTANCE,
            low=b.low * gain,
            median=b.median * gain,
            high=b.high * gain,
        )
        for b in bands
    ]
    return band_ranges.compare(reflectance, pixels)


def refuse_picture_as_reflectance(converted: np.ndarray) -> None:
    """Values that never pass 255 could be a picture saved in a wider type, or very dark ground."""
    if (highest := converted.max() * _WHITE / 255) <= 255.01:
        raise UserError(
            f"The input's values end at {highest:.4g}, but it is not 8-bit, so it is read as "
            f"{SCALED_REFLECTANCE}, in which white is {_WHITE:g}. Save pictures as uint8."
        )


def fill_gaps(image: np.ndarray) -> np.ndarray:
    """Gives each pixel without data the value of the nearest one with data."""
    missing = ~np.isfinite(image).all(axis=-1)
    if not missing.any():
        return image
    nearest = scipy.ndimage.distance_transform_edt(
        missing, return_distances=False, return_indices=True
    )
    return np.asarray(image[tuple(nearest)])


def resize(image: np.ndarray) -> np.ndarray:
    if image.shape[:2] == (CHIP_SIZE, CHIP_SIZE):
        return image
    planes = (Image.fromarray(plane) for plane in np.moveaxis(image, -1, 0).astype(np.float32))
    size = (CHIP_SIZE, CHIP_SIZE)
    return np.stack(
        [np.asarray(plane.resize(size, Image.Resampling.BILINEAR)) for plane in planes], axis=-1
    )


def select(chip: Chip, bands: Sequence[Band]) -> Chip:
    """The model's bands of `chip` in the model's order, whole and 64 pixels a side."""
    name, layers, pixels = chip.layers[0].path, chip.layers, chip.pixels
    if [layer.name for layer in layers] != [band.name for band in bands]:
        try:
            (matched,) = matching.match([Acquisition("", tuple(layers))], bands)
        except UserError as error:
            raise UserError(f"{name}: {error}") from error
        indexes = [layer.index for layer in layers]
        order = [indexes.index(layer.index) for layer in matched.layers]
        layers, pixels = [layers[place] for place in order], pixels[..., order]
    if pixels.dtype != np.uint8:
        if not np.isfinite(pixels).all(axis=-1).any():
            raise UserError(f"{name} holds only nodata. Remove it.")
        pixels = fill_gaps(pixels)
    return Chip(resize(pixels), layers)
