"""The collected inputs that must come out right, where they are at hand."""

import tomllib

import numpy as np
import pytest

from baselines.ground import folder, sites
from baselines.labels import vectors
from baselines.labels.parcels import Parcels
from tests.helpers import SHARED, run, scene_of

ROOT = SHARED.with_name("cases")
CASES = tomllib.loads((ROOT / "cases.toml").read_text()) if ROOT.exists() else {}
pytestmark = pytest.mark.skipif(not CASES, reason="the cases are not here")


@pytest.mark.parametrize("name", CASES)
def test_prepare(name, tmp_path, monkeypatch):
    case = CASES[name]
    monkeypatch.chdir(ROOT / name)
    flags = {"input": case["input"], "labels": case.get("label_file", "agb.tif"), "buffer": 0}
    try:
        run(
            "biomass/prepare",
            "--target_unit=t/ha",
            *case.get("flags", []),
            output_dir=tmp_path,
            **flags,
        )
    except SystemExit as refusal:
        assert case["refusal"] in refusal.code
        return
    pixels, labels = sites.sample_pixels(folder.load(tmp_path).sites)
    medians = np.median(pixels, axis=0)
    medians = np.where((medians > 0) & (medians < 2), medians * 1e4, medians)
    found = {"bands": len(medians), "labels": len(labels), "label_mean": labels.mean()}
    assert case.keys() & {*found, "medians"}
    for key in case.keys() & found.keys():
        assert found[key] == pytest.approx(case[key], rel=0.01 * (key == "label_mean"))
    assert all(np.isclose(medians, median, rtol=0.03).any() for median in case.get("medians", []))


@pytest.mark.parametrize(
    "path", ["zipped-shapefile-folder/stands.zip", "kmz-folder-per-stand/stands.kmz"]
)
def test_parcels(path):
    grid = scene_of((ROOT / path).with_name("stack.tif")).grid
    hectares = Parcels.place(vectors.read(ROOT / path), grid, None).hectares
    np.testing.assert_allclose(hectares[:2], [8.006, 6.005], atol=0.001)
