"""A trained land-use model, as `eurosat.load` returns it."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from baselines import cli
from baselines.errors import UserError
from baselines.exports.loading import IN_A_RUN
from baselines.labels import frames
from baselines.labels.tally import Tally
from baselines.rasters import arrays
from baselines.rasters.inputs import reading
from baselines.rasters.tiling import Workplace
from baselines.report import assessment as assessment_files
from baselines.report.assessment import Assessment
from eurosat.chips import labelled, prediction
from eurosat.core.options import Rates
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
        with prediction.opened(chips, bands) as found:
            reading.warn(prediction.check(self.card, found))
            return prediction.table(
                found.names, self.classes, self.outputs(found.inputs(self.bands))
            )

    def embed(self, chips: Any, *, bands: Sequence[str] = ()) -> np.ndarray:
        """The networks' features, `[N, features]`."""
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
        stride = cli.with_values(scenes.Striding(), **flags).stride
        with arrays.as_imagery(scene, bands, sentinel2_offset) as given:
            opened = scenes.open_scene(self, given)
            reading.warn(opened.warning)
            mapper = scenes.Mapper(self, opened.scene, stride)
            parts = mapper.tiles(Workplace(scheduler=scheduler))
            result = arrays.as_dataset(mapper.grid, mapper.layouts(), parts, {})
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
        scene with labelled points. `recalibrate` needs an `output_dir`, for the new model.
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
        tally, notes = Tally("chips"), list[str]()
        with contextlib.ExitStack() as stack:
            work = stack.enter_context(
                assessment_files.staged(output_dir, self.path, recalibrate, overwrite)
            )
            if data_dir:
                lists, parts = (
                    Path(split_dir) if split_dir else None,
                    ["val"] * recalibrate + ["test"],
                )
                examples = labelled.in_class_folders(
                    self, Path(data_dir), bands, lists, parts, tally, notes
                )
            else:
                settings = stack.enter_context(frames.as_labels(labels, **flags))
                given = stack.enter_context(arrays.as_imagery(imagery, bands, sentinel2_offset))
                first = Path(given.paths[0]).expanduser()
                if len(given.paths) == 1 and recognition.holds_chips(first, self.card):
                    examples = labelled.in_list(self, first, bands, settings, tally, notes)
                else:
                    examples = labelled.on_scene(self, given, settings, tally, notes)
            chips = labelled.gather(self, examples, recalibrate, tally, notes)
            wishes = dataclasses.replace(self.card.wishes, **changed)
            result = assessment.assess(
                self, chips, wishes, work / IN_A_RUN if work and recalibrate else None
            )
            if work:
                result.write(work)
        return result
