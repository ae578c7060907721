"""Trains an SNGP that gives each pixel a class, from its bands and its surroundings.

    python eurosat/pixels.py --data_dir=DATA --output_dir=runs/cover

DATA comes from prepare.py. Every label teaches, and cross-validation over polygons or blocks
calibrates and checks the model. It leaves a SavedModel that flags pixels unlike anything it has
seen, with metrics.json and report.html. The same command resumes an interrupted run.
"""

from baselines import cli
from eurosat.core.options import PixelOptions
from eurosat.cover import experiment

DEFAULTS = PixelOptions()


def main(options: PixelOptions) -> None:
    experiment.run("pixels", options)


if __name__ == "__main__":
    cli.run(__doc__, DEFAULTS, main)
