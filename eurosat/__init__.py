"""Land use with a flag for the unknown. docs/python.md shows the interface.

Keywords are the scripts' flags. Everything loads on first use, so that importing this is instant.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines.errors import UserError

if TYPE_CHECKING:
    from eurosat.model import LandUseModel

__all__ = ["UserError", "load", "train"]


def load(model_dir: str | Path) -> "LandUseModel":
    """The model in a run's folder, or in its SavedModel."""
    from eurosat.model import LandUseModel

    return LandUseModel.open(model_dir)


def train(
    data_dir: str | Path | None, output_dir: str | Path, method: str = "sngp", **flags: Any
) -> "LandUseModel":
    """Does what the script called `method` does, in a process of its own. It resumes likewise.

    Without a `data_dir` it trains on EuroSAT.
    """
    from baselines.training.experiment import conduct_apart
    from eurosat.core import experiment, options

    flags |= {"data_dir": data_dir, "output_dir": output_dir}
    conduct_apart(experiment.run, options.METHODS, method, flags)
    return load(output_dir)
