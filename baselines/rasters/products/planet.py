"""PlanetScope scenes, with four or eight bands and either generation of their mask."""

import re
from collections.abc import Sequence

from baselines.rasters.acquisition import Acquisition, Flags
from baselines.rasters.files import Layer
from baselines.rasters.products.common import SCALED_REFLECTANCE, Product

SENSOR = "planetscope"
_IDENTIFIER = re.compile(
    r"(?:\d{8}_\d{6}_(?:\d\d?_)?[0-9a-f]{4}_[13]B|\d{4}-\d\d-\d\d_strip_\d+_composite)", re.I
)
_BANDS = {
    4: ("blue", "green", "red", "nir"),
    8: ("coastal_blue", "blue", "green_i", "green", "yellow", "red", "rededge", "nir"),
}
_UDM2 = ("clear", "snow", "shadow", "haze_light", "haze_heavy", "cloud", "confidence", "udm1")
_NOT_CLEAR = Flags(classes=(0,))
_UNUSABLE = Flags(bits=0b1111111)  # Fill, cloud, and missing or suspect data in a band.


def _band_names(layers: Sequence[Layer]) -> Sequence[str]:
    stem = layers[0].path.stem.lower()
    if "udm" in stem:
        return _UDM2 if "udm2" in stem else ["udm1"]
    return _BANDS.get(len(layers), ()) if "analytic" in stem or "composite" in stem else ()


def _described(layer: Layer) -> Layer:
    if layer.name.lower() not in _BANDS[8] or layer.data_type == "uint8":
        return layer
    stem = layer.path.stem.upper()
    unit = "radiance x 100" if "ANALYTIC" in stem and "_SR" not in stem else SCALED_REFLECTANCE
    if layer.data_type != "uint16" or layer.is_scaled:
        unit = layer.unit
    return layer.but(sensor=SENSOR, common_name=layer.name.lower(), unit=unit, nodata=(0,))


def _describe(acquisition: Acquisition) -> Acquisition:
    named = {layer.name.lower(): layer for layer in acquisition.layers}
    if {"clear", "shadow", "confidence"} <= named.keys():  # It holds no other mask's names.
        mask_file = [layer for layer in named.values() if layer.name.lower() in _UDM2[1:]]
        acquisition = acquisition.masking_by(named["clear"], _NOT_CLEAR)
        acquisition = acquisition.setting_aside(mask_file, "a further quality layer")
    if not _IDENTIFIER.search(acquisition.id):
        return acquisition
    return acquisition.with_layers([_described(layer) for layer in acquisition.layers])


PRODUCT = Product(_IDENTIFIER, _describe, masks={"UDM1": _UNUSABLE}, band_names=_band_names)
