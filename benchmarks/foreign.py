"""Measures how many random crops of foreign pictures a land-use model of 8-bit chips flags.

python -m benchmarks.foreign --model_dir=RUN --input=photograph.jpg,aerial.tif
"""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from baselines import cli
from eurosat.chips import inputs
from eurosat.chips.files import CHIP_SIZE
from eurosat.maps.exported import LandUseExport

_CROPS = 200


@dataclasses.dataclass(frozen=True)
class ForeignOptions(cli.Options):
    model_dir: str = cli.option("", "A land-use run.", required=True, path=True)
    input: tuple[str, ...] = cli.option((), "Colour pictures.", required=True)


def crops(picture: np.ndarray) -> Iterator[np.ndarray]:
    """Squares from a chip's size up to half of the picture."""
    rng, shape = np.random.default_rng(0), np.array(picture.shape[:2])
    for side in rng.integers(CHIP_SIZE, shape.min() // 2, _CROPS, endpoint=True):
        top, left = rng.integers(shape - side)
        yield inputs.resize(picture[top : top + side, left : left + side])


def main(options: ForeignOptions) -> None:
    model = LandUseExport.open(options.model_dir)
    print("| Picture | Crops flagged |\n|---|---|")
    for path in map(Path, options.input):
        flagged = model.outputs(crops(np.asarray(Image.open(path).convert("RGB"))))["is_ood"]
        print(f"| `{path.name}` | {flagged.mean():.1%} |")


if __name__ == "__main__":
    cli.run(__doc__, ForeignOptions(), main)
