"""Chooses the distribution strategy, precision and compiler for the hardware at hand."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator
from typing import Any

from baselines import progress
from baselines.backend import cpu_features, keras, tf
from baselines.errors import UserError
from baselines.training.options import TrainingOptions


@dataclasses.dataclass(frozen=True)
class Devices:
    strategy: Any
    bfloat16: bool
    xla: bool

    @property
    def description(self) -> str:
        gpus = tf.config.list_physical_devices("GPU")
        names = [tf.config.experimental.get_device_details(gpu).get("device_name") for gpu in gpus]
        place = (
            f"the GPU ({', '.join(map(str, names))})"
            if gpus
            else "the CPU (TensorFlow sees no GPU)"
        )
        replicas = self.strategy.num_replicas_in_sync
        parts = [place, f"{replicas} replicas" * (replicas > 1), "with XLA" * self.xla]
        return ", ".join([*filter(None, parts), "in bfloat16" if self.bfloat16 else "in float32"])

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Models built inside are replicated, and compute in the chosen precision."""
        keras.mixed_precision.set_global_policy("mixed_bfloat16" if self.bfloat16 else "float32")
        try:
            with self.strategy.scope():
                yield
        finally:
            keras.mixed_precision.set_global_policy("float32")


@functools.cache
def _strategy() -> Any:
    if "TF_CONFIG" in os.environ:
        return tf.distribute.MultiWorkerMirroredStrategy()
    devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
    if len(devices) > 1:
        return tf.distribute.MirroredStrategy(devices)
    return tf.distribute.get_strategy()


def _has_bfloat16(gpus: list[Any]) -> bool:
    """Whether there are instructions for bfloat16. Without them it is slower than float32."""
    if not gpus:
        return bool(cpu_features.get("AVX512BF16"))
    details = map(tf.config.experimental.get_device_details, gpus)
    return all(gpu.get("compute_capability", (0, 0)) >= (8, 0) for gpu in details)


def set_up(options: TrainingOptions) -> Devices:
    """Call before any other TensorFlow work, as the multi-worker strategy requires."""
    # Without this, TensorFlow prepares oneDNN's convolutions afresh on every step.
    os.environ.setdefault("TF_MKL_OPTIMIZE_PRIMITIVE_MEMUSE", "0")
    strategy = _strategy()
    if options.batch_size % strategy.num_replicas_in_sync:
        raise UserError(
            f"--batch_size must be a multiple of the {strategy.num_replicas_in_sync} replicas."
        )
    if options.deterministic_ops:
        tf.config.experimental.enable_op_determinism()
    gpus = tf.config.list_physical_devices("GPU")
    devices = Devices(
        strategy,
        bfloat16=_has_bfloat16(gpus) if options.use_bfloat16 is None else options.use_bfloat16,
        xla=bool(gpus) if options.use_xla is None else options.use_xla,
    )
    progress.log.info(f"Training on {devices.description}.")
    return devices
