"""Trains one classifier."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np

from baselines.backend import tf
from baselines.metrics import classification
from baselines.rasters.pictures import as_rgb
from baselines.training import loop, optimizers, schedules
from baselines.training.devices import Devices
from baselines.training.run_folder import Run
from eurosat.chips import views
from eurosat.chips.data import Dataset
from eurosat.chips.files import CHIP_SIZE
from eurosat.core import pretrained
from eurosat.core.classifier import Backbone, Classifier
from eurosat.core.options import LandUseOptions

_DEFAULT_EPOCHS = 30
_FEWEST_DEFAULT_STEPS = 600
_REVIEWS = 10
_REVIEW_CHIPS = 512
_NORM_REFRESH_BATCHES = 40


def backbone_for(
    options: LandUseOptions, data: Dataset, start: pretrained.Start | None
) -> Backbone:
    if isinstance(start, pretrained.OwnRun):
        own = Backbone.from_arrays(start.weights.inputs)
        return dataclasses.replace(own, input_size=options.input_size or own.input_size)
    pixels = data.training_pixels().astype(np.float64)
    stddev = pixels.std(axis=0)
    return Backbone(
        start.architecture if start else options.architecture,
        options.width,
        options.input_size or (2 * CHIP_SIZE if start else CHIP_SIZE),
        pixels.mean(axis=0).astype(np.float32),
        np.where(stddev > 0, stddev, 1).astype(np.float32),
    )


class Batches:
    """The batch for any step: shuffled epochs laid end to end."""

    def __init__(self, options: LandUseOptions, data: Dataset, seed: int) -> None:
        self._options, self._data, self._seed = options, data, seed
        self._chips = data.known("train")
        self._epoch = functools.lru_cache(maxsize=2)(self._shuffled)

    def steps(self, epochs: int) -> int:
        return math.ceil(epochs * len(self._chips) / self._options.batch_size)

    def _shuffled(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._seed, 0, epoch]).permutation(len(self._chips))

    def __call__(self, step: int) -> loop.Batch:
        size = self._options.batch_size
        places = (divmod(step * size + offset, len(self._chips)) for offset in range(size))
        numbers = np.array([self._epoch(epoch)[place] for epoch, place in places], np.int32)
        chosen = self._chips[numbers]
        rng = np.random.default_rng([self._seed, 1, step])
        images = np.asarray(self._data.images[chosen])
        return {
            "image": views.augment(images, self._options.augmentation, rng),
            "label": self._data.labels[chosen].astype(np.int32),
            "chip": numbers,
            "seed": rng.integers(2**31, size=size, dtype=np.int32),
        }


def train(
    options: LandUseOptions,
    data: Dataset,
    backbone: Backbone,
    start: pretrained.Start | None,
    member: int,
    run: Run,
    devices: Devices,
) -> tuple[Classifier, float]:
    """Returns the finished classifier, in float32 on one device, and its training time."""
    seed = options.seed * 64 + member
    finished = Classifier(options, backbone, len(data.classes), seed)
    with devices.scope():
        model = Classifier(options, backbone, len(data.classes), seed, len(data.known("train")))
        if start:
            start.assign(model, member, data.bands, data.classes)
        model.optimizer = optimizers.build(options, model.learnt)
    batches = Batches(options, data, seed)
    steps = batches.steps(options.train_epochs or _DEFAULT_EPOCHS)
    steps = steps if options.train_epochs else max(steps, _FEWEST_DEFAULT_STEPS)
    schedule = schedules.one_cycle(steps)
    if options.lr_decay_epochs:
        schedule = schedules.piecewise(
            batches.steps(options.lr_decay_epochs), options.lr_decay_ratio
        )
    forward = tf.function(finished.network)
    watched = np.random.default_rng(0).permutation(data.known("val"))[:_REVIEW_CHIPS]

    def review(step: int) -> dict[str, Any]:
        finished.network.set_weights(model.network.get_weights())
        parts = np.array_split(np.float32(data.images[watched]), math.ceil(len(watched) / 64))
        logits = [forward([part, np.zeros(len(part), np.int32)]) for part in parts]
        scores = classification.evaluate(
            tf.nn.softmax(tf.concat(logits, axis=0)).numpy(), data.labels[watched]
        )
        return {
            "validation/accuracy": scores["accuracy"],
            "validation/nll": scores["negative_log_likelihood"],
            "train/chips": as_rgb(batches(step)["image"][:8], data.bands),
        }

    rate = options.base_learning_rate * (options.pretrained_rate_factor if start else 1)
    stage = loop.Stage(
        f"member_{member}", steps, batches, rate, schedule, review, loop.evenly(steps, _REVIEWS)
    )
    seconds = loop.fit(model, stage, run, devices)
    finished.network.set_weights(model.network.get_weights())
    finished.bound.settle()
    # Settling rescales kernels, and a short run ends before the moving averages catch up.
    for step in range(_NORM_REFRESH_BATCHES):
        batch = batches(step)
        forward([np.float32(batch["image"]), batch["seed"]], training=True)
    return finished, seconds
