"""Turns imagery and labels, as downloaded, into the data that the training scripts read.

    python biomass/prepare.py --input=landsat,palsar --labels=lidar.tif \\
        --target_name=biomass --target_unit=t/ha --output_dir=DATA

Bands in any CRS and resolution are decoded, masked and put on one grid. One or two sites are
split into blocks with buffers, and three or more by site. Check DATA/overview.png before training.
"""

from pathlib import Path

from baselines import cli, outputs
from baselines.errors import UserError
from biomass.core import data, preparation
from biomass.core.preparation import PrepareOptions

OUTPUTS = (data.MANIFEST, *data.PARTS, "overview.png")


def main(options: PrepareOptions) -> None:
    from biomass.core import overview  # Matplotlib would slow --help.

    folder = Path(options.output_dir)
    if not (folder / data.MANIFEST).exists() and any(
        (folder / part).exists() for part in data.PARTS
    ):
        raise UserError(f"{folder} holds data that prepare.py did not make. Choose another folder.")
    with outputs.staged(folder, OUTPUTS, options.overwrite) as work:
        done = preparation.prepare(options)
        preparation.write(work, done, options)
        summary = overview.summarise(done, work / "overview.png")
    print(*summary, f"Data: {folder}. Check {folder / 'overview.png'}.", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PrepareOptions(), main)
