"""Splits ground that is labelled with classes, and writes it as a prepared folder."""

import collections
import dataclasses
from pathlib import Path

import numpy as np

from baselines.cli import option
from baselines.errors import UserError
from baselines.ground import cover, preparation, sites
from baselines.ground.blocks import Block
from baselines.ground.pairing import Ground, Reading
from baselines.ground.preparation import Preparation, Preparing
from baselines.ground.sites import Site
from baselines.labels.settings import ClassLabels
from baselines.rasters.inputs.survey import Imagery

# A raster is split if it is a map of some size. Patches and points are cross-validated.
_FEWEST_PIXELS_TO_SPLIT = 4000
_LEAST_SHARE_LABELLED = 0.2


@dataclasses.dataclass(frozen=True)
class PreparingCover(Preparing):
    resolution: float | None = option(
        None, "Pixel size in metres. Default: the finest band's.", low=0.01
    )
    separate_dates: bool = option(False, "Keep each date's bands, instead of combining the dates.")

    def check(self) -> None:
        super().check()
        combining = self.percentile is not None or self.max_cloud_percent is not None
        if self.separate_dates and (combining or self.months):
            raise UserError(
                "--separate_dates combines no dates. Drop it, or drop --percentile, --months and "
                "--max_cloud_percent."
            )


def _is_a_map(ground: Ground) -> bool:
    if ground.points is not None:
        return False
    count = sum(map(sites.count_labels, ground.sites))
    clear = sum(np.isfinite(row[:, 0]).sum() for site in ground.sites for row in site.image)
    return bool(count >= max(_FEWEST_PIXELS_TO_SPLIT, _LEAST_SHARE_LABELLED * clear))


def _teach_every_class(blocks: dict[Site, list[Block]]) -> None:
    """Gives training the block that is richest in each class that it lacks."""
    counts: dict[tuple[Site, int], collections.Counter[int]] = {}
    for site, own in blocks.items():
        for index, block in enumerate(own):
            part = dataclasses.replace(site, label=site.label[block.window.toslices()])
            counts[site, index] = cover.count_pixels([part])
    for code in sorted(set().union(*counts.values())):
        holders = [place for place, own in counts.items() if own[code]]
        if all(blocks[site][index].part != "training" for site, index in holders):
            site, index = max(holders, key=lambda place: counts[place][code])
            blocks[site][index] = Block(blocks[site][index].window, "training")


def prepare(
    imagery: Imagery, labels: ClassLabels, settings: PreparingCover, folder: Path, overwrite: bool
) -> Preparation:
    reading = Reading(
        settings.compositing,
        settings.resolution,
        context=cover.CONTEXT,
        separate_dates=settings.separate_dates,
    )
    with preparation.staged(folder, [*imagery.paths, *labels.labels], overwrite) as work:
        ground = cover.pair(imagery, labels, reading)
        if len(found := cover.count_pixels(ground.sites)) < 2:
            raise UserError(
                f"All labels under clear imagery are {ground.legend[next(iter(found))]}. Label "
                "another class too, or check --label_column."
            )
        if _is_a_map(ground):
            done = preparation.split(ground, settings.buffer, settings.seed, _teach_every_class)
        else:
            done = preparation.unsplit(ground)
        preparation.write(work, done, cover.CONTEXT)
    return done
