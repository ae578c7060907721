"""Tells the user what each file was used as, or why it was skipped."""

import collections
from collections.abc import Iterator, Sequence

from baselines.listing import Entry
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.inputs.survey import NOT_A_RASTER, Survey

_MOST_OTHER_FILES_NAMED = 8


def _use(acquisition: Acquisition, entry: Entry) -> str:
    layers = [layer for layer in acquisition.layers if layer.entry == entry]
    blanks = sorted({blank for layer in layers for blank in layer.blanks})
    details = [
        acquisition.date.text and f"of {acquisition.date.text}",
        acquisition.inferred_offset and f"less an offset of {acquisition.inferred_offset}",
        blanks and f"with {' and '.join(f'{blank:g}' for blank in blanks)} as nodata",
    ]
    names = ", ".join(layer.name for layer in layers)
    return " ".join([f"band{'s' * (len(layers) > 1)} {names}", *map(str, filter(None, details))])


def _roles(found: Survey, used: Sequence[Acquisition]) -> Iterator[tuple[Entry, str]]:
    for acquisition in used:
        for entry in dict.fromkeys(layer.entry for layer in acquisition.layers):
            yield entry, _use(acquisition, entry)
        for mask in acquisition.masks:
            yield mask.layer.entry, f"mask {mask.layer.name}"
    taken = {
        (layer.uri, layer.index)
        for each in used
        for layer in (*each.layers, *(mask.layer for mask in each.masks))
    }
    in_use = {
        layer.entry
        for each in used
        for layer in each.every_layer
        if (layer.uri, layer.index) in taken
    }
    for acquisition in found.acquisitions:
        reasons = dict(acquisition.by_products)
        for layer in acquisition.every_layer:
            if (layer.uri, layer.index) not in taken:
                reason = reasons.get(layer, "not needed")
                part = f" {layer.name or f'band {layer.index}'}" * (layer.entry in in_use)
                yield layer.entry, f"skipped{part}: {reason}"


def lines(found: Survey, used: Sequence[Acquisition]) -> list[str]:
    """A line for each file. `used` are the acquisitions that were matched to bands."""
    roles: dict[Entry, dict[str, None]] = collections.defaultdict(dict)
    for entry, role in _roles(found, used):
        roles[entry][role] = None
    metadata = {path for each in used for path in each.metadata}
    others = [
        e for e, why in found.skipped.items() if why == NOT_A_RASTER and e.path not in metadata
    ]
    summed = set(others) if len(others) > _MOST_OTHER_FILES_NAMED else set()
    for entry, reason in found.skipped.items():
        if entry not in summed:
            roles[entry]["metadata" if entry.path in metadata else f"skipped: {reason}"] = None
    for path in metadata - {entry.path for entry in roles}:
        roles[Entry.of(path)]["metadata"] = None
    result = [f"  {e.shown}: {'; '.join(roles[e])}" for e in sorted(roles, key=lambda e: e.path)]
    if summed:
        kinds = collections.Counter(entry.path.suffix.lower() or "other" for entry in others)
        listed = ", ".join(f"{count} {suffix}" for suffix, count in kinds.most_common())
        result.append(f"  {len(others):,} more files ({listed}): skipped: {NOT_A_RASTER}")
    return ["Files:", *result]
