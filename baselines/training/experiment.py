"""The one path from data to an evaluated export: train, export raw, calibrate, evaluate."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from baselines import cli, outputs, progress
from baselines.errors import UserError
from baselines.exports.loading import Export
from baselines.training import run_folder
from baselines.training.options import RunOptions
from baselines.training.run_folder import Run

# TensorFlow takes seconds to load, so it is imported only once the input has passed its checks.


@dataclasses.dataclass(frozen=True)
class Outcome[Model: Export[Any]]:
    """A finished run: its export, the metrics on the test data, and those in a few sentences."""

    model: Model
    metrics: dict[str, float]
    summary: list[str]


class Task[Model: Export[Any]](Protocol):
    """A method with its data."""

    @property
    def method(self) -> str: ...

    def fingerprint(self) -> str:
        """Identifies the data."""

    def describe(self, run: Run) -> Sequence[str]:
        """Lines on the data. It may also store in `run` how the data was split."""

    def train(self, run: Run, raw: Path) -> Callable[[], None]:
        """Trains, and on the chief exports to `raw`. Returns what calibrates that for `run`."""

    def evaluate(self, run: Run) -> Outcome[Model]:
        """Scores the run's export, and writes its report."""


def _export[Model: Export[Any]](task: Task[Model], run: Run) -> None:
    raw = run.write_path / ".raw_model"
    try:
        calibrate = task.train(run, raw)
        if run.is_chief:
            progress.log.info("Calibrating and exporting.")
            calibrate()
    finally:
        outputs.remove(raw)


def conduct[Model: Export[Any]](task: Task[Model], options: RunOptions) -> Outcome[Model] | None:
    """Starts, resumes or evaluates the run in `options.output_dir`.

    Only the chief gets a result.
    """
    with run_folder.open_run(task.method, options, task.fingerprint()) as run:
        for line in task.describe(run):
            progress.log.info(line)
        if options.reexport or not run.saved_model.exists():
            _export(task, run)
        if not run.is_chief:
            return None
        from baselines.training import summaries

        outcome = task.evaluate(run)
        card = outcome.model.card
        cost = {"train/seconds": card.train_seconds, "model/parameters": card.parameters}
        outcome.metrics.update(cost)
        outputs.write_json(run.path / "metrics.json", outcome.metrics)
        summaries.write_result(run, outcome.metrics)
    for line in (*outcome.summary, f"Report: {run.path / 'report.html'}"):
        progress.log.info(line)
    return outcome


def _call(
    run: Callable[..., Any], method: str, options: RunOptions, folder: str, shown: bool
) -> None:
    os.chdir(folder)
    progress.quieten_libraries()
    if shown:
        progress.show()
    run(method, options)


def conduct_apart(
    run: Callable[..., Any],
    methods: Mapping[str, RunOptions],
    method: str,
    flags: Mapping[str, Any],
    module: str = "",
) -> None:
    """Calls a task's `run` for one of its `methods` in a new process, for the Python interface.

    Training switches TensorFlow to Keras 2 and seeds the global random generators, which the
    caller's own work must not notice.
    """
    from joblib.externals.loky import ProcessPoolExecutor

    if method not in methods:
        raise UserError(f"There is no method {method}. Choose among {', '.join(methods)}.")
    options = cli.with_values(methods[method], **flags)
    pool = ProcessPoolExecutor(max_workers=1)
    try:
        pool.submit(_call, run, module + method, options, os.getcwd(), progress.is_shown()).result()
    finally:
        pool.shutdown(kill_workers=True)
