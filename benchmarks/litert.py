"""Measures a LiteRT file's size, latency and agreement with its SavedModel on the test chips.

python -m benchmarks.litert --run=RUN --tflite=FILE
"""

import dataclasses
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from baselines import cli, compare
from eurosat.core import experiment
from eurosat.core.options import LandUseOptions
from eurosat.maps.exported import LandUseExport


@dataclasses.dataclass(frozen=True)
class LiteRtOptions(cli.Options):
    run: str = cli.option("", "A land-use run.", required=True, path=True)
    tflite: str = cli.option("", "Its file from export_litert.py.", required=True, path=True)


def main(options: LiteRtOptions) -> None:
    flags = [f"--flagfile={options.run}/flags.cfg", f"--output_dir={options.run}"]
    dataset = experiment.load_data(cli.parse(LandUseOptions(), flags))
    chips = np.asarray(dataset.images[dataset.parts == "test"], np.float32)
    expected = LandUseExport.open(options.run).outputs(chips)
    runner = Interpreter(options.tflite, num_threads=1).get_signature_runner()
    started = time.thread_time()
    results = [runner(image=chip[None]) for chip in chips]
    latency = (time.thread_time() - started) / len(chips)
    found = {key: np.concatenate([result[key] for result in results]) for key in expected}
    error = np.abs(found["probabilities"] - expected["probabilities"]).max()
    figures = {
        "Size": f"{Path(options.tflite).stat().st_size / 1e6:.1f} MB",
        "A chip": f"{1e3 * latency:.2f} ms",
        "Chips compared": f"{len(chips):,}",
        "Largest difference in probability": f"{error:.1g}",
        "`is_ood` differs": str(np.sum(found["is_ood"] != expected["is_ood"])),
    }
    print(compare.markdown([list(figures), list(figures.values())]))


if __name__ == "__main__":
    cli.run(__doc__, LiteRtOptions(), main)
