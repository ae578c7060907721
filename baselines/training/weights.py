"""A run's final weights, which `--pretrained` starts another run from."""

import dataclasses
from pathlib import Path

import numpy as np

from baselines import outputs
from baselines.errors import UserError
from baselines.exports import formats

FILE = Path("checkpoints") / "weights.npz"


@dataclasses.dataclass(frozen=True)
class Weights:
    """Each member's weights, the `inputs`' scaling that they expect, and their run's settings."""

    members: list[list[np.ndarray]]
    inputs: dict[str, np.ndarray]
    settings: dict[str, str] = dataclasses.field(default_factory=dict)

    def write(self, run: Path) -> None:
        arrays = {f"inputs/{name}": value for name, value in self.inputs.items()}
        for member, weights in enumerate(self.members):
            arrays |= {f"{member}/{index}": weight for index, weight in enumerate(weights)}
        (run / FILE).parent.mkdir(exist_ok=True)
        with outputs.replacing(run / FILE) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)

    @classmethod
    def read(cls, run: Path) -> "Weights":
        if not (run / FILE).exists() or not formats.is_run(run / formats.RUN):
            raise UserError(
                f"{run} has no {FILE}. Give --pretrained a finished run. One of format version 1 "
                "gains the file if you repeat its training command with --reexport."
            )
        groups: dict[str, dict[str, np.ndarray]] = {}
        with np.load(run / FILE) as stored:
            for key, value in stored.items():
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = value
        inputs = groups.pop("inputs")
        settings = formats.read_stamped(run / formats.RUN)["identity"]
        return cls([list(weights.values()) for weights in groups.values()], inputs, settings)

    def of_member(self, index: int) -> list[np.ndarray]:
        return self.members[index % len(self.members)]
