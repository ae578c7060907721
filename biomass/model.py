"""A trained biomass model, as `biomass.load` returns it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from baselines import cli
from baselines.exports.loading import IN_A_RUN
from baselines.ground.pairing import Ground
from baselines.labels import frames
from baselines.labels.settings import Labels
from baselines.rasters import arrays
from baselines.rasters.inputs import reading
from baselines.rasters.inputs.reading import Opened
from baselines.rasters.inputs.survey import Imagery
from baselines.rasters.tiling import Workplace
from baselines.report import assessment as assessment_files
from baselines.report.assessment import Assessment
from biomass.inventory import maps
from biomass.inventory.exported import BiomassExport, Sampling
from biomass.inventory.settings import ChangeTotalling, Planning, StockTotalling
from biomass.reports import assessment

if TYPE_CHECKING:
    from biomass.inventory.planning import Plan
    from biomass.inventory.tables import Totals


@dataclasses.dataclass(frozen=True)
class BiomassModel(BiomassExport):
    """`imagery` is a path, a NumPy array of `[H, W, bands]`, xarray, or a list of those.

    Other keywords are the flags of the script that does the same, and the results are its own.
    """

    def predict(
        self,
        imagery: Any,
        *,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        save_samples: bool = False,
        scheduler: str = "",
        **flags: Any,
    ) -> Any:
        """The maps of `predict.py`, as a georeferenced xarray Dataset."""
        sampling = cli.with_values(Sampling(), **flags)
        layouts = maps.layouts(self, sampling, save_samples)
        axes = {
            "quantiles": ("quantile", list(maps.LEVELS)),
            "samples": ("sample", range(self.sample_count(sampling.num_samples))),
        }
        with self._scene(imagery, bands, sentinel2_offset) as opened:
            parts = maps.Mapper(self, opened.scene, sampling, save_samples).tiles(
                Workplace(scheduler=scheduler)
            )
            own_axes = {name: axis for name, axis in axes.items() if name in layouts}
            result = arrays.as_dataset(opened.scene.grid, layouts, parts, own_axes)
        return result.assign_attrs(files="\n".join(opened.files))

    @contextlib.contextmanager
    def _scene(self, imagery: Any, bands: Sequence[str], offset: int | None) -> Iterator[Opened]:
        with arrays.as_imagery(imagery, bands, offset) as given:
            opened = self.open_scene(given)
            reading.warn(opened.warning)
            yield opened

    def totals(
        self,
        imagery: Any,
        parcels: Any,
        *,
        plots: Any = None,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        layer: str = "",
        scheduler: str = "",
        **flags: Any,
    ) -> "Totals":
        """The tables of `totals.py`.

        `parcels` is a path, a GeoDataFrame or a GeoSeries, and `plots` a path or a table.
        """
        from biomass.inventory import totals

        table = frames.as_shapes(parcels, layer)
        with frames.as_file(plots) as path:
            settings = cli.with_values(StockTotalling(), plots=path, **flags)
            with self._scene(imagery, bands, sentinel2_offset) as opened:
                result = totals.total(
                    self, opened.scene, table, settings, Workplace(scheduler=scheduler)
                )
        reading.warn(result.warning)
        return dataclasses.replace(result, parcels=result.parcels.set_axis(table.index))

    @contextlib.contextmanager
    def _scenes(
        self, dates: Sequence[Any], bands: Sequence[str], offset: int | None, flags: dict[str, Any]
    ) -> Iterator[list[Opened]]:
        """Takes the second date's own keywords out of `flags`."""
        later = flags.pop("after_bands", bands), flags.pop("after_sentinel2_offset", offset)
        with contextlib.ExitStack() as stack:
            pairs = zip(dates, [(bands, offset), later], strict=False)
            yield [stack.enter_context(self._scene(imagery, *how)) for imagery, how in pairs]

    def change(
        self,
        before: Any,
        after: Any,
        parcels: Any,
        *,
        plots: Any = None,
        maps: bool = False,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        layer: str = "",
        scheduler: str = "",
        **flags: Any,
    ) -> "Totals":
        """The tables of `change.py`. With `maps`, the result's `maps` are an xarray Dataset."""
        from biomass.dates.maps import layouts
        from biomass.inventory import change

        table, place = frames.as_shapes(parcels, layer), Workplace(scheduler=scheduler)
        with (
            frames.as_file(plots) as path,
            self._scenes([before, after], bands, sentinel2_offset, flags) as (first, second),
        ):
            settings = cli.with_values(ChangeTotalling(), plots=path, **flags)
            done, mapped = change.total(self, first, second, table, settings, place), None
            if maps:
                own = layouts(self, settings.interval)
                mapped = arrays.as_dataset(first.scene.grid, own, done.map_tiles(place), {})
        reading.warn(done.totals.warning)
        rows = done.totals.parcels.set_axis(table.index)
        return dataclasses.replace(done.totals, parcels=rows, maps=mapped)

    def plan(
        self,
        imagery: Any,
        parcels: Any,
        *,
        after: Any = None,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        layer: str = "",
        scheduler: str = "",
        **flags: Any,
    ) -> "Plan":
        """The plots of `plan.py`, and what to expect of them."""
        from biomass.inventory import planning

        table, dates = frames.as_shapes(parcels, layer), [imagery, *[after] * (after is not None)]
        with self._scenes(dates, bands, sentinel2_offset, flags) as scenes:
            settings = cli.with_values(Planning(), **flags)
            return planning.plan(self, scenes, table, settings, Workplace(scheduler=scheduler))

    def evaluate(
        self,
        imagery: Any = None,
        labels: Any = None,
        *,
        data_dir: str | Path | None = None,
        output_dir: str | Path | None = None,
        recalibrate: bool = False,
        overwrite: bool = False,
        bands: Sequence[str] = (),
        sentinel2_offset: int | None = None,
        num_eval_samples: int = assessment.SAMPLES,
        **flags: Any,
    ) -> Assessment:
        """The result of `evaluate.py`. It is also written to `output_dir`, if there is one.

        `labels` is a path, a DataFrame, a GeoDataFrame or a DataArray. `recalibrate` needs an
        `output_dir`, from which `biomass.load` then opens the new model.
        """
        assessment_files.check_source(data_dir, imagery, labels)
        if recalibrate:
            assessment.check_can_recalibrate(self)
        with (
            assessment_files.staged(output_dir, self.path, recalibrate, overwrite) as work,
            frames.as_labels([] if labels is None else labels, Labels, **flags) as settings,
            arrays.as_imagery([] if imagery is None else imagery, bands, sentinel2_offset) as given,
        ):
            ground = self._ground(data_dir, given, settings)
            result = assessment.assess(
                self, ground, num_eval_samples, work / IN_A_RUN if work and recalibrate else None
            )
            if work:
                result.write(work)
        return result

    def _ground(self, data_dir: str | Path | None, imagery: Imagery, labels: Labels) -> Ground:
        if data_dir is None:
            return assessment.from_files(self, imagery, labels)
        return assessment.from_folder(self, Path(data_dir).expanduser(), imagery, labels)
