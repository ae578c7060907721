"""The one path from chips to an evaluated export, for every land-use method."""

from pathlib import Path
from typing import cast

import numpy as np

from baselines.training import run_folder
from baselines.training.run_folder import Run
from eurosat.core import chip_files, chip_prediction, data, pretrained, splits
from eurosat.core.data import Dataset
from eurosat.core.model import LandUseModel
from eurosat.core.options import LandUseOptions

# TensorFlow takes seconds to load, so it is imported only once the input has passed its checks.


def _train_and_export(method: str, dataset: Dataset, weights: pretrained.Weights, run: Run) -> None:
    from baselines.training import devices
    from eurosat.core import serving, training
    from eurosat.core.member import Member

    options = cast(LandUseOptions, run.options)
    hardware = devices.set_up(options)
    backbone = training.backbone_for(options, dataset, weights)
    members, seconds, parameters = [], 0.0, 0
    for index in range(options.ensemble_size):
        classifier, spent = training.train(
            options, dataset, backbone, weights, index, run, hardware
        )
        seconds += spent
        parameters += classifier.parameter_count
        if run.is_chief:
            members.append(Member(classifier, backbone, dataset))
    if run.is_chief:
        about = {"method": method, "train_seconds": seconds, "parameters": parameters}
        serving.save(run.saved_model, members, dataset, options, about)


def _evaluate(method: str, dataset: Dataset, foreign: list[np.ndarray], run: Run) -> None:
    from baselines.training import results
    from eurosat.core import evaluation, report

    model = LandUseModel.open(run.path)
    result = evaluation.evaluate(model, dataset, foreign)
    results.record(run, model.card, result.metrics)
    title = f"Land use by {method} (run {run.path.resolve().name})"
    report.write(run.path / "report.html", title, model, dataset, result)
    print(report.headline(result.metrics), report.guarantees(model), sep="\n")
    print(f"Report: {run.path / 'report.html'}")


def run(method: str, options: LandUseOptions) -> None:
    weights = (
        pretrained.read(options.pretrained) if options.pretrained and not options.eval_only else {}
    )
    dataset = data.load(options)
    foreign = []
    if options.ood_dir:
        with chip_files.listing(Path(options.ood_dir)) as files:
            foreign = [chip_prediction.read(file, dataset.bands, options.bands) for file in files]
    with run_folder.open_run(method, options, dataset.fingerprint()) as opened:
        counts = (len(dataset.known(part)) for part in splits.PARTS)
        print(
            "{:,} training, {:,} validation and {:,} test chips".format(*counts),
            f"of {len(dataset.classes)} classes ({', '.join(dataset.classes)}),",
            f"in bands {', '.join(band.name for band in dataset.bands)}.",
        )
        splits.save(opened.write_path / "split", dataset.names, dataset.parts)
        if not opened.saved_model.exists():
            _train_and_export(method, dataset, weights, opened)
        if opened.is_chief:
            _evaluate(method, dataset, foreign, opened)
