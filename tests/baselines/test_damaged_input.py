"""Damaged and hostile files, given to real processes that have little memory."""

import io
import os
import resource
import shutil
import struct
import subprocess
import zipfile
import zlib

import numpy as np
import pytest
import rasterio
from PIL import Image

from biomass import simulator
from eurosat.chips import synthetic
from tests.helpers import UTM, command, write

MEMORY_CAP = 2**30


def capped_refusal(script, **flags):
    done = subprocess.run(
        command(script, **flags),
        capture_output=True,
        text=True,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread reserves memory.
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP)),
    )
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    assert not flags["output_dir"].exists()
    return done.stderr


def hollow_tiff(path, side, count=1):
    """A small file whose header promises `side` by `side` pixels."""
    layout = {"tiled": True, "blockxsize": 4096, "blockysize": 4096, "sparse_ok": True}
    rasterio.open(
        path, "w", "GTiff", side, side, count, "EPSG:32633", UTM, "float32", **layout
    ).close()


def hollow_png(path):
    Image.new("RGB", (1, 1)).save(buffer := io.BytesIO(), "PNG")
    png = buffer.getvalue()
    header = b"IHDR" + struct.pack(">II", 10_000, 10_000) + png[24:29]
    path.write_bytes(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])


def cut_short(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def one_class(folder):
    for name in synthetic.CLASSES[1:]:
        for chip in (folder / name).iterdir():
            chip.unlink()


CHIP_FAULTS = {
    "empty file": (lambda folder: (folder / "Water/x.jpg").touch(), "x.jpg"),
    "one class": (one_class, "2 to 250 class folders"),
    "wide png": (lambda folder: hollow_png(folder / "Water/x.png"), "10,000"),
    "wide tiff": (lambda folder: hollow_tiff(folder / "Water/x.tif", 200_000), "200,000"),
    "deep tiff": (lambda folder: hollow_tiff(folder / "Water/x.tif", 8000, 500), "x.tif"),
}


@pytest.mark.parametrize("fault", CHIP_FAULTS)
def test_damaged_chips(fault, tmp_path):
    damage, cause = CHIP_FAULTS[fault]
    synthetic.write_folders(tmp_path / "chips", per_class=4)
    damage(tmp_path / "chips")
    flags = {"data_dir": tmp_path / "chips", "output_dir": tmp_path / "run"}
    assert cause in capped_refusal("eurosat/sngp", **flags)


def test_damaged_archives(tmp_path):
    synthetic.write_folders(tmp_path / "chips", per_class=4)
    shutil.make_archive(tmp_path / "chips", "zip", tmp_path / "chips")
    flags = {"data_dir": tmp_path / "chips.zip", "output_dir": tmp_path / "run"}
    with zipfile.ZipFile(flags["data_dir"], "a") as archive:
        archive.writestr("../Water/x.png", b"")
    assert "unsafe" in capped_refusal("eurosat/sngp", **flags)
    cut_short(flags["data_dir"])
    assert "whole zip" in capped_refusal("eurosat/sngp", **flags)


LABEL_FAULTS = {
    "empty file": (lambda path: path.write_bytes(b""), "Cannot read"),
    "cut short": (cut_short, "cut short"),
    "absurd size": (lambda path: hollow_tiff(path, 900_000), "limit"),
    "no labelled pixel": (lambda path: write(path, np.full((96, 96), np.nan)), "label"),
}


@pytest.mark.parametrize("fault", LABEL_FAULTS)
def test_damaged_labels(fault, tmp_path):
    damage, cause = LABEL_FAULTS[fault]
    land = simulator.landscape(0, 96)
    land.write(tmp_path / "site", "a")
    damage(write(tmp_path / "agb.tif", land.biomass, transform=land.grid.transform))
    flags = {"input": tmp_path / "site", "labels": tmp_path / "agb.tif"}
    assert cause in capped_refusal("biomass/prepare", output_dir=tmp_path / "data", **flags)
