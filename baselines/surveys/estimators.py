"""Design-based estimates of a mean (Särndal, Swensson and Wretman 1992, chapters 5 and 6)."""

import dataclasses

import numpy as np
import scipy.special


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A figure, its variance, the degrees of freedom of that variance, and any `skewness`."""

    value: float
    variance: float
    degrees: int
    skewness: float = 0.0

    def times(self, factor: float) -> "Estimate":
        return dataclasses.replace(
            self, value=self.value * factor, variance=self.variance * factor**2
        )

    def half_width(self, level: float) -> float:
        return float(scipy.special.stdtrit(self.degrees, (1 + level) / 2) * np.sqrt(self.variance))

    def bounds(self, level: float) -> tuple[float, float]:
        """Student's, with the side of a long tail moved out by Johnson's (1978) correction."""
        quantile = scipy.special.stdtrit(self.degrees, (1 + level) / 2)
        shift = self.skewness * (2 * quantile**2 + 1) / 6
        reach = np.sqrt(self.variance) * np.array(
            [min(shift, 0) - quantile, max(shift, 0) + quantile]
        )
        return self.value + float(reach[0]), self.value + float(reach[1])


@dataclasses.dataclass(frozen=True)
class Design:
    """How the units of a sample were drawn.

    Attributes:
        weights: The share of the whole that each unit stands for. They add up to 1.
        strata: Each unit's stratum, numbered from 0.
        clusters: Each unit's cluster, numbered from 0. A cluster lies in one stratum.
    """

    weights: np.ndarray
    strata: np.ndarray
    clusters: np.ndarray

    @classmethod
    def of(
        cls,
        weights: np.ndarray,
        strata: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
    ) -> "Design":
        """From weights of any scale and labels of any kind. Clusters are numbered by stratum."""
        count = len(weights)
        strata = np.unique(np.zeros(count) if strata is None else strata, return_inverse=True)[1]
        own = np.unique(np.arange(count) if clusters is None else clusters, return_inverse=True)[1]
        clusters = np.unique(strata * count + own, return_inverse=True)[1]
        return cls(weights / np.sum(weights), strata, clusters)

    @property
    def degrees(self) -> int:
        """Clusters less strata."""
        return int(self.clusters.max() - self.strata.max())

    @property
    def effective_size(self) -> float:
        """Kish's count of equal, independent units, if each cluster were all alike."""
        return float(1 / np.sum(np.bincount(self.clusters, self.weights) ** 2))

    def variance_of_sum(self, terms: np.ndarray) -> float:
        """From the spread of clusters within strata, for `terms` that add up to 0."""
        totals = np.bincount(self.clusters, terms)
        strata = self.strata[np.unique(self.clusters, return_index=True)[1]]
        counts = np.bincount(strata)[strata]
        # A cluster alone in its stratum is compared with the whole, which errs on the wide side.
        centres = np.where(counts > 1, np.bincount(strata, totals)[strata] / counts, 0)
        return float(np.sum((totals - centres) ** 2 * counts / np.maximum(counts - 1, 1)))


def plain_mean(design: Design, values: np.ndarray) -> Estimate:
    """Hájek's weighted mean."""
    mean = float(design.weights @ values)
    return Estimate(mean, design.variance_of_sum(design.weights * (values - mean)), design.degrees)


def ratio(design: Design, numerator: np.ndarray, denominator: np.ndarray) -> Estimate:
    """The ratio of two means. It is NaN if the sample has none of the `denominator`."""
    if not (whole := float(design.weights @ denominator)):
        return Estimate(np.nan, np.nan, design.degrees)
    value = float(design.weights @ numerator) / whole
    terms = design.weights * (numerator - value * denominator) / whole
    return Estimate(value, design.variance_of_sum(terms), design.degrees)


def assisted_mean(
    design: Design, values: np.ndarray, mapped: np.ndarray, map_mean: float
) -> Estimate:
    """The regression estimator. `mapped` is a map's value at each unit.

    It holds however wrong the map is. A better map only makes its variance smaller.
    """
    weights = design.weights
    centred = mapped - weights @ mapped
    spread = weights @ centred**2
    if spread <= 1e-12 * (weights @ mapped**2):
        return plain_mean(design, values)
    residuals = values - weights @ values - centred * (weights @ (centred * values)) / spread
    # These weights reproduce the map's own mean exactly.
    calibrated = weights * (1 + centred * (map_mean - weights @ mapped) / spread)
    # The slope costs a degree of freedom.
    correction = (len(values) - 1) / (len(values) - 2)
    variance = design.variance_of_sum(calibrated * residuals) * correction
    return Estimate(float(calibrated @ values), variance, design.degrees - 1)


def difference_mean(
    design: Design, values: np.ndarray, mapped: np.ndarray, map_mean: float
) -> Estimate:
    """The difference estimator: the map's mean, and the sample's mean of what it lacks.

    It suits rare events, of which a sample has too few to fit a slope.
    """
    residuals = values - mapped
    found = plain_mean(design, residuals)
    totals = np.bincount(design.clusters, design.weights * (residuals - found.value))
    skewness = np.sum(totals**3) / max(np.sum(totals**2) ** 1.5, 1e-300)
    return Estimate(map_mean + found.value, found.variance, found.degrees, float(skewness))


def simple_sample_worth(design: Design, values: np.ndarray, estimate: Estimate) -> float:
    """How many units a simple random sample's plain mean needs to be as sure as `estimate`."""
    spread = design.weights @ (values - design.weights @ values) ** 2
    spread *= len(values) / (len(values) - 1)
    return float(spread / estimate.variance) if estimate.variance else np.nan
