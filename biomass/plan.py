"""Places field plots: a probability sample, stratified by the map and denser where it is unsure.

    python biomass/plan.py --model_dir=runs/crps --input=optical.tif,radar.tif \\
        --parcels=parcels.gpkg --num_plots=60 --output=plots.gpkg

Measure every plot, add its biomass in t/ha as the column agb, and give the file to totals.py with
--plot_design=random.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from baselines.options import MappingOptions
from baselines.rasters.tiling import Workplace
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import ParcelFiles, Planning
from biomass.reports import summaries

LAYER = "plots"


@dataclasses.dataclass(frozen=True)
class PlanOptions(ParcelFiles, Planning, MappingOptions):
    pass


def main(options: PlanOptions) -> None:
    from baselines.labels import vectors  # GeoPandas would slow --help.
    from baselines.labels.parcels import Parcels
    from biomass.inventory import planning
    from biomass.inventory.sums import Stock

    model, output = BiomassExport.open(options.model_dir), Path(options.output)
    model.check_is_biomass()
    # A file with a column more holds measurements, and is never replaced.
    results = {
        output.name: vectors.replaceable(LAYER, *planning.COLUMNS, most=len(planning.COLUMNS) + 2)
    }
    with outputs.staged(output.parent, results, options.overwrite) as work:
        given = vectors.read(Path(options.parcels), options.layer)
        opened = model.open_scene(options.imagery)
        parcels = Parcels.place(given, opened.scene.grid, options.pixel_size)
        place = Workplace(work, options.scheduler)
        done = planning.plan(Stock(model, opened.scene), parcels, options, place)
        vectors.write(done.plots, work / output.name, LAYER, earlier=output)
    lines = [opened.warning, *summaries.of_plan(done, options.interval), *opened.files]
    print(*filter(None, lines), f"Plots: {output}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PlanOptions(), main)
