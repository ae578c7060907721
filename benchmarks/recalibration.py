"""Times a biomass model's recalibration on its test sites, and shows what it changes there.

python -m benchmarks.recalibration --model_dir=RUN --data_dir=DATA
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import biomass
from baselines import cli, compare

_COLUMNS = {
    "coverage_90": ("90% pixels", ".3f"),
    "coverage_90_16x16": ("16x16", ".3f"),
    "coverage_90_32x32": ("32x32", ".3f"),
    "width_90": ("Width", ".0f"),
    "bias": ("Bias", ".1f"),
    "crps": ("CRPS", ".1f"),
}


@dataclasses.dataclass(frozen=True)
class RecalibrationOptions(cli.Options):
    model_dir: str = cli.option("", "A biomass run.", required=True, path=True)
    data_dir: str = cli.option("", "Its data.", required=True, path=True)


def main(options: RecalibrationOptions) -> None:
    rows = [["Model", *compare.titles(_COLUMNS), "Whole command (s)"]]
    flags = [f"--model_dir={options.model_dir}", f"--data_dir={options.data_dir}"]
    for title, more in (("As trained", []), ("Recalibrated, cross-validated", ["--recalibrate"])):
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "biomass.evaluate", f"--output_dir={folder}"]
            started = time.perf_counter()
            subprocess.run([*command, *flags, *more], check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - started
            metrics = json.loads(Path(folder, "metrics.json").read_text())
        result = compare.Result(title, {}, "", metrics)
        rows.append([title, *compare.cells([result], _COLUMNS), f"{seconds:.0f}"])
    print(compare.markdown(rows))
    training = biomass.load(options.model_dir).card.train_seconds
    print(f"\nIts training steps took {training:.0f} s.")


if __name__ == "__main__":
    cli.run(__doc__, RecalibrationOptions(), main)
