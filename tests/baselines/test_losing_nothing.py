"""Other people's files, full disks and mistyped commands."""

import json
import shutil
import subprocess
import sys

import geopandas
import numpy as np
import pytest
import shapely

from biomass import simulator
from biomass.inventory import maps
from tests import helpers
from tests.helpers import read, refusal, run, write

LAND = simulator.landscape(0, 64)
# Runs commands on a disk of each size, and prints how each ended and what it left.
ON_A_SMALL_DISK = """
import contextlib, io, json, pathlib, shutil, subprocess, sys, tempfile
import numpy as np
from baselines.labels import vectors
from tests.helpers import read, run
disk, commands = pathlib.Path(sys.argv[1]), json.loads(sys.argv[2])
subprocess.run(["mount", "-t", "tmpfs", "tmpfs", disk], check=True)
def content(path):
    if path.suffix == ".tif":
        return float(np.nansum(read(path)))
    return len(vectors.read(path)) if path.suffix == ".gpkg" else path.stat().st_size
for script, flags, sizes in commands:
    tempfile.tempdir = flags.pop("TMPDIR", None)
    for size in sizes:
        subprocess.run(["mount", "-o", f"remount,size={size}k", disk], check=True)
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                message = run(script, **flags)
        except SystemExit as error:
            message = error.code
        files = [p for p in disk.rglob("*") if p.is_file() and "tiles-" not in str(p)]
        print(json.dumps([script, message, {p.name + p.parent.name: content(p) for p in files}]))
        shutil.rmtree(disk / "out", ignore_errors=True)
"""


@pytest.fixture
def site(tmp_path):
    LAND.write(tmp_path / "site", "a")
    left, top = LAND.grid.transform.c, LAND.grid.transform.f
    parcel = shapely.box(left + 100, top - 900, left + 900, top - 100)
    geopandas.GeoSeries([parcel], crs=LAND.grid.crs).to_file(tmp_path / "parcels.gpkg")
    return tmp_path / "site"


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_prepare_replaces_only_its_own_files(site, tmp_path):
    out = tmp_path / "data"
    flags = {"input": site, "labels": site / "lidar", "output_dir": out, "overwrite": True}
    write(out / "training" / "mine.tif", LAND.biomass)
    (out / "dataset.json").write_text('{"name": "another tool"}')
    before = snapshot(out)
    assert "did not write" in refusal("biomass/prepare", **flags) and snapshot(out) == before
    shutil.rmtree(out)
    run("biomass/prepare", **flags)
    run("biomass/prepare", **flags)
    assert "where the output" in refusal("biomass/prepare", **flags | {"input": out / "testing"})
    write(out / "training" / "optical" / "mine.tif", LAND.biomass)
    before = snapshot(out)
    assert "did not write" in refusal("biomass/prepare", **flags) and snapshot(out) == before


def test_prepared_data_inside_the_input_is_not_read_again(site, capsys):
    for _ in range(2):
        run(
            "biomass/prepare",
            input=site,
            labels=site / "lidar",
            output_dir=site / "data",
            overwrite=True,
        )
    printed = capsys.readouterr().out
    assert (
        printed.count("\n5 bands") == 2 and "data: skipped: a folder that this toolkit" in printed
    )


def test_maps_and_totals_spare_other_files(biomass_run, site, tmp_path):
    flags = {"model_dir": biomass_run, "input": site, "num_samples": 20, "overwrite": True}
    theirs = write(tmp_path / "out" / "samples.tif", LAND.biomass).read_bytes()
    for _ in range(2):
        run("biomass/predict", output_dir=tmp_path / "out", **flags)
    assert "did not write" in refusal(
        "biomass/predict", output_dir=tmp_path / "out", save_samples=True, **flags
    )
    assert (tmp_path / "out" / "samples.tif").read_bytes() == theirs
    for keeping in (True, False):  # Our own stale samples go. Maps beside the imagery are no input.
        run("biomass/predict", output_dir=site, save_samples=keeping, **flags)
        assert (site / "samples.tif").exists() == keeping
    np.testing.assert_array_equal(read(site / "mean.tif"), read(tmp_path / "out" / "mean.tif"))

    flags["parcels"] = tmp_path / "parcels.gpkg"
    run("biomass/totals", output=shutil.copy(flags["parcels"], tmp_path / "all.gpkg"), **flags)
    assert sorted(geopandas.list_layers(tmp_path / "all.gpkg")["name"]) == ["parcels", "totals"]
    (tmp_path / "mine.csv").write_text("a,b\n")
    assert "did not write" in refusal("biomass/totals", output=tmp_path / "mine.csv", **flags)


def test_a_mistyped_command_keeps_the_finished_tiles(biomass_run, site, tmp_path, monkeypatch):
    flags = {
        "model_dir": biomass_run,
        "input": site,
        "num_samples": 20,
        "tile_size": 32,
        "output_dir": tmp_path / "out",
    }
    calls, compute = [], maps._Job.__call__

    def interrupted_now_and_then(job, window):
        calls.append(window)
        if len(calls) in (4, 6):
            raise KeyboardInterrupt
        return compute(job, window)

    monkeypatch.setattr(maps._Job, "__call__", interrupted_now_and_then)
    for mistake in ({}, {"input": tmp_path / "typo"}, {"bands": "a,b"}, {"seed": 5}):
        with pytest.raises(SystemExit):
            run("biomass/predict", **flags | mistake)
    run("biomass/predict", **flags)
    assert len(calls) == 7 and not list((tmp_path / "out").glob(".*"))


def test_a_full_disk_is_one_line_and_leaves_nothing_half_written(biomass_run, site, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, "mount", "-t", "tmpfs", "x", disk]).returncode
    ):
        pytest.skip("a small file system cannot be mounted here")
    simulator.landscape(1, 500).write(tmp_path / "large", "a")
    mapping = {"model_dir": biomass_run, "input": site, "num_samples": 20}
    large = {"input": tmp_path / "large", "labels": tmp_path / "large/lidar", "TMPDIR": disk}
    commands = [
        (
            "biomass/prepare",
            {"input": site, "labels": site / "lidar", "output_dir": disk / "out"},
            [*range(4, 1500, 130), 9000],
        ),
        ("biomass/predict", mapping | {"output_dir": disk / "out"}, [*range(4, 3200, 170), 9000]),
        (
            "biomass/totals",
            mapping | {"parcels": tmp_path / "parcels.gpkg", "output": disk / "out/t.gpkg"},
            [*range(4, 170, 16), 9000],
        ),
        ("biomass/prepare", large | {"output_dir": tmp_path / "never"}, [1000]),
    ]
    arguments = [sys.executable, "-c", ON_A_SMALL_DISK, disk, json.dumps(commands, default=str)]
    done = subprocess.run([*private, *arguments], capture_output=True, text=True, cwd=helpers.ROOT)
    assert (done.returncode, done.stderr) == (0, "")
    *results, last = map(json.loads, done.stdout.splitlines())
    whole = {script: files for script, message, files in results if not message}
    for script, message, files in results:
        assert files == ({} if message else whole[script]), (script, message)
        assert not message or "no space left" in message
    assert len(whole) == 3 and {script for script, message, _ in results if message} == set(whole)
    assert "TMPDIR" in last[1] and not (tmp_path / "never").exists()
