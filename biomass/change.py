"""Totals the change in biomass, carbon and CO2e between two dates, with intervals.

    python biomass/change.py --model_dir=runs/crps --before=imagery/2019 --after=imagery/2024 \\
        --parcels=parcels.gpkg --output=change.gpkg --maps_dir=change_maps

Writes a row for each parcel, the project's change in <output>_project.csv, and a report in
<output>_report.html. Change is after less before. docs/change.md says what is estimated and what
is assumed.
"""

import contextlib
import dataclasses
from pathlib import Path

from baselines import cli
from baselines.options import ModelOptions
from baselines.rasters import writing
from baselines.rasters.tiling import Workplace
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import ChangeTotalling, ParcelFiles, SecondDate


@dataclasses.dataclass(frozen=True)
class ChangeOptions(ParcelFiles, ChangeTotalling, SecondDate, ModelOptions):
    before: tuple[str, ...] = cli.option(
        (), "The first date's imagery: files, folders or archives, with commas.", required=True
    )
    after: tuple[str, ...] = cli.option((), "The second date's imagery.", required=True)
    maps_dir: str = cli.option("", "Also write maps of change to this folder.", path=True)


def main(options: ChangeOptions) -> None:
    from baselines.labels import vectors  # GeoPandas would slow --help.
    from biomass.dates import maps
    from biomass.inventory import change
    from biomass.reports.handover import Handover

    model, files = BiomassExport.open(options.model_dir), Handover("change", options)
    model.check_is_biomass()
    layouts = maps.layouts(model, options.interval)
    with contextlib.ExitStack() as stack:
        work = stack.enter_context(files.staged())
        if options.maps_dir:
            staging = writing.staged(
                Path(options.maps_dir), maps.RASTERS, layouts, options.overwrite
            )
            maps_work = stack.enter_context(staging)
        given = vectors.read(Path(options.parcels), options.layer)
        first = options.imagery_of(options.before)
        scenes = [model.open_scene(each) for each in (first, options.second_date(first))]
        done = change.total(
            model, scenes[0], scenes[1], given, options, Workplace(work, options.scheduler)
        )
        lines = files.write(work, model, done.totals, scenes)
        if options.maps_dir:
            parts = done.map_tiles(Workplace(maps_work, options.scheduler))
            writing.write_results(maps_work, scenes[0].scene.grid, layouts, parts)
            lines.append(f"Maps: {options.maps_dir}")
    print(*lines, sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, ChangeOptions(), main)
