"""How much a network is regularised, and what it is shown, for labels of any number and kind."""

import dataclasses

import numpy as np

from eurosat.cover.examples import Examples
from eurosat.cover.surroundings import SCALES

# The noise on standardised features falls with the fourth root of the labels' worth.
_NOISE_AT_600_LABELS, _LEAST_NOISE, _MOST_NOISE = 0.7, 0.6, 1.2
_SHARE_POWER = 0.85  # Under 1, rare classes are shown a little more often than they occur.
_FEWEST_STEPS, _MOST_STEPS, _LABELS_A_STEP = 400, 3000, 5
_MOST_FOREIGN = np.array([0.3, 0.7, 1.0])  # Of the surroundings at each scale.


@dataclasses.dataclass(frozen=True)
class Recipe:
    """`isolated` patches show no boundary, and their surroundings are purer than a map's."""

    isolated: bool

    @property
    def whitening(self) -> float:
        """Few patches cannot tell the bands' fine differences from their own quirks."""
        return 0.2 if self.isolated else 0.6

    def emphasis(self, bands: int) -> np.ndarray:
        """The weight of each standardised feature."""
        return np.repeat([1.0] * (1 + SCALES) + [0.3 if self.isolated else 1.0] * SCALES, bands)

    def telling(self, bands: int) -> np.ndarray:
        """Which features may make a pixel unknown. To patches, every boundary would be new."""
        return np.repeat([True, True] + [not self.isolated] * (2 * SCALES - 1), bands)

    def chances(self, examples: Examples) -> np.ndarray:
        """Classes about keep their shares of the pixels. Within one, no large patch rules."""
        weights = examples.worth if self.isolated else examples.pixels
        pixels, total = (np.bincount(examples.codes, each) for each in (examples.pixels, weights))
        chances = weights / total[examples.codes] * pixels[examples.codes] ** _SHARE_POWER
        return np.asarray(chances / chances.sum())

    def mixed(
        self, features: np.ndarray, others: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Gives isolated pixels neighbours of `others`' cover, more of them at larger scales."""
        if not self.isolated:
            return features
        shares = np.zeros((len(features), 1 + 2 * SCALES, 1), np.float32)
        shares[:, 1 : 1 + SCALES, 0] = rng.random((len(features), 1)) * _MOST_FOREIGN
        own, foreign = (each.reshape(len(each), shares.shape[1], -1) for each in (features, others))
        return np.asarray(own + shares * (foreign - own)).reshape(features.shape)

    def as_on_a_map(
        self, examples: Examples, features: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """The features on which to check a network. Pure ones would make it overconfident."""
        rng = np.random.default_rng(0)
        others = rng.choice(np.flatnonzero(known), len(features), p=self.chances(examples[known]))
        return self.mixed(features, features[others], rng)


def noise(examples: Examples) -> float:
    fitting = _NOISE_AT_600_LABELS * (600 / examples.worth.sum()) ** 0.25
    return float(np.clip(fitting, _LEAST_NOISE, _MOST_NOISE))


def steps(examples: Examples) -> int:
    return int(np.clip(examples.worth.sum() / _LABELS_A_STEP, _FEWEST_STEPS, _MOST_STEPS))
