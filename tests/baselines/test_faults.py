"""Kills, full disks, several devices and clusters. These tests run scripts as real processes."""

import json
import os
import socket
import subprocess
import sys
import threading
import time

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely

from baselines.backend import tf
from baselines.errors import UserError
from baselines.training import devices, loop, optimizers, run_folder, schedules
from baselines.training.options import TrainingOptions
from biomass import simulator
from tests import helpers
from tests.conftest import TINY_LAND_USE
from tests.helpers import metrics_of, read, run

TWO_DEVICES = """
import runpy, sys
from baselines.backend import tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""
SGD_STEPS = """
import numpy as np
from baselines.backend import keras, tf
from baselines.training import convolution, devices, loop, optimizers
from baselines.training.options import TrainingOptions
class Model(loop.Trainable):
    def train_step(self, batch):
        loss = lambda: {"loss": tf.reduce_mean((self.network(batch["x"]) - 1) ** 2)}
        return self.descend(self.optimizer, self.trainable_variables, loss)
options = TrainingOptions(optimizer="sgd", use_bfloat16=False)
hardware = devices.set_up(options)
keras.utils.set_random_seed(0)
with hardware.scope():
    model = Model()
    layers = convolution.Conv2D(160, 3, 2, "same"), convolution.Doubling(1)
    model.network = keras.Sequential([keras.Input((4, 4, 3)), *layers])
    model.optimizer = optimizers.build(options, model.trainable_variables)
replicas = hardware.strategy.num_replicas_in_sync
model.xla = replicas > 1
step = loop._distributed_step(model, hardware.strategy)
batch = {"x": np.random.default_rng(0).random((4, 4, 4, 3), np.float32)}
print([replicas, [float(step(batch, np.float32(0.1))["loss"]) for _ in range(4)]])
"""
TINY_BIOMASS = {"width": 4, "depth": 1, "patch_size": 16, "batch_size": 4, "num_eval_samples": 20}


def weights(checkpoint):
    reader = tf.train.load_checkpoint(str(checkpoint))
    names = (
        name for name in reader.get_variable_to_shape_map() if name.startswith(("model", "weights"))
    )
    return {name: reader.get_tensor(name) for name in names}


def kill_once(command, folder, pattern):
    """Starts `command`, and kills it as soon as a file matches."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    while not any(folder.glob(pattern)):
        assert process.poll() is None, process.stderr.read().decode()
        time.sleep(0.002)
    process.kill()
    process.communicate()


def test_land_use_training_resumes_to_the_same_weights(chips, tmp_path):
    flags = {
        "data_dir": chips,
        "train_epochs": 8,
        "dropout_rate": 0.1,
        "num_dropout_samples": 1,
        **TINY_LAND_USE,
    }
    run("eurosat/sngp", output_dir=tmp_path / "whole", **flags)
    killed = tmp_path / "killed"
    command = helpers.command("eurosat/sngp", output_dir=killed, checkpoint_seconds=0, **flags)
    kill_once(command, killed, "checkpoints/member_0/ckpt-1?[_.]*")  # While it is being written.
    assert not (killed / "saved_model").exists()
    run("eurosat/sngp", output_dir=killed, **flags)
    np.testing.assert_equal(
        *(weights(tmp_path / name / "checkpoints/member_0") for name in ("whole", "killed"))
    )


def test_a_kill_loses_no_snapshot(small_landscapes, tmp_path):
    flags = {
        "data_dir": small_landscapes,
        "train_steps": 4,
        "cycle_steps": 10,
        "num_snapshots": 3,
        "calibrate": False,
        **TINY_BIOMASS,
    }
    run("biomass/multihead", output_dir=tmp_path / "whole", **flags)
    killed = tmp_path / "killed"
    command = helpers.command("biomass/multihead", output_dir=killed, checkpoint_seconds=0, **flags)
    kill_once(command, killed, "checkpoints/snapshots/24*")
    run("biomass/multihead", output_dir=killed, **flags)
    for step in (14, 24, 34):
        np.testing.assert_equal(
            *(
                weights(tmp_path / name / f"checkpoints/snapshots/{step}")
                for name in ("whole", "killed")
            )
        )


class Counter(loop.Trainable):
    def __init__(self, options):
        super().__init__()
        self.position = tf.Variable(0.0)
        self.optimizer = optimizers.build(options, [self.position])

    def train_step(self, batch):
        return self.descend(self.optimizer, [self.position], lambda: {"loss": -self.position})


def test_a_full_disk_leaves_the_last_good_state(tmp_path, monkeypatch):
    options = TrainingOptions(output_dir=str(tmp_path), optimizer="adam", checkpoint_seconds=0)
    stage = loop.Stage("count", 6, lambda step: {}, 1.0, schedules.constant, dict, frozenset())
    save = tf.train.CheckpointManager.save

    def save_until_full(manager, step):
        if step == 4:
            (tmp_path / "checkpoints/count/ckpt-4.index").write_bytes(b"cut short")
            raise tf.errors.ResourceExhaustedError(None, None, "No space left on device")
        save(manager, step)

    with run_folder.open_run("count", options, "") as opened:
        with monkeypatch.context() as patch, pytest.raises(UserError, match="disk space"):
            patch.setattr(tf.train.CheckpointManager, "save", save_until_full)
            loop.fit(Counter(options), stage, opened, devices.set_up(options))
        model = Counter(options)
        loop.fit(model, stage, opened, devices.set_up(options))
        with (
            pytest.raises(UserError, match="Another process"),
            run_folder.open_run("count", options, ""),
        ):
            pass
    assert float(model.position) == pytest.approx(6, abs=1e-3)


def on_two_devices(script, **flags):
    done = subprocess.run(
        [sys.executable, "-c", TWO_DEVICES, *helpers.command(script, **flags)[1:]],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_two_devices_train_sngp_under_xla_in_mixed_precision(chips, tmp_path):
    flags = {"use_xla": True, "use_bfloat16": True, "train_epochs": 12, **TINY_LAND_USE}
    on_two_devices("eurosat/sngp", data_dir=chips, output_dir=tmp_path, **flags)
    assert metrics_of(tmp_path)["test/accuracy"] > 0.6


def test_two_devices_take_the_same_sgd_steps_as_one(tmp_path):
    script = tmp_path / "descend.py"
    script.write_text(SGD_STEPS)
    printed = [
        subprocess.run([sys.executable, *start, script], capture_output=True, check=True).stdout
        for start in ([], ["-c", TWO_DEVICES])
    ]
    (one, alone), (two, together) = map(json.loads, printed)
    assert (one, two) == (1, 2) and alone[-1] < alone[0] / 2
    np.testing.assert_allclose(together, alone, rtol=1e-3)


def test_two_devices_train_the_gan_under_xla(small_landscapes, tmp_path):
    steps = {
        "pretrain_steps": 0,
        "train_steps": 0,
        "cycle_steps": 2,
        "num_snapshots": 1,
        "critic_updates": 1,
    }
    flags = {
        "use_xla": True,
        "weight_clip": 0.125,
        "normalization": "batch",
        "calibrate": False,
        **steps,
        **TINY_BIOMASS,
    }
    on_two_devices("biomass/cwgan", data_dir=small_landscapes, output_dir=tmp_path, **flags)
    found = weights(tmp_path / "checkpoints/training")
    assert max(np.abs(v).max() for k, v in found.items() if k.startswith("model/critic/")) == 0.125
    assert np.isfinite(metrics_of(tmp_path)["test/rmse"])


def test_two_workers_train_and_only_the_chief_writes(chips, tmp_path):
    with socket.socket() as first, socket.socket() as second:
        for listener in (first, second):
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{s.getsockname()[1]}" for s in (first, second)]}
    workers = [
        subprocess.Popen(
            helpers.command(
                "eurosat/sngp",
                data_dir=chips,
                output_dir=tmp_path / str(index),
                train_epochs=12,
                **TINY_LAND_USE,
            ),
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            },
        )
        for index in range(2)
    ]
    try:
        assert [worker.wait(timeout=240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    assert metrics_of(tmp_path / "0")["test/accuracy"] > 0.6 and not (tmp_path / "1").exists()


def test_a_cluster_gives_the_same_map_and_totals_even_if_a_worker_dies(biomass_run, tmp_path):
    land = simulator.landscape(600, 96)
    land.write(tmp_path / "site", "a")
    left, top = land.grid.transform.c, land.grid.transform.f
    parcel = shapely.box(left + 100, top - 1500, left + 1400, top - 100)
    geopandas.GeoSeries([parcel], crs=land.grid.crs).to_file(tmp_path / "parcels.gpkg")
    flags = {
        "model_dir": biomass_run,
        "input": tmp_path / "site",
        "num_samples": 20,
        "tile_size": 16,
    }
    run("biomass/predict", output_dir=tmp_path / "alone", **flags)
    with helpers.local_cluster(workers=2) as cluster:
        victim, killed = cluster.workers[0].pid, threading.Event()

        def kill_after_first_tile():
            while not any((tmp_path / "spread").glob("*/tiles-*/[0-9]*")):
                time.sleep(0.005)
            os.kill(victim, 9)
            killed.set()

        threading.Thread(target=kill_after_first_tile, daemon=True).start()
        run(
            "biomass/predict",
            output_dir=tmp_path / "spread",
            scheduler=cluster.scheduler_address,
            **flags,
        )
        flags["parcels"] = tmp_path / "parcels.gpkg"
        for name, address in (("alone", ""), ("spread", cluster.scheduler_address)):
            run("biomass/totals", output=tmp_path / f"{name}.csv", scheduler=address, **flags)
    pd.testing.assert_frame_equal(
        *(pd.read_csv(tmp_path / f"{n}.csv") for n in ("alone", "spread"))
    )
    assert killed.is_set()
    np.testing.assert_allclose(
        *(read(tmp_path / name / "quantiles.tif") for name in ("alone", "spread")), atol=1e-3
    )
