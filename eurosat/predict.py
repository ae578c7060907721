"""Applies a land-use model to a folder of chips, or maps a scene.

    python eurosat/predict.py --model_dir=runs/sngp --input=chips --output_dir=out/chips
    python eurosat/predict.py --model_dir=runs/sngp --input=scene.tif --output_dir=out/map

Chips give predictions.csv. A scene (one raster, several with commas, or a folder with a file a
band) gives classes.tif, confidence.tif, ood_score.tif, areas.csv and preview.png.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from baselines.rasters import files, naming, sensors
from baselines.rasters.scene import Scene
from baselines.rasters.tiling import MappingOptions
from eurosat.core import chip_prediction, scene_prediction
from eurosat.core.chip_files import CHIP_SIZE
from eurosat.core.model import LandUseModel

CHIP_OUTPUTS = ("predictions.csv",)
SCENE_OUTPUTS = (
    "classes.tif", "classes.tif.aux.xml", "confidence.tif", "ood_score.tif",
    "areas.csv", "preview.png"
)  # fmt: skip


@dataclasses.dataclass(frozen=True)
class PredictOptions(MappingOptions):
    output_dir: str = cli.option("", "The folder for the results.", required=True, path=True)
    stride: int = cli.option(32, "Pixels between a scene's windows.", low=4, high=CHIP_SIZE)


def holds_chips(path: Path, band_count: int) -> bool:
    """Whether `path` is a zip or folder of chips, not a scene kept as a file a band."""
    if not path.is_dir():
        return path.suffix.lower() == ".zip"
    rasters = files.rasters_in(path, "**/*")
    named = [raster for raster in rasters if sensors.band_in_file_name(raster)]
    return not named or band_count == 1 or files.read_layers(named[0])[0].siblings > 1


def main(options: PredictOptions) -> None:
    model = LandUseModel.open(options.model_dir)
    folder, first = Path(options.output_dir), Path(options.input[0]).expanduser()
    if len(options.input) == 1 and holds_chips(first, len(model.bands)):
        with outputs.staged(folder, CHIP_OUTPUTS, options.overwrite) as work:
            summary = chip_prediction.classify(model, first, options.bands, work)
    else:
        scene = Scene.of(naming.match(naming.discover(options.input, options.bands), model.bands))
        with outputs.staged(folder, SCENE_OUTPUTS, options.overwrite) as work:
            summary = scene_prediction.map_scene(
                model, scene, options.stride, options.scheduler, work
            )
    print(*filter(None, summary), f"Results: {folder}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PredictOptions(), main)
