"""Land use with a flag for the unknown. docs/python.md shows the interface.

Keywords are the scripts' flags. Everything loads on first use, so that importing this is instant.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines.errors import UserError

if TYPE_CHECKING:
    from baselines.ground.preparation import Preparation
    from eurosat.model import LandUseModel

__all__ = ["UserError", "load", "prepare_data", "train"]


def load(model_dir: str | Path) -> "LandUseModel":
    """The model in a run's folder, or in its SavedModel."""
    from eurosat.model import LandUseModel

    return LandUseModel.open(model_dir)


def prepare_data(imagery: Any, labels: Any, output_dir: str | Path, **flags: Any) -> "Preparation":
    """Does what `prepare.py` does. `imagery` and `labels` may be paths, arrays or tables."""
    from baselines.ground import cover_preparation, from_python
    from baselines.labels.settings import ClassLabels

    kinds = ClassLabels, cover_preparation.PreparingCover
    return from_python.prepare(
        cover_preparation.prepare, kinds, imagery, labels, output_dir, **flags
    )


def train(
    data_dir: str | Path | None, output_dir: str | Path, method: str = "sngp", **flags: Any
) -> "LandUseModel":
    """Does what the script called `method` does, in a process of its own. It resumes likewise.

    Without a `data_dir` it trains on EuroSAT.
    """
    from baselines.training.experiment import conduct_apart
    from eurosat.core import experiment, options
    from eurosat.cover import experiment as pixel_experiment

    flags |= {"data_dir": data_dir, "output_dir": output_dir}
    run = pixel_experiment.run if method == "pixels" else experiment.run
    conduct_apart(run, {**options.METHODS, "pixels": options.PixelOptions()}, method, flags)
    return load(output_dir)
