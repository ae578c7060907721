"""The land-cover benchmarks' data, and the random forests that they compare with."""

import dataclasses
from pathlib import Path
from typing import Any

import geopandas
import numpy as np
import scipy.ndimage
from sklearn.ensemble import RandomForestClassifier

import eurosat
from baselines.ground.sites import Site
from baselines.labels.settings import ClassLabels
from baselines.rasters.inputs.survey import Imagery
from eurosat.cover import data, examples
from eurosat.cover.data import CoverData

_WIDTHS = (1, 3, 8)
_MOST_FOREST_PIXELS = 50_000


def load(folder: Path) -> CoverData:
    return data.load(folder, Imagery(()), ClassLabels())


@dataclasses.dataclass(frozen=True)
class Case:
    """Prepared data to learn from, and the sites on all of whose labels a model is scored."""

    folder: Path
    truth: list[Site]


@dataclasses.dataclass(frozen=True)
class Mapped:
    """A scene with a wall-to-wall map of its classes."""

    scene: Path
    site: Site

    @classmethod
    def open(cls, scene: Path, classes: Path) -> "Mapped":
        from baselines.ground import cover
        from baselines.ground.pairing import Reading
        from baselines.rasters.compositing import choose

        labels = ClassLabels((str(classes),))
        (site,) = cover.pair(Imagery([scene]), labels, Reading(choose, context=10_000)).sites
        return cls(scene, site)

    def points(self, places: np.ndarray) -> geopandas.GeoDataFrame:
        """Labels the pixels at `places` as the map does."""
        grid = self.site.grid
        assert grid
        shapes = geopandas.points_from_xy(*grid.coordinates(*(places + 0.5).T), crs=grid.crs)
        return geopandas.GeoDataFrame({"id": self.site.label[*places.T]}, geometry=shapes)

    def random_places(self, count: int, seed: int, without: int = 0) -> np.ndarray:
        label = np.asarray(self.site.label)
        places = np.argwhere(np.isfinite(label) & (label != without))
        return np.asarray(np.random.default_rng(seed).choice(places, count, replace=False))

    def case(self, labels: Any, folder: Path) -> Case:
        if not folder.exists():
            eurosat.prepare_data(self.scene, labels, folder, label_column="id")
        return Case(folder, [self.site])


def north_carolina(root: Path) -> Mapped:
    folder = root / "land_cover" / "north_carolina"
    return Mapped.open(folder / "landsat7_2000.tif", folder / "landclass96.tif")


def at_labels(sites: list[Site], planes: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([own[np.isfinite(s.label)] for s, own in zip(sites, planes, strict=True)])


def served(model: Any, sites: list[Site]) -> dict[str, np.ndarray]:
    """Our export's outputs at every label."""
    maps = [model.signature()(image=np.asarray(site.image)) for site in sites]
    return {name: at_labels(sites, [each[name] for each in maps]) for name in maps[0]}


def with_surroundings(image: np.ndarray) -> np.ndarray:
    """The bands, their Gaussian blurs, and the spread under each blur."""
    valid, filled = np.isfinite(image[..., :1]).astype(np.float32), np.nan_to_num(image)
    planes = [filled]
    for width in _WIDTHS:
        weight, first, second = (
            scipy.ndimage.gaussian_filter(each, (width, width, 0))
            for each in (valid, filled, filled**2)
        )
        mean = first / weight.clip(1e-6)
        planes += [mean, np.sqrt((second / weight.clip(1e-6) - mean**2).clip(0))]
    return np.concatenate(planes, axis=-1)


def rival_examples(sites: list[Site], describe: Any) -> tuple[np.ndarray, np.ndarray]:
    """Features and codes of all labels, or of an even sample of very many."""
    drawn = examples.draw(sites, _MOST_FOREST_PIXELS)
    drawn = drawn[drawn.even]
    described = [dataclasses.replace(s, image=describe(np.asarray(s.image))) for s in sites]
    return drawn.bands(described), drawn.codes


def forest(features: np.ndarray, codes: np.ndarray, seed: int) -> RandomForestClassifier:
    return RandomForestClassifier(100, n_jobs=-1, random_state=seed).fit(features, codes)
