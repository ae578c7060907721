"""Finds fill that no header declares. Imagery and labels share this rule."""

import math

import numpy as np

CODE_RATIO = 1.5  # A reserved number lies apart if it is this many times the rest.
_CANDIDATES_AT_EACH_END = 4  # Products stack up a few codes, such as 101, 102 and 103.
_LEAST_PILE = 3
_LEAST_PILE_SHARE = 0.001
_FEWEST_LEVELS = 8  # With fewer distinct values a band holds classes, which all lie apart.
_STRAY_SHARE = 0.005  # Resampling smears a few pixels across any gap.
# Gaps, as shares of the other values' range. Equal values in several bands are rare in themselves.
_GAP_IN_ONE_BAND, _GAP_IN_SEVERAL = 0.25, 0.02


def is_code(value: float) -> bool:
    """Whether a number is one that producers reserve: 255, 65535, 9999 and their like."""
    if value < 255 or not float(value).is_integer():
        return False
    nines = set(str(int(value))) == {"9"}
    # Float32 rounds the largest 32-bit integers up to a power of two.
    return nines or math.log2(value + 1) in (8, 15, 16) or math.log2(value) in (31, 32)


def _lies_apart(value: float, others: np.ndarray, gap: float) -> bool:
    low, high = np.quantile(others, (_STRAY_SHARE, 1 - _STRAY_SHARE))
    if value < 0 <= low or (is_code(value) and value > CODE_RATIO * high):
        return True
    continuous = len(np.unique(others)) >= _FEWEST_LEVELS
    reach = gap * (high - low)
    return continuous and not low - reach <= value <= high + reach


def piles(values: np.ndarray) -> list[float]:
    """Each value that fills every band of `[bands, N]` and is piled up apart from the rest."""
    values = values[:, np.isfinite(values).all(axis=0)]
    flat = (values == values[0]).all(axis=0)
    levels, counts = np.unique(values[0, flat], return_counts=True)
    rank = np.arange(len(levels))
    outermost = np.minimum(rank, rank[::-1]) < _CANDIDATES_AT_EACH_END
    piled = counts >= max(_LEAST_PILE, _LEAST_PILE_SHARE * len(flat))
    candidates = levels[outermost & piled]
    gap = _GAP_IN_ONE_BAND if len(values) == 1 else _GAP_IN_SEVERAL
    found = []
    for value in candidates.tolist():
        # One fill must not hide another, so all are left out of the rest, if that leaves any.
        rest = values[:, ~(flat & np.isin(values[0], candidates))]
        rest = rest if rest.size else values[:, ~(flat & (values[0] == value))]
        if rest.size and any(_lies_apart(value, band, gap) for band in rest):
            found.append(value)
    return found
