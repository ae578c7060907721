"""Puts a user's imagery and labels on one grid, as sites."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from rasterio.windows import Window

from baselines.errors import UserError
from baselines.ground import sites
from baselines.ground.sites import Site
from baselines.labels import finding, rasters
from baselines.labels.class_rasters import ClassRaster
from baselines.labels.finding import LabelFiles
from baselines.labels.legend import Legend
from baselines.labels.rasters import LabelRaster
from baselines.labels.settings import Labels
from baselines.labels.tally import Tally
from baselines.labels.targets import Target
from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.bands import Band
from baselines.rasters.compositing import Compositing
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, clipped, grown
from baselines.rasters.inputs import account, matching, seasons, survey
from baselines.rasters.inputs.survey import Imagery, Survey
from baselines.rasters.products.common import canonical, is_optical
from baselines.rasters.scene import Scene

if TYPE_CHECKING:
    import pandas as pd

type AnyLabelRaster = LabelRaster | ClassRaster
CONTEXT = 16  # Pixels of imagery kept around labels.
_MOST_LEVELS_OF_A_MAP = 48  # CORINE has 44 classes.
_COARSER = 1.3  # Labels whose pixels are this much larger than the imagery's set the resolution.


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read the imagery.

    Attributes:
        compositing: Gives the settings for several dates, once the acquisitions are known.
        resolution: The pixel size in metres. Default: the finest band's, or coarser labels'.
        bands: A trained model's. Default: all that the imagery offers.
        tolerance: How far the imagery's own pixel size may be from `resolution`, as a share.
        context: Pixels of imagery to keep around the labels.
        of_classes: Whether the labels are classes. Coarser ones then leave the pixel size alone,
            and a map of classes among the imagery, which would give the answer away, is skipped.
        separate_dates: Whether each date's bands stay apart.
    """

    compositing: Callable[[Sequence[Acquisition]], Compositing]
    resolution: float | None = None
    bands: Sequence[Band] = ()
    tolerance: float = 0.05
    context: int = CONTEXT
    of_classes: bool = False
    separate_dates: bool = False


@dataclasses.dataclass(frozen=True)
class Ground:
    """Sites, and how they came about.

    Attributes:
        sites: One for each label raster, or one for all points.
        bands: The imagery's, without their ranges.
        target: What the labels measure.
        compositing: How dates were combined.
        files: A line on what each file was used as.
        tally: The labels that were read and dropped.
        points: For labels at points, each one's `file`, `row`, `x`, `y` and `value`, and its
            `pixel_row` and `pixel_column` in the site. For classes, each shape's `file`, `row`,
            `value` and `is_polygon`.
        legend: The classes, if the labels are codes.
    """

    sites: list[Site]
    bands: list[Band]
    target: Target
    compositing: Compositing
    files: list[str]
    tally: Tally
    points: "pd.DataFrame | None" = None
    legend: Legend = dataclasses.field(default_factory=dict)

    def count(self) -> int:
        """The labels that the sites still have, in the unit of the tally."""
        if self.points is None:
            return sum(map(sites.count_labels, self.sites))
        rows, columns = self.points["pixel_row"], self.points["pixel_column"]
        return int(np.isfinite(self.sites[0].label[rows, columns]).sum())


def _is_a_stray_map(layer: Layer) -> bool:
    """Whether a file that the user did not name holds a few whole numbers, and is no known band."""
    if layer.path == layer.entry.root or layer.siblings > 1 or layer.sensor or is_optical(layer):
        return False
    values = files.glimpse([layer])
    levels = np.unique(values[np.isfinite(values)])
    return len(levels) <= _MOST_LEVELS_OF_A_MAP and not (levels % 1).any()


def _survey(imagery: Imagery, labels: Sequence[Path], reading: Reading) -> Survey:
    found = survey.survey(imagery, labels)
    if not reading.of_classes:
        return found
    kept = [
        each.setting_aside(list(filter(_is_a_stray_map, each.layers)), "a map of classes")
        for each in found.acquisitions
    ]
    return Survey(kept, found.skipped)


def _matched(
    found: Sequence[Acquisition], reading: Reading, site_names: set[str]
) -> tuple[list[Band], list[Acquisition]]:
    if reading.bands:
        return list(reading.bands), seasons.match(found, reading.bands)
    described = matching.describe(found, site_names)
    return seasons.apart(*described) if reading.separate_dates else described


def _imagery_under(
    label: Layer, found: Sequence[Acquisition], names: set[str]
) -> list[Acquisition]:
    """What shows a site: files named after it, and unassigned ones that overlap it."""

    def shows(acquisition: Acquisition) -> bool:
        stem = acquisition.every_layer[0].path.stem
        return stem == label.path.stem if stem in names else acquisition.footprint.meets(label.grid)

    if any(each.layers for each in filter(shows, found)) or not any(each.layers for each in found):
        return list(filter(shows, found)) or list(found)
    raise UserError(f"No imagery overlaps {label.path}. Check that both are in the right CRS.")


def _refuse_unused(
    found: Sequence[Acquisition], used: Sequence[Acquisition], labels: Sequence[AnyLabelRaster]
) -> None:
    """A source that misses the labels must not drop out unnoticed. A spare tile or site may."""

    def kind(layer: Layer) -> object:
        return layer.common_name or canonical(layer.name) or (layer.siblings, layer.data_type)

    kinds = {kind(layer) for acquisition in used for layer in acquisition.layers}
    for layer in (layer for each in found if each not in used for layer in each.layers):
        if kind(layer) not in kinds and (layer.name or len(labels) == 1):
            raise UserError(
                f"{layer.path} does not overlap {labels[0].layer.path.name}. Check its CRS, or "
                "leave it out."
            )


def _grid_for_raster(
    scene: Scene, label: Layer, resolution: float | None, reading: Reading
) -> Grid:
    grid, own = scene.grid.north_up(), label.grid
    if not (grid.crs and own.crs):
        if grid.shape != own.shape or (reading.resolution and not reading.bands):
            raise UserError(
                f"{label.path} and the imagery cannot be aligned or resampled without a CRS on "
                "both. Assign it, or put them on one grid."
            )
        return grid
    # Labels spread over finer pixels would pass for measurements that nobody made.
    coarser = (own.pixel_metres() or 0) > _COARSER * (grid.pixel_metres() or 0)
    metres = resolution or (
        own.pixel_metres() if coarser and not (reading.of_classes or reading.bands) else None
    )
    grid = grid.at_resolution(metres, reading.tolerance)
    window = grid.footprint(own)
    if window is None:
        raise UserError(f"The imagery does not overlap {label.path}. Check both files' CRS.")
    return grid.crop(clipped(grown(window, reading.context), grid.shape))


def under_rasters(
    imagery: Imagery, opened: Sequence[AnyLabelRaster], target: Target, reading: Reading
) -> Ground:
    """A site for each raster of labels."""
    paths = [raster.layer.path for raster in opened]
    found, names = _survey(imagery, paths, reading), {path.stem for path in paths}
    under = [_imagery_under(raster.layer, found.acquisitions, names) for raster in opened]
    bands, first = _matched(under[0], reading, names)
    if not reading.bands:
        _refuse_unused(found.acquisitions, under[0], opened)
    matched = [first, *(seasons.match(own, bands) for own in under[1:])]
    used = [acquisition for own in matched for acquisition in own]
    compositing = reading.compositing(max(matched, key=len))
    tally, resolution, loaded = Tally("pixels"), reading.resolution, []
    for raster, own in zip(opened, matched, strict=True):
        scene = Scene.of(bands, own, compositing)
        grid = _grid_for_raster(scene, raster.layer, resolution, reading)
        resolution = resolution or grid.pixel_metres()
        loaded.append(sites.read_site(raster.layer.path.stem, scene.on(grid), raster, tally))
        refuse_unlabelled(loaded[-1], scene.on(grid), raster.count)
        # The tally counts pixels of the imagery's size.
        ratio = (raster.layer.grid.pixel_metres() or 1) / (grid.pixel_metres() or 1)
        sparse = isinstance(raster, LabelRaster) and raster.sparse
        outside = round(rasters.count_outside(raster.layer, grid) * (1 if sparse else ratio**2))
        tally.read += outside
        tally.drop("off the imagery", outside)
    return Ground(loaded, bands, target, compositing, account.lines(found, used), tally)


def _from_rasters(imagery: Imagery, chosen: LabelFiles, labels: Labels, reading: Reading) -> Ground:
    opened, target = rasters.open_all(chosen.entries, labels)
    ground = under_rasters(imagery, opened, target, reading)
    ground.files.extend(raster.use(target) for raster in opened)
    return ground


def whole_scene(
    imagery: Imagery, chosen: LabelFiles, reading: Reading
) -> tuple[list[Band], Compositing, Scene, list[str]]:
    """All the imagery on one grid, and a line on what each file is used as."""
    found = _survey(imagery, [entry.path for entry in chosen.entries], reading)
    bands, used = _matched(found.acquisitions, reading, set())
    compositing = reading.compositing(used)
    scene = Scene.of(bands, used, compositing)
    grid = scene.grid.north_up().at_resolution(reading.resolution, reading.tolerance)
    return bands, compositing, scene.on(grid), account.lines(found, used)


def refuse_unlabelled(site: Site, scene: Scene, labels_read: int) -> None:
    if not labels_read:
        raise UserError(f"{site.name} holds no label. Check its nodata value, and --label_nodata.")
    if not sites.count_labels(site):
        scene.sample_pixels(enough=1)  # If the imagery is to blame, this says how.
        raise UserError(
            f"Every label of {site.name} lies under cloud or nodata, or beside the imagery. Add "
            "another date, and check the labels' position."
        )


def _from_points(imagery: Imagery, chosen: LabelFiles, labels: Labels, reading: Reading) -> Ground:
    from baselines.labels.points import Points  # GeoPandas is slow to load.

    tally = Tally("rows")
    points = Points.read(chosen.entries, labels, tally)
    bands, compositing, scene, uses = whole_scene(imagery, chosen, reading)
    grid = scene.grid
    inside, pixels = points.pixels_on(grid)
    tally.drop("off the imagery", np.sum(~inside))
    spans = np.column_stack([pixels.min(axis=0), pixels.max(axis=0) + 1])
    window = clipped(grown(Window.from_slices(*spans.tolist()), reading.context), grid.shape)
    scene, pixels = scene.on(grid.crop(window)), pixels - (window.row_off, window.col_off)
    site = sites.read_site(chosen.entries[0].path.stem, scene, None, tally)
    clear = np.isfinite(site.image[*pixels.T, 0])
    tally.drop(sites.UNDER_NO_IMAGERY, np.sum(~clear))
    table = points.origins.assign(x=points.x, y=points.y, value=points.values)[inside]
    table = table.assign(pixel_row=pixels[:, 0], pixel_column=pixels[:, 1])[clear]
    means = table.groupby(["pixel_row", "pixel_column"], as_index=False)["value"].mean()
    site.label[means["pixel_row"], means["pixel_column"]] = means["value"]
    refuse_unlabelled(site, scene, len(pixels))
    return Ground([site], bands, points.target, compositing, uses + points.uses, tally, table)


def pair(imagery: Imagery, labels: Labels, reading: Reading) -> Ground:
    chosen = finding.find(labels.labels)
    ground = (_from_rasters if chosen.are_rasters else _from_points)(
        imagery, chosen, labels, reading
    )
    ground.files.extend(f"  {entry.shown}: skipped: not labels" for entry in chosen.skipped)
    return ground
