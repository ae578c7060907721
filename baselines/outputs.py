"""Writes results so that they are complete or absent."""

import contextlib
import json
import math
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock

from baselines import errors
from baselines.errors import UserError
from baselines.provenance import Check

if TYPE_CHECKING:
    import pandas as pd

Staging = contextlib.AbstractContextManager[Path]
TILES = "tiles"  # Begins the names of the folders of finished tiles.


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
    if path.is_dir() and not path.is_symlink():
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


def _refuse_existing(folder: Path, results: Mapping[str, Check], overwrite: bool) -> None:
    if folder.is_file():
        raise UserError(f"{folder} is a file. Name a folder for the output.")
    for name, is_ours in results.items():
        path = folder / name
        if path.exists() and not is_ours(path):
            raise UserError(
                f"{path} exists, and is or holds something that this toolkit did not write, so it "
                "is not replaced. Move it, or choose another output."
            )
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Pass --overwrite, or choose another output.")


def _give_up(work: Path, created: list[Path]) -> None:
    """Removes all that a failed try wrote, but for finished tiles."""
    if any(work.glob(f"{TILES}-*/[!.]*")):
        for path in set(work.iterdir()) - set(work.glob(f"{TILES}-*")):
            remove(path)
        return
    remove(work)
    for folder in created:
        if not any(folder.iterdir()):
            folder.rmdir()


@contextlib.contextmanager
def staged(
    folder: Path, results: Mapping[str, Check], overwrite: bool, unwritten: Collection[str] = ()
) -> Iterator[Path]:
    """Yields a work folder, then moves the `results` in it into `folder`.

    Nothing is replaced unless its check says that we wrote it. Finished tiles outlast any failure,
    for the next try to resume from.

    Args:
        folder: Where the results go.
        results: The name of each file or folder, with the check that knows an earlier one.
        overwrite: Whether earlier results may be replaced.
        unwritten: Those of `results` that this try does not write. Earlier ones of ours still go,
            so that two results never mix, and anyone else's stay.
    """
    results = {
        name: is_ours
        for name, is_ours in results.items()
        if name not in unwritten or ((folder / name).exists() and is_ours(folder / name))
    }
    _refuse_existing(folder, results, overwrite)
    work = folder / f".partial-{next(iter(results))}"
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    work.mkdir(parents=True, exist_ok=True)
    failure = None
    with locked(work / "lock", folder):
        try:
            for name in results:
                remove(work / name)
            yield work
            _refuse_existing(folder, results, overwrite)  # Hours may have passed.
            for name in results:
                remove(folder / name)
            for name in results:
                if (work / name).exists():
                    os.replace(work / name, folder / name)
        except Exception as error:
            failure = error
    # The work folder holds the lock file, which Windows cannot delete while it is held.
    if failure is None:
        remove(work)
        return
    _give_up(work, created)
    if errors.is_full_disk(failure):
        raise UserError(
            f"There is no space left on the disk for {folder}. Free some, or choose another "
            "output, and run the command again."
        ) from failure
    raise failure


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
    for column in table.select_dtypes(include=["object", "string", "category"]):
        safe[column] = table[column].astype(object).map(as_text, na_action="ignore")
    safe.rename(columns=as_text).to_csv(path, index=False)
