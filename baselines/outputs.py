"""Writes results so that they are complete or absent."""

import contextlib
import json
import math
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from baselines.errors import UserError

if TYPE_CHECKING:
    import pandas as pd


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a scratch path whose file or folder becomes `path` if nothing fails."""
    scratch = path.with_name(f".partial-{path.name}")
    remove(scratch)
    try:
        yield scratch
        if path.is_dir():
            remove(path)
        os.replace(scratch, path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(lock_file: Path, subject: Path) -> Iterator[None]:
    """Keeps other processes out of `subject`. The lock ends with the process, however it dies."""
    lock = filelock.FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(
            f"Another process is writing to {subject}. Wait for it, or choose another output."
        ) from None
    try:
        yield
    finally:
        lock.release()


def refuse_existing(folder: Path, names: Sequence[str], overwrite: bool) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a folder for the output.")
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise UserError(f"{folder / name} exists. Pass --overwrite, or choose another output.")


@contextlib.contextmanager
def staged(folder: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """Yields a work folder, then moves its entries called `names` into `folder`.

    Earlier entries with those names go, so that two results never mix. Nothing else in `folder`
    is touched. After a kill or an interrupt the work folder stays, for the next try to resume.
    """
    refuse_existing(folder, names, overwrite)
    work = folder / f".partial-{names[0]}"
    created = not folder.exists()
    work.mkdir(parents=True, exist_ok=True)
    with locked(work / "lock", folder):
        for name in names:
            remove(work / name)
        try:
            yield work
        except UserError:
            remove(work)
            if created and not any(folder.iterdir()):
                folder.rmdir()
            raise
        for name in names:
            remove(folder / name)
        for name in names:
            if (work / name).exists():
                os.replace(work / name, folder / name)
    remove(work)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Writes strict JSON, in which a figure that is undefined is null."""
    defined = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in content.items()
    }
    write_text(path, json.dumps(defined, indent=1) + "\n")


def write_csv(path: Path, table: "pd.DataFrame") -> None:
    """Writes a table in which no text can run as a spreadsheet formula."""

    def as_text(cell: Any) -> Any:
        formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if formula else cell

    safe = table.copy()
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].map(as_text)
    safe.rename(columns=as_text).to_csv(path, index=False)
