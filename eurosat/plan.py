"""Writes points to label: to check a map, or to improve it.

    python eurosat/plan.py --map=out/map --num_points=300 --output=points.gpkg

Add each point's true class as the column `class`. For an assessment, the points are a stratified
random sample: give the file to areas.py. With --purpose=training they are the unknown and unsure
places: give the file to prepare.py, beside the labels that you have.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from baselines.errors import UserError
from eurosat.accuracy.class_map import ClassMap, MapOptions


@dataclasses.dataclass(frozen=True)
class PlanOptions(MapOptions):
    num_points: int = cli.option(0, "How many points.", required=True, low=0, high=20_000)
    purpose: str = cli.option("assessment", "Their use.", choices=("assessment", "training"))
    seed: int = cli.option(0, "Seeds the draw.", low=0)
    output: str = cli.option("", "A .gpkg or .csv file.", required=True, path=True)
    overwrite: bool = cli.option(False, "Replace earlier points that have no labels yet.")

    def check(self) -> None:
        if Path(self.output).suffix.lower() not in (".gpkg", ".csv"):
            raise UserError("--output must end in .gpkg or .csv.")


def main(options: PlanOptions) -> None:
    from baselines.labels import vectors  # GeoPandas would slow --help.
    from eurosat.accuracy import planning

    output = Path(options.output)
    with outputs.staged(
        output.parent, {output.name: planning.is_unlabelled}, options.overwrite
    ) as work:
        choose = planning.for_training if options.purpose == "training" else planning.for_assessment
        points = choose(ClassMap.open(options), options.num_points, options.seed)
        vectors.write(points, work / output.name, planning.LAYER, earlier=output)
    script = "prepare.py" if options.purpose == "training" else "areas.py"
    print(f"{len(points):,} points: {output}. Add the column `class`, and give them to {script}.")


if __name__ == "__main__":
    cli.run(__doc__, PlanOptions(), main)
