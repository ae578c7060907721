"""Further figures for a run of Table 1, which show where the paper's and ours part ways."""

from pathlib import Path

import numpy as np
import sklearn.metrics

from baselines import cli
from baselines.metrics import ood
from eurosat.core import experiment
from eurosat.core.options import LandUseOptions
from eurosat.maps.exported import LandUseExport


def balanced_aupr(known: np.ndarray, unseen: np.ndarray) -> float:
    """The AUPR as if half of the chips were of unseen classes."""
    truth, scores = ood.labelled(known, unseen)
    weights = np.where(truth, 1 / len(unseen), 1 / len(known))
    return float(sklearn.metrics.average_precision_score(truth, scores, sample_weight=weights))


def measure(run: Path) -> dict[str, float]:
    model = LandUseExport.open(run)
    options = cli.parse(LandUseOptions(), [f"--flagfile={run}/flags.cfg", "--output_dir=-"])
    dataset = experiment.load_data(options)
    known, unseen = (
        model.outputs((dataset.images[index] for index in chosen), "scores")
        for chosen in (dataset.known("test"), dataset.unseen("test"))
    )
    return {
        f"ood/balanced_aupr_{score}": balanced_aupr(known[score], unseen[score])
        for score in ("raw_dsm", "raw_msp")
    }
