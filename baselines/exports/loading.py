"""Opens a SavedModel. Its card is read at once, and TensorFlow loads on the first call."""

import dataclasses
import functools
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar, Self

from baselines.errors import UserError
from baselines.exports import formats
from baselines.exports.card import Card
from baselines.exports.seen import Seen
from baselines.rasters.bands import Band

CARD = Path("assets.extra") / "model.json"
IN_A_RUN = Path("saved_model") / "1"
_FIRST_VERSION_WITH_RAW_SIGNATURES = 2
_LOADING = threading.Lock()


def locate(model_dir: str | Path) -> Path:
    """The SavedModel in a run's folder, in its `saved_model/`, or at `model_dir` itself."""
    root = Path(model_dir).expanduser()
    for path in (root / IN_A_RUN, root / IN_A_RUN.name, root):
        if (path / CARD).exists():
            return path.resolve()
    raise UserError(f"{root} holds no exported model. Give --model_dir a finished run's folder.")


@functools.lru_cache(maxsize=4)
def _load(path: str, modified: int) -> Any:
    from baselines.backend import tf

    try:
        return tf.saved_model.load(path)
    except (OSError, ValueError, tf.errors.OpError) as error:
        raise UserError(f"The model in {path} is damaged. Copy or train it again.") from error


@dataclasses.dataclass(frozen=True)
class Export[OwnCard: Card]:
    """A SavedModel on disk. It can be pickled, and loads once in each process."""

    card_type: ClassVar[type[Card]]
    path: Path
    card: OwnCard = dataclasses.field(repr=False)

    @classmethod
    def open(cls, model_dir: str | Path) -> Self:
        path = locate(model_dir)
        content = formats.read_stamped(path / CARD)
        if (task := content.get("task")) != cls.card_type.task:
            raise UserError(f"{path} is a {task} model. Use the scripts in {task}/.")
        try:
            return cls(path, cls.card_type.from_json(content))  # type: ignore[arg-type]
        except (KeyError, TypeError) as error:
            raise UserError(f"{path / CARD} is damaged. Restore it, or make it again.") from error

    @property
    def bands(self) -> list[Band]:
        return self.card.bands

    @property
    def seen(self) -> Seen:
        return Seen.read(self.path)

    @property
    def has_raw_signatures(self) -> bool:
        return formats.version_of(self.path / CARD) >= _FIRST_VERSION_WITH_RAW_SIGNATURES

    def require_raw_signatures(self, purpose: str) -> None:
        if not self.has_raw_signatures:
            raise UserError(
                f"{self.path} has format version 1, which cannot {purpose}. Export its run again: "
                "repeat the training command with --reexport, which trains nothing."
            )

    def identity(self) -> tuple[str, int]:
        """Tells one export from a later one in the same folder."""
        return str(self.path), (self.path / "saved_model.pb").stat().st_mtime_ns

    def function(self, name: str) -> Any:
        """One signature, from tensors to tensors."""
        with _LOADING:
            return _load(*self.identity()).signatures[name]

    def signature(self, name: str = "serving_default") -> Callable[..., dict[str, Any]]:
        """One signature, from NumPy arrays to NumPy arrays."""
        function = self.function(name)
        return lambda **inputs: {key: value.numpy() for key, value in function(**inputs).items()}
