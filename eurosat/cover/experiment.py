"""From labelled ground to an evaluated pixel model. Every label teaches, and checks in one fold."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np

from baselines import outputs
from baselines.errors import UserError
from baselines.exports.seen import Seen
from baselines.labels.settings import ClassLabels
from baselines.options import stated_offset
from baselines.rasters.inputs.survey import Imagery
from baselines.training import experiment
from baselines.training.experiment import Outcome
from baselines.training.run_folder import Run
from eurosat.calibration.card import LandUseCard, Pixelwise, Wishes
from eurosat.core.options import PixelOptions
from eurosat.cover import data, examples
from eurosat.cover.data import CoverData
from eurosat.cover.examples import Examples
from eurosat.maps.exported import LandUseExport

_CHECKS = "cross_validation.npz"  # Each example's passes through a network that did not see it.
_FEWEST_UNITS = 4


@dataclasses.dataclass(frozen=True)
class _Task:
    method: str
    data: CoverData
    examples: Examples
    folds: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.examples.labels(list(self.data.known))

    @property
    def checked(self) -> np.ndarray:
        """The examples whose class other folds teach."""
        pairs = np.unique(np.column_stack([self.examples.codes, self.folds]), axis=0)
        return np.asarray((np.bincount(pairs[:, 0])[self.examples.codes] > 1) & (self.labels >= 0))

    def fingerprint(self) -> str:
        return self.data.fingerprint()

    def describe(self, run: Run) -> list[str]:
        known = self.examples[self.labels >= 0]
        return [
            *self.data.notes,
            f"{known.pixels.sum():,.0f} labelled pixels in {known.unit_count:,} polygons or "
            f"blocks, of {len(self.data.known)} classes ({', '.join(self.data.known.values())}).",
        ]

    def train(self, run: Run, raw: Path) -> Callable[[], None]:
        from baselines.training.devices import set_up
        from eurosat.cover import frozen, training
        from eurosat.cover.recipe import Recipe
        from eurosat.cover.surroundings import HALO, Surroundings

        options, sites, known = run.options, self.data.teaching, self.labels >= 0
        assert isinstance(options, PixelOptions)
        devices, style = set_up(options), Recipe(examples.are_isolated_patches(sites))
        surroundings = Surroundings.fit(self.examples[known].bands(sites), style.whitening)
        features = self.examples.gather(sites, surroundings, HALO)
        lessons = training.Lessons(self.examples, features, self.labels, len(self.data.known))
        shown = style.as_on_a_map(lessons.examples, features, known)
        checks, seconds = [], 0.0
        for fold in np.unique(self.folds):
            rest = lessons[known & (self.folds != fold)]
            network, spent = training.train(f"fold_{fold}", rest, surroundings, style, run, devices)
            checks.append(network.passes(shown[self.folds == fold]))
            seconds += spent
        network, spent = training.train("final", lessons[known], surroundings, style, run, devices)
        if not run.is_chief:
            return lambda: None
        back = np.argsort(np.argsort(self.folds, kind="stable"))
        passes = {
            key: np.concatenate([c[key] for c in checks], axis=1)[:, back] for key in checks[0]
        }
        with outputs.replacing(run.path / _CHECKS) as scratch:
            np.savez(scratch, allow_pickle=False, **passes)
        card = LandUseCard(
            bands=self.data.bands,
            method=self.method,
            train_seconds=seconds + spent,
            parameters=network.parameters,
            classes=list(self.data.known.values()),
            chip_pixels=1,
            chip_metres=sites[0].pixel_metres,
            pixels=Pixelwise(list(self.data.known), HALO, self.data.compositing),
        )
        frozen.save(raw, surroundings, network, card, Seen(self.examples[known].hashes(sites)))
        wishes = Wishes(options.false_alarm_rate, options.set_coverage)
        return lambda: self._calibrate(LandUseExport.open(raw), passes, wishes, run)

    def _calibrate(
        self, raw: LandUseExport, passes: dict[str, np.ndarray], wishes: Wishes, run: Run
    ) -> None:
        from eurosat.calibration import serving as calibrating
        from eurosat.cover import serving

        chosen = self.checked & self.examples.even
        own, units = calibrating.rows_of(passes, chosen), self.examples.units[chosen]
        calibration = calibrating.fit(own, self.labels[chosen], wishes, units)
        serving.save(run.saved_model, raw, calibration, wishes, raw.seen)

    def evaluate(self, run: Run) -> Outcome[LandUseExport]:
        from eurosat.cover import evaluation
        from eurosat.reports import pixel_page

        model, legend = LandUseExport.open(run.path), self.data.legend
        if self.data.testing:
            result = evaluation.on_sites(model, self.data.testing, examples.draw(self.data.testing))
        else:
            with np.load(run.path / _CHECKS) as stored:
                passes = dict(stored)
            result = evaluation.cross_validated(
                model.card, passes, self.examples, self.folds, self.checked
            )
        subject = f"run {run.path.resolve().name}"
        pixel_page.write(run.path / "report.html", subject, model.card, legend, result)
        return Outcome(model, result.metrics, pixel_page.summary(model.card, result))


def run(method: str, options: PixelOptions) -> Outcome[LandUseExport] | None:
    imagery = Imagery((), options.bands, stated_offset(options.sentinel2_offset))
    labels = ClassLabels(label_nodata=options.label_nodata, class_names=options.class_names)
    ground = data.load(Path(options.data_dir), imagery, labels, options.ood_classes)
    drawn = examples.draw(ground.teaching)
    task = _Task(method, ground, drawn, drawn.folds(options.num_folds, options.seed))
    if drawn[task.checked & drawn.even].unit_count < _FEWEST_UNITS:
        raise UserError(
            "The labels are too few to check the model: it needs two classes with two polygons or "
            "distant points each. Add more, spread over the scene."
        )
    return experiment.conduct(task, options)
