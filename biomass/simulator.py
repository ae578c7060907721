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
_COVER_STEPS = 201


def _smooth(rng: np.random.Generator, size: int, scale: float) -> np.ndarray:
    """A Gaussian field whose true variance is 1."""
    field = scipy.ndimage.gaussian_filter(rng.normal(size=(size, size)), scale, mode="wrap")
    return np.asarray(field * 2 * scale * np.sqrt(np.pi))


@dataclasses.dataclass(frozen=True)
class Landscape:
    """`biomass` is `max(0, centre + spread * z)`, where z is standard normal and unseen.

    `hidden` is the local part of z.
    """

    image: np.ndarray
    biomass: np.ndarray
    centre: np.ndarray
    spread: np.ndarray
    grid: Grid
    wetness: np.ndarray
    hidden: np.ndarray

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


def _hidden(rng: np.random.Generator, size: int) -> tuple[np.ndarray, float]:
    """The local part of the hidden error, and the part that the whole landscape shares."""
    pixels, stands, whole = np.sqrt(_HIDDEN_SHARES)
    local = pixels * rng.normal(size=(size, size)) + stands * _smooth(rng, size, 4)
    return local, whole * rng.normal()


def _image(rng: np.random.Generator, cover: np.ndarray, wetness: np.ndarray) -> np.ndarray:
    bands = [
        700 - 450 * cover - 40 * wetness,
        1000 - 500 * cover + 50 * wetness,
        1300 - 1000 * cover,
        2200 + 900 * cover + 300 * wetness,
        -21 + 7 * cover + 0.6 * rng.normal(size=cover.shape),
    ]
    return np.stack(bands, axis=-1).astype(np.float32)


def _centre(cover: np.ndarray, wetness: np.ndarray) -> np.ndarray:
    return np.asarray(380 * cover**1.5 - 25 + 20 * wetness * cover)


def _spread(cover: np.ndarray) -> np.ndarray:
    return 12 + 55 * cover


def landscape(seed: int, size: int = 96) -> Landscape:
    rng = np.random.default_rng([seed, size])
    cover = scipy.special.expit(1.4 * _smooth(rng, size, 5) + 0.5 * _smooth(rng, size, 1.5) + 0.3)
    wetness = np.tanh(_smooth(rng, size, 8))
    image, (local, whole) = _image(rng, cover, wetness), _hidden(rng, size)
    centre, spread = _centre(cover, wetness), _spread(cover)
    corner = Affine(
        PIXEL_METRES, 0, 500_000, 0, -PIXEL_METRES, 5_600_000 - seed * size * PIXEL_METRES
    )
    biomass = np.maximum(0, centre + spread * (local + whole)).astype(np.float32)
    grid = Grid(CRS.from_epsg(32633), corner, size, size)
    return Landscape(image, biomass, centre, spread, grid, wetness, local)


def later(
    land: Landscape, felled: np.ndarray, lasting: float = 0.8, growth: float = 10, seed: int = 0
) -> Landscape:
    """`land` some years on, with the ground in the mask `felled` cleared.

    Args:
        land: The first date.
        felled: `[H, W]`.
        lasting: The correlation between the two dates' local errors on standing forest.
        growth: What standing forest gains, in t/ha. The imagery shows none of it.
        seed: For the new part of the error.
    """
    rng, size = np.random.default_rng([seed, 1]), len(felled)
    local = lasting * land.hidden + np.sqrt(1 - lasting**2) * _hidden(rng, size)[0]
    # The forest stays as it was, so a new error means that it looks different.
    looks = np.where(felled, 0, land.centre + land.spread * (land.hidden - local))
    covers = np.linspace(0, 1, _COVER_STEPS)
    cover = covers[np.abs(_centre(covers, land.wetness[..., None]) - looks[..., None]).argmin(-1)]
    biomass = np.where(felled, 0, land.biomass + growth * (land.biomass > 0)).astype(np.float32)
    return dataclasses.replace(
        land,
        image=_image(rng, cover, land.wetness),
        biomass=biomass,
        centre=_centre(cover, land.wetness),
        spread=_spread(cover),
        hidden=local,
    )


def write_dataset(root: Path, counts: tuple[int, int, int] = (8, 4, 4), size: int = 96) -> None:
    """Independent landscapes for training, validation and testing, with seeds from 0."""
    parts = np.repeat(["training", "validation", "testing"], counts)
    for seed, part in enumerate(parts):
        landscape(seed, size).write(root / part, f"simulated_{seed}")
