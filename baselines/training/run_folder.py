"""A run's folder: whose it is, and where things lie in it."""

import contextlib
import dataclasses
import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from baselines import outputs
from baselines.errors import UserError
from baselines.exports import formats
from baselines.exports.loading import IN_A_RUN
from baselines.training.options import RunOptions

_LOCK = ".lock"
# Flags that some stored runs predate. Each has another flag that marks the runs it concerns, and
# the value that describes how those were trained.
_FORMERLY: dict[str, tuple[str, Any]] = {
    "contrastive_weight": ("architecture", 0.0),
    "gp_scale_random_features": ("architecture", False),
    "pretrained": ("patch_size", ""),
    "fold_buffer": ("patch_size", 0),
}


@dataclasses.dataclass(frozen=True)
class Run:
    """An open run. Workers other than the chief read `path` but write to a scratch folder."""

    path: Path
    write_path: Path
    options: RunOptions

    @property
    def is_chief(self) -> bool:
        return self.path == self.write_path

    @property
    def saved_model(self) -> Path:
        return self.path / IN_A_RUN


def fingerprint(arrays: Iterable[np.ndarray]) -> str:
    """Identifies data by its content, so that moving it does not make a different run."""
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _is_chief() -> bool:
    config = json.loads(os.environ.get("TF_CONFIG", "{}"))
    task = config.get("task", {})
    leader = "chief" if "chief" in config.get("cluster", {}) else "worker"
    return bool(task.get("type", leader) == leader and task.get("index", 0) == 0)


def stored_identity(path: Path) -> tuple[dict[str, str], str]:
    """A run's settings and the fingerprint of its data. This is the one rule for older runs."""
    stored = formats.read_stamped(path / formats.RUN)
    identity = stored["identity"]
    former = {flag: str(value) for flag, (sign, value) in _FORMERLY.items() if sign in identity}
    return former | identity, stored["data"]


def _continuing(path: Path, method: str, options: RunOptions, data: str) -> RunOptions:
    """Refuses a different run in `path`. A flag newer than that run takes its former value."""
    if not (path / formats.RUN).exists():
        return options
    stored, stored_data = stored_identity(path)
    own = formats.read_stamped(path / formats.RUN)["identity"]
    left_out = {
        flag: _FORMERLY[flag][1]
        for flag in stored.keys() - own.keys()
        if hasattr(options, flag) and getattr(options, flag) == getattr(type(options), flag)
    }
    options = dataclasses.replace(options, **left_out)
    identity = {"method": method, **options.recipe()}
    remedy = f"Choose another --output_dir, or continue it with --flagfile={path / 'flags.cfg'}."
    for name, value in stored.items():
        if identity.get(name, value) != value:
            raise UserError(
                f"{path} holds a different run: its {name} is {value or 'empty'}, "
                f"not {identity[name] or 'empty'}. {remedy}"
            )
    if stored_data != data:
        raise UserError(f"{path} holds a different run, made from other data. {remedy}")
    return options


@contextlib.contextmanager
def open_run(method: str, options: RunOptions, data: str) -> Iterator[Run]:
    """Starts or resumes the run in `--output_dir`, and refuses a folder that holds anything else.

    Args:
        method: The script's name for its method.
        options: The run's settings. Train with `Run.options`, which also fit an older run.
        data: The `fingerprint` of its data.
    """
    path = Path(options.output_dir)
    if not _is_chief():
        with tempfile.TemporaryDirectory() as scratch:
            yield Run(path, Path(scratch), _continuing(path, method, options, data))
        return
    if options.eval_only and not Run(path, path, options).saved_model.exists():
        raise UserError(f"{path} has no exported model. Train first, without --eval_only.")
    if options.reexport and not (path / formats.RUN).exists():
        raise UserError(f"{path} holds no run to export again. Train first, without --reexport.")
    path.mkdir(parents=True, exist_ok=True)
    if not (path / formats.RUN).exists() and any(path.glob("[!.]*")):
        raise UserError(f"{path} holds files that are not a run. Choose an empty --output_dir.")
    with outputs.locked(path / _LOCK, path):
        options = _continuing(path, method, options, data)
        if not (path / formats.RUN).exists():
            identity = {"method": method, **options.recipe()}
            formats.write_stamped(path / formats.RUN, {"identity": identity, "data": data})
        if not options.eval_only:
            outputs.write_text(path / "flags.cfg", options.flagfile())
        yield Run(path, path, options)
