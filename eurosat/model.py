"""A trained land-use model, as `eurosat.load` returns it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from baselines import cli
from baselines.errors import UserError
from baselines.exports.loading import IN_A_RUN
from baselines.labels import frames
from baselines.labels.settings import ClassLabels, Labels
from baselines.labels.tally import Tally
from baselines.rasters import arrays
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.tiling import Workplace
from baselines.report import assessment as assessment_files
from baselines.report.assessment import Assessment
from eurosat.chips import labelled, prediction
from eurosat.chips.data import Dataset
from eurosat.core.options import Rates
from eurosat.cover import assessment as pixel_assessment
from eurosat.maps import recognition, scenes
from eurosat.maps.exported import LandUseExport
from eurosat.reports import assessment

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True)
class LandUseModel(LandUseExport):
    """`chips` are a folder, a zip, or an array of `[N, H, W, bands]` in any size and band order.

    Other keywords are the flags of the script that does the same, and the results are its own.
    """

    def predict(self, chips: Any, *, bands: Sequence[str] = ()) -> "pd.DataFrame":
        """The table of `predict.py`. For arrays, `file` counts from 0."""
        self.require_chips("Give `map` a scene.")
        with prediction.opened(chips, bands) as found:
            reading.warn(prediction.check(self.card, found))
            return prediction.table(
                found.names, self.classes, self.outputs(found.inputs(self.bands))
            )

    def embed(self, chips: Any, *, bands: Sequence[str] = ()) -> np.ndarray:
        """The networks' features, `[N, features]`."""
        self.require_chips("Its `surroundings` signature gives features.")
        self.require_raw_signatures("give features")
        with prediction.opened(chips, bands) as found:
            reading.warn(prediction.check(self.card, found))
            return self.outputs(found.inputs(self.bands), "embed")["features"]

    def map(
        self,
        scene: Any,
        *,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        scheduler: str = "",
        **flags: Any,
    ) -> Any:
        """The maps of `predict.py`, as a georeferenced xarray Dataset.

        `scene` is a path, a NumPy array of `[H, W, bands]`, xarray, or a list of those.
        """
        stride = cli.with_values(scenes.Striding(), **flags).stride_for(self)
        with arrays.as_imagery(scene, bands, sentinel2_offset) as given:
            opened = scenes.open_scene(self, given)
            reading.warn(opened.warning)
            mapper = scenes.Mapper(self, opened.scene, stride)
            parts = mapper.tiles(Workplace(scheduler=scheduler))
            axes = {"probabilities": ("class", self.classes)}
            result = arrays.as_dataset(mapper.grid, mapper.layouts(), parts, axes)
        return result.assign_attrs(files="\n".join(opened.files))

    def evaluate(
        self,
        imagery: Any = None,
        labels: Any = None,
        *,
        data_dir: str | Path | None = None,
        split_dir: str | Path | None = None,
        output_dir: str | Path | None = None,
        recalibrate: bool = False,
        false_alarm_rate: float | None = None,
        set_coverage: float | None = None,
        overwrite: bool = False,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        **flags: Any,
    ) -> Assessment:
        """The result of `evaluate.py`. It is also written to `output_dir`, if there is one.

        Give class folders as `data_dir`, a folder of chips with a table of their classes, or a
        scene with labelled points. A pixel model takes a prepared folder, or a scene with any
        labels. `recalibrate` needs an `output_dir`, for the new model.
        """
        assessment_files.check_source(data_dir, imagery, labels)
        rates = cli.with_values(
            Rates(), false_alarm_rate=false_alarm_rate, set_coverage=set_coverage
        )
        changed = {
            name: rate for name, rate in dataclasses.asdict(rates).items() if rate is not None
        }
        if changed and not recalibrate:
            raise UserError(f"--{next(iter(changed))} does nothing without --recalibrate. Add it.")
        if split_dir and not data_dir:
            raise UserError("--split_dir does nothing without --data_dir. Drop it.")
        if recalibrate:
            self.require_raw_signatures("be recalibrated")
        if split_dir:
            self.require_chips("Drop --split_dir.")
        wishes = dataclasses.replace(self.card.wishes, **changed)
        kind: Any = ClassLabels if self.card.pixels else Labels
        with (
            assessment_files.staged(output_dir, self.path, recalibrate, overwrite) as work,
            frames.as_labels([] if labels is None else labels, kind, **flags) as settings,
            arrays.as_imagery([] if imagery is None else imagery, bands, sentinel2_offset) as given,
        ):
            root, lists = (Path(each) if each else None for each in (data_dir, split_dir))
            new_export = work / IN_A_RUN if work and recalibrate else None
            if self.card.pixels:
                ground = (
                    pixel_assessment.in_folder(self.card, root, given, settings)
                    if root
                    else pixel_assessment.on_scene(self.card, given, settings)
                )
                result = pixel_assessment.assess(self, ground, wishes, new_export)
            else:
                chips = self._labelled_chips(root, lists, given, settings, recalibrate)
                result = assessment.assess(self, chips, wishes, new_export)
            if work:
                result.write(work)
        return result

    def _labelled_chips(
        self,
        root: Path | None,
        lists: Path | None,
        given: Imagery,
        labels: Labels,
        recalibrate: bool,
    ) -> Dataset:
        tally, notes, bands = Tally("chips"), list[str](), given.band_names
        first = root or Path(given.paths[0]).expanduser()
        if root:
            parts = ["val"] * recalibrate + ["test"]
            examples = labelled.in_class_folders(self, root, bands, lists, parts, tally, notes)
        elif len(given.paths) == 1 and recognition.holds_chips(first, self.card):
            examples = labelled.in_list(self, first, bands, labels, tally, notes)
        else:
            examples = labelled.on_scene(self, given, labels, tally, notes)
        return labelled.gather(self, examples, recalibrate, tally, notes)
