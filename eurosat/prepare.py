"""Turns imagery and labels of classes, as they are, into the data that pixels.py reads.

    python eurosat/prepare.py --input=scene.tif --labels=polygons.gpkg --output_dir=DATA

Labels are polygons, points or a raster, with names or codes. Polygons and points are not split,
since training cross-validates them. A map is split into blocks with buffers, and three or more
maps by site. Check DATA/overview.png before training.
"""

import dataclasses
import shlex
from pathlib import Path

from baselines import cli
from baselines.ground import cover_preparation, preparation
from baselines.labels.settings import ClassLabels
from baselines.options import ImageryOptions


@dataclasses.dataclass(frozen=True)
class PrepareOptions(cover_preparation.PreparingCover, ClassLabels, ImageryOptions):
    output_dir: str = cli.option("", "The folder for the prepared data.", required=True, path=True)


def main(options: PrepareOptions) -> None:
    folder = Path(options.output_dir)
    done = cover_preparation.prepare(options.imagery, options, options, folder, options.overwrite)
    print(
        *done.summary(),
        f"Data: {folder}. Check {folder / preparation.OVERVIEW}.",
        f"Next: python eurosat/pixels.py {shlex.quote(f'--data_dir={folder}')} --output_dir=RUN",
        sep="\n",
    )


if __name__ == "__main__":
    cli.run(__doc__, PrepareOptions(), main)
