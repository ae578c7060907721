"""What measured plots say about the errors around them: simple kriging."""

import dataclasses
import functools

import numpy as np
import scipy.linalg
import scipy.sparse

from biomass.kriging import scales
from biomass.kriging.errors import WITH_PLOTS, Errors, Field
from biomass.kriging.moments import Moments

_MOST_PLOTS = 4000  # The work grows with the cube of their number.
# A plot is no exact copy of its pixel. This share of the plots' mean variance allows for that.
_PLOT_NOISE = 0.03
_MOST_SURPRISE = 3.0  # A plot more standard deviations than this from the map counts for less.
_ROWS_AT_A_TIME = 2000


@dataclasses.dataclass(frozen=True)
class Observations:
    """Labelled `pixels`, `[N, 2]`, their labels less the estimates, and the map there."""

    pixels: np.ndarray
    residuals: np.ndarray
    moments: Moments

    def __len__(self) -> int:
        return len(self.residuals)

    def __getitem__(self, rows: np.ndarray) -> "Observations":
        return Observations(self.pixels[rows], self.residuals[rows], self.moments[rows])

    def __add__(self, other: "Observations") -> "Observations":
        return Observations(
            np.concatenate([self.pixels, other.pixels]),
            np.concatenate([self.residuals, other.residuals]),
            Moments.joined([self.moments, other.moments]),
        )

    def errors(self) -> Errors:
        """With enough private variance that no single plot can decide for a whole region."""
        errors, variance = Errors.at(self.pixels, self.moments), self.moments.variance
        surprise = self.residuals**2 / _MOST_SURPRISE**2 - variance
        errors.private[:, 0] += np.maximum(surprise, _PLOT_NOISE * variance.mean() + 1e-12)
        return errors

    def variance_factors(self, doubt: float) -> np.ndarray:
        return scales.updated(self.errors(), self.pixels, self.residuals, WITH_PLOTS, doubt)


@dataclasses.dataclass(frozen=True)
class Pull:
    """The errors that the plots lead us to expect, as one row of values on the nodes."""

    expected: Errors

    def on(self, errors: Errors) -> np.ndarray:
        """What to add to the estimates that have these errors."""
        return errors.covariances(self.expected, np.ones_like(WITH_PLOTS))[:, 0]

    def at(self, pixels: np.ndarray, moments: Moments) -> np.ndarray:
        return self.on(Errors.at(pixels, moments))


@dataclasses.dataclass(frozen=True)
class Kriging:
    """Plots' `errors` and `residuals`, under `factors` on the components' variances."""

    errors: Errors
    residuals: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, plots: Observations, factors: np.ndarray = WITH_PLOTS) -> "Kriging":
        plots = plots[np.sort(np.random.default_rng(0).permutation(len(plots))[:_MOST_PLOTS])]
        return cls(plots.errors(), plots.residuals, factors)

    @functools.cached_property
    def _root(self) -> np.ndarray:
        covariance = self.errors.covariances(self.errors, self.factors)
        covariance[np.diag_indices_from(covariance)] += self.errors.private_variances(self.factors)
        return np.asarray(scipy.linalg.cholesky(covariance, lower=True, overwrite_a=True))

    def pull(self) -> Pull:
        weights = scipy.linalg.cho_solve((self._root, True), self.residuals)
        total = self.errors.summed(scipy.sparse.csr_array(weights[None]))
        pairs = zip(self.factors[1:], total.fields, strict=True)
        fields = [Field(factor * field.weights, field.nodes) for factor, field in pairs]
        return Pull(Errors(total.private, fields, total.common))

    def _whitened(self, values: np.ndarray) -> np.ndarray:
        return np.asarray(scipy.linalg.solve_triangular(self._root, values, lower=True))

    def explained(self, errors: Errors, at_plots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variances that the plots take from `errors`, and the kriging of `at_plots` there.

        `at_plots` is `[plots, C]`, and its kriging is `[rows, C]`.
        """
        right, variances, kriged = self._whitened(at_plots), [], []
        for start in range(0, len(errors), _ROWS_AT_A_TIME):
            part = errors[start : start + _ROWS_AT_A_TIME]
            left = self._whitened(self.errors.covariances(part, self.factors))
            variances.append(np.sum(left**2, axis=0))
            kriged.append(left.T @ right)
        return np.concatenate(variances), np.concatenate(kriged)
