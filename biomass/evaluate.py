"""Scores a finished biomass model on new labels, and can recalibrate it on them.

    python biomass/evaluate.py --model_dir=runs/crps --input=landsat,palsar --labels=plots.csv \\
        --output_dir=check
    python biomass/evaluate.py --model_dir=runs/crps --data_dir=DATA --recalibrate --output_dir=new

Writes metrics.json, report.html, and predictions.csv with a row a plot. --recalibrate also writes
saved_model/1, fitted on these labels without training, and scores it by cross-validation.
"""

import dataclasses

from baselines import cli
from baselines.labels.settings import Labels
from baselines.options import EvaluationOptions
from biomass.model import BiomassModel
from biomass.reports.assessment import SAMPLES


@dataclasses.dataclass(frozen=True)
class EvaluateOptions(Labels, EvaluationOptions):
    input: tuple[str, ...] = cli.option((), "Imagery under --labels: files, folders or archives.")
    data_dir: str = cli.option("", "Instead: prepared data, whose test sites are used.", path=True)
    num_eval_samples: int = cli.option(SAMPLES, "Samples a pixel.", low=20, high=2000)


def main(options: EvaluateOptions) -> None:
    result = BiomassModel.open(options.model_dir).evaluate(**options.keywords())
    print(*result.summary, *result.notes, f"Results: {options.output_dir}", sep="\n")


if __name__ == "__main__":
    cli.run(__doc__, EvaluateOptions(), main)
