"""Sentinel-2: SAFE, Earth Search, Planetary Computer, Earth Engine and Copernicus Browser."""

import re
from collections.abc import Sequence
from xml.etree import ElementTree

from baselines.errors import UserError
from baselines.listing import Entry
from baselines.rasters.acquisition import Acquisition, Flags
from baselines.rasters.files import Layer
from baselines.rasters.products import common
from baselines.rasters.products.common import SCALED_REFLECTANCE, Product

SENSOR = "sentinel2"
# In the order of the metadata's `band_id`.
COMMON_NAMES = {
    "B01": "coastal", "B02": "blue", "B03": "green", "B04": "red", "B05": "rededge1",
    "B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir08", "B09": "nir09",
    "B10": "cirrus", "B11": "swir16", "B12": "swir22",
}  # fmt: skip
BANDS = tuple(COMMON_NAMES)
OWN_BANDS = ("B8A", "B12")  # No other sensor has these names.
NODATA, SATURATED = 0, 65535

ESA_PRODUCT = r"S2[A-D]_MSIL(?:1C|2A)_\d{8}T\d{6}(?:_N\d{4})?_R\d{3}_T\d\d[A-Z]{3}(?:_\d{8}T\d{6})?"
ESA_BAND_FILE = r"(?<![a-z0-9])T\d\d[A-Z]{3}_\d{8}T\d{6}"
_EARTH_SEARCH = r"S2[A-D]_(?:\d\d?[A-Z]{3}_\d{8}_\d+|T\d\d[A-Z]{3}_\d{8}T\d{6})_L(?:1C|2A)"
_EARTH_ENGINE = r"\d{8}T\d{6}_\d{8}T\d{6}_T\d\d[A-Z]{3}"
_BROWSER = r"\d{4}-\d\d-\d\d-\d\d\D{1,3}\d\d_[\d-]{13}\D{1,3}\d\d_Sentinel-2_L(?:1C|2A)"
_IDENTIFIER = re.compile(
    "|".join((ESA_PRODUCT, _EARTH_SEARCH, _EARTH_ENGINE, ESA_BAND_FILE, _BROWSER)), re.I
)
_MENTION = common.word(r"S2[A-D]?|S2_?(?:SR|L1C|L2A)|sentinel[-_ ]?2[A-D]?")
_LEVEL = common.word(r"(?:MSI|S2)?(L1C|L2A)")
# The Browser stretches reflectance from 0 to 1 over its file type's range.
_BROWSER_WHITE = {"uint8": 255, "uint16": 65535}


def _metadata_file(entry: Entry) -> Entry | None:
    """The product's metadata: beside the band, or at the root of its SAFE folder."""
    parents = (entry.path if entry.archive else entry.path.resolve()).parents
    roots = [parents[0], *(folder.parent for folder in parents if folder.name == "GRANULE")]
    found = (
        entry.find(root, name)
        for root in roots
        for name in ("MTD_MSIL*.xml", "product_metadata.xml")
    )
    return next(filter(None, found), None)


def _read_metadata(entry: Entry) -> tuple[dict[str, float], float | None]:
    """Each band's offset by its common name, and the cloud cover."""
    meanings, offsets, cloud = list(COMMON_NAMES.values()), {}, None
    try:
        for element in ElementTree.fromstring(entry.read_metadata()).iter():
            if element.tag.endswith("_ADD_OFFSET"):
                offsets[meanings[int(element.get("band_id", ""))]] = float(element.text or 0)
            if element.tag.endswith("Cloud_Coverage_Assessment"):
                cloud = float(element.text or 0)
    except (ElementTree.ParseError, ValueError, IndexError) as error:
        raise UserError(f"{entry.path} is damaged ({error}). Download it again.") from error
    return offsets, cloud


def _decoded(
    layers: Sequence[Layer], offsets: dict[str, float], browser: bool, identified: bool
) -> list[Layer]:
    unit, result = common.reflectance_unit(layers), []
    for layer in layers:
        whole_numbers = layer.data_type in ("uint16", "int16")
        if whole_numbers:  # In a user's own stack, 0 in one band may be dark water, clamped.
            layer = layer.but(
                nodata=(NODATA, SATURATED) if identified else (*layer.nodata, SATURATED)
            )
        if browser and layer.data_type in _BROWSER_WHITE:
            layer = layer.times(1e4 / _BROWSER_WHITE[layer.data_type], SCALED_REFLECTANCE)
        elif whole_numbers and layer.scale != 1 and unit != SCALED_REFLECTANCE:
            layer = layer.times(1e4, SCALED_REFLECTANCE)  # The tags already hold any offset.
        elif whole_numbers and not layer.is_scaled:
            layer = layer.but(unit=SCALED_REFLECTANCE, offset=offsets.get(layer.common_name, 0.0))
        elif layer.data_type != "uint8":
            layer = layer.but(unit=unit)
        result.append(layer)
    return result


def is_named(acquisition: Acquisition, folders: int) -> bool:
    """Whether its bands, its file or one of so many `folders` above that say Sentinel-2."""
    bands = {common.canonical(layer.name) for layer in acquisition.every_layer}
    names = [acquisition.id, *acquisition.names[: 1 + folders]]
    return bool(
        bands & {*OWN_BANDS, "SCL", "QA60"}
        or common.search(_MENTION, names)
        or _IDENTIFIER.search(acquisition.id)
    )


def _describe(acquisition: Acquisition) -> Acquisition:
    entry = acquisition.every_layer[0].entry
    own = [
        layer.but(sensor=SENSOR, common_name=meaning)
        for layer in acquisition.layers
        if not layer.sensor and (meaning := common.common_name(layer, COMMON_NAMES))
    ]
    metadata = _metadata_file(entry) if own else None
    telling = {common.canonical(layer.name) for layer in acquisition.every_layer}
    identified = metadata or _IDENTIFIER.search(acquisition.id)
    if not own or not (identified or is_named(acquisition, folders=1)):
        return acquisition
    offsets, cloud = _read_metadata(metadata) if metadata else ({}, None)
    browser = bool(re.search(_BROWSER, acquisition.id, re.I))
    decoded = {
        (layer.uri, layer.index): layer
        for layer in _decoded(own, offsets, browser, bool(identified))
    }
    level = common.search(_LEVEL, [metadata.path.name if metadata else "", *acquisition.names])
    return acquisition.with_layers(
        [decoded.get((layer.uri, layer.index), layer) for layer in acquisition.layers],
        level=level[1].upper() if level else "L2A" if "SCL" in telling else "",
        cloud_cover=cloud,
        metadata=(metadata.path,) if metadata else (),
    )


PRODUCT = Product(
    _IDENTIFIER,
    _describe,
    masks={
        # No data, saturated or defective, cloud shadow, medium and high cloud, cirrus, snow.
        "SCL": Flags(classes=(0, 1, 3, 8, 9, 10, 11)),
        "QA60": Flags(bits=0b11 << 10),  # Opaque cloud and cirrus.
        # Level-1C's mask. Its three bands are opaque cloud, cirrus and snow.
        "MSK_CLASSI": Flags(classes=(1,)),
        **dict.fromkeys(
            ("MSK_CLASSI_OPAQUE", "MSK_CLASSI_CIRRUS", "MSK_CLASSI_SNOW_ICE"), Flags(classes=(1,))
        ),
        "DATAMASK": Flags(classes=(0,)),
    },
    by_products={
        r"AOT": "an aerosol layer",
        r"WVP": "a water-vapour layer",
        r"TCI(_[RGB])?|PVI|(TRUE|FALSE)[_ ]COLOU?R|SCENE_CLASSIFICATION_MAP": "a preview",
        r"MSK_[A-Z]{6}(_B\d[\dA])?|QA[12]0": "a further quality layer",
        r"(CLD|SNW)(PRB)?|^(CLOUD|SNOW)$": "a further quality layer",
    },
    band_names=lambda layers: ["MSK_CLASSI"] * 3 * ("MSK_CLASSI" in layers[0].path.name.upper()),
)
