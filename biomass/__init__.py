"""Biomass maps and parcel totals with intervals. docs/python.md shows the interface.

Keywords are the scripts' flags. Everything loads on first use, so that importing this is instant.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines.errors import UserError

if TYPE_CHECKING:
    from baselines.ground.preparation import Preparation
    from biomass.model import BiomassModel

__all__ = ["UserError", "load", "prepare_data", "train"]


def load(model_dir: str | Path) -> "BiomassModel":
    """The model in a run's folder, or in its SavedModel."""
    from biomass.model import BiomassModel

    return BiomassModel.open(model_dir)


def prepare_data(imagery: Any, labels: Any, output_dir: str | Path, **flags: Any) -> "Preparation":
    """Does what `prepare.py` does. `imagery` and `labels` may be paths, arrays or tables."""
    from baselines.ground import from_python, preparation
    from baselines.labels.settings import Labels

    kinds = Labels, preparation.Preparing
    return from_python.prepare(preparation.prepare, kinds, imagery, labels, output_dir, **flags)


def train(
    data_dir: str | Path, output_dir: str | Path, method: str = "crps", **flags: Any
) -> "BiomassModel":
    """Does what the script called `method` does, in a process of its own. It resumes likewise."""
    from baselines.training.experiment import conduct_apart
    from biomass.core import experiment, options

    flags |= {"data_dir": data_dir, "output_dir": output_dir}
    conduct_apart(experiment.run, options.METHODS, method, flags, module="biomass.methods.")
    return load(output_dir)
