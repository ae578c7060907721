"""Measures how close each hot path comes to the machine's matrix-multiply rate.

    python -m benchmarks.hot_paths --land_use_runs=RUN,... --biomass_run=RUN

Run it on a quiet machine. The runs supply the recipes and the exports; the inputs are noise.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from baselines import cli, compare
from baselines.backend import keras, tf
from baselines.training import devices, optimizers
from benchmarks import stock, timing
from benchmarks.experiments import ROOT
from biomass.core.options import CrpsOptions, CwganOptions
from biomass.core.scaling import Scaling
from biomass.inventory.exported import BiomassExport
from biomass.methods.crps import FieldGenerator
from biomass.methods.cwgan import Cwgan, PaperGenerator
from eurosat.chips.files import CHIP_SIZE
from eurosat.core.classifier import Backbone, Classifier
from eurosat.core.options import LandUseOptions
from eurosat.maps.exported import BATCH, LandUseExport

Action = Callable[[], Any]
Row = tuple[str, float, float, str]  # The title, operations, seconds and precision.


@dataclasses.dataclass(frozen=True)
class HotPathOptions(cli.Options):
    land_use_runs: tuple[str, ...] = cli.option((), "Runs of sngp.py.", required=True)
    biomass_run: str = cli.option("", "A run of crps.py.", required=True, path=True)


def operations(action: Action) -> int:
    """Floating-point operations with plain convolutions, so that our own detours earn nothing."""
    with stock.plain_convolutions():
        graph = tf.function(action).get_concrete_function().graph
    builder = tf.compat.v1.profiler.ProfileOptionBuilder
    settings = builder(builder.float_operation()).with_empty_output().build()
    return int(tf.compat.v1.profiler.profile(graph, options=settings).total_float_ops)


def _unscaled(bands: int) -> Scaling:
    return Scaling(np.zeros(bands, np.float32), np.ones(bands, np.float32), False, 1.0)


def _patches(leading: tuple[int, ...], side: int, bands: int) -> dict[str, Any]:
    image = tf.random.normal((*leading, side, side, bands))
    return {"image": image, "label": image[..., 0] ** 2, "seed": tf.ones(leading, tf.int64)}


def _as_variables(batch: dict[str, Any]) -> Callable[[], dict[str, Any]]:
    """A batch of constants would let TensorFlow fold part of the step away."""
    variables = tf.nest.map_structure(tf.Variable, batch)
    return lambda: tf.nest.map_structure(tf.identity, variables)


def _train_step(model: Any, batch: dict[str, Any]) -> Action:
    read = _as_variables(batch)
    return lambda: (model.before_step(), model.train_step(read()))[1]


def paper_gan(bands: int, *flags: str) -> Cwgan:
    recipe = f"--flagfile={ROOT}/biomass/configs/paper_cwgan.cfg"
    options = cli.parse(CwganOptions(), [recipe, "--data_dir=-", "--output_dir=-", *flags])
    with devices.set_up(options).scope():
        return Cwgan(PaperGenerator(options, _unscaled(bands)), options)


def gan_iteration(*flags: str) -> Action:
    """The paper's networks on 10 bands, in batches of 32."""
    model = paper_gan(10, *flags)
    return _train_step(model, _patches((32, model.options.critic_updates + 2), 64, 10))


def _training_row(title: str, step: Action, precision: str, repeats: int = 9) -> Row:
    return title, operations(step), timing.seconds(tf.function(step), repeats), precision


def _land_use_rows(run: Path) -> Iterator[Row]:
    options = cli.parse(LandUseOptions(), [f"--flagfile={run}/flags.cfg", "--output_dir=-"])
    exported, count = LandUseExport.open(run), options.batch_size
    ones = np.ones(len(exported.bands), np.float32)
    backbone = Backbone(options.architecture, options.width, CHIP_SIZE, ones, ones)
    with devices.set_up(options).scope():
        model = Classifier(options, backbone, len(exported.classes), seed=0, chips=10_000)
        model.optimizer = optimizers.build(options, model.learnt)
        precision = keras.mixed_precision.global_policy().compute_dtype
    chips = tf.random.uniform((max(count, BATCH), CHIP_SIZE, CHIP_SIZE, len(ones)), 0, 255)
    numbers = tf.range(count)
    batch = {"image": chips[:count], "label": numbers % 2, "chip": numbers, "seed": numbers}
    yield _training_row(f"{run.name}: a train step", _train_step(model, batch), precision)
    each = options.num_views * operations(lambda: model.network([chips[:1], numbers[:1]]))
    for size in (BATCH, 1):
        serve = functools.partial(exported.signature(), image=chips[:size])
        spent = timing.seconds(serve, 9)
        yield f"{run.name}: the export, batch {size}", size * each, spent, "float32"


def _biomass_rows(run: Path) -> Iterator[Row]:
    options = cli.parse(CrpsOptions(), [f"--flagfile={run}/flags.cfg", "--output_dir=-"])
    exported = BiomassExport.open(run)
    bands = len(exported.bands)
    with devices.set_up(options).scope():
        model = FieldGenerator(options, _unscaled(bands))
        model.optimizer = optimizers.build(options, model.network.trainable_variables)
        precision = keras.mixed_precision.global_policy().compute_dtype
    batch = _patches((options.batch_size,), options.patch_size, bands)
    yield _training_row(f"{run.name}: a train step", _train_step(model, batch), precision)
    tile = tf.ones((1, timing.TILE.height, timing.TILE.width, bands))
    networks = exported.card.members * operations(lambda: model.network([tile, tile[..., :1]]))
    spent = timing.seconds(timing.sampling(exported), 3)
    yield f"{run.name}: {timing.SAMPLES} samples of a tile", networks, spent, "float32"
    yield _training_row("The paper's CWGAN: an iteration", gan_iteration(), precision, 3)


def main(options: HotPathOptions) -> None:
    rows = [row for run in options.land_use_runs for row in _land_use_rows(Path(run))]
    rows += _biomass_rows(Path(options.biomass_run))
    products: dict[str, Row] = {}
    for precision in sorted({row[-1] for row in rows}):
        matrix = tf.cast(tf.random.normal((2048, 2048)), precision)
        spent = timing.seconds(functools.partial(tf.matmul, matrix, matrix), 15)
        products[precision] = "A product of 2048x2048 matrices", 2 * 2048**3, spent, precision
    table = [["Work", "Precision", "Time (ms)", "GFLOP/s", "Share of the product's rate"]]
    for title, count, spent, precision in (*products.values(), *rows):
        _, most, in_seconds, _ = products[precision]
        rate = count / spent
        figures = f"{1e3 * spent:.1f}", f"{rate / 1e9:.0f}", f"{rate * in_seconds / most:.0%}"
        table.append([title, precision, *figures])
    print(compare.markdown(table))


if __name__ == "__main__":
    cli.run(__doc__, HotPathOptions(), main)
