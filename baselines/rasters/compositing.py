"""How several dates of a pixel become one value."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from baselines.errors import UserError
from baselines.rasters.acquisition import Acquisition

_NORTHERN_SEASON = (3, 4, 5, 6, 7, 8, 9)
_SOUTHERN_SEASON = (9, 10, 11, 12, 1, 2, 3)
_TROPIC = 23.44


@dataclasses.dataclass(frozen=True)
class Compositing:
    """The defaults are the biomass paper's. Without `months`, the season follows the latitude."""

    percentile: float = 25.0
    months: tuple[int, ...] = ()
    max_cloud_percent: float = 5.0

    def at(self, latitude: float | None) -> "Compositing":
        """With the months filled in. The tropics have no winter to leave out."""
        if self.months:
            return self
        if latitude is not None and abs(latitude) < _TROPIC:
            return dataclasses.replace(self, months=tuple(range(1, 13)))
        southern = latitude is not None and latitude < 0
        return dataclasses.replace(self, months=_SOUTHERN_SEASON if southern else _NORTHERN_SEASON)

    def rank(self, acquisition: Acquisition) -> tuple[bool, bool]:
        """A pixel takes its dates of the lowest rank that is clear there."""
        month = acquisition.date.month
        cloudy = (acquisition.cloud_cover or 0) >= self.max_cloud_percent
        return bool(month) and month not in self.months, cloudy


def percentile_of_dates(dates: np.ndarray, percentile: float) -> np.ndarray:
    """`np.nanpercentile` over the first axis, which NumPy runs a pixel at a time."""
    if len(dates) == 1:
        return np.asarray(dates[0])
    ordered = np.sort(dates, axis=0)  # NaN sorts last.
    place = (np.isfinite(dates).sum(axis=0, keepdims=True) - 1).clip(0) * percentile / 100
    below = np.take_along_axis(ordered, np.floor(place).astype(int), axis=0)
    above = np.take_along_axis(ordered, np.ceil(place).astype(int), axis=0)
    return np.asarray((below + (above - below) * (place % 1))[0], np.float32)


def filled_from_nearest(dates: np.ndarray) -> np.ndarray:
    """Each date's gaps take the value of the clear date that is nearest in order."""
    filled = dates.copy()
    for index, own in enumerate(filled):
        for other in np.argsort(np.abs(np.arange(len(dates)) - index), kind="stable")[1:]:
            np.copyto(own, dates[other], where=np.isnan(own))
    return filled


def choose(
    acquisitions: Sequence[Acquisition],
    percentile: float | None = None,
    months: Sequence[int] = (),
    max_cloud_percent: float | None = None,
) -> Compositing:
    """The user's settings over the defaults. Refuses one that `acquisitions` give no effect."""
    by_band: dict[str, list[Acquisition]] = {}
    for acquisition in acquisitions:
        for layer in acquisition.layers:
            by_band.setdefault(layer.name, []).append(acquisition)
    repeated = [each for own in by_band.values() if len(own) > 1 for each in own]
    settings = {
        "percentile": percentile,
        "months": tuple(months) or None,
        "max_cloud_percent": max_cloud_percent,
    }
    given = {name: value for name, value in settings.items() if value is not None}
    if given and not repeated:
        raise UserError(
            f"--{next(iter(given))} can have no effect: no band has several dates. Drop it, or "
            "name the bands with --bands if files are dates to combine."
        )
    if months and not any(each.date.month for each in repeated):
        raise UserError(
            f"--months can have no effect: no month can be read from {repeated[0].layers[0].path} "
            "or its folder. Put dates such as 2021-07-09 in the names, or drop it."
        )
    if months and not any(each.date.month in months for each in repeated):
        found = sorted({each.date.text for each in repeated if each.date.month})
        raise UserError(
            f"--months can have no effect: none of the dates, from {found[0]} to {found[-1]}, is "
            "in those months. Choose others, or drop it."
        )
    if max_cloud_percent is not None and all(each.cloud_cover is None for each in repeated):
        raise UserError(
            "--max_cloud_percent can have no effect: no metadata gives a scene's cloud cover. "
            "Add the products' MTL or MTD files, or drop it. Masks apply without it."
        )
    return dataclasses.replace(Compositing(), **given)  # type: ignore[arg-type]
