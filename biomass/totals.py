"""Totals biomass, carbon and CO2e over parcels, with intervals that allow for correlated errors.

    python biomass/totals.py --model_dir=runs/crps --input=optical.tif,radar.tif \\
        --parcels=parcels.gpkg --output=totals.csv

Writes a row for each parcel, and the project's total in <output>_project.csv. The intervals leave
out error in the reference labels, and the totals leave out roots and soil: see docs/totals.md.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from baselines.errors import UserError
from biomass.core.model import BiomassModel, SamplingOptions, novelty_line


@dataclasses.dataclass(frozen=True)
class TotalsOptions(SamplingOptions):
    parcels: str = cli.option(
        "", "Polygons: GeoPackage, GeoJSON or Shapefile.", required=True, path=True
    )
    layer: str = cli.option("", "The parcels' layer, if the file has several.")
    output: str = cli.option("", "A .csv or .gpkg file to write.", required=True, path=True)
    interval: float = cli.option(0.9, "The intervals' probability.", low=0.5, high=0.999)
    carbon_fraction: float = cli.option(0.47, "Carbon's share of dry biomass.", low=0.01, high=1)
    pixel_size: float | None = cli.option(
        None,
        "A pixel's side in metres, for imagery without a CRS. Parcels then share its coordinates.",
        low=1e-3,
    )

    def check(self) -> None:
        if Path(self.output).suffix.lower() not in (".csv", ".gpkg"):
            raise UserError("--output must end in .csv or .gpkg.")
        if Path(self.output).resolve() == Path(self.parcels).resolve():
            raise UserError("--output would replace the parcels' own file. Choose another name.")
        if (self.num_samples + 1) * (1 - self.interval) < 2 - 1e-9:
            needed = round(2 / (1 - self.interval)) - 1
            raise UserError(
                f"A {100 * self.interval:g}% interval needs --num_samples={needed} or more."
            )


def main(options: TotalsOptions) -> None:
    from biomass.core import parcels, totals, vectors  # GeoPandas would slow --help.

    model = BiomassModel.open(options.model_dir)
    if model.target.tonnes_per_hectare is None:
        raise UserError(
            f"This model maps {model.target.name} in {model.target.unit or 'unknown units'}, not "
            "biomass, so it gives no carbon. For biomass labels, train with --target_unit=t/ha."
        )
    output = Path(options.output)
    names = [output.name, f"{output.stem}_project.csv"]
    with outputs.staged(output.parent, names, options.overwrite) as work:
        given = vectors.read(Path(options.parcels), options.layer)
        scene, warning = model.open_scene(options)
        placed = parcels.Parcels.place(given, scene.grid, options.pixel_size)
        sums = totals.sum_samples(model, scene, placed, options, work)
        table = totals.tabulate(model, placed, sums, options.interval, options.carbon_fraction)
        vectors.write_beside(given, table.iloc[:-1], work / names[0])
        outputs.write_csv(work / names[1], table.iloc[-1:])
    project = table.iloc[-1]
    novelty = novelty_line(project["novel_share"], "the project") if project["mapped_share"] else ""
    lines = [warning, novelty, *totals.describe_project(project, options.interval)]
    print(*filter(None, lines), f"Totals: {output} and {output.with_name(names[1])}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, TotalsOptions(), main)
