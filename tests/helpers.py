"""Runs scripts as a user does, and writes small rasters."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import rasterio
from affine import Affine

from baselines.rasters.compositing import Compositing
from baselines.rasters.inputs import matching, survey
from baselines.rasters.scene import Scene

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not SHARED.exists(), reason="the real data is not here")
UTM = Affine(30, 0, 500_000, 0, -30, 5_600_000)


def arguments(flags):
    return [f"--{name}={value}" for name, value in flags.items()]


def run(script, *positional, **flags):
    """Runs a script in this process, which saves loading TensorFlow again."""
    with mock.patch.object(sys, "argv", [str(script), *map(str, positional), *arguments(flags)]):
        runpy.run_path(str(ROOT / f"{script}.py"), run_name="__main__")


def refusal(script, *positional, **flags):
    """The one line with which a script refuses."""
    with pytest.raises(SystemExit) as exit_info:
        run(script, *positional, **flags)
    message = exit_info.value.code
    assert message.startswith("Error: ") and "\n" not in message
    return message


def command(script, **flags):
    return [sys.executable, str(ROOT / f"{script}.py"), *arguments(flags)]


def without_this_project(code, *args):
    """The JSON that `code` prints in a process that cannot import our packages."""
    block = (
        "import sys; sys.modules.update(baselines=None, eurosat=None, biomass=None, edward2=None)\n"
    )
    done = subprocess.run(
        [sys.executable, "-I", "-c", block + code, *map(str, args)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def local_cluster(workers):
    import distributed

    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )


def metrics_of(run_folder):
    return json.loads((run_folder / "metrics.json").read_text())


def write(
    path,
    array,
    names=None,
    crs="EPSG:32633",
    transform=UTM,
    scales=None,
    offsets=None,
    units=None,
    mask=None,
    **profile,
):
    """Writes `[bands, H, W]` or `[H, W]`."""
    array = np.asarray(array)
    array = array[None] if array.ndim == 2 else array
    path.parent.mkdir(parents=True, exist_ok=True)
    count, height, width = array.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, array.dtype, **profile
    ) as dataset:
        dataset.write(array)
        about = {"descriptions": names, "scales": scales, "offsets": offsets, "units": units}
        for attribute, value in about.items():
            if value is not None:
                setattr(dataset, attribute, tuple(value))
        if mask is not None:
            dataset.write_mask(mask)
    return path


def read(path):
    with rasterio.open(path) as dataset:
        return dataset.read()


def scene_of(*paths, names=(), model=(), offset=None, **compositing):
    """The paths as a new model would read them, or as one with the bands in `model`."""
    found = survey.survey(survey.Imagery(paths, names, offset)).acquisitions
    bands, used = (model, matching.match(found, model)) if model else matching.describe(found)
    return Scene.of(bands, used, Compositing(**compositing))


def pixels(scene):
    return scene.read(scene.grid.whole)
