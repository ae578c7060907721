"""The error that a whole region shares: a prior, which new sites update."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.special

from baselines.backend import tf
from biomass.kriging.moments import MEDIAN

# Before any new site is seen, its heavy forest is taken to be off by this share, on the word of so
# many sites. One validation site that happens to fit can then not make the intervals narrow.
PRIOR, _PRIOR_SITES = 0.16, 2
_MOST = 0.5
_HEAVY = MEDIAN + 2  # The place of the 84th percentile among a card's `label_quantiles`.
_LEAST_EXPOSED = 0.25


def exposure(mean: Any, label_quantiles: Sequence[float]) -> Any:
    """The part of each pixel's estimate that the regional error is a share of.

    Where imagery saturates, a model can only repeat how heavy its own forest was. So the part
    grows from the training labels' median on, and is the whole estimate for their heaviest sixth.
    """
    median, heavy = label_quantiles[MEDIAN], label_quantiles[_HEAVY]
    saturation = (mean - median) / max(heavy - median, 1e-6)
    return mean * tf.clip_by_value(saturation, _LEAST_EXPOSED, 1)


def updated(excess: np.ndarray, exposures: np.ndarray, labels: np.ndarray, sites: int) -> float:
    """The share for a further site, after so many new `sites` were seen.

    Folds within a site share its bias, which the model has learnt. Only sites that it never saw
    can show that bias, and they must not be outvoted.

    Args:
        excess: For each region of those sites, its mean's squared error less the variance that
            the noise fields allow.
        exposures: Each region's mean exposure.
        labels: How many labels each has.
        sites: How many sites they lie on.
    """
    found = max(labels @ excess, 0) / max(labels @ exposures**2, 1e-12)
    degrees = _PRIOR_SITES + sites
    variance = (_PRIOR_SITES * PRIOR**2 + sites * found) / degrees
    # A variance from a few sites is itself unsure, so a 90% interval needs Student's quantile.
    allowance = scipy.special.stdtrit(degrees, 0.95) / scipy.special.ndtri(0.95)
    return float(min(allowance * np.sqrt(variance), _MOST))
