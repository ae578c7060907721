"""The one path from `DATA` to an evaluated export, for every biomass method."""

import importlib

from baselines.training import run_folder
from baselines.training.run_folder import Run
from biomass.core import data, regions
from biomass.core.data import Dataset
from biomass.core.model import BiomassModel
from biomass.core.options import BiomassOptions

# TensorFlow takes seconds to load, so it is imported only once the input has passed its checks.


def _title(module: str, dataset: Dataset) -> str:
    return module.rpartition(".")[2] + (" fine-tuned" if dataset.unlabelled else "")


def _train_and_export(module: str, options: BiomassOptions, dataset: Dataset, run: Run) -> None:
    from baselines.training import devices

    hardware = devices.set_up(options)

    from biomass.core import calibration, serving
    from biomass.core.member import Scaling
    from biomass.core.novelty import Novelty
    from biomass.core.training import Trainer

    pixels, labels = data.sample_pixels(dataset.training)
    trainer = Trainer(options, dataset, Scaling.fit(pixels, labels, options), run, hardware)
    ensemble = importlib.import_module(module).train(trainer, options)
    if not run.is_chief:
        return
    print("Calibrating and exporting.")
    novelty = Novelty.fit(trainer.scaling, regions.whole(dataset.training), ensemble.held_out)
    calibrating = options.calibrate and ensemble.model.probabilistic
    fitted = calibration.fit(ensemble, labels) if calibrating else None
    about = {"method": _title(module, dataset), "train_seconds": trainer.seconds}
    serving.save(run.saved_model, ensemble, novelty, fitted, dataset, about)


def _evaluate(options: BiomassOptions, dataset: Dataset, run: Run) -> None:
    from baselines.training import results
    from biomass.core import evaluation, report

    model = BiomassModel.open(run.path)
    result = evaluation.evaluate(model, dataset.testing, options.num_eval_samples)
    results.record(run, model.card, result.metrics)
    title = f"{model.target.name.capitalize()} by {model.card['method']}"
    title += f" (run {run.path.resolve().name})"
    report.write(run.path / "report.html", title, model, dataset, result)
    print(report.headline(model, result.metrics), f"Report: {run.path / 'report.html'}", sep="\n")


def run(module: str, options: BiomassOptions) -> None:
    """Runs the method whose `train(trainer, options)` is in `module`."""
    dataset = data.load(options)
    with run_folder.open_run(_title(module, dataset), options, dataset.fingerprint()) as opened:
        parts = (dataset.training, dataset.validation, dataset.testing)
        print(
            "{:,} training, {:,} validation and {:,} test labels,".format(
                *(sum(map(data.count_labels, sites)) for sites in parts)
            ),
            f"in bands {', '.join(band.name for band in dataset.bands)}.",
        )
        if not opened.saved_model.exists():
            _train_and_export(module, options, dataset, opened)
        if opened.is_chief:
            _evaluate(options, dataset, opened)
