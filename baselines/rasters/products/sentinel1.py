"""Sentinel-1 backscatter, terrain-corrected by ASF, OPERA, Earth Engine or anyone else."""

import re
from collections.abc import Sequence

from baselines.errors import UserError
from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition, Flags
from baselines.rasters.files import Layer
from baselines.rasters.products.common import POLARISATIONS, Product

_ASF = r"S1[A-D]_[EI]W_\d{8}T\d{6}_[DS][VH][POR]_RTC\d\d_[A-Z]_[a-z]{6}_[0-9A-F]{4}"
_OPERA = r"OPERA_L2_RTC-S1_T\d{3}-\d{6}-IW\d_\d{8}T\d{6}Z_\d{8}T\d{6}Z_S1[A-D]_30_v\d\.\d"
_ESA = (
    r"S1[A-D]_[EI]W_GRD[HM]_1S[DS][VH]_\d{8}T\d{6}_\d{8}T\d{6}_\d{6}_[0-9A-F]{6}(?:_[0-9A-F]{4})?"
)
_IDENTIFIER = re.compile(f"{_ASF}|{_OPERA}|{_ESA}", re.I)
_UNCORRECTED = re.compile(r"s1[a-d]-\w\w\d?-(grd|slc)-", re.I)
_LOWEST_DECIBELS = -60


def _band_names(layers: Sequence[Layer]) -> Sequence[str]:
    stem = layers[0].path.stem.lower()
    if stem.endswith("_ls_map"):
        return ["LS_MAP"]
    return ["RTC_MASK"] if stem.startswith("opera") and stem.endswith("_mask") else []


def _described(layer: Layer) -> Layer:
    if layer.sensor or layer.name.upper().rpartition("_")[2] not in POLARISATIONS:
        return layer
    if _UNCORRECTED.match(layer.path.name) and layer.grid.crs is None:
        raise UserError(
            f"{layer.path} is Sentinel-1 as the radar recorded it, neither calibrated nor on a "
            "map. Download a terrain-corrected (RTC) product, or correct it with SNAP."
        )
    if layer.data_type.startswith("float"):  # Where there is no swath, processors leave 0.
        layer = layer.but(nodata=(0,))
    median = min(files.percentiles(layer, [50]), default=0)
    if _LOWEST_DECIBELS < median < 0:  # Linear backscatter is never negative.
        return layer.but(unit="dB", decibels=True)
    return layer


def _describe(acquisition: Acquisition) -> Acquisition:
    return acquisition.with_layers([_described(layer) for layer in acquisition.layers])


PRODUCT = Product(
    _IDENTIFIER,
    _describe,
    masks={
        "LS_MAP": Flags(bits=0b11110),  # Layover and shadow. Bit 0 only says that it was tested.
        "RTC_MASK": Flags(classes=(1, 2, 3, 255)),  # Shadow, layover, both, and fill.
    },
    by_products={
        r"(?<=_RTC.._._.{6}_.{4}_)(INC_MAP|AREA|RGB|DEM)": "a by-product of terrain correction"
    },
    band_names=_band_names,
)
