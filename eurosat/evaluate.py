"""Scores a finished land-use model on new labels, and can recalibrate it on them.

    python eurosat/evaluate.py --model_dir=runs/sngp --data_dir=my_chips --output_dir=check
    python eurosat/evaluate.py --model_dir=runs/sngp --input=scene.tif --labels=points.gpkg \\
        --recalibrate --false_alarm_rate=0.02 --output_dir=local

Writes metrics.json, report.html, and predictions.csv with a row a chip or pixel. --recalibrate also
writes saved_model/1, fitted on these labels without training, and scores it by cross-validation.
"""

import dataclasses

from baselines import cli
from baselines.labels.settings import CLASS_NAMES_HELP, CLASS_NODATA_HELP
from baselines.options import EvaluationOptions
from eurosat.core.options import Rates
from eurosat.model import LandUseModel


@dataclasses.dataclass(frozen=True)
class EvaluateOptions(Rates, EvaluationOptions):
    data_dir: str = cli.option(
        "", "A zip or folder of class folders, or prepare.py's folder.", path=True
    )
    split_dir: str = cli.option("", "Its lists, if only the test chips are to be used.", path=True)
    input: tuple[str, ...] = cli.option((), "Instead: a scene, or a folder of chips.")
    labels: str = cli.option(
        "", "Labels on that scene, or a table with each chip's `file`.", path=True
    )
    label_column: str = cli.option("", "Its column of class names. Default: class or label.")
    label_crs: str = cli.option("", "The points' CRS, if their file does not tell it.")
    layer: str = cli.option("", "The labels' layer or sheet, if their file has several.")
    label_nodata: tuple[str, ...] = cli.option((), f"For a pixel model. {CLASS_NODATA_HELP}")
    class_names: tuple[str, ...] = cli.option((), f"For a pixel model. {CLASS_NAMES_HELP}")


def main(options: EvaluateOptions) -> None:
    result = LandUseModel.open(options.model_dir).evaluate(**options.keywords())
    print(*result.summary, *result.notes, f"Results: {options.output_dir}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, EvaluateOptions(), main)
