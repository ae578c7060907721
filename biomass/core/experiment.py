"""The one path from `DATA` to an evaluated export, for every biomass method."""

import dataclasses
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from baselines.errors import UserError
from baselines.exports.seen import Seen
from baselines.ground import folder, regions, sites
from baselines.ground.folder import Dataset
from baselines.labels.settings import Labels
from baselines.options import stated_offset
from baselines.rasters.inputs.survey import Imagery
from baselines.training import experiment
from baselines.training.experiment import Outcome
from baselines.training.run_folder import Run
from baselines.training.weights import Weights
from biomass.calibration import held_out
from biomass.calibration.card import BiomassCard
from biomass.core.options import BiomassOptions
from biomass.inventory.exported import BiomassExport

_SHAPING_FLAGS = ("width", "depth", "normalization", "robust_inputs")


@dataclasses.dataclass(frozen=True)
class _Task:
    module: str
    data: Dataset
    pretrained: Weights | None

    @property
    def method(self) -> str:
        return self.module.rpartition(".")[2] + (" fine-tuned" if self.data.unlabelled else "")

    def fingerprint(self) -> str:
        return self.data.fingerprint()

    def describe(self, run: Run) -> list[str]:
        parts = (self.data.training, self.data.validation, self.data.testing)
        counts = (sum(map(sites.count_labels, part)) for part in parts)
        sizes = "{:,} training, {:,} validation and {:,} test labels".format(*counts)
        return [
            *self.data.notes,
            f"{sizes}, in bands {', '.join(b.name for b in self.data.bands)}.",
        ]

    def train(self, run: Run, devices: Any, raw: Path) -> Callable[[], None]:
        from biomass.calibration import forecast
        from biomass.calibration.novelty import Novelty
        from biomass.core import freezing
        from biomass.core.member import Scaling
        from biomass.core.trainer import Trainer
        from biomass.methods import unet

        options, data = run.options, self.data
        assert isinstance(options, BiomassOptions)
        pixels, labels = sites.sample_pixels(data.training)
        own = Scaling.fit(pixels, labels, options)
        scaling = Scaling.from_arrays(self.pretrained.inputs) if self.pretrained else own
        trainer = Trainer(options, data, scaling, run, devices, self.pretrained)
        ensemble = importlib.import_module(self.module).train(trainer, options)
        if run.is_chief:
            Weights(ensemble.weights, scaling.as_arrays()).write(run.path)
            card = BiomassCard(
                bands=data.bands,
                method=self.method,
                train_seconds=trainer.seconds,
                parameters=len(ensemble.weights) * ensemble.model.parameter_count,
                target=data.target,
                compositing=data.compositing,
                pixel_metres=data.training[0].pixel_metres,
                halo=unet.halo(options.depth),
                members=len(ensemble.weights),
                probabilistic=ensemble.model.probabilistic,
                target_scale=scaling.target,
                label_quantiles=np.quantile(labels / scaling.target, forecast.LEVELS).tolist(),
            )
            novelty = Novelty.fit(own.inputs, regions.whole(data.training), ensemble.held_out)
            # Validation labels teach cross-fitted members, and tell the others when to stop.
            seen = Seen(held_out.remembered([*data.training, *data.validation]))
            freezing.save(raw, ensemble, novelty, card, seen)
        return lambda: _calibrate(raw, ensemble.held_out if options.calibrate else [], run)

    def evaluate(self, run: Run) -> Outcome[BiomassExport]:
        from biomass.reports import evaluation, page

        assert isinstance(run.options, BiomassOptions)
        model = BiomassExport.open(run.path)
        trials = evaluation.trials(model, self.data.testing)
        result = evaluation.evaluate(model, trials, run.options.num_eval_samples)
        subject = f"run {run.path.resolve().name}"
        page.write(run.path / "report.html", subject, model, result)
        return Outcome(model, result.metrics, [page.headline(model, result.metrics)])


def _calibrate(raw_path: Path, ground: list[held_out.HeldOut], run: Run) -> None:
    from biomass.calibration import serving
    from biomass.calibration.fitting import Calibrator
    from biomass.calibration.raw import RawModel

    raw = RawModel.of(BiomassExport.open(raw_path))
    fitted = Calibrator(raw).fit(ground) if ground and raw.card.probabilistic else None
    serving.save(run.saved_model, raw, fitted, raw.export.seen)


def _pretrained(options: BiomassOptions, data: Dataset) -> Weights:
    """The weights to start from. Refuses a run of another network, other bands or other units."""
    run = Path(options.pretrained).expanduser()
    model, weights = BiomassExport.open(run), Weights.read(run)
    for flag in _SHAPING_FLAGS:
        if weights.settings[flag] != options.recipe()[flag]:
            raise UserError(f"{run} has another network. Add --{flag}={weights.settings[flag]}.")
    if (
        model.target.unit != data.target.unit
        and not (model.target.tonnes_per_hectare or 0) == data.target.tonnes_per_hectare
    ):
        raise UserError(
            f"{run} maps {model.target.name} in {model.target.unit or 'unknown units'}, but the "
            f"labels are in {data.target.unit or 'unknown units'}. Prepare them in its unit."
        )
    folder.check_units(model.bands, model.card.pixel_metres, data.sites)
    return weights


def load_data(options: BiomassOptions) -> Dataset:
    """With `--pretrained`, in that model's bands."""
    extra = getattr(options, "unlabeled_dir", "")
    return folder.load(
        Path(options.data_dir),
        Imagery((), options.bands, stated_offset(options.sentinel2_offset)),
        Labels(label_nodata=options.label_nodata, target_unit=options.target_unit),
        Path(extra) if extra else None,
        BiomassExport.open(options.pretrained).bands if options.pretrained else (),
    )


def run(module: str, options: BiomassOptions) -> Outcome[BiomassExport] | None:
    """Runs the method whose `train(trainer, options)` is in `module`."""
    data = load_data(options)
    pretrained = _pretrained(options, data) if options.pretrained else None
    return experiment.conduct(_Task(module, data, pretrained), options)
