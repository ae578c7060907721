"""Times our hot paths beside the papers' own way of doing each, in one run.

    python -m benchmarks.speed --land_use_run=RUN --biomass_run=RUN --biomass_input=FILES

Run it on a quiet machine. It takes about five minutes on 2 cores. The land-use run must have been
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

from baselines import cli, export
from baselines.backend import keras, tf
from baselines.rasters.tiling import MappingOptions
from benchmarks import stock
from benchmarks.timing import seconds
from biomass.core.member import Scaling
from biomass.core.model import BiomassModel
from biomass.core.options import CwganOptions
from biomass.methods.cwgan import Cwgan, PaperGenerator

_ROOT = Path(__file__).parent.parent
_PAPER_STEPS_PER_CHIP = 20 / 64  # Twenty epochs in batches of 64.
Row = tuple[str, float, float]


@dataclasses.dataclass(frozen=True)
class SpeedOptions(cli.Options):
    land_use_run: str = cli.option("", "A default sngp.py run.", required=True, path=True)
    biomass_run: str = cli.option("", "A default crps.py run.", required=True, path=True)
    biomass_input: tuple[str, ...] = cli.option((), "Imagery for that run.", required=True)


def process(module: str, *arguments: str) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", module, *arguments], check=True, capture_output=True)
    return time.perf_counter() - started


def _paper_gan(bands: int) -> Cwgan:
    flags = [
        f"--flagfile={_ROOT}/biomass/configs/paper_cwgan.cfg",
        "--data_dir=-",
        "--output_dir=-",
    ]
    options = cli.parse(CwganOptions(), flags)
    scaling = Scaling(np.zeros(bands, np.float32), np.ones(bands, np.float32), False, 1.0)
    return Cwgan(PaperGenerator(options, scaling), options)


def biomass_rows(options: SpeedOptions, scratch: Path) -> Iterator[Row]:
    image = tf.random.normal((32, 7, 64, 64, 10))
    batch = {"image": image, "label": image[..., 0] ** 2, "seed": tf.ones((32, 7), tf.int64)}

    def iteration(policy: str) -> float:
        keras.mixed_precision.set_global_policy(policy)
        step = tf.function(_paper_gan(10).train_step)
        return seconds(lambda: step(batch), 2)

    ours = iteration("mixed_bfloat16")
    yield "One CWGAN iteration, paper's networks, batch 32", iteration("float32"), ours

    model = BiomassModel.open(options.biomass_run)
    height, width = model.open_scene(MappingOptions(input=options.biomass_input))[0].grid.shape
    network = tf.function(_paper_gan(len(model.bands)).generator.network)
    x = tf.ones((1, -(-height // 16) * 16, -(-width // 16) * 16, len(model.bands) + 3))
    one_pass = seconds(lambda: network([x, x[..., :1]]), 3)
    flags = [f"--model_dir={options.biomass_run}", f"--input={','.join(options.biomass_input)}"]
    ours = process("biomass.predict", *flags, f"--output_dir={scratch}/map")
    yield (
        f"500 samples of {height}x{width} pixels (baseline: 500 times one pass)",
        500 * one_pass,
        ours,
    )


def _tiny_wide_resnet(scratch: Path) -> Path:
    """An export of the paper's network. Its speed does not depend on what it learnt."""
    from eurosat.core import synthetic

    synthetic.write_folders(scratch / "chips", per_class=5)
    flags = [f"--data_dir={scratch}/chips", "--train_epochs=1", "--batch_size=4"]
    process("eurosat.sngp", *flags, "--architecture=wide_resnet", f"--output_dir={scratch}/wide")
    return export.locate(scratch / "wide")


def land_use_rows(options: SpeedOptions, scratch: Path) -> Iterator[Row]:
    network = stock.wide_resnet_sngp()
    baseline = tf.function(lambda images: network(images, training=False))
    chips = tf.random.uniform((64, 64, 64, 3), 0, 255)

    def compare(title: str, path: Path, images: Any) -> Row:
        ours = export.signature(path)
        return title, seconds(lambda: baseline(images), 15), seconds(lambda: ours(image=images), 50)

    yield compare("One chip, WideResNet-28-1 SNGP", _tiny_wide_resnet(scratch), chips[:1])
    yield compare("64 chips, the default export", export.locate(options.land_use_run), chips)

    run = scratch / "short"
    process(
        "eurosat.sngp",
        f"--flagfile={options.land_use_run}/flags.cfg",
        "--train_epochs=2",
        f"--output_dir={run}",
    )
    metrics = json.loads((run / "metrics.json").read_text())
    names = (run / "split" / "train.txt").read_text().split()
    classes = export.read_card(export.locate(run), "eurosat")["classes"]
    steps = _PAPER_STEPS_PER_CHIP * sum(name.split("/")[0] in classes for name in names)
    step = stock.train_step(network)
    one_step = seconds(lambda: step(chips / 255, tf.zeros(64, tf.int32)), 10)
    title = f"The paper's steps times one step, against 2 epochs ({metrics['test/accuracy']:.1%})"
    yield title, steps * one_step, metrics["train/seconds"]


def main(options: SpeedOptions) -> None:
    for dtype in (tf.float32, tf.bfloat16):
        matrix = tf.ones((2048, 2048), dtype)
        rate = 2 * 2048**3 / seconds(lambda matrix=matrix: matrix @ matrix, 5)  # type: ignore[misc]
        print(f"Matrix multiplication in {dtype.name}: {rate / 1e9:.0f} GFLOP/s")
    print("| Work | Baseline (s) | Ours (s) | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for rows in (biomass_rows, land_use_rows):
            for title, baseline, ours in rows(options, Path(scratch)):
                print(
                    f"| {title} | {baseline:.3g} | {ours:.3g} | {baseline / ours:.1f}x |",
                    flush=True,
                )


if __name__ == "__main__":
    cli.run(__doc__, SpeedOptions(), main)
