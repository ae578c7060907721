"""What a user of a model must know about it: `assets.extra/model.json`."""

import dataclasses
import typing
from typing import Any, ClassVar, Self

from baselines.rasters.bands import Band


def _built(kind: Any, value: Any) -> Any:
    """`value`, as JSON gave it, in the type that a field declares."""
    parts = typing.get_args(kind)
    if value is None:
        return None
    if dataclasses.is_dataclass(kind):
        types = typing.get_type_hints(kind)
        return kind(**{key: _built(types[key], each) for key, each in value.items()})  # type: ignore[operator]
    if (container := typing.get_origin(kind)) in (list, tuple):
        return container(_built(parts[0], each) for each in value)
    return _built(parts[0], value) if type(None) in parts else value


@dataclasses.dataclass(frozen=True, kw_only=True)
class Card:
    """The part that both tasks share. A field that format version 1 lacks has a default.

    Attributes:
        task: The package whose scripts use the model.
        bands: Its input, in order.
        method: The script that trained it.
        train_seconds: How long that took.
        parameters: How many it learnt.
    """

    task: ClassVar[str]
    bands: list[Band]
    method: str
    train_seconds: float
    parameters: int

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        card: Self = _built(cls, {key: value for key, value in content.items() if key != "task"})
        return card

    def as_json(self) -> dict[str, Any]:
        return {"task": self.task, **dataclasses.asdict(self)}
