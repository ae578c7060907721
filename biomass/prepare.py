"""Turns imagery and labels, as downloaded, into the data that the training scripts read.

    python biomass/prepare.py --input=landsat,palsar --labels=lidar.tif \\
        --target_name=biomass --target_unit=t/ha --output_dir=DATA

Bands in any CRS and resolution are decoded, masked and put on one grid. Up to 10,000 plots are
not split, since training cross-validates them. Otherwise one or two sites are split into blocks
with buffers, and three or more by site. Check DATA/overview.png before training.
"""

import dataclasses
import shlex
from pathlib import Path

from baselines import cli
from baselines.ground import preparation
from baselines.labels.settings import Labels
from baselines.options import ImageryOptions

_MOST_LABELS_FOR_GP = 5000


@dataclasses.dataclass(frozen=True)
class PrepareOptions(preparation.Preparing, Labels, ImageryOptions):
    output_dir: str = cli.option("", "The folder for the prepared data.", required=True, path=True)


def main(options: PrepareOptions) -> None:
    folder = Path(options.output_dir)
    done = preparation.prepare(options.imagery, options, options, folder, options.overwrite)
    script = "gp" if done.labels_in("training") <= _MOST_LABELS_FOR_GP else "crps"
    print(
        *done.summary(),
        f"Data: {folder}. Check {folder / preparation.OVERVIEW}.",
        f"Next: python biomass/{script}.py {shlex.quote(f'--data_dir={folder}')} --output_dir=RUN",
        sep="\n",
    )


if __name__ == "__main__":
    cli.run(__doc__, PrepareOptions(), main)
