"""Pixels' distributions in the form from which sums over areas follow without sampling."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy.special

# A pixel's distribution is its quantiles at these standard normal scores, joined by lines.
SCORES = np.linspace(-3, 3, 13, dtype=np.float32)
MEDIAN = len(SCORES) // 2
LEVELS = scipy.special.ndtr(SCORES).astype(np.float32)
# The probability that each quantile stands for, in integrals over the distribution.
MASSES = scipy.special.softmax(-(SCORES**2) / 2)
# Each noise field is interpolated from a lattice with this spacing. A last field is constant.
SCALES = (1, 4, 16, 64)
FIELDS = len(SCALES) + 1
# The fields' shares of a pixel's variance, before any label is seen.
PRIOR_SHARES = np.array([0.38, 0.30, 0.22, 0.07, 0.03], np.float32)


@dataclasses.dataclass(frozen=True)
class Moments:
    """A row for each pixel. Its error is a weighted sum of standard normal numbers.

    Attributes:
        mean: `[N]`, NaN where there is no imagery.
        loadings: `[N, FIELDS]`, the standard deviation that each noise field supplies.
        factors: `[N, R]`, the weights of numbers that the whole scene shares.
        quantiles: `[N, 13]`, which give the distribution its shape.
        novelty: `[N]`, above 1 where the model has seen nothing like it.
    """

    mean: np.ndarray
    loadings: np.ndarray
    factors: np.ndarray
    quantiles: np.ndarray
    novelty: np.ndarray

    @classmethod
    def of_planes(cls, planes: Mapping[str, Any]) -> "Moments":
        """From the `moments` signature's `[H, W, ...]`, row by row."""
        count = np.size(planes["mean"])
        return cls(
            **{name: np.asarray(x).reshape(count, *x.shape[2:]) for name, x in planes.items()}
        )

    @classmethod
    def joined(cls, parts: Sequence["Moments"]) -> "Moments":
        names = (field.name for field in dataclasses.fields(cls))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))

    def arrays(self) -> dict[str, np.ndarray]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(values[rows] for values in self.arrays().values()))

    def times(self, factor: float) -> "Moments":
        """In another unit."""
        scaled = {name: values * factor for name, values in self.arrays().items()}
        return Moments(**scaled | {"novelty": self.novelty})

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.mean)

    @property
    def variance(self) -> np.ndarray:
        return np.asarray(np.sum(self.loadings**2, axis=1) + np.sum(self.factors**2, axis=1))

    def guide(self) -> np.ndarray:
        """`[N, 2]`, what a survey leans on, and the variance of measurements around that.

        It leaves out the regional error, which the survey itself finds.
        """
        return np.column_stack([self.mean, self.variance - self.loadings[:, -1] ** 2])
