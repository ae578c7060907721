"""Trains one U-Net on the mean squared error: the baseline without uncertainty.

    python biomass/deterministic.py --data_dir=DATA --output_dir=runs/deterministic

This takes about a minute on 2 cores. biomass/configs/paper_deterministic.cfg is the recipe of
Leonhardt et al. (2022).
"""

from baselines import cli
from biomass.core import experiment
from biomass.core.options import DeterministicOptions


def main(options: DeterministicOptions) -> None:
    experiment.run("biomass.methods.deterministic", options)


if __name__ == "__main__":
    cli.run(__doc__, DeterministicOptions(), main)
