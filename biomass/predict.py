"""Maps biomass, or whatever a model's target is, with its uncertainty.

    python biomass/predict.py --model_dir=runs/crps --input=optical.tif,radar.tif --output_dir=out

Writes mean.tif, stddev.tif, quantiles.tif, aleatoric.tif, epistemic.tif and novelty.tif as
Cloud-Optimised GeoTIFFs, and preview.png. The scene may have any size, and the same command
resumes after a kill.
"""

import dataclasses
from pathlib import Path

from baselines import cli, provenance
from baselines.options import MappingOptions
from baselines.rasters import writing
from baselines.rasters.tiling import Workplace
from biomass.inventory import maps
from biomass.inventory.exported import BiomassExport, Sampling
from biomass.reports import summaries

PREVIEW = "preview.png"


@dataclasses.dataclass(frozen=True)
class PredictOptions(Sampling, MappingOptions):
    output_dir: str = cli.option("", "The folder for the maps.", required=True, path=True)
    save_samples: bool = cli.option(False, "Also write samples.tif, with a band a sample.")


def main(options: PredictOptions) -> None:
    model = BiomassExport.open(options.model_dir)
    layouts = maps.layouts(model, options, options.save_samples)
    folder, picture = Path(options.output_dir), {PREVIEW: provenance.signed_picture}
    with writing.staged(folder, maps.RASTERS, layouts, options.overwrite, picture) as work:
        opened = model.open_scene(options.imagery)
        mapper = maps.Mapper(model, opened.scene, options, options.save_samples)
        parts = mapper.tiles(Workplace(work, options.scheduler))
        writing.write_results(work, opened.scene.grid, layouts, parts)
        from biomass.reports import preview  # Matplotlib would slow --help.

        preview.draw(work, PREVIEW, model, opened.scene)
    lines = [opened.warning, *summaries.of_maps(mapper), *opened.files]
    print(*filter(None, lines), f"Maps: {options.output_dir}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PredictOptions(), main)
