"""Estimates each class's true area, and a map's accuracy, from reference points.

    python eurosat/areas.py --map=classes.tif --reference=points.gpkg --output=areas.csv

The map may be anyone's. The points must be random within each of its classes, as plan.py draws
them, or over the whole map. It also writes the error matrix as areas_matrix.csv, and a report as
areas.html. The estimators are those of Olofsson et al. (2014).
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs, provenance
from baselines.errors import UserError
from baselines.labels.settings import ClassLabels
from eurosat.accuracy.class_map import ClassMap, MapOptions


@dataclasses.dataclass(frozen=True)
class AreasOptions(MapOptions):
    reference: str = cli.option("", "Points with their true classes.", required=True, path=True)
    label_column: str = cli.option("", "Their column of names or codes. Default: class or label.")
    label_crs: str = cli.option("", "The points' CRS, if their file does not tell it.")
    layer: str = cli.option("", "The points' layer or sheet, if their file has several.")
    interval: float = cli.option(0.95, "The intervals' level.", low=0.5, high=0.999)
    output: str = cli.option("", "A .csv file.", required=True, path=True)
    overwrite: bool = cli.option(False, "Replace an earlier result of this toolkit's.")

    def check(self) -> None:
        if Path(self.output).suffix.lower() != ".csv":
            raise UserError("--output must end in .csv.")


def main(options: AreasOptions) -> None:
    from eurosat.accuracy import areas, reference  # GeoPandas would slow --help.
    from eurosat.reports import areas_page

    output = Path(options.output)
    matrix, report = f"{output.stem}_matrix.csv", f"{output.stem}.html"
    results = {
        output.name: provenance.table("class", "mapped_ha", "area_ha_lower", "users_accuracy"),
        matrix: provenance.table("mapped_class"),
        report: provenance.report,
    }
    labels = ClassLabels(
        (options.reference,), options.label_column, options.label_crs, options.layer
    )
    with outputs.staged(output.parent, results, options.overwrite) as work:
        own = ClassMap.open(options)
        sample = reference.read(labels, own)
        found = areas.estimate(sample, own.names, own.hectares, options.interval)
        outputs.write_csv(work / output.name, found.table)
        outputs.write_csv(work / matrix, found.matrix.reset_index(names="mapped_class"))
        areas_page.write(work / report, own.layer.path.name, found, sample.notes)
    lines = [areas_page.headline(found), *areas_page.lines(found), *found.caveats, *sample.notes]
    print(*lines, f"Table: {output}", f"Report: {output.with_name(report)}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, AreasOptions(), main)
