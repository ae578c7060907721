"""The imagery of two dates, on one grid."""

import dataclasses
import datetime
from collections.abc import Callable

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.rasters.grid import tiles
from baselines.rasters.scene import Scene

_SIDE, _ENOUGH_PIXELS = 128, 200_000
_DAYS_IN_A_YEAR = 365.25
_MIDDLE = "0000-07-15"  # Completes a date that is only a year or a month.
_SHORTEST_YEARS = 0.25  # Within a season, a yearly rate would mean nothing.


def _year(scene: Scene) -> float | None:
    """The mean of the dates that its files state."""
    texts = {each.date.text for each in scene.acquisitions} - {""}
    days = [datetime.date.fromisoformat(text + _MIDDLE[len(text) :]).toordinal() for text in texts]
    return float(np.mean(days)) / _DAYS_IN_A_YEAR if days else None


@dataclasses.dataclass(frozen=True)
class Pair:
    """`years` lie between the scenes, if that is known."""

    before: Scene
    after: Scene
    years: float | None

    @classmethod
    def of(cls, before: Scene, after: Scene, years: float | None = None) -> "Pair":
        """On the grid of `before`. Without `years`, the files' dates give them."""
        ours, theirs = before.grid, after.grid
        if bool(ours.crs) != bool(theirs.crs) or (not ours.crs and ours.shape != theirs.shape):
            raise UserError(
                "The two dates lie on different grids, and lack a CRS to align them by. Assign "
                "the CRS to both, or put them on one grid."
            )
        first, second = _year(before), _year(after)
        if years is None and first and second:
            if second - first < -_SHORTEST_YEARS:
                raise UserError(
                    "The files' dates put --before later than --after. Swap them, or give --years "
                    "if the dates are wrong."
                )
            years = second - first if second - first >= _SHORTEST_YEARS else None
        return cls(before, after.on(ours), years)

    def windows(self, *others: Callable[[Window], np.ndarray]) -> list[Window]:
        """A sample from all over the ground that both dates, and all the `others`, have."""
        every, found, pixels = list(tiles(self.before.grid.shape, _SIDE)), [], 0
        for index in np.random.default_rng(0).permutation(len(every)):
            valid = np.array(True)
            for read in (*others, self.after.read, self.before.read):
                if not (valid := valid & np.isfinite(read(every[index])[..., 0])).any():
                    break
            found += [every[index]] * bool(valid.any())
            if (pixels := pixels + int(valid.sum())) >= _ENOUGH_PIXELS:
                break
        return found
