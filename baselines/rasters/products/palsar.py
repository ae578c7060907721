"""JAXA's yearly PALSAR and PALSAR-2 mosaics: the older ENVI files, and the newer GeoTIFFs."""

import re
from collections.abc import Sequence

from baselines.rasters.acquisition import Acquisition, Date, Flags
from baselines.rasters.files import Layer
from baselines.rasters.products.common import POLARISATIONS, Product

SENSOR = "palsar"
_IDENTIFIER = re.compile(r"^[NS]\d\d[EW]\d{3}_(?:20)?(\d\d)(?![a-z0-9])", re.I)
_PART = re.compile(r"_(HH|HV|VH|VV|linci|mask|date)(?![a-z0-9])", re.I)
_NAMES = {"LINCI": "incidence", "MASK": "PALSAR_MASK", "DATE": "date"}
_CALIBRATION_DB = -83.0


def _band_names(layers: Sequence[Layer]) -> Sequence[str]:
    part = _PART.search(layers[0].path.name)
    return [_NAMES.get(part[1].upper(), part[1].upper())] if part else []


def _described(layer: Layer) -> Layer:
    if layer.name == "incidence":
        return layer.but(sensor=SENSOR, common_name="incidence", unit="degrees", nodata=(1,))
    if layer.name.upper() not in POLARISATIONS or layer.data_type != "uint16":
        return layer
    # gamma-0 = 10 log10(DN^2) - 83 dB. Older mosaics fill with 0, newer ones with 1.
    return layer.but(
        sensor=SENSOR,
        common_name=layer.name.lower(),
        unit="dB",
        nodata=(0, 1),
        scale=10 ** (_CALIBRATION_DB / 20),
        amplitude=True,
        decibels=True,
    )


def _describe(acquisition: Acquisition) -> Acquisition:
    named = {layer.name.lower(): layer for layer in acquisition.layers}
    if {"hh", "hv", "date", "qa"} <= named.keys():  # Earth Engine's names for the same layers.
        return acquisition.masking_by(named["qa"], _MASK).setting_aside([named["date"]], _DATES)
    if not (identity := _IDENTIFIER.search(acquisition.id)):
        return acquisition
    layers = [_described(layer) for layer in acquisition.layers]
    dates = [layer for layer in layers if layer.name == "date"]
    return acquisition.with_layers(layers, date=Date(f"20{identity[1]}")).setting_aside(
        dates, _DATES
    )


_MASK = Flags(classes=(0, 2, 3, 100, 150))  # No data; layover and shadow in either mode.
_DATES = "a layer of dates"
PRODUCT = Product(_IDENTIFIER, _describe, masks={"PALSAR_MASK": _MASK}, band_names=_band_names)
