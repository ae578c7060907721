"""The one path from `DATA` to an evaluated export, for every biomass method."""

import dataclasses
import importlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from baselines import progress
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
from biomass.core.options import BiomassOptions, DataOptions, GpOptions
from biomass.inventory.exported import BiomassExport

if TYPE_CHECKING:
    from biomass.core.fitted import Fitted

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
        counts = [sum(map(sites.count_labels, part)) for part in parts]
        sizes = "{:,} training, {:,} validation and {:,} test labels".format(*counts)
        if not self.data.validation:
            sizes = f"{counts[0]:,} labels, all of which teach and are cross-validated"
        return [
            *self.data.notes,
            f"{sizes}, in bands {', '.join(b.name for b in self.data.bands)}.",
        ]

    def _fit(self, run: Run) -> "Fitted | None":
        if not isinstance(run.options, GpOptions):
            from biomass.core import networks

            method = importlib.import_module(self.module).train
            return networks.fit(method, self.data, run, self.pretrained)
        from biomass.methods import gp

        progress.log.info("Fitting on the CPU.")
        return gp.fit(self.data, run.options)

    def train(self, run: Run, raw: Path) -> Callable[[], None]:
        from biomass.calibration.raw import RawModel

        fitted, data, options = self._fit(run), self.data, run.options
        assert isinstance(options, DataOptions)
        if fitted is None:
            return lambda: None
        card = fitted.card(self.method, data)
        # Validation labels teach cross-fitted members, and tell the others when to stop.
        seen = Seen(held_out.remembered([*data.training, *data.validation]))
        fitted.save_raw(raw, regions.whole(data.training), card, seen)
        return lambda: fitted.save_served(
            run.saved_model,
            RawModel.of(BiomassExport.open(raw)),
            options.calibrate,
            not data.validation,
        )

    def evaluate(self, run: Run) -> Outcome[BiomassExport]:
        from biomass.reports import cross_validation, evaluation, page

        assert isinstance(run.options, DataOptions)
        model, count = BiomassExport.open(run.path), run.options.num_eval_samples
        report, subject = run.path / "report.html", f"run {run.path.resolve().name}"
        if not self.data.testing:
            assert model.anchors is not None
            scores = cross_validation.scores(model.anchors, count)
            cross_validation.write(report, subject, model, scores)
            metrics = cross_validation.metrics(model, scores)
            return Outcome(model, metrics, [cross_validation.headline(model, metrics)])
        result = evaluation.evaluate(model, evaluation.trials(model, self.data.testing), count)
        page.write(report, subject, model, result)
        return Outcome(model, result.metrics, [page.headline(model, result.metrics)])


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


def load_data(options: DataOptions) -> Dataset:
    """With `--pretrained`, in that model's bands."""
    extra, pretrained = (getattr(options, flag, "") for flag in ("unlabeled_dir", "pretrained"))
    return folder.load(
        Path(options.data_dir),
        Imagery((), options.bands, stated_offset(options.sentinel2_offset)),
        Labels(label_nodata=options.label_nodata, target_unit=options.target_unit),
        Path(extra) if extra else None,
        BiomassExport.open(pretrained).bands if pretrained else (),
    )


def run(module: str, options: DataOptions) -> Outcome[BiomassExport] | None:
    """Runs the method in `module`. That of a network has a `train(trainer, options)`."""
    data, pretrained = load_data(options), None
    if isinstance(options, GpOptions) and not np.ptp(sites.sample_pixels(data.training)[1]):
        raise UserError("All labels have one value, so there is nothing to learn. Check them.")
    if isinstance(options, BiomassOptions) and options.pretrained:
        pretrained = _pretrained(options, data)
    return experiment.conduct(_Task(module, data, pretrained), options)
