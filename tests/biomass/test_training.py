import shutil

import numpy as np
import pytest

from baselines.ground import regions
from baselines.ground.patches import Patches
from baselines.ground.sites import Site
from biomass import simulator
from biomass.core.options import CrpsOptions
from tests.helpers import metrics_of, read, refusal, run, write

TINY = {"width": 8, "depth": 1, "patch_size": 16, "num_eval_samples": 40}


def test_a_member_never_sees_the_labels_of_its_fold():
    label = np.arange(60 * 50, dtype=np.float32).reshape(60, 50)  # Each label names its pixel.
    folds = regions.folds([Site("a", label[..., None], label)], 3)
    assert sorted(np.concatenate([r.label.ravel() for fold in folds for r in fold])) == list(
        label.ravel()
    )
    patches = Patches([*folds[0], *folds[2]], CrpsOptions(), [0], hidden=folds[1])
    seen = np.concatenate([patches(step)["label"].ravel() for step in range(20)])
    assert (
        not np.isin(seen, folds[1][0].label).any()
        and np.isin(folds[0][0].label, seen).mean() > 0.95
    )


@pytest.mark.parametrize(
    ("script", "flags"),
    [
        ("multihead", {"train_steps": 60, "cycle_steps": 40, "normalization": "batch"}),
        ("cwgan", {"pretrain_steps": 150, "train_steps": 2, "cycle_steps": 3, "critic_updates": 2}),
    ],
)
def test_snapshot_methods_learn_and_make_table_2(script, flags, small_landscapes, tmp_path, capsys):
    if script == "cwgan":
        imagery = shutil.copytree(
            small_landscapes / "testing", tmp_path / "new", ignore=shutil.ignore_patterns("lidar")
        )
        flags = flags | {"unlabeled_dir": imagery}
    folder = tmp_path / "run"
    run(
        f"biomass/{script}",
        data_dir=small_landscapes,
        output_dir=folder,
        num_snapshots=2,
        **TINY,
        **flags,
    )
    metrics = metrics_of(folder)
    assert metrics["test/rmse"] < 0.7 * simulator.landscape(4, 40).biomass.std()
    assert metrics["test/raw_coverage_90"] > 0.6 and metrics["test/raw_epistemic_stddev"] > 0
    if script == "multihead":  # Its own pixels are independent, so only calibration covers areas.
        assert metrics["test/coverage_90_8x8"] > metrics["test/raw_coverage_90_8x8"] + 0.2
    capsys.readouterr()
    run("baselines/compare", folder)
    single, ensemble, _ = capsys.readouterr().out.splitlines()[2:]
    assert (
        f"{metrics['test/raw_member_rmse']:.2f}" in single
        and f"{metrics['test/raw_qce']:.3f}" in ensemble
    )


def test_calibration_rescues_a_collapsed_paper_generator(small_landscapes, tmp_path):
    recipe = {"generator": "paper", "crps_weight": 0, "gradient_penalty": 0, "weight_clip": 0.01}
    steps = {
        "pretrain_steps": 200,
        "train_steps": 0,
        "cycle_steps": 1,
        "num_snapshots": 2,
        "critic_updates": 1,
    }
    run("biomass/cwgan", data_dir=small_landscapes, output_dir=tmp_path, **TINY, **recipe, **steps)
    metrics = metrics_of(tmp_path)
    assert metrics["test/raw_coverage_90"] < 0.5 and metrics["test/coverage_90"] > 0.75


def test_a_point_estimate_claims_no_uncertainty_and_bears_a_constant_band(
    small_landscapes, tmp_path
):
    folder = shutil.copytree(small_landscapes, tmp_path / "data")
    for label in folder.glob("*/lidar/*.tif"):
        seed = int(label.stem.split("_")[1])
        grid = simulator.landscape(seed, 40).grid
        write(
            label.parent.parent / "flat" / label.name,
            np.full((40, 40), 3.0),
            transform=grid.transform,
        )
    flags = TINY | {"patch_size": 48, "train_steps": 100}  # Larger than the sites.
    run("biomass/deterministic", data_dir=folder, output_dir=tmp_path / "run", **flags)
    metrics = metrics_of(tmp_path / "run")
    assert metrics["test/rmse"] < 70 and "test/qce" not in metrics
    run(
        "biomass/predict",
        model_dir=tmp_path / "run",
        input=folder / "testing",
        output_dir=tmp_path / "out",
    )
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "mean.tif",
        "novelty.tif",
        "preview.png",
    ]
    error = read(tmp_path / "out" / "mean.tif")[0] - simulator.landscape(4, 40).biomass
    assert np.sqrt(np.mean(error**2)) == pytest.approx(metrics["test/rmse"], rel=1e-4)


def test_incomplete_data_is_refused(small_landscapes, tmp_path):
    folder = shutil.copytree(small_landscapes, tmp_path / "data")
    flags = {"data_dir": folder, "output_dir": tmp_path / "run"}
    grid = simulator.landscape(4, 40).grid
    write(
        folder / "testing/lidar/simulated_4.tif",
        np.full((40, 40), np.nan),
        transform=grid.transform,
    )
    assert "0 labelled pixels" in refusal("biomass/crps", **flags)
    (folder / "training/radar/simulated_0.tif").unlink()
    assert "simulated_0.tif is missing" in refusal("biomass/crps", **flags)
    assert not (tmp_path / "run").exists()
