"""Finds the files behind `--input`, names their bands, and matches them to a model's."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

from baselines.errors import UserError
from baselines.rasters import files, sensors
from baselines.rasters.bands import Band
from baselines.rasters.files import Layer
from baselines.rasters.sensors import canonical

TARGET_FOLDERS = ("lidar", "labels")


def _expand(entry: str) -> list[Path]:
    path = Path(entry).expanduser().absolute()
    if not path.exists():
        raise UserError(f"{entry} does not exist. Check the path.")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in files.rasters_in(path, "**/*")
        if file.parent.name.lower() not in TARGET_FOLDERS and not sensors.is_auxiliary(file)
    ]
    if not found:
        raise UserError(f"{entry} holds no imagery ({', '.join(files.RASTER_SUFFIXES)}).")
    return found


def rename(layers: list[Layer], names: Sequence[str]) -> list[Layer]:
    """Applies `--bands`: a name for every band, or one list that fits each file."""
    if len({canonical(name) for name in names}) < len(names) == layers[0].siblings:
        raise UserError("--bands names a band twice in one file. Give each its own name.")
    if len(names) != len(layers) and any(layer.siblings != len(names) for layer in layers):
        raise UserError(
            f"--bands has {len(names)} names, but the input has {len(layers)} bands. "
            "Name every band, in the order of the files."
        )
    pairs = zip(layers, itertools.cycle(names))
    return [dataclasses.replace(layer, name=name) for layer, name in pairs]


def discover(
    inputs: Sequence[str], names: Sequence[str] = (), leaving_out: Collection[Path] = ()
) -> list[Layer]:
    """Every measurement band in the files and folders `inputs`, named where that is known."""
    paths = dict.fromkeys(path for entry in inputs for path in _expand(entry))
    excluded = {path.resolve() for path in leaving_out}
    paths = dict.fromkeys(path for path in paths if path.resolve() not in excluded)
    if not paths:
        raise UserError("--input holds only the labels. Give it the imagery.")
    layers = [layer for path in paths for layer in files.read_layers(path)]
    if names:
        return sensors.interpret(rename(layers, names))
    for index, layer in enumerate(layers):
        if layer.siblings == 1:
            from_file = sensors.band_in_file_name(layer.path)
            generic = canonical(layer.name) in ("", "BAND 1", "BAND_1", "BAND1", "GRAY")
            layers[index] = dataclasses.replace(layer, name=from_file if generic else layer.name)
    return sensors.interpret(layers)


def _place_unnamed(stack: list[Layer], sources: dict[str, list[Band]]) -> list[Band]:
    """The model's bands for one file without band names. Empty if that is ambiguous."""
    path = stack[0].path
    if len(stack) == 1:
        every = itertools.chain(*sources.values())
        if same_name := [band for band in every if canonical(band.name) == canonical(path.stem)]:
            return same_name
    fitting = {source: bands for source, bands in sources.items() if len(bands) == len(stack)}
    for label in (path.stem.lower(), path.parent.name.lower()):
        if label in sources:
            return fitting.get(label, [])
    return next(iter(fitting.values())) if len(fitting) == 1 else []


def match(layers: Sequence[Layer], bands: Sequence[Band]) -> list[list[Layer]]:
    """For each of a model's bands, the layers that show it: one, or several dates."""
    sources = collections.defaultdict(list)
    for band in sorted(bands, key=lambda band: band.position):
        sources[band.source.lower()].append(band)
    found: dict[str, list[Layer]] = {canonical(band.name): [] for band in bands}
    unplaced = []
    for path, group in itertools.groupby(layers, key=lambda layer: layer.path):
        stack = list(group)
        if any(layer.name for layer in stack):
            for layer in stack:
                # A name that two sources share is stored with its source in front.
                keys = [canonical(f"{path.parent.name}_{canonical(layer.name)}")]
                keys.append(canonical(layer.name))
                if key := next((key for key in keys if key in found), None):
                    found[key].append(layer)
            continue
        placed = _place_unnamed(stack, sources)
        unplaced += [] if placed else [stack]
        for layer, band in zip(stack, placed, strict=False):
            key = canonical(band.name)
            twin = next((other for other in found[key] if not other.name), None)
            if twin:
                raise UserError(
                    f"{twin.path} and {path} could both be {band.name}. Give one site's files, "
                    "and name their bands with --bands if they are dates to combine."
                )
            found[key].append(layer)
    missing = [band.name for band in bands if not found[canonical(band.name)]]
    if missing and unplaced:
        raise UserError(
            f"The {len(unplaced[0])} bands of {unplaced[0][0].path} have no names. Name them in "
            f"order with --bands. The model needs {', '.join(band.name for band in bands)}."
        )
    if missing:
        present = ", ".join(dict.fromkeys(layer.name for layer in layers if layer.name))
        raise UserError(
            f"The input lacks {', '.join(missing)}; its named bands are {present or 'none'}. "
            "Add the files to --input, or rename the bands with --bands."
        )
    return [found[canonical(band.name)] for band in bands]


def describe(
    layers: Sequence[Layer], site_names: Collection[str] = ()
) -> tuple[list[Band], list[list[Layer]]]:
    """The bands that `layers` offer a new model, and the layers that show each."""
    groups: dict[str, list[Layer]] = {}
    bands = []
    stems = collections.Counter(path.stem for path in {layer.path for layer in layers})
    positions: collections.Counter[str] = collections.Counter()
    for layer in layers:
        path = layer.path
        label = (
            path.stem if stems[path.stem] == 1 and path.stem not in site_names else path.parent.name
        )
        name = layer.name or (label if layer.siblings == 1 else f"{label}_{layer.index}")
        if canonical(name) not in groups:
            source = layer.product or (
                path.parent.name if layer.name and layer.siblings == 1 else label
            )
            positions[source] += 1
            bands.append(Band(name, source, positions[source], layer.unit))
        groups.setdefault(canonical(name), []).append(layer)
    return bands, list(groups.values())
