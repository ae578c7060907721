"""Keeps a band's dates apart as bands of their own, since seasons tell crops apart."""

import dataclasses
from collections.abc import Sequence

from baselines.errors import UserError
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.bands import Band
from baselines.rasters.inputs import matching

_MOST_MONTHS_APART = 2  # Between a date and the one that the model learnt in its place.


def _dates(acquisitions: Sequence[Acquisition], name: str) -> list[str]:
    own = [each for each in acquisitions if any(layer.name == name for layer in each.layers)]
    return sorted({each.date.text for each in own})


def _renamed(
    acquisitions: Sequence[Acquisition], names: dict[tuple[str, str], str]
) -> list[Acquisition]:
    """`names` are by a band's name and date."""
    return [
        each.with_layers(
            [x.but(name=names.get((x.name, each.date.text), x.name)) for x in each.layers]
        )
        for each in acquisitions
    ]


def apart(
    bands: Sequence[Band], acquisitions: Sequence[Acquisition]
) -> tuple[list[Band], list[Acquisition]]:
    """A band for each date of each band, for a new model."""
    dates = {band.name: _dates(acquisitions, band.name) for band in bands}
    if max(map(len, dates.values())) < 2 or any("" in own[:-1] for own in dates.values()):
        raise UserError(
            "--separate_dates needs several files of one band, each with a date such as "
            "2021-07-09 in its name. Rename them, or drop it."
        )
    found = []
    for band in bands:
        own = dates[band.name]
        found += [band] if len(own) == 1 else [band.on_date(*each) for each in enumerate(own, 1)]
    names = {(band.undated_name, band.date): band.name for band in found}
    return found, _renamed(acquisitions, names)


def _are_of_one_season(date: str, other: str) -> bool:
    months = [int(each.split("-")[1]) for each in (date, other) if "-" in each]
    gap = abs(months[0] - months[1]) if len(months) == 2 else 0
    return min(gap, 12 - gap) <= _MOST_MONTHS_APART


def match(acquisitions: Sequence[Acquisition], bands: Sequence[Band]) -> list[Acquisition]:
    """As `matching.match`, for a model that may have learnt several dates apart."""
    by_name: dict[str, list[Band]] = {}
    for band in bands:
        by_name.setdefault(band.undated_name, []).append(band)
    undated = [dataclasses.replace(own[0], name=name, date="") for name, own in by_name.items()]
    used = matching.match(acquisitions, undated)
    names: dict[tuple[str, str], str] = {}
    for name, own in by_name.items():
        if not own[0].date:
            continue
        learnt, given = [band.date for band in own], _dates(used, name)
        if len(given) != len(learnt) or not all(
            map(_are_of_one_season, given, learnt, strict=True)
        ):
            raise UserError(
                f"The model learnt {name} on {', '.join(learnt)}, and the input has it on "
                f"{', '.join(given) or 'no date'}. Give as many dates, in the same seasons."
            )
        names |= {(name, date): band.name for date, band in zip(given, own, strict=True)}
    return _renamed(used, names)
