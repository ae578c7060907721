"""The one path from chips to an evaluated export, for every land-use method."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from baselines.exports.seen import Seen
from baselines.training import experiment
from baselines.training.experiment import Outcome
from baselines.training.run_folder import Run
from baselines.training.weights import Weights
from eurosat.calibration.card import LandUseCard, Wishes
from eurosat.chips import data, files, prediction, splits
from eurosat.chips.data import Dataset
from eurosat.core import pretrained
from eurosat.core.options import LandUseOptions
from eurosat.maps.exported import LandUseExport


@dataclasses.dataclass(frozen=True)
class _Task:
    method: str
    data: Dataset
    start: pretrained.Start | None
    foreign: list[np.ndarray]

    def fingerprint(self) -> str:
        return self.data.fingerprint()

    def describe(self, run: Run) -> list[str]:
        chips = self.data
        splits.save(run.write_path / "split", chips.names, chips.parts)
        counts = (len(chips.known(part)) for part in splits.PARTS)
        return [
            *chips.notes,
            "{:,} training, {:,} validation and {:,} test chips".format(*counts)
            + f" of {len(chips.classes)} classes ({', '.join(chips.classes)}),"
            + f" in bands {', '.join(band.name for band in chips.bands)}.",
        ]

    def train(self, run: Run, raw: Path) -> Callable[[], None]:
        from baselines.training.devices import set_up
        from eurosat.core import frozen, training

        options, chips = run.options, self.data
        assert isinstance(options, LandUseOptions)
        devices = set_up(options)
        backbone = training.backbone_for(options, chips, self.start)
        frozen.check_exportable(backbone)
        trained = [
            training.train(options, chips, backbone, self.start, index, run, devices)
            for index in range(options.ensemble_size)
        ]
        classifiers = [classifier for classifier, _ in trained]
        if run.is_chief:
            about = backbone.as_arrays() | {"classes": np.array(chips.classes)}
            Weights([each.all_weights() for each in classifiers], about).write(run.path)
            card = LandUseCard(
                bands=chips.bands,
                method=self.method,
                train_seconds=sum(seconds for _, seconds in trained),
                parameters=sum(each.parameter_count for each in classifiers),
                classes=chips.classes,
                chip_pixels=chips.chip_pixels,
                chip_metres=chips.chip_metres,
                has_gaussian_process=options.use_gp_layer,
            )
            networks = [frozen.FrozenNetwork(each, backbone, chips) for each in classifiers]
            frozen.save(raw, networks, card, Seen(chips.remembered("train")))
        wishes = Wishes(
            options.false_alarm_rate, options.set_coverage, options.gp_mean_field_factor
        )
        return lambda: _calibrate(LandUseExport.open(raw), chips, wishes, run)

    def evaluate(self, run: Run) -> Outcome[LandUseExport]:
        from eurosat.reports import evaluation, page

        model = LandUseExport.open(run.path)
        result = evaluation.evaluate(model, self.data, self.foreign)
        subject = f"run {run.path.resolve().name}"
        page.write(run.path / "report.html", subject, model.card, self.data, result)
        return Outcome(
            model, result.metrics, [page.headline(result.metrics), page.guarantees(model.card)]
        )


def _calibrate(raw: LandUseExport, chips: Dataset, wishes: Wishes, run: Run) -> None:
    from eurosat.calibration import serving

    chosen = chips.known("val")
    passes = raw.outputs((chips.images[index] for index in chosen), "passes")
    calibration = serving.fit(passes, chips.labels[chosen], wishes)
    serving.save(
        run.saved_model, raw, calibration, wishes, Seen(raw.seen.trained, chips.remembered("val"))
    )


def load_data(options: LandUseOptions) -> Dataset:
    source, lists = (Path(text) if text else None for text in (options.data_dir, options.split_dir))
    return data.load(source, options.bands, options.ood_classes, lists, options.split_seed)


def run(method: str, options: LandUseOptions) -> Outcome[LandUseExport] | None:
    start = (
        pretrained.read(options.pretrained)
        if options.pretrained and not options.eval_only
        else None
    )
    chips = load_data(options)
    if start:
        start.check(chips.bands)
    foreign = []
    if options.ood_dir:
        with files.listing(Path(options.ood_dir)) as listed:
            decoded = (files.decode(file, options.bands) for file in listed.chips)
            foreign = [prediction.as_input(chip, chips.bands) for chip in decoded]
    return experiment.conduct(_Task(method, chips, start, foreign), options)
