"""Landsat 4 to 9, Collection 2, as USGS, Planetary Computer and Earth Engine deliver it."""

import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition, Flags
from baselines.rasters.files import Layer
from baselines.rasters.products import common, sentinel2
from baselines.rasters.products.common import REFLECTANCE, Product

SENSOR = "landsat"
# Landsat 8 added a band at the blue end, so the numbers moved.
OLI = {
    "B01": "coastal", "B02": "blue", "B03": "green", "B04": "red",
    "B05": "nir08", "B06": "swir16", "B07": "swir22",
}  # fmt: skip
TM = {"B01": "blue", "B02": "green", "B03": "red", "B04": "nir08", "B05": "swir16", "B07": "swir22"}
_IDENTIFIER = re.compile(
    r"L[CETO]0\d_(L[12][A-Z]{2})_\d{6}_\d{8}(?:_\d{8})?_0[12]_(?:T[12]|RT)", re.I
)
_OLDER_IDENTIFIER = re.compile(r"L[CETO][4578]\d{13}[A-Z]{3}\d\d", re.I)
_FMASK_CLASSES = (0, 1, 2, 3, 4, 255)
_SATELLITE = re.compile(
    r"(?<![a-z0-9])(?:landsat[-_ ]?|L[CETO]?0?)([45789])(?:(?![a-z0-9])|\d{13}[A-Z]{3})", re.I
)
_LEVEL_2_SCALE, _LEVEL_2_OFFSET = 2.75e-5, -0.2
_FILL, _SATURATED = 0, 65535
_LEAST_STORED = 6500  # Stored numbers start near 7,273, which is a reflectance of 0.


def numbering(names: Collection[str]) -> Mapping[str, str]:
    """The table that a set of `SR_B*` names implies, if any: TM has no reflective band 6."""
    upper = {name.upper() for name in names}
    if "SR_B6" in upper:
        return OLI
    return TM if {"SR_B1", "SR_B4", "SR_B5", "SR_B7"} <= upper else {}


def is_oli(layer: Layer) -> bool:
    """Whether a band is numbered as on Landsat 8 and 9."""
    return layer.sensor == SENSOR and common.common_name(layer, OLI) == layer.common_name


def with_fmask(layers: Sequence[Layer]) -> list[Layer]:
    """Names the mask that ends a stack of an older scene, whose header leaves it without one."""
    last = layers[-1]
    unnamed = re.fullmatch(rf"(band[ _]?{last.index})?", last.name, re.I)
    if len(layers) == 1 or not unnamed or not _OLDER_IDENTIFIER.search(last.path.stem):
        return list(layers)
    values = files.glimpse([last])
    is_mask = np.isin(values[np.isfinite(values)], _FMASK_CLASSES).all()
    return [*layers[:-1], last.but(name="Fmask") if is_mask else last]


def _group(text: str, group: str) -> dict[str, str]:
    body = re.search(rf"GROUP = {group}\s(.*?)END_GROUP = {group}", text, re.S)
    return dict(re.findall(r"(\w+) = (\S+)", body[1])) if body else {}


def _surface_reflectance(layer: Layer, factors: Mapping[str, str]) -> Layer:
    # Earth Engine exports a median of the stored numbers as floats.
    darkest = min(files.percentiles(layer.but(nodata=(_FILL,)), [2]), default=0)
    if layer.is_scaled or not (layer.data_type == "uint16" or darkest > _LEAST_STORED):
        return layer.but(unit=layer.unit or common.reflectance_unit([layer]))
    return layer.but(
        unit=REFLECTANCE,
        nodata=(_FILL, _SATURATED),
        scale=float(factors.get(f"REFLECTANCE_MULT_BAND_{layer.name[-1]}", _LEVEL_2_SCALE)),
        offset=float(factors.get(f"REFLECTANCE_ADD_BAND_{layer.name[-1]}", _LEVEL_2_OFFSET)),
    )


def _describe(acquisition: Acquisition) -> Acquisition:
    identity = _IDENTIFIER.search(acquisition.id)
    satellite = common.search(_SATELLITE, [acquisition.id, *acquisition.names[:2]])
    if not identity and sentinel2.is_named(acquisition, folders=0):
        satellite = None  # A folder or a stack may hold both.
    table = numbering([layer.name for layer in acquisition.layers])
    if satellite and (identity or not table):
        table = OLI if satellite[1] in "89" else TM
    entry = acquisition.every_layer[0].entry
    mtl = entry.find(entry.path.parent, f"{identity[0]}*MTL.txt") if identity else None
    text = mtl.read_metadata().decode(errors="replace") if mtl else ""
    # The Level-1 group defines the same keys, with values that are wrong for Level-2 files.
    factors = _group(text, "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS")
    level = identity[1][:2].upper() if identity else ""

    def described(layer: Layer) -> Layer:
        meaning = common.common_name(layer, table)
        named_so = bool(re.fullmatch(r"SR_B\d", layer.name.upper()))
        if layer.sensor or not (named_so or meaning):
            return layer
        layer = layer.but(sensor=SENSOR, common_name=meaning)
        if named_so or level == "L2":
            return _surface_reflectance(layer, factors)
        if level == "L1":  # Each instrument counts in its own way.
            return layer.but(unit="OLI counts" if table is OLI else "TM counts", nodata=(_FILL,))
        return layer

    described_layers = [described(layer) for layer in acquisition.layers]
    if not identity:
        return acquisition.with_layers(described_layers)
    cloud = _group(text, "IMAGE_ATTRIBUTES").get("CLOUD_COVER")
    return acquisition.with_layers(
        described_layers,
        level=level,
        cloud_cover=float(cloud) if cloud else None,
        metadata=(mtl.path,) if mtl else (),
    )


PRODUCT = Product(
    _IDENTIFIER,
    _describe,
    masks={
        # Fill, dilated cloud, cirrus, cloud, shadow and snow. The "clear" bit admits shadow.
        "QA_PIXEL": Flags(bits=0b111111),
        # Saturation in bands 1 to 7, a dropped pixel, or ground hidden by terrain.
        "QA_RADSAT": Flags(bits=0b1010_0111_1111),
    },
    by_products={
        r"(SR_)?QA_AEROSOL|(SR_)?ATMOS_OPACITY": "an aerosol layer",
        r"(SR_)?CLOUD_QA|BQA": "a further quality layer",
        r"ST_(B6|B10|ATRAN|CDIST|DRAD|EMIS|EMSD|QA|TRAD|URAD)|LWIR(11)?": "a temperature layer",
        r"^(ATRAN|CDIST|DRAD|EMIS|EMSD|TRAD|URAD)$": "a temperature layer",
        r"^BAND (6|1[01]) TEMPERATURE$": "a temperature layer",
        r"[SV][ZA]A": "an angle layer",
    },
)
