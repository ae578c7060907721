"""Fits how far errors reach in space, from the errors of held-out block means."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.optimize

from baselines.metrics.regression import BLOCK_SIDES, block_sums

_FEWEST_BLOCKS_TO_CHECK = 10
# A field that keeps this much of its variance over a whole region looks like the constant one.
_AS_GOOD_AS_CONSTANT = 0.3
# This share of the mean variance keeps water and fields, whose own is almost 0, from deciding.
_VARIANCE_FLOOR = 0.02
_BLOCKS_FOR_HALF_A_SAY = 5
_MOST_CONSTANT_SHARE = 0.9


@dataclasses.dataclass(frozen=True)
class Blocks:
    """Held-out blocks of one size.

    Attributes:
        errors: `[N]`, the label less the forecast, in the block's mean.
        variances: `[N, 1 + FIELDS]`, the forecast's variance of that mean: first as the method
            gives it, then if one noise field supplied all. The constant field is last.
        dense: How many blocks are at least three quarters labelled.
    """

    errors: np.ndarray
    variances: np.ndarray
    dense: int

    @classmethod
    def joined(cls, parts: Sequence["Blocks"]) -> "Blocks":
        return cls(
            np.concatenate([part.errors for part in parts], dtype=np.float64),
            np.concatenate([part.variances for part in parts], dtype=np.float64),
            sum(part.dense for part in parts),
        )

    @property
    def kept_variance(self) -> np.ndarray:
        """The share of its variance that each way of sampling keeps in a block's mean."""
        totals = self.variances.sum(axis=0)
        return np.asarray(totals / max(totals[-1], 1e-12))


def measure(samples: np.ndarray, truth: np.ndarray) -> list[Blocks]:
    """A region's blocks of each size and then the whole, from `[H, W, 1 + FIELDS, S]` samples."""
    count = np.isfinite(truth).astype(np.float32)
    samples, truth = samples * count[..., None, None], np.nan_to_num(truth)
    result = []
    for side in (*BLOCK_SIDES, 0):
        step = 2 if side else max(count.shape)
        count, truth, samples = (block_sums(values, step) for values in (count, truth, samples))
        # Slivers along an edge would stand for a smaller size than theirs.
        fullest = float(count.max())
        kept = count >= max(min(2, fullest), fullest / 2)
        kept &= side == 0 or np.count_nonzero(count) > 1  # The whole counts once.
        means = samples[kept] / count[kept, None, None]
        levels, dense = means[:, -1].mean(axis=-1), int(np.sum(count >= 0.75 * side**2))
        result.append(Blocks(truth[kept] / count[kept] - levels, means.var(axis=-1), dense))
    return result


def fit_shares(by_size: Sequence[Blocks]) -> np.ndarray:
    """The shares of the ways of sampling under which the blocks' errors are most likely.

    Each size has an equal say, unless it has few blocks.
    """
    regions = by_size[-1]
    terms = []
    for blocks in (blocks for blocks in by_size if len(blocks.errors)):
        full = blocks.variances[:, -1] + _VARIANCE_FLOOR * blocks.variances[:, -1].mean() + 1e-12
        say = len(full) / (len(full) + _BLOCKS_FOR_HALF_A_SAY)
        terms.append((say, np.mean(blocks.errors**2 / full), blocks.kept_variance))

    def loss(shares: np.ndarray) -> float:
        variances = [kept @ shares + 1e-9 for _, _, kept in terms]
        pairs = zip(terms, variances, strict=True)
        return sum(say * (np.log(model) + found / model) for (say, found, _), model in pairs)

    # What the regions cannot tell from a constant must not be trusted to average out beyond them.
    allowed = regions.kept_variance < _AS_GOOD_AS_CONSTANT
    allowed[[1, -1]] = True
    best = scipy.optimize.minimize(
        loss,
        allowed / allowed.sum(),
        method="SLSQP",
        bounds=[(0, float(limit)) for limit in allowed],
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
    )
    shares = best.x.clip(0, 1)
    # The model's overall level rests on these regions, so it is no surer than their mean.
    shares[-1] = max(shares[-1], min(terms[-1][1] / len(regions.errors), _MOST_CONSTANT_SHARE))
    return np.asarray(shares / shares.sum())


def checked_side(by_size: Sequence[Blocks]) -> int:
    """The largest square, in pixels a side, of which enough were held out."""
    pairs = zip(BLOCK_SIDES, by_size, strict=False)
    return max(
        (side for side, blocks in pairs if blocks.dense >= _FEWEST_BLOCKS_TO_CHECK), default=1
    )
