"""How sure a test's own figures are, given how few examples it has."""

from collections.abc import Callable, Mapping

import numpy as np
import scipy.stats

LEVEL = 0.95
_RESAMPLES = 200


def named(bounds: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    """`<metric>_lower` and `<metric>_upper` for each metric."""
    return {
        f"{name}_{side}": float(value)
        for name, pair in bounds.items()
        for side, value in zip(("lower", "upper"), pair, strict=True)
    }


def proportion(outcomes: np.ndarray) -> tuple[float, float]:
    """Wilson's interval for the share of independent `outcomes` that are true."""
    interval = scipy.stats.binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(
        LEVEL, "wilson"
    )
    return interval.low, interval.high


def mean(values: np.ndarray, clusters: np.ndarray | None = None) -> tuple[float, float]:
    """Student's interval for a mean. Values of one cluster may be correlated."""
    owner = (
        np.arange(len(values)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    )
    centre, count = values.mean(dtype=np.float64), owner.max() + 1
    if count < 2:
        return np.nan, np.nan
    deviations = np.bincount(owner, values - centre)
    error = np.sqrt(count / (count - 1) * np.sum(deviations**2)) / len(values)
    reach = error * scipy.stats.t.ppf((1 + LEVEL) / 2, count - 1)
    return centre - reach, centre + reach


def share(outcomes: np.ndarray, clusters: np.ndarray) -> tuple[float, float]:
    """For clustered outcomes: the wider of the two above, as `mean` has no width if all agree."""
    # If all agree, nothing shows that a cluster is worth more than one outcome.
    alike = outcomes.all() or not outcomes.any()
    independent = outcomes[: len(np.unique(clusters))] if alike else outcomes
    bounds = np.array([proportion(independent), mean(outcomes.astype(float), clusters)])
    return max(0.0, np.nanmin(bounds)), min(1.0, np.nanmax(bounds))


def resampled(statistic: Callable[..., float], *samples: np.ndarray) -> tuple[float, float]:
    """The percentile bootstrap, for a statistic of independent samples."""
    rng = np.random.default_rng(0)
    draws = [
        statistic(*(rng.choice(each, len(each)) for each in samples)) for _ in range(_RESAMPLES)
    ]
    lower, upper = np.quantile(draws, [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return lower, upper
