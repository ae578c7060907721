"""The settings of totals, change and plans, apart so that `--help` need not load GeoPandas."""

import dataclasses
from pathlib import Path

from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.labels.settings import NODATA_HELP, Labels
from baselines.labels.targets import Target
from baselines.options import OFFSETS, stated_offset
from baselines.rasters.inputs.survey import Imagery
from biomass.inventory.exported import Sampling, Tiling

FEWEST_PLOTS, MOST_PLANNED_PLOTS = 10, 5000


@dataclasses.dataclass(frozen=True)
class ParcelFiles(Options):
    """The flags of the scripts that read parcels and write a table."""

    parcels: str = option(
        "",
        "Polygons: GeoPackage, GeoJSON, KMZ or a Shapefile, zipped or not.",
        required=True,
        path=True,
    )
    layer: str = option("", "The parcels' layer, if the file has several.")
    output: str = option("", "A .csv or .gpkg file to write.", required=True, path=True)

    def check(self) -> None:
        if Path(self.output).suffix.lower() not in (".csv", ".gpkg"):
            raise UserError("--output must end in .csv or .gpkg.")
        for flag in ("parcels", "plots"):
            if Path(self.output).resolve() == Path(getattr(self, flag, "")).resolve():
                raise UserError(
                    f"--output would replace the {flag}' own file. Choose another name."
                )
        super().check()


@dataclasses.dataclass(frozen=True)
class Surveying(Tiling):
    interval: float = option(0.9, "The intervals' probability.", low=0.5, high=0.999)
    pixel_size: float | None = option(
        None,
        "A pixel's side in metres, for imagery without a CRS. Parcels then share its coordinates.",
        low=1e-3,
    )


@dataclasses.dataclass(frozen=True)
class Totalling(Surveying):
    """What stock and change share."""

    num_samples: int | None = option(
        None,
        "The joint samples to draw. For stock without plots, the totals are then sums of so many "
        "sampled maps. Default: exact means and variances.",
        low=1,
        high=20_000,
    )
    carbon_fraction: float = option(0.47, "Carbon's share of dry biomass.", low=0.01, high=1)
    group_by: str = option("", "A column of the parcels. Each of its values gets a total.")
    plots: str = option("", "Field plots: a table, a workbook or a vector file.", path=True)
    plot_design: str | None = option(
        None,
        "Random: the plots are a probability sample. None: they only correct the map.",
        choices=("random", "none"),
    )
    plot_layer: str = option("", "The plots' layer or sheet, if their file has several.")
    label_crs: str = option("", "The plots' CRS, if their file does not tell it.")
    label_nodata: tuple[str, ...] = option((), NODATA_HELP)
    target_unit: str = option("", "The plots' unit, if they state none. Default: the model's.")

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.seed, self.tile_size, self.num_samples or Sampling.num_samples)

    def dates(self, target: Target, *columns: str) -> list[Labels]:
        """How to read each of the plots' `columns`. Empty without plots."""
        shared = Labels(
            (self.plots,),
            label_crs=self.label_crs,
            layer=self.plot_layer,
            label_nodata=self.label_nodata,
            target_unit=self.target_unit or target.unit,
        )
        return [dataclasses.replace(shared, label_column=name) for name in columns if self.plots]

    def check_have_plots(self, *flags: str) -> None:
        for flag in flags:
            if getattr(self, flag) and not self.plots:
                raise UserError(f"--{flag} describes plots. Add --plots, or drop it.")

    def check(self) -> None:
        self.check_have_plots("plot_design", "plot_layer", "label_crs")
        if self.plots and not self.plot_design:
            raise UserError(
                "Say how the plots were placed: --plot_design=random for a probability sample of "
                "the project, such as plan.py's, or else --plot_design=none."
            )
        if self.num_samples and (self.num_samples + 1) * (1 - self.interval) < 2 - 1e-9:
            needed = round(2 / (1 - self.interval)) - 1
            raise UserError(
                f"A {100 * self.interval:g}% interval needs --num_samples={needed} or more."
            )


@dataclasses.dataclass(frozen=True)
class StockTotalling(Totalling):
    label_column: str = option("", "The plots' column of biomass. Default: agb, agbd or biomass.")

    def check(self) -> None:
        super().check()
        self.check_have_plots("label_column", "label_nodata", "target_unit")


@dataclasses.dataclass(frozen=True)
class SecondDate(Options):
    """The flags that say how a second date's imagery is read."""

    after: tuple[str, ...] = option((), "A second date's imagery, to plan for change.")
    after_bands: tuple[str, ...] = option((), "As --bands, if the second date's differ.")
    after_sentinel2_offset: str | None = option(
        None, "As --sentinel2_offset, if the second date's differs.", choices=OFFSETS
    )

    def second_date(self, first: Imagery) -> Imagery:
        offset = stated_offset(self.after_sentinel2_offset)
        return Imagery(
            self.after,
            self.after_bands or first.band_names,
            first.sentinel2_offset if offset is None else offset,
        )

    def check(self) -> None:
        if (self.after_bands or self.after_sentinel2_offset) and not self.after:
            raise UserError("--after_bands and --after_sentinel2_offset need --after.")
        super().check()


@dataclasses.dataclass(frozen=True)
class Comparing(Options):
    years: float | None = option(
        None, "The time between the two dates. Default: from the files' dates.", low=0.01, high=100
    )
    match_brightness: bool = option(
        True, "Put the second date on the first's brightness, by the ground that did not change."
    )


@dataclasses.dataclass(frozen=True)
class ChangeTotalling(Comparing, Totalling):
    before_column: str = option("", "The plots' column of biomass at the first date.")
    after_column: str = option("", "That of the second date.")
    before_lidar: str = option("", "Rasters of measured biomass at the first date.", path=True)
    after_lidar: str = option("", "Those of the second date.", path=True)

    def check(self) -> None:
        super().check()
        self.check_have_plots("before_column", "after_column")
        if bool(self.before_lidar) != bool(self.after_lidar):
            raise UserError("Give both --before_lidar and --after_lidar, or neither.")
        if not self.before_lidar:
            self.check_have_plots("label_nodata", "target_unit")
        if self.plots and len({self.before_column.lower(), self.after_column.lower()} - {""}) < 2:
            raise UserError(
                "Name the plots' two columns of biomass with --before_column and --after_column."
            )


@dataclasses.dataclass(frozen=True)
class Planning(Comparing, Surveying):
    num_plots: int | None = option(
        None, "How many plots to place.", low=FEWEST_PLOTS, high=MOST_PLANNED_PLOTS
    )
    half_width_percent: float | None = option(
        None, "Instead, place as many as this half-width of the project's total needs.", low=0.1
    )

    def check(self) -> None:
        if (self.num_plots is None) == (self.half_width_percent is None):
            raise UserError("Give either --num_plots or --half_width_percent.")
        super().check()

    def check_is_for_one_date(self) -> None:
        if self.years or not self.match_brightness:
            raise UserError("--years and --match_brightness compare two dates. Add --after.")
