"""Puts a user's imagery and labels of classes on one grid, as sites."""

import collections
import dataclasses

import numpy as np
from rasterio.windows import Window

from baselines import scratch
from baselines.errors import UserError
from baselines.ground import pairing, sites
from baselines.ground.pairing import Ground, Reading
from baselines.ground.sites import Site
from baselines.labels import class_rasters, finding, legend
from baselines.labels.finding import LabelFiles
from baselines.labels.settings import ClassLabels
from baselines.labels.tally import Tally
from baselines.labels.targets import Target
from baselines.rasters.grid import clipped, grown, tiles
from baselines.rasters.inputs.survey import Imagery

CONTEXT = 32  # Pixels of imagery kept around labels. A class depends on that much of it.
TARGET = Target("class", "")
_TILE = 1024


def count_pixels(own: list[Site]) -> collections.Counter[int]:
    """The labelled pixels of each class, by its code."""
    counts = np.zeros(legend.CODES.stop, int)
    for site in own:
        for window in tiles(site.label.shape, _TILE):
            codes = site.label[window.toslices()]
            counts += np.bincount(codes[np.isfinite(codes)].astype(int), minlength=len(counts))
    return +collections.Counter(dict(enumerate(counts.tolist())))


def _from_rasters(
    imagery: Imagery, chosen: LabelFiles, labels: ClassLabels, reading: Reading
) -> Ground:
    opened, classes = class_rasters.open_all(chosen.entries, labels)
    ground = pairing.under_rasters(imagery, opened, TARGET, reading)
    ground.files.extend(f"  {raster.layer.entry.shown}: labels" for raster in opened)
    return dataclasses.replace(ground, legend=classes)


def _from_shapes(
    imagery: Imagery, chosen: LabelFiles, labels: ClassLabels, reading: Reading
) -> Ground:
    import shapely

    from baselines.labels import class_shapes  # GeoPandas is slow to load.

    names, tally = legend.parse_names(labels.class_names), Tally("rows")
    bands, compositing, scene, uses = pairing.whole_scene(imagery, chosen, reading)
    rows, label_uses = class_shapes.read(chosen.entries, labels, scene.grid, tally)
    classes, codes = legend.build(rows["label"], names)
    shapes = rows.geometry.map(class_shapes.with_a_pixel).to_numpy()
    stencil = class_shapes.Stencil(shapes, rows["label"].map(codes).to_numpy(), scene.grid)
    left, top, right, bottom = np.floor(shapely.total_bounds(shapes)).astype(int).tolist()
    window = Window(left, top, right + 1 - left, bottom + 1 - top)
    grid = scene.grid.crop(clipped(grown(window, reading.context), scene.grid.shape))
    site = sites.read_site(chosen.entries[0].path.stem, scene.on(grid), stencil, Tally("pixels"))

    are_polygons = shapely.area(shapes) > 0
    polygons = scratch.array(grid.shape) if are_polygons.any() else None
    used = np.zeros(len(shapes), bool)
    for tile in tiles(grid.shape, _TILE):
        owners, _ = stencil.owners(grid.crop(tile))
        kept = np.isfinite(site.label[tile.toslices()])
        used[owners[kept]] = True
        if polygons is not None:
            polygons[tile.toslices()] = np.where(kept & are_polygons[owners], owners, np.nan)
    inside = shapely.get_coordinates(shapely.point_on_surface(shapes))[:, ::-1].astype(int)
    inside = (inside - np.array(grid.offset_in(scene.grid))).clip(0, np.array(grid.shape) - 1)
    clear = np.isfinite(site.image[*inside.T, 0])
    tally.drop(sites.UNDER_NO_IMAGERY, np.sum(~used & ~clear))
    tally.drop("other rows label the same pixels", np.sum(~used & clear))
    pairing.refuse_unlabelled(site, scene.on(grid), len(rows))
    table = rows.drop(columns="geometry").assign(value=stencil.codes, is_polygon=are_polygons)
    site = dataclasses.replace(site, polygons=polygons)
    return Ground(
        [site], bands, TARGET, compositing, [*uses, *label_uses], tally, table[used], classes
    )


def pair(imagery: Imagery, labels: ClassLabels, reading: Reading) -> Ground:
    """The legend keeps a class whose labels were all lost, so that this can be told."""
    chosen = finding.find(labels.labels)
    if chosen.are_rasters and (labels.label_crs or labels.layer):
        raise UserError("--label_crs and --layer have no effect on a raster. Drop them.")
    read = _from_rasters if chosen.are_rasters else _from_shapes
    ground = read(imagery, chosen, labels, dataclasses.replace(reading, of_classes=True))
    ground.files.extend(f"  {entry.shown}: skipped: not labels" for entry in chosen.skipped)
    return ground
