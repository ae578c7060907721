"""Totals biomass, carbon and CO2e over parcels, with intervals that allow for correlated errors.

    python biomass/totals.py --model_dir=runs/crps --input=optical.tif,radar.tif \\
        --parcels=parcels.gpkg --plots=plots.csv --plot_design=random --output=totals.csv

Writes a row for each parcel, the project's total in <output>_project.csv, and a report in
<output>_report.html. Plots are optional. With a probability sample of them, the project's total
holds whatever the model's bias. docs/totals.md says what the intervals leave out.
"""

import dataclasses
from pathlib import Path

from baselines import cli
from baselines.options import MappingOptions
from baselines.rasters.tiling import Workplace
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import ParcelFiles, StockTotalling


@dataclasses.dataclass(frozen=True)
class TotalsOptions(ParcelFiles, StockTotalling, MappingOptions):
    pass


def main(options: TotalsOptions) -> None:
    from baselines.labels import vectors  # GeoPandas would slow --help.
    from biomass.inventory import totals
    from biomass.reports.handover import Handover

    model, files = BiomassExport.open(options.model_dir), Handover("biomass", options)
    model.check_is_biomass()
    with files.staged() as work:
        given = vectors.read(Path(options.parcels), options.layer)
        opened = model.open_scene(options.imagery)
        done = totals.total(model, opened.scene, given, options, Workplace(work, options.scheduler))
        lines = files.write(work, model, done, [opened])
    print(*lines, sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, TotalsOptions(), main)
