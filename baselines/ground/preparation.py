"""Splits labelled ground, and writes it as a prepared folder."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from baselines import listing, outputs, provenance
from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.exports import formats
from baselines.ground import blocks, pairing, regions, scattered, sites
from baselines.ground.blocks import FEWEST_LABELS, PARTS, Block
from baselines.ground.folder import POLYGONS
from baselines.ground.pairing import CONTEXT, Ground, Reading
from baselines.ground.sites import Site
from baselines.labels import class_rasters
from baselines.labels.settings import Labels
from baselines.rasters import writing
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.compositing import Compositing, choose
from baselines.rasters.grid import clipped, grown, moved, relative, tiles
from baselines.rasters.inputs.survey import LABEL_FOLDERS, Imagery
from baselines.rasters.writing import Layout

OVERVIEW = "overview.png"
_FEWEST_SITES_TO_SPLIT_BY = 3
_MOST_PLACES = 1_000_000
_TILE = 1024


@dataclasses.dataclass(frozen=True)
class Preparing(Options):
    resolution: float | None = option(
        None,
        "Pixel size in metres. Default: the finest band's, or the labels' if coarser.",
        low=0.01,
    )
    buffer: int = option(5, "Pixels left unlabelled between the parts of a split site.", low=0)
    seed: int = option(0, "Seeds the choice among many sites.", low=0)
    percentile: float | None = option(
        None, "The percentile that combines several dates. Default: 25.", low=0, high=100
    )
    months: tuple[str, ...] = option(
        (), "Among a pixel's clear dates, prefer these months. Default: the latitude's summer."
    )
    max_cloud_percent: float | None = option(
        None, "Among a pixel's clear dates, prefer scenes with less cloud. Default: 5.", low=0
    )

    def check(self) -> None:
        super().check()
        if not all(month.isdigit() and 1 <= int(month) <= 12 for month in self.months):
            raise UserError("--months takes numbers from 1 to 12, with commas.")

    def compositing(self, acquisitions: Sequence[Acquisition]) -> Compositing:
        months = tuple(map(int, self.months))
        return choose(acquisitions, self.percentile, months, self.max_cloud_percent)


@dataclasses.dataclass(frozen=True)
class Preparation:
    """The ground, and the blocks that each of its sites is written as."""

    ground: Ground
    blocks: dict[Site, list[Block]]

    def labels_in(self, part: str) -> int:
        pairs = ((site, block) for site, own in self.blocks.items() for block in own)
        return sum(sites.count_labels(site, b.window) for site, b in pairs if b.part == part)

    def summary(self) -> list[str]:
        from baselines.ground import overview  # Matplotlib is slow to load.

        sizes = ", ".join(f"{self.labels_in(part):,} {part}" for part in PARTS) + " labels"
        if not (self.labels_in("testing") or self.labels_in("validation")):
            sizes = (
                f"none. Cross-validation lets all {self.labels_in('training'):,} teach and check"
            )
        return [*overview.describe(self.ground), f"Split: {sizes}"]


def _are_few(ground: Ground) -> bool:
    """Whether the labels are to be cross-validated, since none can be spared for a test."""
    if sum(map(sites.count_labels, ground.sites)) > scattered.MOST_LABELS:
        return False
    return ground.points is not None or scattered.are_scattered(regions.whole(ground.sites))


def unsplit(ground: Ground) -> Preparation:
    done = Preparation(ground, {site: [Block(site.whole, "training")] for site in ground.sites})
    if (count := done.labels_in("training")) < FEWEST_LABELS["training"]:
        lost = f" Dropped: {ground.tally.reasons}." if ground.tally.dropped else ""
        raise UserError(
            f"There are {count} labelled pixels, and training needs {FEWEST_LABELS['training']}."
            f"{lost} Add labels."
        )
    return done


def split(
    ground: Ground,
    buffer: int,
    seed: int,
    adjust: Callable[[dict[Site, list[Block]]], None] = lambda _: None,
) -> Preparation:
    """Shares out many sites whole. Few are cut into blocks, and lose their labels in buffers.

    `adjust` may give blocks to other parts, before the buffers are made.
    """
    if len(ground.sites) >= _FEWEST_SITES_TO_SPLIT_BY:
        pairs = zip(ground.sites, blocks.split_sites(len(ground.sites), seed), strict=True)
        adjust(cuts := {site: [Block(site.whole, part)] for site, part in pairs})
        return Preparation(ground, cuts)
    before, cuts = ground.count(), {}
    for site in ground.sites:
        places = sites.labelled_places(site, site.whole, _MOST_PLACES)
        cuts[site] = blocks.split_site(places, site.label.shape)
    adjust(cuts)
    for site, cut in cuts.items():
        blocks.blank_buffers(site.label, cut, buffer)
        cuts[site] = [block for block in cut if sites.count_labels(site, block.window)]
    ground.tally.drop("in a buffer between the parts of the split", before - ground.count())
    done = Preparation(ground, cuts)
    for part, fewest in FEWEST_LABELS.items():
        # Classes are cross-validated, so they can do without the other parts.
        if (count := done.labels_in(part)) < fewest and not (ground.legend and part != "training"):
            lost = f" Dropped: {ground.tally.reasons}." if ground.tally.dropped else ""
            raise UserError(
                f"The split leaves {count} labelled pixels for {part}, which needs {fewest}.{lost} "
                f"Add labels{', or lower --buffer' * (before > ground.count())}."
            )
    return done


def _folder_name(source: str) -> str:
    name = re.sub(r"[^\w-]+", "_", source).lower() or "imagery"
    return name + "_bands" * (name in LABEL_FOLDERS)


def _write_block(
    root: Path, name: str, site: Site, block: Block, ground: Ground, context: int
) -> None:
    assert site.grid is not None
    window = clipped(grown(block.window, context), site.grid.shape)
    grid = site.grid.crop(window)
    sources: dict[str, list[int]] = {}
    for index, band in enumerate(ground.bands):
        sources.setdefault(_folder_name(band.source), []).append(index)
    for folder, indices in sources.items():
        own = [ground.bands[index] for index in indices]
        layout = Layout([band.name for band in own], [band.unit for band in own])
        with writing.cog(root / folder / f"{name}.tif", grid, layout) as draft:
            for tile in tiles(grid.shape, _TILE):
                pixels = site.image[moved(tile, window).toslices()][..., indices]
                draft.write(np.moveaxis(pixels, -1, 0), tile)
    layout = Layout([ground.target.name], ground.target.unit)
    if ground.legend:
        tags = class_rasters.name_tags(ground.legend)
        layout = dataclasses.replace(layout, dtype="uint8", nodata=0, tags=tags)
    with writing.cog(root / "labels" / f"{name}.tif", grid, layout) as draft:
        for tile in tiles((block.window.height, block.window.width), _TILE):
            tile = moved(tile, block.window)
            labels = np.nan_to_num(site.label[tile.toslices()], nan=layout.nodata)
            draft.write(labels, relative(tile, window))


def write(root: Path, done: Preparation, context: int) -> None:
    """Writes the parts with `context` pixels of imagery around them, the manifest and a picture."""
    from baselines.ground import overview

    ground = done.ground
    for site, own in done.blocks.items():
        for index, block in enumerate(own):
            name = site.name if len(own) == 1 else f"{site.name}_{index}"
            _write_block(root / block.part, name, site, block, ground, context)
        if site.polygons is not None and site.grid:  # Such a site is the only one, and is whole.
            name = Path(POLYGONS).stem
            parts = (
                (w, {name: site.polygons[w.toslices()]}) for w in tiles(site.grid.shape, _TILE)
            )
            writing.write_results(root, site.grid, {name: Layout(["polygon"])}, parts)
    origin = ("source", "position", "sensor", "common_name", "date")
    manifest = {
        "target": dataclasses.asdict(ground.target),
        "compositing": dataclasses.asdict(ground.compositing),
        # How each band is recognised in the user's own files, whatever they call it.
        "origins": {
            band.name: {key: getattr(band, key) for key in origin} for band in ground.bands
        },
        "classes": ground.legend,
        "files": sorted(path.relative_to(root).as_posix() for path in root.glob("*/*/*.tif")),
    }
    formats.write_stamped(root / formats.MANIFEST, manifest)
    overview.draw(ground, done.blocks, root / OVERVIEW)


def _is_our_part(part: Path) -> bool:
    """Whether a part's folder holds nothing but what we wrote, and what viewers leave beside it."""
    if not formats.is_manifest(part.with_name(formats.MANIFEST)) or not part.is_dir():
        return False
    manifest = formats.read_stamped(part.with_name(formats.MANIFEST))
    sources = {
        "labels",
        *(_folder_name(origin["source"]) for origin in manifest["origins"].values()),
    }

    def is_ours(path: Path) -> bool:
        if "files" in manifest:
            return path.relative_to(part.parent).as_posix() in manifest["files"]
        # Format version 1 has no list, but its files are all of one make.
        in_place = path.parent.parent == part and path.parent.name in sources
        return in_place and provenance.starts_with_all("LAYOUT=IFDS_BEFORE_DATA")(path)

    return all(is_ours(p) for p in listing.files_under(part) if not p.name.endswith(".aux.xml"))


def staged(
    folder: Path, inputs: Sequence[str | Path], overwrite: bool, unwritten: Sequence[str] = ()
) -> outputs.Staging:
    """A work folder that becomes `folder`'s content, unless that would lose a file."""
    for given in inputs:
        path = Path(given).expanduser().resolve()
        if any(path.is_relative_to((folder / part).resolve()) for part in PARTS):
            raise UserError(f"{given} lies where the output would go. Choose another --output_dir.")
    results = {
        formats.MANIFEST: formats.is_manifest,
        **dict.fromkeys(PARTS, _is_our_part),
        POLYGONS: writing.is_result,
        OVERVIEW: provenance.picture(formats.MANIFEST, formats.is_manifest),
    }
    return outputs.staged(folder, results, overwrite, unwritten)


def prepare(
    imagery: Imagery, labels: Labels, settings: Preparing, folder: Path, overwrite: bool
) -> Preparation:
    with staged(folder, [*imagery.paths, *labels.labels], overwrite, [POLYGONS]) as work:
        ground = pairing.pair(imagery, labels, Reading(settings.compositing, settings.resolution))
        done = (
            unsplit(ground) if _are_few(ground) else split(ground, settings.buffer, settings.seed)
        )
        write(work, done, CONTEXT)
    return done
