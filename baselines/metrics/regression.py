"""Scores for forecasts given as samples, which lie sorted along the last axis."""

from collections.abc import Sequence

import numpy as np

BLOCK_SIDES = (2, 4, 8, 16, 32, 64, 128)  # Of the squares whose means are checked, in pixels.
QCE_LEVELS = np.linspace(0, 1, 11)


def quantiles(ordered: np.ndarray, levels: Sequence[float]) -> np.ndarray:
    """Quantiles on a new last axis.

    The k-th of S samples stands for level k / (S + 1), so a new draw falls inside an interval as
    often as stated, also with few samples.
    """
    count = ordered.shape[-1]
    places = np.clip(np.array(levels) * (count + 1) - 1, 0, count - 1)
    below, above = (
        ordered[..., np.floor(places).astype(int)],
        ordered[..., np.ceil(places).astype(int)],
    )
    return np.asarray(below + (above - below) * (places % 1), ordered.dtype)


def crps(ordered: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The fair continuous ranked probability score, which does not favour more samples."""
    count = ordered.shape[-1]
    weights = (2 * np.arange(count) - count + 1) / max(1, count * (count - 1))
    half_spread = ordered @ weights.astype(ordered.dtype)
    return np.asarray(np.abs(ordered - truth[..., None]).mean(axis=-1) - half_spread)


def pit(samples: np.ndarray, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The truth's rank, with ties broken at random. It is uniform for a perfect forecaster."""
    below = np.count_nonzero(samples < truth[..., None], axis=-1)
    tied = np.count_nonzero(samples == truth[..., None], axis=-1)
    return np.asarray((below + rng.random(truth.shape) * (tied + 1)) / (samples.shape[-1] + 1))


def calibration_curve(pits: np.ndarray) -> np.ndarray:
    """How often the truth lies below the forecast's quantile at each of `QCE_LEVELS`."""
    return np.array([np.mean(pits <= level) for level in QCE_LEVELS])


def qce(pits: np.ndarray) -> float:
    """The quantile calibration error (Leonhardt et al. 2022, equation 6)."""
    return float(np.abs(calibration_curve(pits) - QCE_LEVELS).mean())


def score(
    samples: np.ndarray,
    truth: np.ndarray,
    rng: np.random.Generator,
    estimate: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """What `summarise` needs to know about each forecast. The `estimate` defaults to the mean."""
    ordered = np.sort(samples, axis=-1)
    lower, upper = np.moveaxis(quantiles(ordered, (0.05, 0.95)), -1, 0)
    return {
        "truth": truth,
        "error": (ordered.mean(axis=-1) if estimate is None else estimate) - truth,
        "lower": lower,
        "upper": upper,
        "crps": crps(ordered, truth),
        "pit": pit(ordered, truth, rng),
        "covered": (lower <= truth) & (truth <= upper),
        "width": upper - lower,
    }


def summarise(scores: dict[str, np.ndarray]) -> dict[str, float]:
    error = scores["error"].astype(np.float64)
    return {
        "rmse": float(np.sqrt(np.mean(error**2))),
        "bias": float(error.mean()),
        "crps": float(scores["crps"].mean(dtype=np.float64)),
        "qce": qce(scores["pit"]),
        "coverage_90": float(scores["covered"].mean()),
        "width_90": float(scores["width"].mean(dtype=np.float64)),
    }


def block_sums(values: np.ndarray, size: int) -> np.ndarray:
    """Sums `[H, W, ...]` over squares of `size`. Squares on the far edges may be smaller."""
    if size == 2:  # Several times faster than `reduceat`, which does not vectorise.
        for axis in (0, 1):
            even, odd = (values.swapaxes(0, axis)[start::2] for start in (0, 1))
            sums = even.copy(order="K")
            sums[: len(odd)] += odd
            values = sums.swapaxes(0, axis)
        return values
    rows = np.add.reduceat(values, np.arange(0, values.shape[0], size), axis=0)
    return np.add.reduceat(rows, np.arange(0, values.shape[1], size), axis=1)
