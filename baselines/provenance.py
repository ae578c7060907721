"""Tells the files that we wrote from others' of the same name, by what they hold."""

import csv
import math
from collections.abc import Callable
from pathlib import Path

NAME = "eo-uncertainty-baselines"
Check = Callable[[Path], bool]
_HEAD_BYTES = 2**16


def _head(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as stream:
        return stream.read(_HEAD_BYTES)


def starts_with_all(*marks: str) -> Check:
    """For a file whose beginning holds every one of `marks`."""
    return lambda path: all(mark.encode() in _head(path) for mark in marks)


signed_picture = starts_with_all(f"Software\0{NAME}")
report = starts_with_all(f'<meta name="generator" content="{NAME}">')


def table(*columns: str, most: float = math.inf) -> Check:
    """For a CSV file that has these columns, and at `most` so many in all."""

    def check(path: Path) -> bool:
        lines = _head(path).decode(errors="replace").splitlines()
        header = set(next(csv.reader(lines), []))
        return set(columns) <= header and len(header) <= most

    return check


def beside(name: str, check: Check, own: Check) -> Check:
    """For a file that passes its `own` check, and that belongs to the result called `name`."""
    return lambda path: own(path) and check(path.with_name(name))


def picture(result: str, check: Check) -> Check:
    """For a PNG file. Those of format version 1 do not bear our name, so their `result` must."""
    unsigned = beside(result, check, starts_with_all("Software\0Matplotlib"))
    return lambda path: signed_picture(path) or unsigned(path)
