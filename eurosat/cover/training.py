"""Trains one network on some examples, and freezes it."""

import dataclasses

import numpy as np

from baselines.training import loop, optimizers, schedules
from baselines.training.devices import Devices
from baselines.training.run_folder import Run
from eurosat.core.options import PixelOptions
from eurosat.cover import recipe
from eurosat.cover.examples import Examples
from eurosat.cover.frozen import FrozenNetwork
from eurosat.cover.network import PixelClassifier
from eurosat.cover.novelty import Prototypes
from eurosat.cover.recipe import Recipe
from eurosat.cover.surroundings import Surroundings

_REVIEWS = 10
_LEAST_STDDEV = 1e-3


@dataclasses.dataclass(frozen=True)
class Lessons:
    """`examples`, their `features`, and their `labels` as indices of the model's `classes`."""

    examples: Examples
    features: np.ndarray
    labels: np.ndarray
    classes: int

    def __getitem__(self, rows: np.ndarray) -> "Lessons":
        return Lessons(self.examples[rows], self.features[rows], self.labels[rows], self.classes)


def train(
    name: str,
    lessons: Lessons,
    surroundings: Surroundings,
    style: Recipe,
    run: Run,
    devices: Devices,
) -> tuple[FrozenNetwork, float]:
    """Returns the network, and its training time."""
    options, features, examples = run.options, lessons.features, lessons.examples
    assert isinstance(options, PixelOptions)
    centre, stddev = features.mean(axis=0), np.maximum(features.std(axis=0), _LEAST_STDDEV)
    factor = (style.emphasis(len(surroundings.mean)) / stddev).astype(np.float32)
    noise = recipe.noise(examples) if options.input_noise is None else options.input_noise
    steps = options.train_steps or recipe.steps(examples)
    edges = np.cumsum(style.chances(examples))[:-1]

    def batch(step: int) -> loop.Batch:
        rng = np.random.default_rng([options.seed, step])
        own, others = np.searchsorted(edges, rng.random((2, options.batch_size)))
        shown = (style.mixed(features[own], features[others], rng) - centre) * factor
        shown += noise * rng.standard_normal(shown.shape, np.float32)
        return {"features": shown, "label": lessons.labels[own].astype(np.int32)}

    with devices.scope():
        model = PixelClassifier(options, features.shape[1], lessons.classes, options.seed)
        model.optimizer = optimizers.build(options, model.learnt)
    schedule, reviews = schedules.one_cycle(steps), loop.evenly(steps, _REVIEWS)
    stage = loop.Stage(
        name, steps, batch, options.base_learning_rate, schedule, lambda _: {}, reviews
    )
    seconds = loop.fit(model, stage, run, devices)
    prototypes = Prototypes.fit(
        features, lessons.labels, surroundings, style.telling(len(surroundings.mean))
    )
    return FrozenNetwork(model, centre, factor, features, prototypes), seconds
