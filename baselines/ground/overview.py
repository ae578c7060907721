"""Describes and draws prepared data, so that a mistake shows before training."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.patches import Patch, Rectangle

from baselines.ground import sites
from baselines.ground.blocks import PARTS, Block
from baselines.ground.pairing import Ground
from baselines.ground.sites import Site
from baselines.rasters import bands as band_ranges
from baselines.rasters.pictures import as_rgb
from baselines.report import page

_COLOURS = {"training": "#1f77b4", "validation": "#ff7f0e", "testing": "#d62728"}
_MOST_SITES_DRAWN = 4
_MOST_DOTS = 10_000


def describe(ground: Ground) -> list[str]:
    """Lines on the files, the bands and the labels."""
    pixels, labels = sites.sample_pixels(ground.sites)
    bands, target = band_ranges.with_ranges(ground.bands, pixels), ground.target
    masked = sum(np.isnan(row[:, 0]).sum() for site in ground.sites for row in site.image)
    metres = ground.sites[0].pixel_metres
    width = max(len(band.name) for band in bands)
    counts, edges = np.histogram(labels, 6)
    shared = 0
    if ground.points is not None:
        shared = ground.points.duplicated(["pixel_row", "pixel_column"], keep=False).sum()
    return [
        *ground.files,
        f"{len(bands)} bands"
        + (f" at {metres:.3g} m" if metres else "")
        + ", from the 1st to the 99th percentile:",
        *(
            f"  {band.name:{width}}  {band.low:.4g} to {band.high:.4g} {band.unit}"
            for band in bands
        ),
        f"Masked imagery: {masked / sum(site.label.size for site in ground.sites):.1%}",
        *ground.tally.lines(),
        *([f"  {shared:,} share their pixel with others, and are averaged"] if shared else []),
        f"Labels: {target.name}, in {target.unit or 'unknown units (see --target_unit)'}",
        *(
            f"  {low:7.4g} to {high:<7.4g} {share:6.1%} {'#' * round(40 * share)}"
            for low, high, share in zip(edges, edges[1:], counts / counts.sum(), strict=False)
        ),
    ]


@page.styled()
def draw(ground: Ground, blocks: Mapping[Site, Sequence[Block]], path: Path) -> None:
    pixels, labels = sites.sample_pixels(ground.sites)
    bands = band_ranges.with_ranges(ground.bands, pixels)
    places = ground.sites[:_MOST_SITES_DRAWN]
    figure, grid = page.panels(len(places), 3, 12, 3.8 * len(places))
    for site, (imagery, split, histogram) in zip(places, grid, strict=True):
        height, width = site.label.shape
        step, extent = max(height, width) // 800 + 1, (0, width, height, 0)
        imagery.imshow(as_rgb(site.image[::step, ::step], bands), extent=extent)
        imagery.set_title(site.name)
        if sites.count_labels(site) > _MOST_DOTS:
            drawn = split.imshow(site.label[::step, ::step], "Greens", extent=extent)
        else:  # Lone pixels would vanish in an image.
            shown = sites.labelled_places(site, site.whole, _MOST_DOTS)
            drawn = split.scatter(*shown.T[::-1], 6, site.label[*shown.T], linewidths=0)
        figure.colorbar(drawn, ax=split, shrink=0.8)
        for block in sorted(blocks[site], key=lambda block: PARTS.index(block.part)):
            left, top, *size = block.window.flatten()
            outline = Rectangle((left, top), *size, fill=False, linewidth=2, clip_on=False)
            split.add_patch(outline).set_edgecolor(_COLOURS[block.part])
        split.set(xlim=extent[:2], ylim=extent[2:], aspect="equal", title="Labels and split")
        histogram.set_visible(site is places[0])
    grid[0, 2].hist(labels, 40, color="#3a7d5c")
    grid[0, 2].set(xlabel=f"{ground.target.name} {ground.target.unit}", ylabel="Pixels")
    used = {block.part for own in blocks.values() for block in own}
    patches = [Patch(color=colour, label=part) for part, colour in _COLOURS.items() if part in used]
    figure.legend(handles=patches, loc="outside lower center", ncols=3)
    page.save(figure, path)
