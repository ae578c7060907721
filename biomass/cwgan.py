"""Trains a snapshot ensemble of conditional Wasserstein GANs (Leonhardt et al. 2022).

    python biomass/cwgan.py --data_dir=DATA --output_dir=runs/cwgan

This takes a few minutes on 2 cores. The default departs from the paper, whose recipe collapses on
small data: the generator takes noise at several scales, is pre-trained on the CRPS and keeps it as
a term, and the critic has a gradient penalty. biomass/configs/paper_cwgan.cfg is the paper's.
"""

from baselines import cli
from biomass.core import experiment
from biomass.core.options import CwganOptions


def main(options: CwganOptions) -> None:
    experiment.run("biomass.methods.cwgan", options)


if __name__ == "__main__":
    cli.run(__doc__, CwganOptions(), main)
