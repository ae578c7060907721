"""The one training loop: progress, summaries, checkpoints, resuming and the NaN guard."""

import contextlib
import dataclasses
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from baselines import progress
from baselines.backend import keras, tf
from baselines.errors import UserError
from baselines.training import summaries
from baselines.training.devices import Devices
from baselines.training.options import TrainingOptions
from baselines.training.run_folder import Run
from baselines.training.schedules import Schedule

Batch = dict[str, np.ndarray]


class Trainable(keras.Model):
    """A model with its own `train_step(batch)`, which returns scalars that include `loss`."""

    xla = False

    @property
    def parameter_count(self) -> int:
        return sum(math.prod(variable.shape) for variable in self.trainable_variables)

    def optimizers(self) -> list[Any]:
        return [self.optimizer]

    def before_step(self) -> None:
        """Changes variables for all replicas at once, ahead of each step."""

    def descend(
        self, optimizer: Any, variables: list[Any], objective: Callable[..., Any], *inputs: Any
    ) -> dict[str, Any]:
        """Takes one step down the `loss` among the scalars that `objective(*inputs)` returns."""
        replicas = tf.distribute.get_strategy().num_replicas_in_sync

        def gradients_and_scalars(*inputs: Any) -> tuple[list[Any], dict[str, Any]]:
            with tf.GradientTape() as tape:
                scalars = objective(*inputs)
                share = scalars["loss"] / replicas
            return tape.gradient(share, variables, unconnected_gradients="zero"), scalars

        # Replicas meet in the optimiser, which therefore stays outside the compiled part.
        compute = tf.function(jit_compile=True) if self.xla else lambda function: function
        gradients, scalars = compute(gradients_and_scalars)(*inputs)
        optimizer.apply_gradients(zip(gradients, variables, strict=True))
        return dict(scalars)


@dataclasses.dataclass(frozen=True)
class Stage:
    """A stretch of training with its own checkpoints.

    Attributes:
        name: Names its progress bar, and its folders of checkpoints and summaries.
        steps: How many times `train_step` runs.
        batch: The batch for a step. It depends on the step alone, so a resumed run repeats it.
        learning_rate: The peak rate.
        schedule: The share of that rate at each step.
        review: Called with the steps done at each of `review_steps`. Returns what to log.
        review_steps: When to call `review`.
        state: Whatever `review` keeps that checkpoints must hold too.
    """

    name: str
    steps: int
    batch: Callable[[int], Batch]
    learning_rate: float
    schedule: Schedule
    review: Callable[[int], Mapping[str, Any]]
    review_steps: frozenset[int]
    state: Any = dataclasses.field(default_factory=tf.Module)


def evenly(steps: int, count: int) -> frozenset[int]:
    """Up to `count` evenly spaced step counts, the last being `steps`."""
    return frozenset(math.ceil(steps * (index + 1) / count) for index in range(count))


@contextlib.contextmanager
def saving() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise UserError(
            f"Could not write a checkpoint ({error.message}). Free some disk space; "
            "the same command resumes from the last one."
        ) from error


def _distributed_step(model: Trainable, strategy: Any) -> Callable[..., dict[str, Any]]:
    def own_share(batch: dict[str, Any]) -> Any:
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group
        count = strategy.num_replicas_in_sync
        if count > 1:
            batch = {
                key: tf.gather(tf.stack(tf.split(value, count)), replica)
                for key, value in batch.items()
            }
        return model.train_step(batch)

    def step(batch: dict[str, Any], rate: Any) -> dict[str, Any]:
        for optimizer in model.optimizers():
            optimizer.learning_rate.assign(rate)
        model.before_step()
        scalars = strategy.run(own_share, args=(batch,))
        return {name: strategy.reduce("MEAN", value, axis=None) for name, value in scalars.items()}

    return tf.function(step)


def fit(model: Trainable, stage: Stage, run: Run, devices: Devices) -> float:
    """Trains `model` through `stage`, from its last checkpoint. Returns its seconds so far."""
    assert isinstance(run.options, TrainingOptions)
    done = tf.Variable(0, dtype=tf.int64)
    seconds = tf.Variable(0.0, dtype=tf.float64)
    checkpoint = tf.train.Checkpoint(
        model=model, optimizers=model.optimizers(), done=done, seconds=seconds, state=stage.state
    )
    latest = tf.train.latest_checkpoint(run.path / "checkpoints" / stage.name)
    if latest:
        checkpoint.restore(latest).assert_existing_objects_matched()
    manager = tf.train.CheckpointManager(
        checkpoint, run.write_path / "checkpoints" / stage.name, max_to_keep=1
    )
    if run.options.reexport and int(done) < stage.steps:
        raise UserError(
            f"{run.path} has no finished checkpoint of {stage.name} to export. Drop --reexport to "
            "train, or restore its checkpoints/ folder."
        )
    model.xla = devices.xla
    train_step = _distributed_step(model, devices.strategy)
    hidden = not run.is_chief or int(done) == stage.steps
    remaining = range(int(done), stage.steps)
    bar = progress.bar(remaining, stage.name, "step", hidden, initial=int(done), total=stage.steps)
    saved_at = time.monotonic()
    recent: list[dict[str, float]] = []
    for step in bar:
        rate = stage.learning_rate * stage.schedule(step)
        scalars = train_step(stage.batch(step), np.array(rate, np.float32))
        recent.append({name: float(value) for name, value in scalars.items()})
        if not all(map(math.isfinite, recent[-1].values())):
            bar.close()
            raise UserError(
                f"The loss became NaN or infinite at step {step + 1} of {stage.name}. "
                "Try a lower --base_learning_rate, in a new --output_dir."
            )
        reviewing = step + 1 in stage.review_steps
        if reviewing:
            log: dict[str, Any] = {
                f"train/{key}": np.mean([row[key] for row in recent]) for key in scalars
            }
            log |= {"train/learning_rate": rate, **stage.review(step + 1)}
            summaries.write(run, stage.name, step + 1, log)
            shown = {key: f"{log[key]:.4g}" for key in log if key.startswith("validation/")}
            bar.set_postfix(shown, refresh=False)
            recent.clear()
        elapsed = time.monotonic() - saved_at
        # Saving is a collective step, and the clocks of several workers disagree.
        clustered = devices.strategy.cluster_resolver is not None
        due = reviewing if clustered else elapsed >= run.options.checkpoint_seconds
        if due or step + 1 == stage.steps:
            done.assign(step + 1)
            seconds.assign_add(elapsed)
            saved_at += elapsed
            with saving():
                manager.save(step + 1)
    return float(seconds)
