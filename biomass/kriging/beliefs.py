"""The distribution of areas' totals, given the map, plots, and a survey's estimate of the whole."""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy.special

from biomass.kriging.conditioning import Kriging
from biomass.kriging.errors import WITHOUT_PLOTS, Errors
from biomass.kriging.moments import MASSES, SCORES


def _read(curves: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """`[rows, 13]` quantiles at `[rows, S]` normal scores. The outer segments run on."""
    places = (scores - SCORES[0]) / (SCORES[1] - SCORES[0])
    segments = np.clip(places, 0, len(SCORES) - 2).astype(int)
    below, above = (np.take_along_axis(curves, segments + step, axis=1) for step in (0, 1))
    return np.asarray(below + (above - below) * (places - segments))


def _stddevs(curves: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt((curves - (curves @ MASSES)[:, None]) ** 2 @ MASSES))


def shapes(summed_quantiles: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Each total's quantiles, `[rows, 13]`, scaled to mean 0 and variance 1.

    The sums of its pixels' quantiles would be a total's own if all errors moved as one. The part
    that averages out makes it less skewed: Matheron's discrete Gaussian model.
    """
    widest = _stddevs(summed_quantiles)
    kept = np.minimum(np.sqrt(variances) / np.maximum(widest, 1e-12), 1)[:, None]
    curves = np.zeros_like(summed_quantiles)
    for score, mass in zip(SCORES, MASSES, strict=True):
        curves += mass * _read(summed_quantiles, kept * SCORES + np.sqrt(1 - kept**2) * score)
    stddevs = _stddevs(curves)[:, None]
    standard = (curves - (curves @ MASSES)[:, None]) / np.maximum(stddevs, 1e-12)
    return np.where(stddevs > 1e-6 * widest[:, None] + 1e-9, standard, SCORES)


@dataclasses.dataclass(frozen=True)
class Beliefs:
    """A row for each area. The last is the whole, of which the others are parts.

    Attributes:
        mean: The estimates.
        variance: Of their errors.
        with_whole: Those errors' covariances with the whole's.
        draw: Gives joint normal draws of the errors, `[rows, S]`, for a count and a generator.
    """

    mean: np.ndarray
    variance: np.ndarray
    with_whole: np.ndarray
    draw: Callable[[int, np.random.Generator], np.ndarray]

    @classmethod
    def of(cls, mean: np.ndarray, errors: Errors, plots: Kriging | None) -> "Beliefs":
        factors, whole = plots.factors if plots else WITHOUT_PLOTS, errors[-1:]
        variance = errors.variances(factors)
        with_whole = errors.covariances(whole, factors)[:, 0] + errors.private_variances(factors)
        if plots is None:
            return cls(mean, variance, with_whole, lambda *how: draws([errors], factors, *how)[0])

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            own, at_plots = draws([errors, plots.errors], factors, count, rng)
            return np.asarray(own - plots.explained(errors, at_plots)[1])

        explained, shared = plots.explained(errors, plots.errors.covariances(whole, factors))
        return cls(
            mean + plots.pull().on(errors),
            np.maximum(variance - explained, 0),
            with_whole - shared[:, 0],
            draw,
        )

    def with_whole_as(self, mean: float, variance: float) -> "Beliefs":
        """Takes another distribution for the whole. Parts follow as far as they are tied to it."""
        own = self.variance[-1]
        # A model without uncertainty ties each part by its size.
        ties = self.with_whole / own if own else self.mean / (self.mean[-1] or 1)

        def draw(count: int, rng: np.random.Generator) -> np.ndarray:
            errors = self.draw(count, rng)
            whole = errors[-1] * np.sqrt(variance / own) if own else errors[-1]
            return np.asarray(errors + ties[:, None] * (whole - errors[-1]))

        return Beliefs(
            self.mean + ties * (mean - self.mean[-1]),
            np.maximum(self.variance + ties**2 * (variance - own), 0),
            ties * variance,
            draw,
        )

    def quantiles(self, curves: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """`[rows, levels]`, for the `shapes` in `curves`."""
        return self._at(curves, np.tile(scipy.special.ndtri(levels), (len(curves), 1)))

    def samples(self, curves: np.ndarray, count: int, seed: int) -> np.ndarray:
        errors = self.draw(count, np.random.default_rng(seed))
        return self._at(curves, errors / np.sqrt(np.maximum(self.variance, 1e-24))[:, None])

    def _at(self, curves: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return np.asarray(
            self.mean[:, None] + np.sqrt(self.variance)[:, None] * _read(curves, scores)
        )


def draws(
    parts: list[Errors], factors: np.ndarray, count: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """`[rows, count]` for each of `parts`, from the same noise."""

    def normal(rows: int) -> np.ndarray:
        return rng.standard_normal((rows, count), np.float32)

    common = normal(parts[0].common.shape[1])
    found = [
        part.common @ common + np.sqrt(part.private_variances(factors))[:, None] * normal(len(part))
        for part in parts
    ]
    for factor, *fields in zip(factors[1:], *(part.fields for part in parts), strict=True):
        nodes = np.unique(np.concatenate([field.nodes for field in fields]))
        values = np.sqrt(factor) * normal(len(nodes))
        for own, field in zip(found, fields, strict=True):
            own += field.weights @ values[np.searchsorted(nodes, field.nodes)]
    return found
