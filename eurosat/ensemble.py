"""Trains a deep ensemble of classifiers.

    python eurosat/ensemble.py --ood_classes=Industrial,Residential --output_dir=runs/ensemble

Each member takes as long as sngp.py. Members are plain networks; add --use_spec_norm and
--use_gp_layer for an ensemble of SNGPs.
"""

from baselines import cli
from eurosat.core import experiment
from eurosat.core.options import METHODS, LandUseOptions

DEFAULTS = METHODS["ensemble"]


def main(options: LandUseOptions) -> None:
    experiment.run("ensemble", options)


if __name__ == "__main__":
    cli.run(__doc__, DEFAULTS, main)
