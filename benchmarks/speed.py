"""Times our hot paths beside the papers' own way of doing each, in one run.

    python -m benchmarks.speed --land_use_run=RUN --wide_resnet_run=RUN \\
        --biomass_run=RUN --biomass_input=FILES

Run it on a quiet machine. It takes about three minutes on 2 cores. The land-use run must have been
trained on EuroSAT: its flags.cfg supplies the data.
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from baselines import cli, compare
from baselines.backend import tf
from baselines.rasters.inputs.survey import Imagery
from benchmarks import hot_paths, stock
from benchmarks.timing import seconds
from biomass.inventory.exported import BiomassExport
from eurosat.maps.exported import LandUseExport

_PAPER_STEPS_PER_CHIP = 20 / 64  # Twenty epochs in batches of 64.
Row = tuple[str, float, float]


@dataclasses.dataclass(frozen=True)
class SpeedOptions(cli.Options):
    land_use_run: str = cli.option("", "A default sngp.py run.", required=True, path=True)
    wide_resnet_run: str = cli.option("", "A run of paper_wrn.cfg.", required=True, path=True)
    biomass_run: str = cli.option("", "A default crps.py run.", required=True, path=True)
    biomass_input: tuple[str, ...] = cli.option((), "Imagery for that run.", required=True)


def _figure(value: float) -> str:
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def process(module: str, *arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def biomass_rows(options: SpeedOptions, scratch: Path) -> Iterator[Row]:
    ours = seconds(tf.function(hot_paths.gan_iteration()), 5)
    with stock.plain_convolutions():
        plain = seconds(tf.function(hot_paths.gan_iteration("--nouse_bfloat16")), 3)
    yield "One CWGAN iteration, the paper's networks, batch 32", plain, ours

    model = BiomassExport.open(options.biomass_run)
    height, width = model.open_scene(Imagery(options.biomass_input)).scene.grid.shape
    gan = hot_paths.paper_gan(len(model.bands), "--nouse_bfloat16")
    network = tf.function(gan.generator.network)
    x = tf.ones((1, -(-height // 16) * 16, -(-width // 16) * 16, len(model.bands) + 3))
    with stock.plain_convolutions():
        one_pass = seconds(lambda: network([x, x[..., :1]]), 3)
    flags = [f"--model_dir={options.biomass_run}", f"--input={','.join(options.biomass_input)}"]
    ours = process("biomass.predict", *flags, f"--output_dir={scratch}/map")
    yield f"500 samples of {height}x{width} pixels, all of `predict.py`", 500 * one_pass, ours


def land_use_rows(options: SpeedOptions, scratch: Path) -> Iterator[Row]:
    network = stock.wide_resnet_sngp()
    baseline = tf.function(lambda images: network(images, training=False))
    chips = tf.random.uniform((64, 64, 64, 3), 0, 255)

    def beside_stock(title: str, run: str, images: Any) -> Row:
        ours = LandUseExport.open(run).signature()
        return title, seconds(lambda: baseline(images), 15), seconds(lambda: ours(image=images), 50)

    yield beside_stock("One chip, the WideResNet-28-1 SNGP", options.wide_resnet_run, chips[:1])
    yield beside_stock("64 chips, the default export", options.land_use_run, chips)

    run = scratch / "short"
    process(
        "eurosat.sngp",
        f"--flagfile={options.land_use_run}/flags.cfg",
        "--train_epochs=2",
        f"--output_dir={run}",
    )
    metrics = json.loads((run / "metrics.json").read_text())
    names = (run / "split" / "train.txt").read_text().split()
    classes = LandUseExport.open(run).classes
    steps = _PAPER_STEPS_PER_CHIP * sum(name.split("/")[0] in classes for name in names)
    step = stock.train_step(network)
    one_step = seconds(lambda: step(chips / 255, tf.zeros(64, tf.int32)), 10)
    title = f"The paper's 20 epochs, and 2 of ours ({metrics['test/accuracy']:.1%} accuracy)"
    yield title, steps * one_step, metrics["train/seconds"]


def main(options: SpeedOptions) -> None:
    table = [["Work", "Baseline (s)", "Ours (s)", "Ratio"]]
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (biomass_rows, land_use_rows):
            for title, theirs, ours in rows(options, Path(scratch)):
                table.append([title, _figure(theirs), _figure(ours), _figure(theirs / ours)])
    print(compare.markdown(table))


if __name__ == "__main__":
    cli.run(__doc__, SpeedOptions(), main)
