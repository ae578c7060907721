"""Describes and draws prepared data, so that a mistake shows before training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import BoundaryNorm, ListedColormap
from matplotlib.patches import Patch, Rectangle

from baselines.ground import cover, sites
from baselines.ground.blocks import PARTS, Block
from baselines.ground.pairing import Ground
from baselines.ground.sites import Site
from baselines.rasters import bands as band_ranges
from baselines.rasters.pictures import as_rgb, class_colours
from baselines.report import page

_COLOURS = {"training": "#1f77b4", "validation": "#ff7f0e", "testing": "#d62728"}
_MOST_SITES_DRAWN = 4
_MOST_DOTS = 10_000


def _values(ground: Ground, labels: np.ndarray) -> list[str]:
    (counts, edges), target, shared = np.histogram(labels, 6), ground.target, 0
    if ground.points is not None:
        shared = ground.points.duplicated(["pixel_row", "pixel_column"], keep=False).sum()
    return [
        *([f"  {shared:,} share their pixel with others, and are averaged"] if shared else []),
        f"Labels: {target.name}, in {target.unit or 'unknown units (see --target_unit)'}",
        *(
            f"  {low:7.4g} to {high:<7.4g} {share:6.1%} {'#' * round(40 * share)}"
            for low, high, share in zip(edges, edges[1:], counts / counts.sum(), strict=False)
        ),
    ]


def _classes(ground: Ground) -> list[str]:
    pixels, rows = cover.count_pixels(ground.sites), ground.points
    width, lines = max(map(len, ground.legend.values())), ["Classes:"]
    for code, name in ground.legend.items():
        line = f"  {code:3} {name:{width}} {pixels[code]:10,} pixels"
        if rows is not None:
            kinds = rows["is_polygon"][rows["value"] == code].map(
                {True: "polygons", False: "points"}
            )
            line += "".join(f", {count:,} {kind}" for kind, count in kinds.value_counts().items())
        lines.append(line + ": it cannot be learnt" * (not pixels[code]))
    return lines


def describe(ground: Ground) -> list[str]:
    """Lines on the files, the bands and the labels."""
    pixels, labels = sites.sample_pixels(ground.sites)
    bands = band_ranges.with_ranges(ground.bands, pixels)
    masked = sum(np.isnan(row[:, 0]).sum() for site in ground.sites for row in site.image)
    metres = ground.sites[0].pixel_metres
    width = max(len(band.name) for band in bands)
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
        *(_classes(ground) if ground.legend else _values(ground, labels)),
    ]


@page.styled()
def draw(ground: Ground, blocks: Mapping[Site, Sequence[Block]], path: Path) -> None:
    pixels, labels = sites.sample_pixels(ground.sites)
    bands = band_ranges.with_ranges(ground.bands, pixels)
    places = ground.sites[:_MOST_SITES_DRAWN]
    figure, grid = page.panels(len(places), 3, 12, 3.8 * len(places))
    codes = list(ground.legend)
    style: dict[str, Any] = {"cmap": "Greens"}
    if codes:
        colours = ListedColormap(class_colours(list(ground.legend.values())))
        style = {"cmap": colours, "norm": BoundaryNorm(np.append(codes, 255) - 0.5, len(codes))}
    for site, (imagery, split, histogram) in zip(places, grid, strict=True):
        height, width = site.label.shape
        step, extent = max(height, width) // 800 + 1, (0, width, height, 0)
        imagery.imshow(as_rgb(site.image[::step, ::step], bands), extent=extent)
        imagery.set_title(site.name)
        if sites.count_labels(site) > _MOST_DOTS:
            drawn = split.imshow(
                site.label[::step, ::step], extent=extent, interpolation="nearest", **style
            )
        else:  # Lone pixels would vanish in an image.
            shown = sites.labelled_places(site, site.whole, _MOST_DOTS)
            drawn = split.scatter(
                *shown.T[::-1], 6, site.label[*shown.T], linewidths=0, **(style if codes else {})
            )
        if not codes:
            figure.colorbar(drawn, ax=split, shrink=0.8)
        for block in sorted(blocks[site], key=lambda block: PARTS.index(block.part)):
            left, top, *size = block.window.flatten()
            outline = Rectangle((left, top), *size, fill=False, linewidth=2, clip_on=False)
            split.add_patch(outline).set_edgecolor(_COLOURS[block.part])
        split.set(xlim=extent[:2], ylim=extent[2:], aspect="equal", title="Labels and split")
        histogram.set_visible(site is places[0])
    if codes:
        counts, names = cover.count_pixels(ground.sites), list(ground.legend.values())
        grid[0, 2].barh(names, [counts[code] for code in codes], color=colours.colors)
        grid[0, 2].set(xlabel="Pixels", ylim=(len(codes) - 0.5, -0.5))
    else:
        grid[0, 2].hist(labels, 40, color="#3a7d5c")
        grid[0, 2].set(xlabel=f"{ground.target.name} {ground.target.unit}", ylabel="Pixels")
    used = {block.part for own in blocks.values() for block in own}
    patches = [Patch(color=colour, label=part) for part, colour in _COLOURS.items() if part in used]
    figure.legend(handles=patches, loc="outside lower center", ncols=3)
    page.save(figure, path)
