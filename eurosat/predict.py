"""Applies a land-use model to a folder of chips, or maps a scene.

    python eurosat/predict.py --model_dir=runs/sngp --input=chips --output_dir=out/chips
    python eurosat/predict.py --model_dir=runs/sngp --input=scene.tif --output_dir=out/map

Chips give predictions.csv. A scene (rasters with commas, or a folder or archive of its bands
or tiles) gives classes.tif, probabilities.tif, confidence.tif, ood_score.tif, areas.csv and
preview.png. A model from pixels.py maps scenes only.
"""

import concurrent.futures
import dataclasses
from pathlib import Path

from baselines import cli, outputs, provenance
from baselines.errors import UserError
from baselines.options import MappingOptions
from baselines.rasters import pictures, writing
from baselines.rasters.tiling import Workplace
from eurosat.chips import prediction
from eurosat.maps import preview, recognition, scenes
from eurosat.maps.exported import LandUseExport

CHIP_OUTPUTS = {"predictions.csv": provenance.table("file", "ood_score", "prediction_set")}
SCENE_OUTPUTS = {
    **dict.fromkeys(
        ("classes.tif", "probabilities.tif", "confidence.tif", "ood_score.tif"), writing.is_result
    ),
    "classes.tif.aux.xml": provenance.starts_with_all("<CategoryNames>", "unknown"),
    "areas.csv": provenance.table("code", "class", "cells", "area_ha", "share"),
    "preview.png": provenance.picture("classes.tif", writing.is_result),
}


@dataclasses.dataclass(frozen=True)
class PredictOptions(scenes.Striding, MappingOptions):
    output_dir: str = cli.option("", "The folder for the results.", required=True, path=True)


def classify(model: LandUseExport, options: PredictOptions) -> list[str]:
    with (
        outputs.staged(Path(options.output_dir), CHIP_OUTPUTS, options.overwrite) as work,
        prediction.opened(options.input[0], options.bands) as chips,
    ):
        warning = prediction.check(model.card, chips)
        table = prediction.table(
            chips.names, model.classes, model.outputs(chips.inputs(model.bands))
        )
        outputs.write_csv(work / "predictions.csv", table)
    flagged = table["is_ood"]
    counts = f"{len(table):,} chips, of which {flagged.sum():,} ({flagged.mean():.1%}) are unknown."
    return [warning, counts, *chips.notes]


def map_scene(model: LandUseExport, options: PredictOptions) -> list[str]:
    with (
        outputs.staged(Path(options.output_dir), SCENE_OUTPUTS, options.overwrite) as work,
        concurrent.futures.ThreadPoolExecutor(1) as spare,
    ):
        opened = scenes.open_scene(model, options.imagery)
        mapper = scenes.Mapper(model, opened.scene, options.stride_for(model))
        picture = spare.submit(pictures.thumbnail, opened.scene)  # While TensorFlow loads.
        parts = mapper.tiles(Workplace(work, options.scheduler))
        writing.write_results(work, mapper.grid, mapper.layouts(), parts)
        outputs.write_csv(work / "areas.csv", mapper.areas())
        preview.write_category_names(work / "classes.tif.aux.xml", mapper.names)
        preview.draw(work, picture.result(), model.bands, mapper.names, mapper.cells)
    unknown, empty = mapper.cells[[preview.UNKNOWN, preview.NODATA]]
    mapped = mapper.cells.sum() - empty
    shares = f"{unknown / max(1, mapped):.1%} of the {mapped:,} mapped cells are unknown"
    return [
        opened.warning,
        f"{shares}; {empty:,} cells have no data.",
        mapper.resolution,
        *opened.files,
    ]


def main(options: PredictOptions) -> None:
    model, first = LandUseExport.open(options.model_dir), Path(options.input[0]).expanduser()
    chips = len(options.input) == 1 and recognition.holds_chips(first, model.card)
    if chips and (options.sentinel2_offset or options.scheduler):
        raise UserError("--sentinel2_offset and --scheduler have no effect on chips. Drop them.")
    summary = (classify if chips else map_scene)(model, options)
    print(*filter(None, summary), f"Results: {options.output_dir}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PredictOptions(), main)
