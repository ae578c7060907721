"""Counts the labels that are dropped, by reason."""

import collections
import dataclasses
from typing import SupportsInt


@dataclasses.dataclass
class Tally:
    """Of the `read` rows or pixels, as `noun` calls them, how many were dropped and why."""

    noun: str
    read: int = 0
    dropped: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def drop(self, reason: str, count: SupportsInt) -> None:
        if count:
            self.dropped[reason] += int(count)

    @property
    def kept(self) -> int:
        return self.read - self.dropped.total()

    @property
    def reasons(self) -> str:
        return "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())

    def lines(self) -> list[str]:
        dropped = [f"  {count:,} dropped: {reason}" for reason, count in self.dropped.items()]
        return [f"Label {self.noun}: {self.read:,} read, {self.kept:,} kept", *dropped]
