"""Trains a classifier with Monte Carlo dropout.

    python eurosat/dropout.py --ood_classes=Industrial,Residential --output_dir=runs/dropout

Training takes as long as sngp.py. The export averages a fixed set of channel masks, so a chip
always gets the same answer, at the cost of one pass for each of --num_dropout_samples.
"""

from baselines import cli
from eurosat.core import experiment
from eurosat.core.options import METHODS, LandUseOptions

DEFAULTS = METHODS["dropout"]


def main(options: LandUseOptions) -> None:
    experiment.run("dropout", options)


if __name__ == "__main__":
    cli.run(__doc__, DEFAULTS, main)
