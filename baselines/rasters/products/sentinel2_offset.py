"""Settles whether Sentinel-2 numbers hold the 1000 that ESA adds since processing baseline 4.

Metadata tells, but most downloads have none, and some services take the offset off again. So the
pixels come first: with the offset, hardly any of them lies much under 1000.
"""

import re
from collections.abc import Sequence

import numpy as np

from baselines.errors import UserError
from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.files import Layer
from baselines.rasters.products import common, sentinel2
from baselines.rasters.products.common import HIGHEST_FRACTION, REFLECTANCE, SCALED_REFLECTANCE

OFFSET = 1000
LEAST_WITH_OFFSET = 850  # Over water, Level-2A reflectance dips a little under 0.
_FIRST_DAY = "2022-01-25"
_FIRST_BASELINE = 400
_BASELINE = re.compile(r"_N(\d{4})_R\d{3}_")
_AS_ESA_MADE_IT = re.compile(f"{sentinel2.ESA_PRODUCT}|{sentinel2.ESA_BAND_FILE}", re.I)
# Only dense leaves are this much brighter in near-infrared than in red, and their red is dark.
_LEAF_CONTRAST = 1800
_MOST_LEAF_RED = 800
_TELLING_SHARE = 0.01
_SAMPLE_SIDE = 128


def _meaning(layer: Layer) -> str:
    return layer.common_name or common.common_name(layer, sentinel2.COMMON_NAMES)


def _candidates(acquisition: Acquisition) -> list[Layer]:
    """Bands that are or may be Sentinel-2's, and whose header says nothing of an offset."""
    return [
        layer
        for layer in acquisition.layers
        if layer.sensor in (sentinel2.SENSOR, "")
        and (layer.sensor or common.canonical(layer.name) == layer.name.upper())  # B04, not B4.
        and _meaning(layer)
        and layer.unit in (REFLECTANCE, SCALED_REFLECTANCE, "")
        and layer.data_type != "uint8"
        and not layer.is_scaled
    ]


def _sample(layer: Layer) -> np.ndarray:
    """A glimpse at one size for all bands, so that their pixels pair up."""
    values = files.glimpse([layer])[0]
    rows, columns = (np.arange(_SAMPLE_SIDE) * side // _SAMPLE_SIDE for side in values.shape)
    return np.asarray(values[np.ix_(rows, columns)])


def _clear_ground(acquisition: Acquisition, layers: Sequence[Layer]) -> dict[str, np.ndarray]:
    """Each band's stored numbers at the same clear pixels."""
    bands = {_meaning(layer): _sample(layer) for layer in layers}
    clear = np.all([values > 0 for values in bands.values()], axis=0)
    for mask in acquisition.masks:
        clear &= ~mask.flags.rule_out(_sample(mask.layer))
    return {name: values[clear] for name, values in bands.items()}


def _has_lifted_leaves(ground: dict[str, np.ndarray]) -> bool:
    """Whether there is dense vegetation whose red would be as dark as usual without the offset."""
    infrared = ground.get("nir", ground.get("nir08"))
    if infrared is None or "red" not in ground:
        return False
    leaves = (infrared - ground["red"] > _LEAF_CONTRAST) & (ground["red"] < OFFSET + _MOST_LEAF_RED)
    return bool(leaves.mean() > _TELLING_SHARE)


def _judge(acquisition: Acquisition, ground: dict[str, np.ndarray], surely: bool) -> int | None:
    """The offset of an acquisition without dark pixels, or None if nothing settles it."""
    if baseline := common.search(_BASELINE, acquisition.names):
        return OFFSET if int(baseline[1]) >= _FIRST_BASELINE else 0
    leaves, date = _has_lifted_leaves(ground), acquisition.date.text
    dated = date[:4].isdigit()
    if dated and date >= _FIRST_DAY and (leaves or _AS_ESA_MADE_IT.match(acquisition.id)):
        return OFFSET
    # ESA has reprocessed the earlier years with the offset, so their date alone proves nothing.
    earlier = dated and date < _FIRST_DAY[: len(date)]
    return None if leaves or (surely and not earlier) else 0


def _refuse_second_offset(acquisition: Acquisition) -> None:
    """Stops where metadata asks for an offset that the pixels have already had."""
    for layer in acquisition.layers:
        shifted = layer.sensor == sentinel2.SENSOR and layer.offset < 0
        if shifted and min(files.percentiles(layer, [5]), default=0) < -0.3 * abs(layer.offset):
            raise UserError(
                f"{layer.path.name} turns negative with the offset that its metadata gives, so "
                "it has had that offset already. Remove the MTD_MSIL*.xml file or the offset tag."
            )


def is_open(acquisition: Acquisition) -> bool:
    """Whether neither metadata nor tags give its offset."""
    return not acquisition.metadata and bool(_candidates(acquisition))


def settle(acquisition: Acquisition, stated: int | None) -> Acquisition:
    """Takes off any offset that no metadata gives. `stated` is the user's word on it."""
    _refuse_second_offset(acquisition)
    if not is_open(acquisition):
        return acquisition
    layers = _candidates(acquisition)
    ground = _clear_ground(acquisition, layers)
    if not all(map(len, ground.values())):
        return acquisition
    # Fractions that were made by dividing by 10,000 may hold the offset too.
    fractions = max(np.percentile(band, 98) for band in ground.values()) <= HIGHEST_FRACTION
    step = 1e-4 if fractions else 1.0
    ground = {name: values / step for name, values in ground.items()}
    if min(np.quantile(band, _TELLING_SHARE) for band in ground.values()) < LEAST_WITH_OFFSET:
        return acquisition
    surely = bool(layers[0].sensor) and not fractions
    offset = _judge(acquisition, ground, surely) if stated is None else stated
    if offset is None:
        raise UserError(
            f"{layers[0].path} has no dark pixel, so it may hold Sentinel-2's offset of {OFFSET}, "
            f"and no metadata tells. Pass --sentinel2_offset={OFFSET} if it is as ESA or Planetary "
            "Computer made it, or --sentinel2_offset=0 if it is harmonised, as Earth Engine's is."
        )
    if not offset:
        return acquisition
    return acquisition.with_layers(
        [
            layer.but(offset=-offset * step) if layer in layers else layer
            for layer in acquisition.layers
        ],
        inferred_offset=offset,
    )
