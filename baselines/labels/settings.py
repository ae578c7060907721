"""Where labels lie and what the user says of them."""

import dataclasses

from baselines.cli import Options, option
from baselines.errors import UserError

NODATA_HELP = (
    "Label values that mean no measurement, besides those that are found. 'negative' is all under "
    "0, and 'none' says that zeros and very high values are real."
)
CLASS_NAMES_HELP = "Names for codes, as 1=forest,2=water, or a CSV file of codes and names."
CLASS_NODATA_HELP = "Label values that mean no class, or 'none' if 0 and 255 are classes too."
GEDI_FILTERS = ("quality", "degrade", "sensitivity")


@dataclasses.dataclass(frozen=True)
class Labels(Options):
    labels: tuple[str, ...] = option(
        (),
        "Rasters, or points: tables, workbooks, vector files or GEDI's HDF5. "
        "Files or their folder.",
    )
    label_column: str = option(
        "",
        "The points' column of labels, or a raster's band by name or number. "
        "Default: the target's name, agbd or agb.",
    )
    label_crs: str = option("", "The points' CRS, if their file does not tell it.")
    layer: str = option("", "The points' layer or sheet, if their file has several.")
    label_nodata: tuple[str, ...] = option((), NODATA_HELP)
    target_name: str = option("", "What the labels measure. Default: biomass if the unit fits.")
    target_unit: str = option(
        "",
        "The labels' unit. Files that state another are converted to it. "
        "Carbon totals need t/ha, Mg/ha or kg/m2.",
    )
    min_sensitivity: float = option(0.95, "Drop GEDI shots of lower sensitivity.", low=0, high=1)
    gedi_filters: tuple[str, ...] = option(
        GEDI_FILTERS, "The tests that GEDI shots must pass, or none."
    )

    def check(self) -> None:
        super().check()
        if not set(self.gedi_filters) <= {*GEDI_FILTERS, "none"}:
            raise UserError(f"--gedi_filters takes {', '.join(GEDI_FILTERS)} or none.")


@dataclasses.dataclass(frozen=True)
class ClassLabels(Options):
    labels: tuple[str, ...] = option(
        (), "Polygons, points or rasters of classes. Files, or their folder."
    )
    label_column: str = option(
        "", "The column of names or codes, or a raster's band. Default: class, label or the like."
    )
    label_crs: str = option("", "The labels' CRS, if their file does not tell it.")
    layer: str = option("", "The labels' layer or sheet, if their file has several.")
    label_nodata: tuple[str, ...] = option((), CLASS_NODATA_HELP)
    class_names: tuple[str, ...] = option((), CLASS_NAMES_HELP)
