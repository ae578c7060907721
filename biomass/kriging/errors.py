"""The errors of pixels, or of sums of pixels, as weights on the noise fields' lattice nodes."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from biomass.kriging.moments import SCALES, Moments

# Plots fix the regional error where they lie, and less so further off. So beside plots, two wider
# lattices let it vary across the scene, each with this share of its variance.
REGIONAL_SCALES, REGIONAL_DRIFT = (256, 1024), 0.15
LATTICES = (*SCALES[1:], *REGIONAL_SCALES)
# Factors on the variance of each component: the pixels' own, and then each lattice's.
WITHOUT_PLOTS = np.array([1.0] * len(SCALES) + [0.0] * len(REGIONAL_SCALES))
WITH_PLOTS = np.array([1.0] * len(SCALES) + [REGIONAL_DRIFT] * len(REGIONAL_SCALES))
_ROW_STEP = 2**24  # A node's number is its row times this, plus its column.


@dataclasses.dataclass(frozen=True)
class Field:
    """Sparse `weights`, `[rows, nodes]`, on the lattice nodes with the rising numbers `nodes`."""

    weights: Any
    nodes: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, nodes: np.ndarray, values: np.ndarray, count: int) -> "Field":
        """From entries, of which those in one place add up."""
        numbers, columns = np.unique(nodes, return_inverse=True)
        shape = (count, len(numbers))
        return cls(scipy.sparse.csr_array((values, (rows, columns)), shape, float), numbers)

    @classmethod
    def at(cls, pixels: np.ndarray, loadings: np.ndarray, scale: int) -> "Field":
        """Interpolates between the four nodes around each pixel, as the sampler's noise does."""
        corners, within = np.divmod(pixels, scale)
        sides = (
            np.stack([scale - within, within], axis=-1)
            / np.hypot(scale - within, within)[..., None]
        )
        values = loadings[:, None, None] * sides[:, 0, :, None] * sides[:, 1, None, :]
        cells, cell = np.unique(corners[:, 0] * _ROW_STEP + corners[:, 1], return_inverse=True)
        around = cells[:, None] + [0, 1, _ROW_STEP, _ROW_STEP + 1]
        nodes, columns = np.unique(around, return_inverse=True)
        entries = (
            values.ravel(),
            columns.reshape(-1, 4)[cell].ravel(),
            4 * np.arange(len(pixels) + 1),
        )
        return cls(scipy.sparse.csr_array(entries, (len(pixels), len(nodes))), nodes)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = self.weights.tocoo()
        return found.row, self.nodes[found.col], found.data

    def variances(self) -> np.ndarray:
        return np.asarray(self.weights.power(2).sum(axis=1))

    def covariances(self, other: "Field") -> np.ndarray:
        _, ours, theirs = np.intersect1d(self.nodes, other.nodes, True, return_indices=True)
        return np.asarray((self.weights[:, ours] @ other.weights[:, theirs].T).toarray())


@dataclasses.dataclass(frozen=True)
class Errors:
    """The errors of some rows. Their components are each pixel's own error, and the `LATTICES`.

    Attributes:
        private: `[rows, 2]`, variance that no other row is taken to share: from the pixels' own
            errors, and from nodes of the finest lattice that were dropped to save memory.
        fields: One for each of the `LATTICES`.
        common: `[rows, C]`, the weights of numbers that the whole scene shares. The first is the
            regional error, and the last is left at 0 for the error of filling gaps in the map.
    """

    private: np.ndarray
    fields: Sequence[Field]
    common: np.ndarray

    @classmethod
    def at(cls, pixels: np.ndarray, moments: Moments) -> "Errors":
        """Of the pixels at the rows and columns `[N, 2]`."""
        own, *loadings, regional = moments.loadings.T.astype(float)
        loadings += [regional] * len(REGIONAL_SCALES)
        return cls(
            np.column_stack([own**2, np.zeros_like(own)]),
            [Field.at(pixels, *pair) for pair in zip(loadings, LATTICES, strict=True)],
            np.column_stack([regional, moments.factors, np.zeros_like(own)]),
        )

    def __len__(self) -> int:
        return len(self.private)

    def __getitem__(self, rows: Any) -> "Errors":
        fields = [Field(field.weights[rows], field.nodes) for field in self.fields]
        return Errors(self.private[rows], fields, self.common[rows])

    def summed(self, weights: Any) -> "Errors":
        """Of the sums with the sparse `weights`, `[sums, rows]`."""
        fields = [Field(weights @ field.weights, field.nodes) for field in self.fields]
        return Errors(weights.power(2) @ self.private, fields, weights @ self.common)

    def keeping(self, nodes: np.ndarray) -> "Errors":
        """The same variances, with only these `nodes` of the finest lattice."""
        finest, *others = self.fields
        kept = np.isin(finest.nodes, nodes)
        private = self.private.copy()
        private[:, 1] += finest.weights.power(2) @ ~kept
        return Errors(
            private, [Field(finest.weights[:, kept], finest.nodes[kept]), *others], self.common
        )

    def private_variances(self, factors: np.ndarray) -> np.ndarray:
        return np.asarray(self.private @ factors[:2])

    def variances(self, factors: np.ndarray) -> np.ndarray:
        """`factors` multiply the components' variances."""
        shared = factors[1:] @ np.array([field.variances() for field in self.fields])
        return np.asarray(self.private_variances(factors) + shared + np.sum(self.common**2, axis=1))

    def covariances(self, other: "Errors", factors: np.ndarray) -> np.ndarray:
        """`[rows, other's rows]`, without the private variance."""
        result = self.common @ other.common.T
        for factor, ours, theirs in zip(factors[1:], self.fields, other.fields, strict=True):
            result += factor * ours.covariances(theirs)
        return np.asarray(result)
