"""What a biomass method trains with: the data, the run, and the two ways to get members."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from baselines.backend import keras, tf
from baselines.errors import UserError
from baselines.ground import regions
from baselines.ground.folder import Dataset
from baselines.ground.patches import Patches
from baselines.ground.regions import Region
from baselines.rasters.grid import cut, grown
from baselines.training import loop, optimizers, schedules
from baselines.training.devices import Devices
from baselines.training.loop import Batch, Trainable
from baselines.training.run_folder import Run
from baselines.training.weights import Weights
from biomass.calibration import forecast
from biomass.calibration.held_out import HeldOut
from biomass.calibration.noise import Noise
from biomass.core.member import Member
from biomass.core.options import BiomassOptions, SnapshotOptions
from biomass.core.scaling import Scaling
from biomass.methods import unet

_REVIEWS = 10
_REVIEW_TILE = 64
_REVIEW_PIXELS = 120_000


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """A method's result.

    Attributes:
        model: A float32 network to run the members' weights in.
        weights: Each member's.
        held_out: The ground to calibrate on. The last entry is the validation sites.
    """

    model: Member
    weights: list[list[np.ndarray]]
    held_out: list[HeldOut]


@dataclasses.dataclass(frozen=True)
class Fold:
    """The ground that one member learns from, and the ground that it is checked on."""

    index: int
    taught: list[Region]
    held_out: list[Region]


@dataclasses.dataclass(frozen=True)
class Trainer:
    """Without a `fold`, the training sites teach and the validation sites check."""

    options: BiomassOptions
    data: Dataset
    scaling: Scaling
    run: Run
    devices: Devices
    pretrained: Weights | None = None
    fold: Fold | None = None
    keeps_earlier_steps: bool = True
    stage_seconds: list[float] = dataclasses.field(default_factory=list)

    def by_fold(self, count: int) -> list["Trainer"]:
        """A trainer for each of `count` spatial folds."""
        # The validation sites stay together, since they show how far new ground may differ.
        last = [regions.whole(self.data.validation)] if self.data.validation else []
        folds = regions.folds(self.data.training, count - len(last)) + last
        return [
            dataclasses.replace(
                self, fold=Fold(index, [r for f in folds if f is not own for r in f], own)
            )
            for index, own in enumerate(folds)
        ]

    @property
    def watched(self) -> list[Region]:
        return self.fold.held_out if self.fold else regions.whole(self.data.validation)

    def _stage_name(self, name: str) -> str:
        prefix = f"fold_{self.fold.index}" if self.fold else ""
        return "_".join(filter(None, (prefix, name)))

    def build[Kind: Member](self, kind: type[Kind]) -> Kind:
        """A new network with its optimiser, on the training devices."""
        member = self.fold.index if self.fold else 0
        keras.utils.set_random_seed(self.options.seed * 64 + member)
        with self.devices.scope():
            model = kind(self.options, self.scaling)
            model.optimizer = optimizers.build(self.options, model.network.trainable_variables)
        if self.pretrained:
            weights = self.pretrained.of_member(member)
            if [w.shape for w in weights] != [tuple(w.shape) for w in model.network.weights]:
                raise UserError(
                    f"--pretrained is a run of {self.pretrained.settings['method']}.py, whose "
                    "network differs. Fine-tune it with that script, in a new --output_dir."
                )
            model.network.set_weights(weights)
        return model

    def patches(self) -> Patches:
        options, fold = self.options, self.fold
        if fold is None:
            return Patches(regions.whole(self.data.training), options, [options.seed])
        hidden = [region.buffered(options.fold_buffer) for region in fold.held_out]
        return Patches(fold.taught, options, [options.seed, fold.index], hidden)

    def ensemble(
        self, kind: type[Member], weights: list[list[np.ndarray]], held_out: Sequence[HeldOut] = ()
    ) -> Ensemble:
        """By default all members are calibrated together, on the validation sites."""
        everyone = HeldOut(self.watched, list(range(len(weights))))
        return Ensemble(kind(self.options, self.scaling), weights, list(held_out or [everyone]))

    def _reviewer(self, model: Member) -> Callable[[], dict[str, Any]]:
        """Scores `model`'s current weights on some of the watched ground."""
        twin = type(model)(self.options, self.scaling)
        margin = unet.halo(self.options.depth)
        pieces = regions.some_pieces(self.watched, _REVIEW_TILE, _REVIEW_PIXELS)
        pieces.sort(key=Region.count, reverse=True)
        image_spec = tf.TensorSpec((None, None, len(self.data.bands)))

        @tf.function(
            input_signature=[image_spec, tf.TensorSpec((None, None)), tf.TensorSpec((), bool)]
        )
        def score(image: Any, label: Any, draw: Any) -> tuple[Any, Any]:
            noise = Noise(0, tf.range(3), 0, 0, tf.shape(label)[0], tf.shape(label)[1])
            result = twin.forecast_window(image, tf.zeros(2, tf.int32), noise.keys)
            result = result.cropped([margin] * 4)
            crps = forecast.pixel_crps(tf.nn.relu(result.quantiles), label)
            maps = tf.cond(draw, lambda: result.raw().sample(noise), lambda: label[..., None])
            return tf.boolean_mask(crps, tf.math.is_finite(label)), maps

        def review() -> dict[str, Any]:
            twin.network.set_weights(model.network.get_weights())
            truths = [piece.label / np.float32(self.scaling.target) for piece in pieces]
            results = [
                score(cut(piece.site.image, grown(piece.window, margin)), truth, piece is pieces[0])
                for piece, truth in zip(pieces, truths, strict=True)
            ]
            strip = np.hstack([np.nan_to_num(truths[0]), *np.moveaxis(results[0][1], -1, 0)])
            crps = np.concatenate([result[0] for result in results]).mean(dtype=np.float64)
            return {
                "validation/crps": float(crps) * self.scaling.target,
                "label_and_samples": strip[None, ..., None] / max(strip.max(), 1e-9),
            }

        return review

    def fit(
        self,
        name: str,
        model: Member,
        batches: Callable[[int], Batch],
        steps: int,
        *,
        anneal: bool = True,
        learning_rate: float | None = None,
    ) -> "History":
        """Trains `model` on its own loss, scoring it on the watched ground.

        With `anneal` the rate follows one cycle, and earlier weights are kept to choose from.
        Otherwise only the last are.
        """
        score = self._reviewer(model)
        # Few labels are learnt by heart within a few steps, so look often at the start.
        early = {steps // 2**halvings for halvings in range(4, 7)} - {0}
        moments = loop.evenly(steps, _REVIEWS) | early
        kept = sorted(moments) if anneal and self.keeps_earlier_steps else [steps]
        history = History(model.network, len(kept))

        def review(step: int) -> dict[str, Any]:
            log = score()
            if step in kept:
                history.record(kept.index(step), log["validation/crps"], model.network)
            return log

        schedule = schedules.one_cycle(steps) if anneal else schedules.constant
        rate = learning_rate or self.options.base_learning_rate
        name = self._stage_name(name)
        stage = loop.Stage(name, steps, batches, rate, schedule, review, moments, history)
        self.stage_seconds.append(loop.fit(model, stage, self.run, self.devices))
        return history

    def fit_snapshots(
        self,
        model: Trainable,
        member: Member,
        batches: Callable[[int], Batch],
        options: SnapshotOptions,
    ) -> list[list[np.ndarray]]:
        """Trains `model` at a constant rate, then in cycles. Returns `member` after each."""
        cycles = range(1, options.num_snapshots + 1)
        ends = [options.train_steps + cycle * options.cycle_steps for cycle in cycles]
        score = self._reviewer(member)
        folder = f"checkpoints/{self._stage_name('snapshots')}"
        snapshot = History(member.network, moments=1)
        checkpoint = tf.train.Checkpoint(weights=snapshot.weights)

        def review(step: int) -> dict[str, Any]:
            if step in ends:  # Before the checkpoint that covers this step, so none is ever lost.
                snapshot.record(0, 0.0, member.network)
                with loop.saving():
                    checkpoint.write(str(self.run.write_path / folder / str(step)))
            return score()

        schedule = schedules.warm_restarts(options.train_steps, options.cycle_steps)
        moments = frozenset(ends) | loop.evenly(max(1, options.train_steps), 4)
        rate = options.base_learning_rate
        name = self._stage_name("training")
        stage = loop.Stage(name, ends[-1], batches, rate, schedule, review, moments)
        self.stage_seconds.append(loop.fit(model, stage, self.run, self.devices))
        weights = []
        for step in ends if self.run.is_chief else ():
            checkpoint.read(str(self.run.path / folder / str(step))).assert_consumed()
            weights.append(snapshot.at(0))
        return weights


class History(tf.Module):
    """A network's weights and held-out scores at several moments, as checkpoints can hold them."""

    def __init__(self, network: Any, moments: int) -> None:
        super().__init__()
        self.scores = tf.Variable(tf.zeros(moments))
        self.weights = [tf.Variable(tf.zeros([moments, *w.shape])) for w in network.weights]

    def record(self, moment: int, score: float, network: Any) -> None:
        self.scores[moment].assign(score)
        for variable, weight in zip(self.weights, network.get_weights(), strict=True):
            variable[moment].assign(weight)

    def at(self, moment: int) -> list[np.ndarray]:
        return [variable.numpy()[moment].copy() for variable in self.weights]

    def best(self) -> list[np.ndarray]:
        return self.at(int(np.argmin(self.scores)))
