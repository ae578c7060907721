"""TensorBoard scalars, images and hyperparameters."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from tensorboard.plugins.hparams import api as hparams

from baselines.backend import tf
from baselines.training.run_folder import Run


@contextlib.contextmanager
def _writing(run: Run, stage: str = "") -> Iterator[None]:
    writer = tf.summary.create_file_writer(str(run.write_path / "summaries" / stage))
    with contextlib.closing(writer), writer.as_default():
        yield


def write(run: Run, stage: str, step: int, values: Mapping[str, Any]) -> None:
    """Logs numbers as scalars, and `[N, H, W, C]` arrays in 0-1 as images."""
    with _writing(run, stage):
        for name, value in values.items():
            if getattr(value, "ndim", 0) == 4:
                tf.summary.image(name, value, step=step, max_outputs=8)
            else:
                tf.summary.scalar(name, value, step=step)


def write_result(run: Run, metrics: Mapping[str, float]) -> None:
    with _writing(run):
        hparams.hparams(run.options.recipe())
    write(run, "", 0, metrics)
