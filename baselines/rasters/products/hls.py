"""NASA's Harmonized Landsat and Sentinel-2, version 2. L30 and S30 are made to be combined."""

import re

from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition, Flags
from baselines.rasters.files import Layer
from baselines.rasters.products import common, landsat, sentinel2
from baselines.rasters.products.common import REFLECTANCE, SCALED_REFLECTANCE, Product

SENSOR = "hls"
_IDENTIFIER = re.compile(r"HLS\.([LS])30\.T\d\d[A-Z]{3}\.\d{7}(?:T\d{6})?\.v\d\.\d", re.I)
_L30 = {**landsat.OLI, "B09": "cirrus", "B10": "lwir11", "B11": "lwir12"}
_SATURATED = 12000
_NOT_OF_THE_GROUND = {"nir09": "a water-vapour layer", "cirrus": "a cirrus layer"}


def _described(layer: Layer, meaning: str) -> Layer:
    layer = layer.but(sensor=SENSOR, common_name=meaning)
    if meaning.startswith("lwir"):
        return layer
    fractions = layer.is_scaled or common.reflectance_unit([layer]) == REFLECTANCE
    return layer.but(unit=REFLECTANCE if fractions else SCALED_REFLECTANCE, nodata=(_SATURATED,))


def _describe(acquisition: Acquisition) -> Acquisition:
    if not (identity := _IDENTIFIER.search(acquisition.id)) or not acquisition.layers:
        return acquisition
    table = _L30 if identity[1].upper() == "L" else sentinel2.COMMON_NAMES
    layers = [
        _described(layer, meaning) if (meaning := common.common_name(layer, table)) else layer
        for layer in acquisition.layers
    ]
    with files.opened(layers[0].uri, layers[0].path) as dataset:
        cloud = dataset.tags().get("cloud_coverage")
    acquisition = acquisition.with_layers(layers, cloud_cover=float(cloud) if cloud else None)
    for meaning, what in _NOT_OF_THE_GROUND.items():
        aside = [layer for layer in layers if layer.common_name == meaning]
        acquisition = acquisition.setting_aside(aside, what)
    return acquisition


# Cloud, its surroundings, shadow and snow. The same bits also catch the older Fmask's classes for
# shadow (2), snow (3), cloud (4) and fill (255).
PRODUCT = Product(_IDENTIFIER, _describe, masks={"FMASK": Flags(bits=0b11110)})
