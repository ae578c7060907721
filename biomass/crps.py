"""Trains the recommended biomass model: a generator fitted to the CRPS, with no critic.

    python biomass/crps.py --data_dir=DATA --output_dir=runs/crps

This takes a few minutes on 2 cores. Training and validation ground is cut into spatial folds, and
each member leaves one out. The errors on those folds calibrate the export from pixels to parcels.
"""

from baselines import cli
from biomass.core import experiment
from biomass.core.options import CrpsOptions


def main(options: CrpsOptions) -> None:
    experiment.run("biomass.methods.crps", options)


if __name__ == "__main__":
    cli.run(__doc__, CrpsOptions(), main)
