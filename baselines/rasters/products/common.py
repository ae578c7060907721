"""What the product modules share: their form, and the spelling of bands and units."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence

from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition, Flags
from baselines.rasters.files import Layer

RGB_BANDS = ("B04", "B03", "B02")
POLARISATIONS = ("VV", "VH", "HH", "HV")
REFLECTANCE = "reflectance"
SCALED_REFLECTANCE = "reflectance x 10000"
REFLECTANCE_SCALES = {REFLECTANCE: 1.0, SCALED_REFLECTANCE: 1e4}
HIGHEST_FRACTION = 2.0  # Reflectance as a fraction passes 1 on snow and cloud.


@dataclasses.dataclass(frozen=True)
class Product:
    """A producer's format.

    Attributes:
        identifier: Finds the name that all files of one product, or their folder, bear.
        describe: Says what an acquisition's bands mean, if they are this product's.
        masks: Its quality bands, by canonical name.
        by_products: What its other layers are, by a pattern for a band's name or a file's ending.
        band_names: For a file under the `identifier`, names that the usual rules would not find.
    """

    identifier: re.Pattern[str]
    describe: Callable[[Acquisition], Acquisition]
    masks: Mapping[str, Flags] = dataclasses.field(default_factory=dict)
    by_products: Mapping[str, str] = dataclasses.field(default_factory=dict)
    band_names: Callable[[Sequence[Layer]], Sequence[str]] = lambda layers: ()


def canonical(name: str) -> str:
    """One spelling for a band: `b2`, `B02` and `Blue` are the same."""
    upper = name.strip().upper()
    if number := re.fullmatch(r"B(\d\d?)", upper):
        return f"B{int(number[1]):02d}"
    return dict(zip(("RED", "GREEN", "BLUE"), RGB_BANDS, strict=True)).get(upper, upper)


def is_optical(layer: Layer) -> bool:
    """Whether it is named as a band of reflectance."""
    return bool(re.fullmatch(r"(SR_)?B(\d\d?|8A)", canonical(layer.name)))


def word(pattern: str) -> re.Pattern[str]:
    """Finds `pattern` where it is a whole part of a file's name."""
    return re.compile(rf"(?<![a-z0-9])(?:{pattern})(?![a-z0-9])", re.I)


def search(pattern: re.Pattern[str], names: Sequence[str]) -> re.Match[str] | None:
    """The first match in `names`."""
    return next(filter(None, map(pattern.search, names)), None)


def common_name(layer: Layer, table: Mapping[str, str]) -> str:
    """A band's meaning, by a sensor's `table` of numbered bands or because it is so named."""
    spelt = re.sub(r"[\s_-]", "", layer.name.lower())
    if spelt in table.values():
        return spelt
    numbered = re.fullmatch(r"(?:SR_)?(B\d\d?|B8A)", layer.name.strip().upper())
    return table.get(canonical(numbered[1]), "") if numbered else ""


def reflectance_unit(layers: Sequence[Layer]) -> str:
    """The unit of bands that are known to be reflectance, by their size."""
    highest = max((top for layer in layers for top in files.percentiles(layer, [98])), default=0)
    return REFLECTANCE if 0 < highest <= HIGHEST_FRACTION else SCALED_REFLECTANCE
