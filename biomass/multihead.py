"""Trains a snapshot ensemble of U-Nets that predict a Gaussian's mean and variance.

    python biomass/multihead.py --data_dir=DATA --output_dir=runs/multihead

This takes a few minutes on 2 cores. The default departs from Leonhardt et al. (2022) in bounding
the variance, which otherwise explodes. biomass/configs/paper_multihead.cfg is the paper's.
"""

from baselines import cli
from biomass.core import experiment
from biomass.core.options import MultiheadOptions


def main(options: MultiheadOptions) -> None:
    experiment.run("biomass.methods.multihead", options)


if __name__ == "__main__":
    cli.run(__doc__, MultiheadOptions(), main)
