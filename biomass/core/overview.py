"""Prints and draws prepared data, so that a mistake shows before training."""

from pathlib import Path

import numpy as np
from matplotlib.patches import Patch, Rectangle

from baselines import report
from baselines.rasters import bands as band_ranges
from baselines.rasters.pictures import as_rgb
from biomass.core import data, preparation
from biomass.core.preparation import Preparation

_COLOURS = {"training": "#1f77b4", "validation": "#ff7f0e", "testing": "#d62728"}
_MOST_SITES_DRAWN = 4
_MOST_DOTS = 10_000


def summarise(done: Preparation, picture: Path) -> list[str]:
    """Draws `picture`, and returns the lines to print."""
    sites = [place.site for place in done.places]
    pixels, labels = data.sample_pixels(sites)
    bands = band_ranges.with_ranges(done.bands, pixels)
    _draw(done, bands, labels, picture)
    masked = sum(np.isnan(row[:, 0]).sum() for site in sites for row in site.image)
    metres = sites[0].pixel_metres
    width = max(len(band.name) for band in bands)
    counts, edges = np.histogram(labels, 6)
    return [
        *done.notes,
        f"{len(bands)} bands"
        + (f" at {metres:.3g} m" if metres else "")
        + ", from the 1st to the 99th percentile:",
        *(
            f"  {band.name:{width}}  {band.low:.4g} to {band.high:.4g} {band.unit}"
            for band in bands
        ),
        f"Masked imagery: {masked / sum(site.label.size for site in sites):.1%}",
        f"Labels: {done.target.name}, in {done.target.unit or 'unknown units (see --target_unit)'}",
        *(
            f"  {low:7.4g} to {high:<7.4g} {share:6.1%} {'#' * round(40 * share)}"
            for low, high, share in zip(edges, edges[1:], counts / counts.sum(), strict=False)
        ),
        "Split: "
        + ", ".join(f"{preparation.labels_in(done.places, p):,} {p}" for p in data.PARTS)
        + " labels",
    ]


def _draw(done: Preparation, bands: list[band_ranges.Band], labels: np.ndarray, path: Path) -> None:
    places = done.places[:_MOST_SITES_DRAWN]
    figure, grid = report.panels(len(places), 3, 12, 3.8 * len(places))
    for place, (imagery, split, histogram) in zip(places, grid, strict=True):
        site, (height, width) = place.site, place.grid.shape
        step, extent = max(height, width) // 800 + 1, (0, width, height, 0)
        imagery.imshow(as_rgb(site.image[::step, ::step], bands), extent=extent)
        imagery.set_title(site.name)
        if data.count_labels(site) > _MOST_DOTS:
            drawn = split.imshow(site.label[::step, ::step], "Greens", extent=extent)
        else:  # Lone pixels would vanish in an image.
            shown = data.labelled_places(site, site.whole, _MOST_DOTS)
            drawn = split.scatter(*shown.T[::-1], 6, site.label[*shown.T], linewidths=0)
        figure.colorbar(drawn, ax=split, shrink=0.8)
        for block in sorted(place.blocks, key=lambda block: data.PARTS.index(block.part)):
            left, top, *size = block.window.flatten()
            outline = Rectangle((left, top), *size, fill=False, linewidth=2, clip_on=False)
            split.add_patch(outline).set_edgecolor(_COLOURS[block.part])
        split.set(xlim=extent[:2], ylim=extent[2:], aspect="equal", title="Labels and split")
        histogram.set_visible(place is places[0])
    grid[0, 2].hist(labels, 40, color="#3a7d5c")
    grid[0, 2].set(xlabel=f"{done.target.name} {done.target.unit}", ylabel="Pixels")
    patches = [Patch(color=colour, label=part) for part, colour in _COLOURS.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=3)
    figure.savefig(path)
