"""Which label values mean that nothing was measured."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from baselines.errors import UserError
from baselines.rasters import fills

# Height models dip under 0 by up to this much, or this share of their range. Such values become 0.
_MOST_DIP, _MOST_DIP_SHARE = 1.0, 0.02
_HEAP = 20  # Times as many labels as the next value has.


@dataclasses.dataclass(frozen=True)
class Nodata:
    """What `--label_nodata` says.

    Attributes:
        values: Those that mean no measurement.
        negative: Whether all under 0 do.
        high_values_are_real: Whether a pile far above the rest is measured.
        zeros_are_settled: Whether the user has answered for the zeros.
    """

    values: tuple[float, ...] = ()
    negative: bool = False
    high_values_are_real: bool = False
    zeros_are_settled: bool = False

    @classmethod
    def parse(cls, given: Sequence[str]) -> "Nodata":
        words = [str(each).lower() for each in given]
        try:
            values = tuple(float(word) for word in words if word not in ("none", "negative"))
        except ValueError as error:
            raise UserError(
                f"--label_nodata takes numbers, 'negative' or 'none', not {','.join(words)}."
            ) from error
        return cls(values, "negative" in words, "none" in words, "none" in words or 0 in values)

    def _flag_with(self, *more: str) -> str:
        own = [f"{value:g}" for value in self.values] + ["negative"] * self.negative
        own += ["none"] * self.high_values_are_real
        return f"--label_nodata={','.join([*own, *more])}"

    def find(self, values: np.ndarray, subject: object) -> tuple[float, ...]:
        """Further fills among the `values` that are left. Refuses what may or may not be fill."""
        values = values[values >= 0] if self.negative else values
        highest = values.max(initial=0)
        piled = fills.piles(values[None])
        ordinary = values[(values >= 0) & (values < highest) & ~np.isin(values, piled)]
        high = [value for value in piled if value > ordinary.min(initial=np.inf)]
        if fills.is_code(highest) and ordinary.size:
            # Among a few dozen plots, one is pile enough. An 8-bit raster has no room for a gap.
            apart = highest > fills.CODE_RATIO * ordinary.max()
            heaped = np.sum(values == highest) > _HEAP * np.sum(values == ordinary.max())
            high = sorted({*high, float(highest)}) if apart or heaped else high
        if high and not self.high_values_are_real:
            codes = [f"{value:.10g}" for value in high]
            raise UserError(
                f"{subject} holds {' and '.join(codes)}, far above its other values, which looks "
                f"like fill. Pass {self._flag_with(*codes)} if so, or {self._flag_with('none')} "
                "if it is measured."
            )
        dip = min(_MOST_DIP, _MOST_DIP_SHARE * ordinary.max(initial=0))
        negative = np.unique(values[values <= -max(dip, 1e-6)]).tolist()
        if len(set(negative) - set(piled)) > 1:
            raise UserError(
                f"{subject} holds negative labels, from {negative[0]:g} to {negative[-1]:g}. Pass "
                f"{self._flag_with('negative')} to drop them, or set them to 0 if they are that."
            )
        return tuple(negative)

    def check_zeros(self, zero_share: float, subject: object) -> None:
        if zero_share > 0.5 and not self.zeros_are_settled:
            raise UserError(
                f"{zero_share:.0%} of the labels in {subject} are 0. Pass {self._flag_with('0')} "
                f"if that means no measurement, or {self._flag_with('none')} if they are real "
                "zeros."
            )
