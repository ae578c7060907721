"""Fits a Gaussian process: the biomass model for 15 to a few thousand plots.

    python biomass/gp.py --data_dir=DATA --output_dir=runs/gp

This takes seconds. Every plot teaches, and is checked by the fit without it and its neighbours.
The export is like the other methods', and also holds the plots' positions and values.
"""

from baselines import cli
from biomass.core import experiment
from biomass.core.options import GpOptions


def main(options: GpOptions) -> None:
    experiment.run("biomass.methods.gp", options)


if __name__ == "__main__":
    cli.run(__doc__, GpOptions(), main)
