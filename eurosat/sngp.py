"""Trains a spectral-normalised neural Gaussian process (SNGP) to classify chips.

    python eurosat/sngp.py --flagfile=eurosat/configs/sngp.cfg --output_dir=runs/sngp

On EuroSAT this takes under 10 minutes on 2 cores. It leaves a SavedModel that classifies chips
and flags those unlike anything it has seen, with metrics.json and report.html. The same command
resumes an interrupted run.

The default departs from Koller et al. (2023) in its network, optimiser, schedule and served
score; see docs/land-use.md. The paper's recipes are eurosat/configs/paper_*.cfg.
"""

from baselines import cli
from eurosat.core import experiment
from eurosat.core.options import METHODS, LandUseOptions

DEFAULTS = METHODS["sngp"]


def main(options: LandUseOptions) -> None:
    experiment.run("sngp", options)


if __name__ == "__main__":
    cli.run(__doc__, DEFAULTS, main)
