"""What the producers' formats mean: Landsat Collection 2, Sentinel-1 and -2, PALSAR mosaics."""

import dataclasses
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from baselines.errors import UserError
from baselines.rasters import files
from baselines.rasters.files import Layer

SENTINEL2_BANDS = (
    "B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"
)  # fmt: skip
EUROSAT_BANDS = (*(band for band in SENTINEL2_BANDS if band != "B8A"), "B8A")
RGB_BANDS = ("B04", "B03", "B02")
POLARISATIONS = ("VV", "VH", "HH", "HV")
SENTINEL2_UNIT = "reflectance x 10000"

_LANDSAT_ID = re.compile(r"L[CETO]0\d_L2S[PR]_\d{6}_(\d{8})_\d{8}_02_(?:T1|T2|RT)", re.I)
_PALSAR_FILE = re.compile(r"[NS]\d\d[EW]\d{3}_\d{2,4}_(?:sl_)?(HH|HV|VH|VV|linci|mask|date)", re.I)
_SENTINEL2_ID = re.compile(r"T\d\d[A-Z]{3}_(\d{8})T\d{6}", re.I)
_BAND_IN_NAME = re.compile(
    r"(?<![a-z0-9])(SR_B\d|B8A|B\d\d?|VV|VH|HH|HV|QA_PIXEL|SCL|red|green|blue)(?![a-z0-9])", re.I
)
_QUALITY_BANDS = ("QA_PIXEL", "SCL", "PALSAR_MASK")
_PALSAR_CALIBRATION_DB = -83.0


def is_masked(flags: np.ndarray, scheme: str) -> np.ndarray:
    """Where a quality band rules a pixel out."""
    if scheme == "QA_PIXEL":
        # Bits 0-4: fill, dilated cloud, cirrus, cloud, shadow. The "clear" bit admits shadow.
        return np.asarray(flags.astype(np.uint16) & 0b11111 != 0)
    if scheme == "SCL":  # No data, defective, cloud shadow, medium and high cloud, cirrus.
        return np.isin(flags, (0, 1, 3, 8, 9, 10))
    return np.isin(flags, (0, 2, 3, 100, 150))  # No data; layover and shadow in either mode.


def canonical(name: str) -> str:
    """One spelling for a band: `b2`, `B02` and `Blue` are the same."""
    upper = name.strip().upper()
    if number := re.fullmatch(r"B(\d\d?)", upper):
        return f"B{int(number[1]):02d}"
    return dict(zip(("RED", "GREEN", "BLUE"), RGB_BANDS, strict=True)).get(upper, upper)


def optical_band(name: str) -> str:
    """As `canonical`, but Landsat's `SR_B4` is `B04` too. Not for matching a model's bands."""
    return canonical(name.upper().removeprefix("SR_"))


def is_reflectance(layer: Layer) -> bool:
    return optical_band(layer.name) in SENTINEL2_BANDS and layer.dtype != "uint8"


def band_in_file_name(path: Path) -> str:
    if palsar := _PALSAR_FILE.match(path.name):
        part = palsar[1].upper()
        return {"LINCI": "incidence", "MASK": "PALSAR_MASK", "DATE": "date"}.get(part, part)
    found = _BAND_IN_NAME.findall(path.stem)
    return found[-1].upper() if found else ""


def is_auxiliary(path: Path) -> bool:
    """Whether a file of a downloaded product is something other than a measurement band."""
    if _LANDSAT_ID.match(path.name) or _SENTINEL2_ID.match(path.name):
        return bool(re.search(r"_(ST_|QA_RADSAT|SR_[ACQ]|TCI|AOT|WVP|PVI)", path.stem.upper()))
    return band_in_file_name(path) == "date" or path.name.upper().startswith("MSK_")


def _mtl_group(text: str, group: str) -> dict[str, str]:
    body = re.search(rf"GROUP = {group}\s(.*?)END_GROUP = {group}", text, re.S)
    return dict(re.findall(r"(\w+) = (\S+)", body[1])) if body else {}


def _landsat(layer: Layer) -> Layer:
    identity = _LANDSAT_ID.match(layer.path.name)
    text = ""
    if identity and (mtl := layer.path.with_name(f"{identity[0]}_MTL.txt")).exists():
        text = mtl.read_text(encoding="utf-8", errors="replace")
    # The Level-1 group defines the same keys, with values that are wrong for these files.
    factors = _mtl_group(text, "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS")
    cloud = _mtl_group(text, "IMAGE_ATTRIBUTES").get("CLOUD_COVER")
    layer = dataclasses.replace(
        layer,
        product="landsat",
        date=identity[1] if identity else "",
        cloud_percent=float(cloud) if cloud else None,
    )
    if layer.dtype != "uint16" or (layer.scale, layer.offset) != (1, 0):
        return layer
    return dataclasses.replace(
        layer,
        unit="reflectance",
        fills=(0,),
        scale=float(factors.get(f"REFLECTANCE_MULT_BAND_{layer.name[-1]}", 2.75e-5)),
        offset=float(factors.get(f"REFLECTANCE_ADD_BAND_{layer.name[-1]}", -0.2)),
    )


def _sentinel2_metadata(path: Path) -> Path | None:
    """The product's metadata: beside the band, or at the root of its SAFE folder."""
    parents = path.resolve().parents
    roots = [parents[0], *(folder.parent for folder in parents if folder.name == "GRANULE")]
    return next((found for root in roots for found in sorted(root.glob("MTD_MSIL*.xml"))), None)


def _sentinel2(layer: Layer) -> Layer:
    identity = _SENTINEL2_ID.search(layer.path.name)
    metadata = _sentinel2_metadata(layer.path)
    if not identity and not metadata:
        return layer
    date = identity[1] if identity else ""
    layer = dataclasses.replace(layer, product="sentinel2", date=date)
    if layer.dtype not in ("uint16", "int16"):
        return layer
    layer = dataclasses.replace(layer, unit=SENTINEL2_UNIT, fills=(0,))
    if layer.scale != 1:  # The tags give reflectance, and already hold any offset.
        return dataclasses.replace(layer, scale=layer.scale * 1e4, offset=layer.offset * 1e4)
    if layer.offset != 0:
        return layer
    if not metadata:
        if layer.path.suffix.lower() == ".jp2":
            raise UserError(
                f"{layer.path.name} may hold an offset of 1000, which only the product's metadata "
                "tells. Put its MTD_MSIL1C.xml or MTD_MSIL2A.xml beside it."
            )
        return layer
    try:
        elements = list(ElementTree.parse(metadata).iter())
    except ElementTree.ParseError as error:
        raise UserError(f"{metadata} is damaged ({error}). Download it again.") from error
    band_id = str(SENTINEL2_BANDS.index(canonical(layer.name)))
    offset, cloud = 0.0, None
    for element in elements:
        if element.tag.endswith("_ADD_OFFSET") and element.get("band_id") == band_id:
            offset = float(element.text or 0)
        if element.tag.endswith("Cloud_Coverage_Assessment"):
            cloud = float(element.text or 0)
    return dataclasses.replace(layer, offset=offset, cloud_percent=cloud)


def _refuse_second_offset(layers: list[Layer]) -> None:
    """Stops where metadata asks for an offset that the pixels have already had."""
    shifted = [layer for layer in layers if layer.product == "sentinel2" and layer.offset < 0]
    if shifted:
        darkest = min(shifted, key=lambda layer: abs(int(canonical(layer.name)[1:], 16) - 4))
        values = files.glimpse(darkest)
        if values.size and np.mean(values < -300) > 0.05:
            raise UserError(
                f"{darkest.path.name} turns negative with the offset that its metadata gives, so "
                "it has had that offset already. Remove the MTD_MSIL*.xml file or the offset tag."
            )


def _radar(layer: Layer) -> Layer:
    if _PALSAR_FILE.match(layer.path.name) and layer.dtype == "uint16":
        # gamma-0 = 10 log10(DN^2) - 83 dB. Older mosaics fill with 0, newer ones with 1.
        scale = 10 ** (_PALSAR_CALIBRATION_DB / 20)
        return dataclasses.replace(
            layer,
            product="palsar",
            unit="dB",
            fills=(0, 1),
            scale=scale,
            amplitude=True,
            decibels=True,
        )
    values = files.glimpse(layer)
    if values.size and -60 < np.median(values) < 0:  # Linear backscatter is never negative.
        return dataclasses.replace(layer, unit="dB", decibels=True)
    return layer


def _interpret(layer: Layer) -> Layer:
    name = canonical(layer.name)
    if re.fullmatch(r"SR_B\d", name):
        return _landsat(layer)
    if name in SENTINEL2_BANDS:
        return _sentinel2(layer)
    if name.rpartition("_")[2] in POLARISATIONS:
        return _radar(layer)
    if name == "INCIDENCE" and _PALSAR_FILE.match(layer.path.name):
        return dataclasses.replace(layer, product="palsar", unit="degrees", fills=(1,))
    return dataclasses.replace(layer, decibels=layer.unit.lower() == "db")


def _acquisition(layer: Layer) -> str:
    """The same for all files of one product."""
    name = layer.path.name
    if identity := _LANDSAT_ID.match(name) or _SENTINEL2_ID.search(name):
        return identity[0].upper()
    if _PALSAR_FILE.match(name):
        return "_".join(name.split("_")[:2]).upper()
    stem = _BAND_IN_NAME.sub("", layer.path.stem) if layer.siblings == 1 else layer.path.stem
    return str(layer.path.parent / stem)


def interpret(layers: list[Layer]) -> list[Layer]:
    """The measurement bands among named `layers`, with their decoding and their quality bands."""
    flags = {
        _acquisition(layer): (layer, canonical(layer.name))
        for layer in layers
        if canonical(layer.name) in _QUALITY_BANDS
    }
    finest: dict[tuple[str, str, int], Layer] = {}
    for layer in sorted(layers, key=lambda layer: -layer.grid.width):
        # A Level-2A product repeats its bands at coarser resolutions.
        source = _acquisition(layer) if _SENTINEL2_ID.search(layer.path.name) else str(layer.path)
        finest.setdefault((source, layer.name, layer.index), layer)
    measurements = [
        dataclasses.replace(_interpret(layer), quality=flags.get(_acquisition(layer)))
        for layer in layers
        if layer in finest.values() and canonical(layer.name) not in _QUALITY_BANDS
    ]
    _refuse_second_offset(measurements)
    return measurements
