"""Places field plots: a probability sample, stratified by the map and denser where it is unsure.

    python biomass/plan.py --model_dir=runs/crps --input=optical.tif,radar.tif \\
        --parcels=parcels.gpkg --num_plots=60 --output=plots.gpkg

Measure every plot, add its biomass in t/ha as the column agb, and give the file to totals.py with
--plot_design=random. With --after the plots are for change: measure them at both dates, and give
the file to change.py.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from baselines.options import MappingOptions
from baselines.rasters.tiling import Workplace
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import ParcelFiles, Planning, SecondDate
from biomass.reports import summaries

LAYER = "plots"


@dataclasses.dataclass(frozen=True)
class PlanOptions(ParcelFiles, Planning, SecondDate, MappingOptions):
    pass


def main(options: PlanOptions) -> None:
    from baselines.labels import vectors  # GeoPandas would slow --help.
    from biomass.inventory import planning

    model, output = BiomassExport.open(options.model_dir), Path(options.output)
    model.check_is_biomass()
    # A file with a column more holds measurements, and is never replaced.
    results = {
        output.name: vectors.replaceable(LAYER, *planning.COLUMNS, most=len(planning.COLUMNS) + 2)
    }
    with outputs.staged(output.parent, results, options.overwrite) as work:
        given = vectors.read(Path(options.parcels), options.layer)
        dates = [options.imagery, *[options.second_date(options.imagery)] * bool(options.after)]
        scenes = [model.open_scene(imagery) for imagery in dates]
        done = planning.plan(model, scenes, given, options, Workplace(work, options.scheduler))
        vectors.write(done.plots, work / output.name, LAYER, earlier=output)
    lines = [each.warning for each in scenes] + summaries.of_plan(done, options.interval)
    lines += summaries.of_files(scenes)
    print(*filter(None, lines), f"Plots: {output}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, PlanOptions(), main)
