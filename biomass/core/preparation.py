"""Puts imagery and labels on one grid, splits them, and writes `DATA`."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import formats
from baselines.cli import option
from baselines.errors import UserError
from baselines.rasters import files, naming, writing
from baselines.rasters.bands import Band
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid, clipped, grown, moved, relative, tiles
from baselines.rasters.scene import Compositing, ImageryOptions, Scene
from baselines.rasters.sensors import canonical
from biomass.core import blocks, data, labels
from biomass.core.blocks import Block
from biomass.core.data import Site
from biomass.core.labels import LABEL_NODATA_HELP, LabelRaster, Target

_CONTEXT = 16  # Pixels of imagery kept around labels.


@dataclasses.dataclass(frozen=True)
class PrepareOptions(ImageryOptions):
    labels: tuple[str, ...] = option(
        (),
        "A raster, or points as CSV or a vector file. For many sites: rasters, or their folder.",
        required=True,
    )
    output_dir: str = option("", "The folder for the prepared data.", required=True, path=True)
    label_nodata: tuple[str, ...] = option((), LABEL_NODATA_HELP)
    label_column: str = option(
        "", "The points' column of labels. Default: the target's name, agbd or agb."
    )
    label_crs: str = option("", "The points' CRS, if their file does not tell it.")
    layer: str = option("", "The points' layer, if their file has several.")
    min_sensitivity: float = option(0.95, "Drop GEDI shots of lower sensitivity.", low=0, high=1)
    target_name: str = option("", "What the labels measure. Default: biomass if the unit fits.")
    target_unit: str = option("", "The labels' unit. Carbon totals need t/ha, Mg/ha or kg/m2.")
    resolution: float | None = option(
        None,
        "Pixel size in metres. Default: the finest band's, or the labels' if coarser.",
        low=0.01,
    )
    buffer: int = option(5, "Pixels left unlabelled between the parts of a split site.", low=0)
    seed: int = option(0, "Seeds the choice among many sites.", low=0)
    percentile: float = option(25.0, "The percentile that combines several dates.", low=0, high=100)
    months: tuple[str, ...] = option(tuple("3456789"), "Among several dates, keep these months.")
    max_cloud_percent: float = option(
        5.0, "Among several dates, keep those with less cloud.", low=0
    )

    def check(self) -> None:
        if not all(month.isdigit() and 1 <= int(month) <= 12 for month in self.months):
            raise UserError("--months takes numbers from 1 to 12, with commas.")

    @property
    def compositing(self) -> Compositing:
        return Compositing(self.percentile, tuple(map(int, self.months)), self.max_cloud_percent)


@dataclasses.dataclass(frozen=True)
class Prepared:
    """One place on its final grid, and the blocks that it is written as."""

    site: Site
    grid: Grid
    blocks: list[Block]


@dataclasses.dataclass(frozen=True)
class Preparation:
    places: list[Prepared]
    bands: list[Band]
    target: Target
    notes: list[str]


def _label_files(entries: Sequence[str]) -> list[Path]:
    paths = []
    for path in (Path(entry).expanduser().absolute() for entry in entries):
        paths += files.rasters_in(path) if path.is_dir() else [path]
        if not path.exists() or not paths:
            raise UserError(f"There are no labels at {path}. Check the path.")
    if len({path.stem.lower() for path in paths}) < len(paths):
        raise UserError("Two label files share a name, which is the site's. Rename one.")
    if len(paths) > 1 and any(path.suffix.lower() not in files.RASTER_SUFFIXES for path in paths):
        raise UserError("Several label files must all be rasters. Merge points into one file.")
    return paths


def _imagery_under(label: Layer, layers: Sequence[Layer], site_names: set[str]) -> list[Layer]:
    """The layers that show a site: those named after it, and unassigned ones that overlap it."""

    def shows(layer: Layer) -> bool:
        if layer.path.stem in site_names:
            return layer.path.stem == label.path.stem
        return not (label.grid.crs and layer.grid.crs) or bool(layer.grid.footprint(label.grid))

    if found := list(filter(shows, layers)):
        return found
    raise UserError(f"No imagery overlaps {label.path}. Check that both are in the right CRS.")


def _refuse_unused(
    unused: set[Layer], bands: Sequence[Band], rasters: Sequence[LabelRaster]
) -> None:
    """A source that misses the labels must not drop out unnoticed. A spare date or site may."""
    label, names = rasters[0].layer, {canonical(band.name) for band in bands}
    for layer in unused:
        if canonical(layer.name) not in names and (layer.name or len(rasters) == 1):
            raise UserError(
                f"{layer.path} does not overlap {label.path.name}. Check its CRS, or leave it out."
            )


def _grid_for_raster(scene: Scene, label: LabelRaster, resolution: float | None) -> Grid:
    grid, own = scene.grid.north_up(), label.layer.grid
    if not (grid.crs and own.crs):
        if grid.shape != own.shape or resolution:
            raise UserError(
                f"{label.layer.path} and the imagery cannot be aligned or resampled without a CRS "
                "on both. Assign it, or put them on one grid."
            )
        return grid
    # Labels spread over finer pixels would pass for measurements that nobody made.
    coarser = (own.pixel_metres() or 0) > 1.3 * (grid.pixel_metres() or 0)
    grid = grid.at_resolution(resolution or (own.pixel_metres() if coarser else None))
    window = grid.footprint(own)
    if window is None:
        raise UserError(f"The imagery does not overlap {label.layer.path}. Check both files' CRS.")
    return grid.crop(clipped(grown(window, _CONTEXT), grid.shape))


def _from_points(path: Path, scene: Scene, options: PrepareOptions) -> tuple[Site, Grid, str]:
    from biomass.core.points import Points, PointSettings  # GeoPandas is slow to load.

    settings = PointSettings(
        options.label_column,
        options.label_crs,
        options.layer,
        options.min_sensitivity,
        options.label_nodata,
        options.target_name or "biomass",
    )
    points = Points.read(path, settings)
    grid = scene.grid.north_up().at_resolution(options.resolution)
    pixels, means = points.on(grid)
    extent = Window.from_slices(
        *np.column_stack([pixels.min(axis=0), pixels.max(axis=0) + 1]).tolist()
    )
    window = clipped(grown(extent, _CONTEXT), grid.shape)
    grid, pixels = grid.crop(window), pixels - (window.row_off, window.col_off)
    site = data.load_site(path.stem, scene.on(grid), None)
    site.label[*pixels.T] = np.where(np.isfinite(site.image[*pixels.T, 0]), means, np.nan)
    return site, grid, f"{points.note} They fall in {len(means):,} pixels of the imagery."


def _target(options: PrepareOptions, own_unit: str) -> Target:
    unit = options.target_unit or own_unit or ("t/ha" if options.target_name == "biomass" else "")
    fits = Target("", unit).tonnes_per_hectare is not None
    return Target(options.target_name or ("biomass" if fits else "target"), unit)


def prepare(options: PrepareOptions) -> Preparation:
    paths = _label_files(options.labels)
    layers = naming.discover(options.input, options.bands, leaving_out=paths)
    loaded, notes, unit = [], [], ""
    if paths[0].suffix.lower() not in files.RASTER_SUFFIXES:
        bands, groups = naming.describe(layers)
        scene = Scene.of(groups, options.compositing)
        site, grid, note = _from_points(paths[0], scene, options)
        loaded, notes = [(site, grid)], [note]
    else:
        rasters = [LabelRaster.open(path, options.label_nodata) for path in paths]
        labels.check_zeros(rasters, options.label_nodata, paths[0])
        names = {path.stem for path in paths}
        under = [_imagery_under(raster.layer, layers, names) for raster in rasters]
        bands, _ = naming.describe(under[0], names)
        _refuse_unused(set(layers) - set(under[0]), bands, rasters)
        unit, resolution = rasters[0].layer.unit, options.resolution
        for raster, own_layers in zip(rasters, under, strict=True):
            groups = naming.match(own_layers, bands)
            scene = Scene.of(groups, options.compositing)
            grid = _grid_for_raster(scene, raster, resolution)
            resolution = grid.pixel_metres()
            loaded.append((data.load_site(raster.layer.path.stem, scene.on(grid), raster), grid))
            if raster.layer.fills and not options.label_nodata:
                notes.append(
                    f"{raster.layer.path.name}: {raster.layer.fills[0]:g} is read as nodata."
                )
    if (dates := max(map(len, scene.bands))) > 1:
        notes.append(f"Bands are composites of up to {dates} files.")
    for site, _ in loaded:
        if not data.count_labels(site):
            raise UserError(
                f"No label of {site.name} lies under valid imagery. Check --label_nodata, the "
                "labels' position, and whether cloud masks leave anything."
            )
    return Preparation(_split(loaded, options), bands, _target(options, unit), notes)


def _split(loaded: list[tuple[Site, Grid]], options: PrepareOptions) -> list[Prepared]:
    if len(loaded) >= 3:
        parts = blocks.split_sites(len(loaded), options.seed)
        pairs = zip(loaded, parts, strict=True)
        return [Prepared(site, grid, [Block(site.whole, part)]) for (site, grid), part in pairs]
    places = []
    for site, grid in loaded:
        cut = blocks.split_site(data.labelled_places(site, site.whole, 1_000_000), grid.shape)
        blocks.blank_buffers(site.label, cut, options.buffer)
        places.append(Prepared(site, grid, [b for b in cut if data.count_labels(site, b.window)]))
    for part, fewest in data.FEWEST_LABELS.items():
        if (count := labels_in(places, part)) < fewest:
            raise UserError(
                f"The split leaves {count} labels for {part}, which needs {fewest}. "
                "Add labels, or lower --buffer."
            )
    return places


def labels_in(places: Sequence[Prepared], part: str) -> int:
    return sum(
        data.count_labels(p.site, b.window) for p in places for b in p.blocks if b.part == part
    )


def _write_block(root: Path, name: str, place: Prepared, block: Block, done: Preparation) -> None:
    window = clipped(grown(block.window, _CONTEXT), place.grid.shape)
    grid = place.grid.crop(window)
    sources: dict[str, list[int]] = {}
    for index, band in enumerate(done.bands):
        folder = re.sub(r"[^\w-]+", "_", band.source).lower() or "imagery"
        sources.setdefault(folder + "_bands" * (folder in naming.TARGET_FOLDERS), []).append(index)
    for folder, indices in sources.items():
        names, units = zip(
            *((done.bands[i].name, done.bands[i].unit) for i in indices), strict=True
        )
        with writing.cog(root / folder / f"{name}.tif", grid, names, units) as dataset:
            for tile in tiles(grid.shape, 1024):
                pixels = place.site.image[moved(tile, window).toslices()][..., indices]
                dataset.write(np.moveaxis(pixels, -1, 0), window=tile)
    with writing.cog(
        root / "labels" / f"{name}.tif", grid, [done.target.name], done.target.unit
    ) as dataset:
        for tile in tiles((block.window.height, block.window.width), 1024):
            tile = moved(tile, block.window)
            dataset.write(place.site.label[tile.toslices()], 1, window=relative(tile, window))


def write(root: Path, done: Preparation, options: PrepareOptions) -> None:
    for place in done.places:
        for index, block in enumerate(place.blocks):
            name = place.site.name if len(place.blocks) == 1 else f"{place.site.name}_{index}"
            _write_block(root / block.part, name, place, block, done)
    manifest = {
        "target": dataclasses.asdict(done.target),
        "compositing": dataclasses.asdict(options.compositing),
        # How each band is recognised in the user's own files, if they do not name it.
        "origins": {
            band.name: {"source": band.source, "position": band.position} for band in done.bands
        },
    }
    formats.write_stamped(root / data.MANIFEST, manifest)
