"""Draws a sample from many small strata, each alike in a map's value and compact on the ground."""

import dataclasses

import numpy as np

_UNITS_IN_A_STRATUM = 2  # The fewest from which a stratum's variance can be estimated.
# A standard deviation of the map's value counts as much as one of position on both axes.
_WEIGHTS_OF_AXES = np.array([1.0, 0.7, 0.7])


@dataclasses.dataclass(frozen=True)
class Sample:
    """The `chosen` candidates, their `strata` from 0, and the `probabilities` that they had."""

    chosen: np.ndarray
    strata: np.ndarray
    probabilities: np.ndarray


def _strata(axes: np.ndarray, sizes: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Halves `rows` across their widest axis, into `count` strata of equal total size."""
    if count == 1:
        return [rows]
    rows = rows[np.argsort(axes[rows, np.argmax(axes[rows].std(axis=0))], kind="stable")]
    first, running = count // 2, np.cumsum(sizes[rows])
    cut = int(np.searchsorted(running, running[-1] * first / count))
    before, after = rows[:cut], rows[cut:]
    return _strata(axes, sizes, before, first) + _strata(axes, sizes, after, count - first)


def stratify(
    values: np.ndarray, places: np.ndarray, sizes: np.ndarray, units: int
) -> list[np.ndarray]:
    """The candidates in each stratum of a sample of so many `units`.

    Args:
        values: The map at each candidate.
        places: Their positions, `[N, 2]`.
        sizes: What their probabilities are to be proportional to.
        units: The sample's size. There must be many times as many candidates.
    """
    spreads = np.array([values.std(), *[np.sqrt(places.var(axis=0).mean())] * 2])
    axes = np.column_stack([values, places]) * _WEIGHTS_OF_AXES / np.maximum(spreads, 1e-12)
    return _strata(axes, sizes, np.arange(len(values)), units // _UNITS_IN_A_STRATUM)


def draw(
    strata: list[np.ndarray], sizes: np.ndarray, units: int, rng: np.random.Generator
) -> Sample:
    """Two units of each stratum, and three of the first if `units` is odd."""
    counts = np.full(len(strata), _UNITS_IN_A_STRATUM)
    counts[0] += units - counts.sum()
    chosen, probabilities = [], []
    for rows, count in zip(strata, counts, strict=True):
        # Equal steps through a random order give each candidate exactly its probability.
        rows = rng.permutation(rows)
        chances = count * sizes[rows] / sizes[rows].sum()
        hits = np.searchsorted(np.cumsum(chances), rng.random() + np.arange(count))
        chosen.append(rows[hits])
        probabilities.append(chances[hits])
    numbers = np.repeat(np.arange(len(strata)), counts)
    return Sample(np.concatenate(chosen), numbers, np.concatenate(probabilities))
