"""Turns imagery and labels, as downloaded, into the data that the training scripts read.

    python biomass/prepare.py --input=landsat,palsar --labels=lidar.tif \\
        --target_name=biomass --target_unit=t/ha --output_dir=DATA

Bands in any CRS and resolution are decoded, masked and put on one grid. One or two sites are
split into blocks with buffers, and three or more by site. Check DATA/overview.png before training.
"""

import dataclasses
from pathlib import Path

from baselines import cli
from baselines.ground import preparation
from baselines.labels.settings import Labels
from baselines.options import ImageryOptions


@dataclasses.dataclass(frozen=True)
class PrepareOptions(preparation.Preparing, Labels, ImageryOptions):
    output_dir: str = cli.option("", "The folder for the prepared data.", required=True, path=True)


def main(options: PrepareOptions) -> None:
    folder = Path(options.output_dir)
    done = preparation.prepare(options.imagery, options, options, folder, options.overwrite)
    print(*done.summary(), f"Data: {folder}. Check {folder / preparation.OVERVIEW}.", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PrepareOptions(), main)
