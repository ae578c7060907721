"""The end of every run: its metrics on disk and in TensorBoard."""

from typing import Any

from baselines import outputs
from baselines.training import summaries
from baselines.training.run_folder import Run


def record(run: Run, card: dict[str, Any], metrics: dict[str, float]) -> None:
    """Writes `metrics.json`, with what the model's card says of its training."""
    metrics = metrics | {
        "train/seconds": card["train_seconds"],
        "model/parameters": card["parameters"],
    }
    outputs.write_json(run.path / "metrics.json", metrics)
    summaries.write_result(run, metrics)
