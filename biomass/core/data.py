"""Loads `DATA`: `{training,validation,testing}/<source>/<site>.tif`."""

import collections
import dataclasses
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import formats
from baselines.errors import UserError
from baselines.rasters import bands as band_ranges
from baselines.rasters import files, naming, sensors
from baselines.rasters.bands import Band
from baselines.rasters.files import Layer
from baselines.rasters.grid import moved, tiles
from baselines.rasters.scene import Compositing, Scene
from baselines.training import run_folder
from biomass.core import labels
from biomass.core.labels import LabelRaster, Target
from biomass.core.options import BiomassOptions

PARTS = ("training", "validation", "testing")
MANIFEST = "dataset.json"
_MOST_PIXELS_SAMPLED = 200_000
FEWEST_LABELS = {"training": 20, "validation": 5, "testing": 1}


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """Imagery `[H, W, bands]` and labels `[H, W]`, NaN where absent, backed by temporary files."""

    name: str
    image: np.ndarray
    label: np.ndarray
    pixel_metres: float | None = None

    @property
    def whole(self) -> Window:
        return Window(0, 0, self.label.shape[1], self.label.shape[0])


@dataclasses.dataclass(frozen=True)
class Dataset:
    training: list[Site]
    validation: list[Site]
    testing: list[Site]
    unlabelled: list[Site]
    bands: list[Band]
    target: Target
    compositing: Compositing

    def fingerprint(self) -> str:
        sites = [*self.training, *self.validation, *self.testing, *self.unlabelled]
        return run_folder.fingerprint(array for s in sites for array in (s.image, s.label))


def places(mask_of: Callable[[Window], np.ndarray], area: Window, most: int) -> np.ndarray:
    """Rows and columns, `[N, 2]`, of up to `most` evenly drawn pixels where the mask holds."""
    windows = [moved(tile, area) for tile in tiles((area.height, area.width), 1024)]
    share = most / max(1, sum(int(mask_of(window).sum()) for window in windows))
    rng, found = np.random.default_rng(0), []
    for window in windows:
        inside = np.argwhere(mask_of(window)) + np.array([window.row_off, window.col_off])
        found.append(inside[rng.random(len(inside)) < share])
    return np.concatenate(found)


def labelled_places(site: Site, area: Window, most: int) -> np.ndarray:
    return places(lambda window: np.isfinite(site.label[window.toslices()]), area, most)


def count_labels(site: Site, area: Window | None = None) -> int:
    return sum(int(np.isfinite(row).sum()) for row in site.label[(area or site.whole).toslices()])


def sample_pixels(sites: Sequence[Site]) -> tuple[np.ndarray, np.ndarray]:
    """Bands `[N, C]` and labels `[N]` of labelled pixels, drawn evenly from `sites`."""
    counts = [count_labels(site) for site in sites]
    images, truths = [], []
    for site, count in zip(sites, counts, strict=True):
        chosen = labelled_places(site, site.whole, _MOST_PIXELS_SAMPLED * count // sum(counts))
        images.append(site.image[*chosen.T])
        truths.append(site.label[*chosen.T])
    return np.concatenate(images), np.concatenate(truths)


def _on_disk(shape: tuple[int, ...]) -> np.ndarray:
    if np.prod(shape) < 2**20:  # Each mapped file holds a descriptor, and there may be many sites.
        return np.empty(shape, np.float32)
    with tempfile.TemporaryFile() as store:
        return np.memmap(store, np.float32, "w+", shape=shape)


def load_site(name: str, scene: Scene, label: LabelRaster | None) -> Site:
    grid = scene.grid
    image, truth = _on_disk((*grid.shape, len(scene.bands))), _on_disk(grid.shape)
    for window in tiles(grid.shape, 1024):
        image[window.toslices()] = pixels = scene.read(window)
        values = label.read(grid.crop(window)) if label else np.nan
        truth[window.toslices()] = np.where(np.isfinite(pixels[..., 0]), values, np.nan)
    return Site(name, image, truth, grid.pixel_metres())


def _folders(parent: Path) -> dict[str, Path]:
    """Visible subfolders by their lower-case names."""
    return {path.name.lower(): path for path in sorted(parent.glob("[!.]*")) if path.is_dir()}


def _site_files(part: Path, sources: Sequence[str]) -> dict[str, list[Path]]:
    """Each site's file in every source."""
    folders = _folders(part)
    found = [
        {path.stem: path for path in files.rasters_in(folders[source])} if source in folders else {}
        for source in sources
    ]
    names = sorted(set().union(*found))
    if not names:
        raise UserError(f"{part} has no rasters in {', '.join(sources)}. Add <source>/<site>.tif.")
    for name in names:
        for source, paths in zip(sources, found, strict=True):
            if name not in paths:
                raise UserError(
                    f"{part / source / name}.tif is missing. Add it, or remove the site."
                )
    return {name: [paths[name] for paths in found] for name in names}


def _layers(paths: Sequence[Path], names: Sequence[str]) -> list[Layer]:
    layers = [layer for path in paths for layer in files.read_layers(path)]
    return sensors.interpret(naming.rename(layers, names) if names else layers)


def _describe(layers: Sequence[Layer]) -> list[Band]:
    uses = collections.Counter(sensors.canonical(layer.name) for layer in layers)
    bands = []
    for layer in layers:
        source, name = layer.path.parent.name, layer.name
        if not name:
            name = source if layer.siblings == 1 else f"{source}_{layer.index}"
        elif uses[sensors.canonical(name)] > 1:
            name = f"{source}_{sensors.canonical(name)}"
        bands.append(Band(name, source, layer.index, layer.unit))
    if len({sensors.canonical(band.name) for band in bands}) < len(bands):
        raise UserError(
            f"Two bands of {layers[0].path.stem} share a name. Rename them with --bands."
        )
    return bands


def _check_units(data: Dataset) -> None:
    """Catches a site saved in other units or at another resolution than the rest."""
    metres = data.training[0].pixel_metres
    for site in [*data.training, *data.validation, *data.testing, *data.unlabelled]:
        step = max(site.label.shape) // 256 + 1
        pixels = np.asarray(site.image[::step, ::step]).reshape(-1, len(data.bands))
        try:
            band_ranges.compare(data.bands, pixels[np.isfinite(pixels[:, 0])])
        except UserError as error:
            raise UserError(f"Site {site.name}: {error}") from error
        if metres and site.pixel_metres and not 0.8 < site.pixel_metres / metres < 1.25:
            raise UserError(
                f"Site {site.name} has {site.pixel_metres:.3g} m pixels, and "
                f"{data.training[0].name} {metres:.3g} m. Put them on one grid with prepare.py."
            )


def load(options: BiomassOptions) -> Dataset:
    root = Path(options.data_dir)
    parts = _folders(root)
    if missing := [part for part in PARTS if part not in parts]:
        raise UserError(
            f"{root} has no {missing[0]}/ folder. Make the data with biomass/prepare.py."
        )
    manifest = formats.read_stamped(root / MANIFEST) if (root / MANIFEST).exists() else {}
    folders = _folders(parts["training"])
    targets = [name for name in folders if name in naming.TARGET_FOLDERS]
    sources = [name for name in folders if name not in targets]
    if len(targets) != 1 or not sources:
        raise UserError(f"{parts['training']} needs lidar/ or labels/, and a folder of imagery.")
    listed = {part: _site_files(parts[part], [*sources, *targets]) for part in PARTS}
    bands = _describe(_layers(next(iter(listed["training"].values()))[:-1], options.bands))
    label_nodata = options.label_nodata or (("none",) if manifest else ())
    rasters = {
        paths[-1]: LabelRaster.open(paths[-1], label_nodata)
        for sites in listed.values()
        for paths in sites.values()
    }
    labels.check_zeros(list(rasters.values()), label_nodata, root)

    def read(name: str, paths: list[Path], label: LabelRaster | None) -> Site:
        scene = Scene.of(naming.match(_layers(paths, options.bands), bands))
        return load_site(name, scene.on(scene.grid.north_up()), label)

    sites = {
        part: [read(name, paths[:-1], rasters[paths[-1]]) for name, paths in listed[part].items()]
        for part in PARTS
    }
    for part, fewest in FEWEST_LABELS.items():
        sites[part] = [site for site in sites[part] if count_labels(site)]
        if (count := sum(map(count_labels, sites[part]))) < fewest:
            raise UserError(
                f"{parts[part]} has {count} labelled pixels under valid imagery, and needs "
                f"{fewest}. Check the labels' nodata value and position, or add labels."
            )
    extra = getattr(options, "unlabeled_dir", "")
    extra_files = _site_files(Path(extra), sources) if extra else {}
    default = Target("biomass", "t/ha") if targets == ["lidar"] else Target("target", "")
    target = Target(**manifest["target"]) if manifest else default
    origins = manifest.get("origins", {})
    originals = [dataclasses.replace(band, **origins.get(band.name, {})) for band in bands]
    data = Dataset(
        **sites,
        unlabelled=[read(name, paths, None) for name, paths in extra_files.items()],
        bands=band_ranges.with_ranges(originals, sample_pixels(sites["training"])[0]),
        target=dataclasses.replace(target, unit=options.target_unit or target.unit),
        compositing=Compositing(**manifest.get("compositing", {})),
    )
    _check_units(data)
    return data
