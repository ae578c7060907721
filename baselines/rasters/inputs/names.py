"""What a file's name says: its band, its product, and whether it is a by-product."""

import re
from collections.abc import Sequence
from pathlib import Path

from baselines.rasters.files import Layer
from baselines.rasters.inputs import dates
from baselines.rasters.products import PRODUCTS, landsat
from baselines.rasters.products.common import POLARISATIONS, RGB_BANDS, Product, canonical, word

MASKS = {name: flags for product in PRODUCTS for name, flags in product.masks.items()}
_BY_PRODUCTS = {
    **{pattern: what for product in PRODUCTS for pattern, what in product.by_products.items()},
    r"VISUAL|PREVIEW|THUMB(NAIL)?|QUICKLOOK|BROWSE|OVERVIEW": "a preview",
}
_NUMBERED = r"SR_B\d|B8A|B\d\d?"
_SPELT = r"red[-_ ]?edge\d?|red|green|blue|coastal|nir(?:0[89])?|swir(?:16|22)|cirrus"
_BAND = word("|".join((_NUMBERED, *POLARISATIONS, *MASKS, _SPELT)))
_RESOLUTION = word(r"R?\d\dm")
_FOLDER_WITHIN_A_PRODUCT = re.compile(rf"R\d\dm|IMG_DATA|QI_DATA|{_BAND.pattern}", re.I)
_PLACEHOLDERS = ("", "BAND 1", "BAND_1", "BAND1", "GRAY", "__XARRAY_DATAARRAY_VARIABLE__")


def band_in(stem: str) -> str:
    """The band that a one-band file's name gives.

    One made of two bands, as a ratio is, has none.
    """
    found = [name.upper() for name in _BAND.findall(stem)]
    numbered = [name for name in found if re.fullmatch(_NUMBERED, name)]
    polarised = set(found) & set(POLARISATIONS)
    paired = re.search(rf"(?<![a-z0-9])({_NUMBERED})[-_]({_NUMBERED})(?![a-z0-9])", stem, re.I)
    if not found or len(polarised) > 1 or (paired and len(paired[1]) == len(paired[2])):
        return ""
    return numbered[-1] if numbered and found[-1] not in (*MASKS, *POLARISATIONS) else found[-1]


def by_product(layer: Layer, by_file_name: bool = True) -> str:
    """What a band is if it is no measurement of the ground, by its own name or its file's."""
    if canonical(layer.name) in MASKS:
        return ""
    stem = layer.path.stem if by_file_name else ""
    last_band = max((found.end() for found in _BAND.finditer(stem)), default=0)
    for pattern, what in _BY_PRODUCTS.items():
        if re.fullmatch(pattern, layer.name, re.I):
            return what
        # A site may be called anything, so only what follows the band's name counts.
        if any(found.end() >= last_band for found in word(pattern).finditer(stem)):
            return what
    return ""


def product_of(layer: Layer) -> tuple[Product, re.Match[str], int] | None:
    """The product that a file belongs to, its identifier, and how many folders up that stands."""
    found = [
        (product, identity, height)
        for height, name in enumerate(layer.entry.names)
        for product in PRODUCTS
        if (identity := product.identifier.search(name))
    ]
    # Two products of one tile and time have files of the same names, so a folder's name is best.
    own = [each for each in found if each[0] is found[0][0]]
    same_day = [each for each in own if dates.read([each[1][0]]) == dates.read([own[0][1][0]])]
    return same_day[-1] if same_day else None


def named(layers: list[Layer]) -> list[Layer]:
    """One file's bands, with the names that its own name implies where its header has none."""
    own = {canonical(layer.name) for layer in layers} - set(_PLACEHOLDERS)
    # GDAL calls any three 8-bit bands red, green and blue, those of a mask too.
    product = product_of(layers[0]) if not own or own == set(RGB_BANDS) else None
    names = product[0].band_names(layers) if product else ()
    if len(names) == len(layers):
        pairs = zip(layers, names, strict=True)
        return [layer.but(name=name, name_is_guess=len(layers) > 1) for layer, name in pairs]
    if own:
        return landsat.with_fmask(layers)
    if len(layers) == 1:
        return [layers[0].but(name=band_in(layers[0].path.stem))]
    return landsat.with_fmask([layer.but(name="") for layer in layers])


def _without_band(stem: str) -> str:
    """What the files of one acquisition share. Their bands, masks and previews differ."""
    for pattern in (*map(word, _BY_PRODUCTS), _BAND, _RESOLUTION):
        stem = pattern.sub("", stem)
    return stem.strip("_-. ")


def _words(text: str) -> tuple[str, ...]:
    parts = re.split(r"[^a-z0-9]+", text.lower())
    plain = {part for part in parts if part.isalpha() and len(part) > 2}
    return tuple(sorted(plain - {"raw", *dates.MONTH_WORDS}))


def belonging(layers: Sequence[Layer]) -> tuple[Path, str, tuple[str, ...], bool]:
    """The folder, id and variant of a file's acquisition, and whether a producer gave that id."""
    first, path = layers[0], layers[0].path
    folder = path.parent
    while _FOLDER_WITHIN_A_PRODUCT.fullmatch(folder.name):
        folder = folder.parent
    stack = first.siblings > 1 and not by_product(first)
    if not (first.name or stack or by_product(first)):
        return folder, path.stem, _words(path.stem), False
    if not (found := product_of(first)):
        shared = path.stem if stack else _without_band(path.stem)
        return folder, shared, _words(shared), False
    product, identity, height = found
    # Whatever follows the band's name is the user's addition, such as `_clipped`.
    bands = list(_BAND.finditer(path.stem))
    own_name = bool(product.band_names(layers)) or by_product(first)
    added = _words(path.stem[bands[-1].end() :]) if bands and not own_name else ()
    return (path.parents[height - 1] if height else folder), identity[0], added, True
