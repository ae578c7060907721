import importlib
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from baselines.exports.formats import FORMAT_VERSION
from baselines.rasters import writing
from tests.helpers import metrics_of, read, refusal, run
from tests.stored.make import predict


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_what_users_stored_opens_whole(version, tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name(f"version_{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    predict("found")
    np.testing.assert_allclose(read("found/mean.tif"), read("expected/mean.tif"), atol=0.05)
    found, expected = (pd.read_csv(f"{name}/predictions.csv") for name in ("found", "expected"))
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=1e-3)
    run("biomass/evaluate", model_dir="crps", data_dir="data", output_dir="scored")
    assert metrics_of(Path("scored"))["test/rmse"] == pytest.approx(
        metrics_of(Path("crps"))["test/rmse"], rel=0.1
    )
    if version == 1:
        flags = {"model_dir": "sngp", "data_dir": "chips", "output_dir": "new"}
        assert "--reexport" in refusal("eurosat/evaluate", recalibrate=True, **flags)
    assert all(map(writing.is_result, Path("expected").glob("*.tif")))
    for script, key in (
        ("biomass/crps", "test/raw_epistemic_stddev"),
        ("eurosat/sngp", "test/raw_brier"),
    ):
        folder = tmp_path / Path(script).name
        before = metrics_of(folder)
        package = importlib.import_module(Path(script).parent.name)
        assert package.load(folder).has_raw_signatures == (version > 1)
        # So the data and the checkpoints must open too.
        run(script, flagfile=folder / "flags.cfg", output_dir=folder, reexport=True)
        assert package.load(folder).has_raw_signatures
        assert metrics_of(folder)["train/seconds"] == before["train/seconds"]
        assert metrics_of(folder)[key] == pytest.approx(before[key], rel=0.01)
    if version > 1:
        maps = [read(f"{name}/cover/probabilities.tif") for name in ("found", "expected")]
        np.testing.assert_allclose(*maps, atol=1e-3)
        before = metrics_of(Path("pixels"))["test/raw_brier"]
        run("eurosat/pixels", flagfile="pixels/flags.cfg", output_dir="pixels", reexport=True)
        assert metrics_of(Path("pixels"))["test/raw_brier"] == pytest.approx(before, rel=0.01)
    if version == 1:
        assert "--contrastive_weight=0.0" in (tmp_path / "sngp" / "flags.cfg").read_text()
        flags = {"flagfile": "sngp/flags.cfg", "output_dir": "sngp", "contrastive_weight": 0.3}
        assert "its contrastive_weight is 0.0, not 0.3" in refusal("eurosat/sngp", **flags)
    run(
        "biomass/prepare",
        input="site",
        labels="site/lidar",
        buffer=1,
        output_dir="data",
        overwrite=True,
    )
