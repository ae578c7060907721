"""Trains a plain classifier, calibrated by temperature scaling.

    python eurosat/deterministic.py --ood_classes=Industrial,Residential --output_dir=runs/plain

The data, network, run time and evaluation are those of sngp.py, without spectral norm or the GP.
"""

from baselines import cli
from eurosat.core import experiment
from eurosat.core.options import METHODS, LandUseOptions

DEFAULTS = METHODS["deterministic"]


def main(options: LandUseOptions) -> None:
    experiment.run("deterministic", options)


if __name__ == "__main__":
    cli.run(__doc__, DEFAULTS, main)
