"""Simulated landscapes whose true distribution of biomass, given the imagery, is known."""

import dataclasses
from pathlib import Path

import numpy as np
import scipy.ndimage
import scipy.special
from affine import Affine
from rasterio.crs import CRS

from baselines.rasters import writing
from baselines.rasters.grid import Grid

SOURCES = {"optical": ("B02", "B03", "B04", "B08"), "radar": ("VH",)}
PIXEL_METRES = 30
# The hidden error's variance: between pixels, between stands, and between whole landscapes.
_HIDDEN_SHARES = (0.6, 0.32, 0.08)


def _smooth(rng: np.random.Generator, size: int, scale: float) -> np.ndarray:
    """A Gaussian field whose true variance is 1."""
    field = scipy.ndimage.gaussian_filter(rng.normal(size=(size, size)), scale, mode="wrap")
    return np.asarray(field * 2 * scale * np.sqrt(np.pi))


@dataclasses.dataclass(frozen=True)
class Landscape:
    """`biomass` is `max(0, centre + spread * z)`, where z is standard normal and hidden."""

    image: np.ndarray
    biomass: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    grid: Grid

    def quantile(self, level: float) -> np.ndarray:
        return np.asarray(np.maximum(0, self.centre + self.spread * scipy.special.ndtri(level)))

    def write(self, folder: Path, name: str) -> None:
        """Writes `<source>/<name>.tif` and `lidar/<name>.tif` in `folder`."""
        first = 0
        for source, bands in SOURCES.items():
            image = self.image[..., first : first + len(bands)]
            writing.write_array(folder / source / f"{name}.tif", image, self.grid, bands)
            first += len(bands)
        label = self.biomass[..., None]
        writing.write_array(folder / "lidar" / f"{name}.tif", label, self.grid, ["biomass"], "t/ha")


def landscape(seed: int, size: int = 96) -> Landscape:
    rng = np.random.default_rng([seed, size])
    cover = scipy.special.expit(1.4 * _smooth(rng, size, 5) + 0.5 * _smooth(rng, size, 1.5) + 0.3)
    wetness = np.tanh(_smooth(rng, size, 8))
    bands = [
        700 - 450 * cover - 40 * wetness,
        1000 - 500 * cover + 50 * wetness,
        1300 - 1000 * cover,
        2200 + 900 * cover + 300 * wetness,
        -21 + 7 * cover + 0.6 * rng.normal(size=cover.shape),
    ]
    centre, spread = 380 * cover**1.5 - 25 + 20 * wetness * cover, 12 + 55 * cover
    fields = rng.normal(size=cover.shape), _smooth(rng, size, 4), rng.normal()
    hidden = sum(
        np.sqrt(share) * field for share, field in zip(_HIDDEN_SHARES, fields, strict=True)
    )
    corner = Affine(
        PIXEL_METRES, 0, 500_000, 0, -PIXEL_METRES, 5_600_000 - seed * size * PIXEL_METRES
    )
    return Landscape(
        np.stack(bands, axis=-1).astype(np.float32),
        np.maximum(0, centre + spread * hidden).astype(np.float32),
        centre,
        spread,
        Grid(CRS.from_epsg(32633), corner, size, size),
    )


def write_dataset(root: Path, counts: tuple[int, int, int] = (8, 4, 4), size: int = 96) -> None:
    """Independent landscapes for training, validation and testing, with seeds from 0."""
    parts = np.repeat(["training", "validation", "testing"], counts)
    for seed, part in enumerate(parts):
        landscape(seed, size).write(root / part, f"simulated_{seed}")
