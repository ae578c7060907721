"""Names the bands that imagery offers a new model, and finds a trained model's among them."""

import collections
from collections.abc import Collection, Sequence

from baselines.errors import UserError
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.bands import Band
from baselines.rasters.files import Layer
from baselines.rasters.inputs import learnt, names, series
from baselines.rasters.inputs.series import Series, View
from baselines.rasters.products import hls, landsat
from baselines.rasters.products.common import canonical


def _renamed(chosen: Sequence[Series], bands: Sequence[Band]) -> list[Acquisition]:
    """The acquisitions with only the chosen layers, under their bands' names and in their units."""
    layers = collections.defaultdict(list)
    for views, band in zip(chosen, bands, strict=True):
        series.refuse_disagreement(views)
        for view in views:
            layer = learnt.as_learnt(view, band, bands)
            layers[view.acquisition].append(layer.but(name=band.name))
    return [acquisition.with_layers(own) for acquisition, own in layers.items()]


def _leader(views: Series) -> View:
    """The view whose name the band takes. Among Landsats, that is the newer numbering's."""
    return max(views, key=lambda view: landsat.is_oli(view.layer))


def describe(
    acquisitions: Sequence[Acquisition], site_names: Collection[str] = ()
) -> tuple[list[Band], list[Acquisition]]:
    """The bands for a new model, and the acquisitions that show them."""
    found = series.gather(acquisitions)
    if not found:
        kinds = {what for each in acquisitions for _, what in each.by_products} or {"a mask"}
        raise UserError(
            f"Every raster of the input is {' or '.join(sorted(kinds))}. Add the product's bands, "
            "or name the very file to use."
        )
    paths = {layer.path for each in acquisitions for layer in each.layers}
    stems = collections.Counter(path.stem for path in paths)
    uses = collections.Counter(canonical(_leader(views).layer.name) for views in found)
    positions: collections.Counter[str] = collections.Counter()
    bands: list[Band] = []
    for views in found:
        view = _leader(views)
        layer, path = view.layer, view.layer.path
        own_name = len(views) == 1 and stems[path.stem] == 1 and path.stem not in site_names
        shared = set.intersection(*(set(each.acquisition.variant) for each in views))
        several = "_".join(sorted(shared)) if len(views) > 1 else ""
        label = path.stem if own_name else several or path.parent.name
        if view.acquisition.vouched and layer.sensor:
            source = layer.sensor
        else:
            source = path.parent.name if layer.name and layer.siblings == 1 else label
        if not layer.name:
            name = label if layer.siblings == 1 else f"{label}_{layer.index}"
        elif uses[canonical(layer.name)] == 1:
            name = layer.name
        elif own_name and layer.siblings == 1 and not view.acquisition.vouched:
            name = label
        else:
            name = f"{source}_{canonical(layer.name)}"
        taken = {canonical(band.name) for band in bands}
        if canonical(name) in taken:  # Two kinds of tile in one folder, say.
            name = f"{path.stem}_{canonical(layer.name) or layer.index}"
        if canonical(name) in taken:
            raise UserError(f"{path} and another file would both be band {name}. Rename one.")
        positions[source] += 1
        bands.append(
            Band(
                name,
                source,
                positions[source],
                layer.unit,
                sensor=layer.sensor,
                common_name=layer.common_name,
            )
        )
    return bands, _renamed(found, bands)


def _is_called(view: View, label: str) -> bool:
    """Whether its file's name has the words that the dates or tiles of a source once shared."""
    return set(label.lower().split("_")) <= set(view.acquisition.variant)


def _fit(view: View, band: Band) -> int:
    """How surely a named view shows a model's band: 0 for not at all, up to 3."""
    layer, path, wanted = view.layer, view.layer.path, canonical(band.name)
    both_known = bool(layer.common_name and band.common_name)
    if both_known and layer.common_name != band.common_name:
        return 0
    # A name that two sources share is stored with its source in front.
    labels = (path.parent.name, path.stem, layer.sensor)
    qualified = {canonical(f"{label}_{canonical(layer.name)}") for label in labels}
    if layer.siblings == 1 and canonical(path.stem) != canonical(layer.name):
        qualified.add(canonical(path.stem))
    prefix = wanted.removesuffix(f"_{canonical(layer.name)}")
    if wanted in qualified or (layer.name and prefix != wanted and _is_called(view, prefix)):
        return 3
    if both_known and layer.sensor == band.sensor:
        return 2
    if layer.name and canonical(layer.name) == wanted:
        return 2 if layer.sensor == band.sensor else 1
    # Such a band was once named after its file, as in `site_nir`.
    spelt_in_name = band.source == band.name and names.band_in(band.name) == layer.name.upper()
    return int(bool(layer.name) and spelt_in_name)


def _by_name(found: Sequence[Series], band: Band, bands: Sequence[Band]) -> Series:
    fits = [max(_fit(view, band) for view in views) for views in found]
    best = [views for views, fit in zip(found, fits, strict=True) if fit and fit == max(fits)]

    def supplied(views: Series) -> int:
        own = [View(views[0].acquisition, layer) for layer in views[0].acquisition.layers]
        return sum(any(_fit(view, other) for view in own) for other in bands)

    if len(best) > 1:
        most = max(map(supplied, best))
        best = [views for views in best if supplied(views) == most]
    if len(best) > 1:
        raise _ambiguous(best[0], best[1], band)
    return best[0] if best else []


def _ambiguous(one: Series, other: Series, band: Band) -> UserError:
    return UserError(
        f"{one[0].layer.path} and {other[0].layer.path} could both be {band.name}. Leave one out. "
        "If they are dates to combine, put the dates in their names, or name their bands with "
        "--bands."
    )


def _source_for(stack: Sequence[View], sources: dict[str, list[Band]]) -> list[Band]:
    """The model's bands for one file without band names. Empty if that is ambiguous."""
    path = stack[0].layer.path
    fitting = {source: bands for source, bands in sources.items() if len(bands) == len(stack)}
    for label in (path.stem.lower(), path.parent.name.lower()):
        if label in sources:
            return fitting.get(label, [])
    called = {source: bands for source, bands in fitting.items() if _is_called(stack[0], source)}
    fitting = called or fitting
    return next(iter(fitting.values())) if len(fitting) == 1 else []


def _by_position(
    found: Sequence[Series], bands: Sequence[Band], chosen: dict[Band, Series]
) -> list[list[View]]:
    """Adds to `chosen` the files whose bands have no names. Returns those that fit nowhere."""
    sources = collections.defaultdict(list)
    for band in sorted(bands, key=lambda band: band.position):
        sources[band.source.lower()].append(band)
    used = {view.layer.path for views in chosen.values() for view in views}
    stacks = collections.defaultdict(list)
    for views in found:
        layer = views[0].layer
        if (not layer.name or layer.name_is_guess) and layer.path not in used:
            stacks[layer.path].append(views)
    open_sources = {name: own for name, own in sources.items() if not any(map(chosen.get, own))}
    unplaced = []
    for stack in stacks.values():
        leaders = [views[0] for views in stack]
        placed = _source_for(leaders, open_sources)
        unplaced += [] if placed else [leaders]
        for views, band in zip(stack, placed, strict=False):
            if chosen[band]:
                raise _ambiguous(chosen[band], views, band)
            chosen[band] = views
    return unplaced


def _among_by_products(acquisitions: Sequence[Acquisition], band: Band) -> Series:
    """A stored model may have learnt from a mask or an aerosol layer, and still needs it."""
    views = []
    for each in acquisitions:
        others = [View(each, layer) for layer in each.every_layer if layer not in each.layers]
        fitting = [
            view
            for view in others
            if canonical(band.name) in map(canonical, (view.layer.name, view.layer.path.stem))
            and (view.layer.data_type != "uint8" or band.high <= 255)
        ]
        views += fitting[:1]
    return views


def match(acquisitions: Sequence[Acquisition], bands: Sequence[Band]) -> list[Acquisition]:
    """The acquisitions that show a model's bands, with their layers named as those."""
    stated, bands = bands, learnt.with_meanings(bands)
    found = series.gather(acquisitions)
    chosen = {band: _by_name(found, band, bands) for band in bands}
    unplaced = _by_position(found, bands, chosen)
    chosen = {
        band: views or _among_by_products(acquisitions, band) for band, views in chosen.items()
    }
    missing = [band for band in bands if not chosen[band]]
    if missing and unplaced and not unplaced[0][0].layer.name:
        raise UserError(
            f"The {len(unplaced[0])} bands of {unplaced[0][0].layer.path} have no names. Name "
            f"them in order with --bands. The model needs {', '.join(b.name for b in bands)}."
        )
    if missing:
        layers = [views[0].layer for views in found if views[0].layer.name]
        raise UserError(
            f"The input lacks {_listed(missing)}; its named bands are {_listed(layers) or 'none'}. "
            "Add the files to --input, or rename the bands with --bands."
        )
    return _renamed(list(chosen.values()), stated)


def _listed(bands: Sequence[Band] | Sequence[Layer]) -> str:
    """Names, with the meaning where a number may mislead."""
    shown = []
    for band in bands:
        misleading = band.common_name and band.sensor in (landsat.SENSOR, hls.SENSOR)
        shown.append(f"{band.name} ({band.common_name})" if misleading else band.name)
    return ", ".join(dict.fromkeys(shown))
