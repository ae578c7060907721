"""The flags that several scripts share."""

import dataclasses
from typing import Any

from baselines.cli import Options, option
from baselines.rasters.inputs.survey import Imagery

OFFSETS = ("0", "1000")
OFFSET_HELP = "The offset in Sentinel-2 files, where neither metadata nor their pixels tell it."


def stated_offset(text: str | None) -> int | None:
    return None if text is None else int(text)


@dataclasses.dataclass(frozen=True)
class ReadingOptions(Options):
    """The flags of every script that reads a user's imagery and writes a result."""

    bands: tuple[str, ...] = option((), "Names of the input's bands, in the order of the files.")
    sentinel2_offset: str | None = option(None, OFFSET_HELP, choices=OFFSETS)
    overwrite: bool = option(False, "Replace an earlier result of this toolkit's.")

    def imagery_of(self, paths: tuple[str, ...]) -> Imagery:
        return Imagery(paths, self.bands, stated_offset(self.sentinel2_offset))


@dataclasses.dataclass(frozen=True)
class ImageryOptions(ReadingOptions):
    input: tuple[str, ...] = option(
        (), "Imagery: files, folders or archives, with commas.", required=True
    )

    @property
    def imagery(self) -> Imagery:
        return self.imagery_of(self.input)


@dataclasses.dataclass(frozen=True)
class ModelOptions(ReadingOptions):
    model_dir: str = option("", "A run's folder, or its SavedModel.", required=True, path=True)
    scheduler: str = option("", "The address of a Dask scheduler to spread the tiles over.")


@dataclasses.dataclass(frozen=True)
class MappingOptions(ModelOptions, ImageryOptions):
    """The flags of every script that applies a model to one scene."""


@dataclasses.dataclass(frozen=True)
class EvaluationOptions(ImageryOptions):
    """The flags of both tasks' `evaluate.py`."""

    model_dir: str = option("", "A run's folder, or its SavedModel.", required=True, path=True)
    output_dir: str = option("", "The folder for the results.", required=True, path=True)
    recalibrate: bool = option(False, "Also write a new export, calibrated on these labels.")

    def keywords(self) -> dict[str, Any]:
        """The flags that were given, as a model's `evaluate` takes them."""
        flags = dataclasses.asdict(self) | {"sentinel2_offset": self.imagery.sentinel2_offset}
        flags["imagery"] = flags.pop("input")
        del flags["model_dir"]
        return {name: value for name, value in flags.items() if value not in (None, "", ())}
