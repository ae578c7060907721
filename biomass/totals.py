"""Totals biomass, carbon and CO2e over parcels, with intervals that allow for correlated errors.

    python biomass/totals.py --model_dir=runs/crps --input=optical.tif,radar.tif \\
        --parcels=parcels.gpkg --output=totals.csv

Writes a row for each parcel, and the project's total in <output>_project.csv. The intervals leave
out error in the reference labels, and the totals leave out roots and soil: see docs/totals.md.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs, provenance
from baselines.errors import UserError
from baselines.options import MappingOptions
from baselines.rasters.tiling import Workplace
from biomass.inventory.exported import BiomassExport
from biomass.inventory.settings import Totalling
from biomass.reports import summaries

LAYER = "totals"
OWN_COLUMNS = ("mapped_share", "biomass_t", "co2e_t")


@dataclasses.dataclass(frozen=True)
class TotalsOptions(Totalling, MappingOptions):
    parcels: str = cli.option(
        "",
        "Polygons: GeoPackage, GeoJSON, KMZ or a Shapefile, zipped or not.",
        required=True,
        path=True,
    )
    layer: str = cli.option("", "The parcels' layer, if the file has several.")
    output: str = cli.option("", "A .csv or .gpkg file to write.", required=True, path=True)

    def check(self) -> None:
        if Path(self.output).suffix.lower() not in (".csv", ".gpkg"):
            raise UserError("--output must end in .csv or .gpkg.")
        if Path(self.output).resolve() == Path(self.parcels).resolve():
            raise UserError("--output would replace the parcels' own file. Choose another name.")
        super().check()


def main(options: TotalsOptions) -> None:
    from baselines.labels import vectors  # GeoPandas would slow --help.
    from biomass.inventory import totals

    model, output = BiomassExport.open(options.model_dir), Path(options.output)
    totals.tonnes_per_hectare(model)
    project = output.with_name(f"{output.stem}_project.csv")
    results = {
        output.name: vectors.replaceable(LAYER, *OWN_COLUMNS),
        project.name: provenance.table(*OWN_COLUMNS),
    }
    with outputs.staged(output.parent, results, options.overwrite) as work:
        given = vectors.read(Path(options.parcels), options.layer)
        opened = model.open_scene(options.imagery)
        done = totals.total(model, opened.scene, given, options, Workplace(work, options.scheduler))
        vectors.write(done.parcels, work / output.name, LAYER, earlier=output)
        outputs.write_csv(work / project.name, done.project.to_frame().T.infer_objects())
    unmapped = int((done.parcels["mapped_share"] == 0).sum())
    lines = [
        opened.warning,
        *summaries.of_project(model, done.project, options.interval),
        *opened.files,
        f"  {Path(options.parcels).name}: {len(given):,} parcels, "
        f"{unmapped:,} with no mapped ground",
    ]
    print(*filter(None, lines), f"Totals: {output} and {project}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, TotalsOptions(), main)
