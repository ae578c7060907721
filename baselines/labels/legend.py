"""Classes' codes and names, from whatever the user's labels call them."""

import collections
import csv
import io
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from baselines.errors import UserError

Legend = dict[int, str]  # Each class's name by its code, in the order of the codes.
CODES = range(1, 255)  # A map keeps 0 for no data and 255 for unknown.
MOST_CLASSES = 100
UNKNOWN_NAME = "unknown"  # In a map, of what the model had not seen.
_NO_CLASS = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "nodata", "no data", UNKNOWN_NAME)
# Codes are mixed up if another pairing agrees on this share more of the labels, and beyond chance.
_MOST_GAIN, _STANDARD_ERRORS = 0.2, 3.0
_WHOLE_NUMBER = re.compile(r"(-?\d+)([.,]0*)?")


def tidy(label: object) -> str:
    """A label as text, in which 1.0 is 1, and spare spaces do not count."""
    text = " ".join(str(label).split())
    number = _WHOLE_NUMBER.fullmatch(text)
    return str(int(number[1])) if number else text


def key(label: object) -> str:
    """What two spellings of one class share."""
    return tidy(label).casefold()


def is_code(label: str) -> bool:
    return bool(_WHOLE_NUMBER.fullmatch(label))


def is_blank(label: str) -> bool:
    return key(label) in _NO_CLASS


def _rows_of(path: Path) -> list[list[str]]:
    """The rows that have a code in one of their first two cells, with that code first."""
    lines = io.TextIOWrapper(io.BytesIO(path.read_bytes()), "utf-8-sig").readlines()

    def coded(separator: str) -> list[list[str]]:
        rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        pairs = (sorted(row[:2], key=lambda cell: not is_code(tidy(cell))) for row in rows)
        return [pair for pair in pairs if len(pair) == 2 and is_code(tidy(pair[0]))]

    return max(map(coded, ",;\t|"), key=len)


def parse_names(given: Sequence[str]) -> Legend:
    """What `--class_names` says: pairs such as `1=forest`, or a CSV file of codes and names."""
    if len(given) == 1 and "=" not in Path(given[0]).name:
        try:
            rows = _rows_of(Path(given[0]).expanduser())
        except (csv.Error, UnicodeDecodeError) as error:
            raise UserError(f"Cannot read {given[0]}. Save it as CSV in UTF-8.") from error
    else:
        rows = [each.split("=", 1) for each in given]
    pairs = [(tidy(row[0]), tidy(row[1])) for row in rows if len(row) > 1]
    sound = all(is_code(code) and name for code, name in pairs)
    if given and not (pairs and len(pairs) == len(rows) and sound):
        raise UserError(
            "--class_names takes pairs such as 1=forest,2=water, or a CSV file in UTF-8 whose "
            "first two columns hold a code and a name in every row."
        )
    names = {int(code): name for code, name in pairs}
    if clash := next((code for code, name in pairs if names[int(code)] != name), None):
        raise UserError(f"--class_names gives the code {clash} two names. Keep one.")
    return names


def build(labels: Sequence[str], names: Mapping[int, str]) -> tuple[Legend, dict[str, int]]:
    """The legend of `labels`, which are tidy names or codes, and the code of each of them.

    A code stays as it is if a map can hold it. Codes that share a name become one class.
    """
    counts = collections.Counter(labels)
    titles = {each: names.get(int(each), each) if is_code(each) else each for each in counts}
    spellings: dict[str, str] = {}
    for label, _ in counts.most_common():
        spellings.setdefault(key(titles[label]), titles[label])
    if len(spellings) > MOST_CLASSES:
        raise UserError(
            f"The labels have {len(spellings):,} different values, and the limit is {MOST_CLASSES} "
            "classes. Choose the column or band of classes with --label_column."
        )
    own = {int(label): titles[label] for label in counts if is_code(label)}
    stated = sorted([*own.items(), *names.items()], reverse=True)
    codes = {key(name): code for code, name in stated if code in CODES and key(name) in spellings}
    free = itertools.filterfalse({*codes.values(), *names}.__contains__, CODES)
    others = sorted(spellings.keys() - codes.keys(), key=lambda k: (int(k) if is_code(k) else 0, k))
    codes |= dict(zip(others, free, strict=False))
    legend = dict(sorted((code, spellings[name]) for name, code in codes.items()))
    return legend, {label: codes[key(title)] for label, title in titles.items()}


def code_of(label: str, legend: Legend) -> int | None:
    """The class that a label stands for: by its name, or else by its code."""
    by_name = {key(name): code for code, name in legend.items()}
    by_code = int(label) if is_code(label) and int(label) in legend else None
    return by_name.get(key(label), by_code)


def refuse_mixed_codes(said: np.ndarray, true: np.ndarray, subject: str) -> None:
    """For labels that were paired with a map's classes by code, which may be another legend's."""
    import scipy.optimize
    import scipy.stats.contingency

    if not len(true):
        return
    counts = scipy.stats.contingency.crosstab(said, true).count
    best = counts[scipy.optimize.linear_sum_assignment(counts, maximize=True)].sum()
    gain = (best - np.sum(said == true)) / len(true)
    if gain > max(_MOST_GAIN, _STANDARD_ERRORS / np.sqrt(len(true))):
        raise UserError(
            f"The codes in {subject} do not seem to be the map's: paired otherwise, {gain:.0%} "
            "more of the labels would agree. Give the classes' names instead."
        )
