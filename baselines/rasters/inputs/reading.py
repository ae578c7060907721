"""Opens a user's imagery for a trained model."""

import dataclasses
import warnings
from collections.abc import Sequence

from baselines.rasters.bands import Band
from baselines.rasters.compositing import Compositing
from baselines.rasters.inputs import account, seasons, survey
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.scene import Scene


@dataclasses.dataclass(frozen=True)
class Opened:
    """A scene, a line on what each of its `files` is used as, and any `warning` about it."""

    scene: Scene
    files: list[str]
    warning: str = ""


def open_scene(imagery: Imagery, bands: Sequence[Band], compositing: Compositing) -> Opened:
    found = survey.survey(imagery)
    used = seasons.match(found.acquisitions, bands)
    return Opened(Scene.of(bands, used, compositing), account.lines(found, used))


def warn(text: str) -> None:
    """Passes a script's warning on to the caller of the Python interface."""
    if text:
        warnings.warn(text.removeprefix("Warning: "), stacklevel=3)
