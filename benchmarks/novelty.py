"""Measures how much strange ground a biomass model flags, on Sentinel-2 test sites.

    python -m benchmarks.novelty --model_dir=RUN --data_dir=DATA

It pastes simulated cloud and foreign covers into the middle of each site's optical bands, and
also scores the open water that is really there.
"""

import dataclasses
import functools

import numpy as np

from baselines import cli
from baselines.ground.blocks import PARTS
from baselines.ground.sites import Site
from baselines.rasters.grid import cut
from biomass.core import experiment
from biomass.core.options import BiomassOptions
from biomass.inventory.exported import BiomassExport, Draw

_BANDS = ("B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B11", "B12")
# Invented spectra of the usual shape, as reflectance x 10,000.
_COVERS = {
    "thick cloud": (6500, 6400, 6500, 6700, 6800, 6900, 7000, 7000, 5000, 3800),
    "desert sand": (1800, 2700, 3900, 4300, 4400, 4600, 4600, 4700, 6000, 5500),
    "snow": (8500, 8500, 8400, 8300, 8100, 7800, 7600, 7300, 800, 700),
    "burnt ground": (450, 520, 650, 720, 780, 850, 900, 950, 1900, 2100),
    "muddy water": (900, 1300, 1500, 1400, 800, 800, 700, 550, 120, 90),
}
_SIDE = 32
_WATER_NEAR_INFRARED = 500


@dataclasses.dataclass(frozen=True)
class NoveltyOptions(cli.Options):
    model_dir: str = cli.option("", "A biomass run.", required=True, path=True)
    data_dir: str = cli.option("", "Its data.", required=True, path=True)
    part: str = cli.option("testing", "The sites to use.", choices=PARTS)


def main(options: NoveltyOptions) -> None:
    model = BiomassExport.open(options.model_dir)
    sites = getattr(experiment.load_data(BiomassOptions(data_dir=options.data_dir)), options.part)
    optical = [[band.name for band in model.bands].index(name) for name in _BANDS]

    def draw(site: Site, image: np.ndarray, count: int) -> Draw:
        return model.draw(functools.partial(cut, image), site.whole, count)

    flags, lake = [], []
    for site in sites:
        result = draw(site, site.image, 100)
        flags.append(result.novelty.ravel() > 1)
        water = (site.image[..., optical[6]] < _WATER_NEAR_INFRARED) & (site.label == 0)
        lake.append(np.stack([result.novelty > 1, result.mean < 20])[:, water])
    print("| Pixels | Share |\n|---|---|")
    print(f"| Flagged, as the sites are | {np.concatenate(flags).mean():.1%} |")
    if (found := np.concatenate(lake, axis=1)).size:
        for what, share in zip(("Flagged", "Under 20 t/ha"), found.mean(axis=1), strict=True):
            print(f"| {what}, of {found.shape[1]:,} on open water | {share:.1%} |")
    rng = np.random.default_rng(0)
    for name, spectrum in _COVERS.items():
        shares = []
        for site in sites:
            image, (top, left) = np.array(site.image), (np.array(site.label.shape) - _SIDE) // 2
            patch = np.s_[top : top + _SIDE, left : left + _SIDE]
            image[*patch, optical] = rng.normal(1, 0.05, (_SIDE, _SIDE, 1)) * spectrum
            shares.append(np.mean(draw(site, image, 1).novelty[patch] > 1))
        print(f"| Flagged, of pasted {name} | {np.mean(shares):.1%} |")


if __name__ == "__main__":
    cli.run(__doc__, NoveltyOptions(), main)
