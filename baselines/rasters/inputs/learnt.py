"""Reads what a model's bands imply where they do not state it: their meaning and their unit."""

import dataclasses
from collections.abc import Mapping, Sequence

from baselines.rasters.bands import EIGHT_BIT, Band
from baselines.rasters.files import Layer
from baselines.rasters.inputs.series import View
from baselines.rasters.products import landsat, sentinel2
from baselines.rasters.products.common import HIGHEST_FRACTION, REFLECTANCE_SCALES, canonical
from baselines.rasters.products.sentinel2_offset import LEAST_WITH_OFFSET

_HIGHEST_SCALED_REFLECTANCE = 12_000
_RED_EDGE = 1.5  # Over vegetation, near-infrared is at least this many times the visible bands.


def _landsat_numbering(bands: Sequence[Band]) -> Mapping[str, str]:
    """`SR_B4` is red on Landsat 8 and near-infrared on 7, which its values tell apart."""
    medians = {band.name.upper(): band.median for band in bands}
    visible = [medians[name] for name in ("SR_B1", "SR_B2", "SR_B3") if name in medians]
    if table := landsat.numbering(medians):
        return table
    if medians.get("SR_B4", 0) <= 0:
        return {}
    if medians.get("SR_B5", 0) > _RED_EDGE * medians["SR_B4"]:
        return landsat.OLI
    return landsat.TM if visible and medians["SR_B4"] > _RED_EDGE * max(visible) else {}


def with_meanings(bands: Sequence[Band]) -> list[Band]:
    """`bands`, with a sensor and a common name wherever their names and ranges leave no doubt."""
    numbering = _landsat_numbering(bands)
    telling = {band.source for band in bands if canonical(band.name) in sentinel2.OWN_BANDS}

    def explained(band: Band) -> Band:
        name = canonical(band.name)
        if band.common_name:
            return band
        if name.startswith("SR_") and (meaning := numbering.get(canonical(name[3:]))):
            return dataclasses.replace(band, sensor=landsat.SENSOR, common_name=meaning)
        if band.source in {sentinel2.SENSOR, *telling} and name in sentinel2.COMMON_NAMES:
            meaning = sentinel2.COMMON_NAMES[name]
            return dataclasses.replace(band, sensor=sentinel2.SENSOR, common_name=meaning)
        return band

    return [explained(band) for band in bands]


def _learnt_with_offset(source: Sequence[Band]) -> bool:
    """Whether Sentinel-2's offset was still in the training data, where nothing was then dark."""
    numbered = [band for band in source if canonical(band.name) in sentinel2.BANDS]
    stated = any(band.sensor for band in numbered)
    return not stated and min((band.low for band in numbered), default=0) >= LEAST_WITH_OFFSET


def as_learnt(view: View, band: Band, bands: Sequence[Band]) -> Layer:
    """The view's layer, decoded as the model's `band` was."""
    layer, source = view.layer, [other for other in bands if other.source == band.source]
    if view.acquisition.inferred_offset and layer.offset < 0 and _learnt_with_offset(source):
        layer = layer.but(offset=0.0)
    if layer.unit not in REFLECTANCE_SCALES:
        return layer
    highest = max(other.high for other in source)
    if band.unit in REFLECTANCE_SCALES:
        scale = REFLECTANCE_SCALES[band.unit]
    elif band.unit == EIGHT_BIT:
        scale = 1e4
    elif band.unit or not highest:
        return layer
    elif highest > _HIGHEST_SCALED_REFLECTANCE and min(other.low for other in source) > 0:
        return layer.but(unit="", scale=1.0, offset=0.0)  # It learnt the stored numbers.
    else:
        scale = 1.0 if highest <= HIGHEST_FRACTION else 1e4
    unit = next(name for name, value in REFLECTANCE_SCALES.items() if value == scale)
    return layer.times(scale / REFLECTANCE_SCALES[layer.unit], unit)
