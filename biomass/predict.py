"""Maps biomass, or whatever a model's target is, with its uncertainty.

    python biomass/predict.py --model_dir=runs/crps --input=optical.tif,radar.tif --output_dir=out

Writes mean.tif, stddev.tif, quantiles.tif, aleatoric.tif, epistemic.tif and novelty.tif as
Cloud-Optimised GeoTIFFs. The scene may have any size, and the same command resumes after a kill.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from biomass.core import mapping
from biomass.core.model import BiomassModel, SamplingOptions


@dataclasses.dataclass(frozen=True)
class PredictOptions(SamplingOptions):
    output_dir: str = cli.option("", "The folder for the maps.", required=True, path=True)
    save_samples: bool = cli.option(False, "Also write samples.tif, with a band a sample.")


def main(options: PredictOptions) -> None:
    model = BiomassModel.open(options.model_dir)
    names = [f"{name}.tif" for name in mapping.RASTERS]
    with outputs.staged(Path(options.output_dir), names, options.overwrite) as work:
        scene, warning = model.open_scene(options)
        summary = mapping.write_maps(model, scene, options, options.save_samples, work)
    print(*filter(None, [warning, *summary]), f"Maps: {options.output_dir}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PredictOptions(), main)
