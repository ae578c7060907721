"""Reads a date from the name of a file or its folders, in the usual spellings."""

import datetime
import re
from collections.abc import Sequence

from baselines.rasters.acquisition import Date

MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
MONTH_WORDS = (*MONTHS, *(name[:3] for name in MONTHS), "sept")
_YEAR = r"(?P<year>19[7-9]\d|20[0-6]\d)"
_NAME = rf"(?<![a-z])(?P<name>{'|'.join(MONTH_WORDS)})(?![a-z])"
_GAP = r"[-_./ ]"
_SPELLINGS = tuple(
    re.compile(rf"(?<!\d)(?:{pattern})(?!\d)", re.I)
    for pattern in (
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\d{{6}})?",
        rf"{_YEAR}(?P<gap>{_GAP})(?P<month>\d\d?)(?P=gap)(?P<day>\d\d?)",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.{_YEAR}",
        rf"(?<![a-z])(?P<first>\d\d)(?P<gap>[-_])(?P<second>\d\d)(?P=gap){_YEAR}",
        rf"{_YEAR}{_GAP}?{_NAME}(?:{_GAP}?(?P<day>\d\d?))?",
        rf"(?:(?<![a-z])(?P<day>\d\d?){_GAP}?)?{_NAME}{_GAP}?{_YEAR}",
        rf"{_NAME}{_GAP}?(?P<day>\d\d?){_GAP}{_YEAR}",
        # Days of the year, as in HLS, MODIS and the older Landsat names.
        rf"(?:L[CETO]\d{{7}})?{_YEAR}(?P<ordinal>\d{{3}})",
        rf"{_YEAR}{_GAP}?(?P<month>\d\d)(?![a-z])",
    )
)
_YEAR_ALONE = re.compile(rf"(?<![a-z\d]){_YEAR}(?![a-z\d])", re.I)
_MONTH_ALONE = re.compile(rf"(?<![a-z])({'|'.join(MONTHS)})(?![a-z])", re.I)


def _date(parts: dict[str, str | None]) -> Date:
    """Raises `ValueError` for numbers that are no date."""
    numbers = {key: int(text) for key, text in parts.items() if text and text.isdigit()}
    year, month, day = numbers["year"], numbers.get("month"), numbers.get("day")
    if name := parts.get("name"):
        month = [full[:3] for full in MONTHS].index(name[:3].lower()) + 1
    if "ordinal" in numbers:
        moment = datetime.datetime.strptime(f"{year} {numbers['ordinal']}", "%Y %j")
        month, day = moment.month, moment.day
    if "first" in numbers:
        month, day = sorted((numbers["first"], numbers["second"]))
        if 0 < month < day <= 12:  # Either may be the month, so only the year is known.
            return Date(f"{year} ({parts['first']}-{parts['second']})")
    text = datetime.date(year, month or 0, 1 if day is None else day).isoformat()
    return Date(text if day else text[:7], month or 0)


def _spelt(text: str) -> Date | None:
    for spelling in _SPELLINGS:
        for found in spelling.finditer(text):
            try:
                return _date(found.groupdict())
            except ValueError:
                continue
    return None


def read(names: Sequence[str]) -> Date:
    """The date in the nearest of `names`: a file's, then its folders'."""
    # Some archives have a folder each for the year, the month and the day.
    folders = "/".join(names[:0:-1])
    for text in (*names[:1], *names[1:], folders):
        if date := _spelt(text):
            return date
        if text == names[0] and _YEAR_ALONE.search(text):
            break
    year = next(filter(None, map(_YEAR_ALONE.search, names)), None)
    month = next(filter(None, map(_MONTH_ALONE.search, names[:2])), None)
    number = MONTHS.index(month[1].lower()) + 1 if month else 0
    parts = [year[0] if year else "", f"{number:02d}" if number else ""]
    return Date("-".join(filter(None, parts)), number)
