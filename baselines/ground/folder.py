"""Loads a prepared folder: `{training,validation,testing}/<source>/<site>.tif`."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from baselines import scratch
from baselines.errors import UserError
from baselines.exports import formats
from baselines.ground import sites
from baselines.ground.blocks import FEWEST_LABELS, PARTS
from baselines.ground.scattered import MOST_LABELS
from baselines.ground.sites import Labelling, Site
from baselines.labels import class_rasters, rasters
from baselines.labels.legend import Legend
from baselines.labels.settings import ClassLabels, Labels
from baselines.labels.tally import Tally
from baselines.labels.targets import Target
from baselines.listing import Entry
from baselines.rasters import bands as band_ranges
from baselines.rasters import files
from baselines.rasters.acquisition import Acquisition
from baselines.rasters.bands import Band
from baselines.rasters.compositing import Compositing
from baselines.rasters.grid import tiles
from baselines.rasters.inputs import account, matching, survey
from baselines.rasters.inputs.survey import LABEL_FOLDERS, Imagery, Survey
from baselines.rasters.products.common import canonical
from baselines.rasters.scene import Scene
from baselines.training import run_folder

POLYGONS = "polygons.tif"  # Numbers the polygon that each label came from.
type _Listing = dict[str, dict[str, list[Entry]]]  # By part, then by site.
_TILE = 1024
_MOST_SIZE_RATIO = 1.25  # Between two sites' pixels.


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The sites of each part. `notes` says how the files were read."""

    training: list[Site]
    validation: list[Site]
    testing: list[Site]
    unlabelled: list[Site]
    bands: list[Band]
    target: Target
    compositing: Compositing
    notes: list[str]

    @property
    def sites(self) -> list[Site]:
        return [*self.training, *self.validation, *self.testing, *self.unlabelled]

    def fingerprint(self) -> str:
        return run_folder.fingerprint(array for s in self.sites for array in (s.image, s.label))


def _folders(parent: Path) -> dict[str, Path]:
    """Visible subfolders by their lower-case names."""
    return {path.name.lower(): path for path in sorted(parent.glob("[!.]*")) if path.is_dir()}


def _site_files(part: Path, sources: Sequence[str]) -> dict[str, list[Entry]]:
    """Each site's file in every source."""
    folders, part = _folders(part.absolute()), part.absolute()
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
    return {name: [Entry(paths[name], part) for paths in found] for name in names}


def _describe(acquisitions: Sequence[Acquisition]) -> list[Band]:
    """Here a band's source is its folder, whatever its file is."""
    layers = [layer for acquisition in acquisitions for layer in acquisition.layers]
    uses = collections.Counter(canonical(layer.name) for layer in layers)
    bands = []
    for layer in layers:
        source, name = layer.path.parent.name, layer.name
        if not name:
            name = source if layer.siblings == 1 else f"{source}_{layer.index}"
        elif uses[canonical(name)] > 1:
            name = f"{source}_{canonical(name)}"
        bands.append(
            Band(
                name,
                source,
                layer.index,
                layer.unit,
                sensor=layer.sensor,
                common_name=layer.common_name,
            )
        )
    if len({canonical(band.name) for band in bands}) < len(bands):
        raise UserError(
            f"Two bands of {layers[0].path.stem} share a name. Rename them with --bands."
        )
    return bands


def check_units(bands: Sequence[Band], metres: float | None, checked: Sequence[Site]) -> None:
    """Catches a site saved in other units than `bands`, or with pixels of another size."""
    for site in checked:
        step = max(site.label.shape) // 256 + 1
        pixels = np.asarray(site.image[::step, ::step]).reshape(-1, len(bands))
        try:
            band_ranges.compare(bands, pixels[np.isfinite(pixels[:, 0])])
        except UserError as error:
            raise UserError(f"Site {site.name}: {error}") from error
        sizes = sorted(filter(None, (metres, site.pixel_metres)))
        if sizes and sizes[-1] >= _MOST_SIZE_RATIO * sizes[0]:
            raise UserError(
                f"Site {site.name} has {site.pixel_metres:.3g} m pixels, and the training data "
                f"{metres:.3g} m. Put them on one grid with prepare.py."
            )


class Folder:
    """A prepared folder, whose parts are read on request.

    `imagery` holds what the user says of the files, and needs no paths. `script` makes such data.
    """

    def __init__(self, root: Path, imagery: Imagery, script: str = "biomass/prepare.py") -> None:
        self._root, self._imagery, self._script = root, imagery, script
        self._parts, self.tally = _folders(root), Tally("pixels")
        if self._parts.keys() & set(LABEL_FOLDERS):  # One part alone serves for a test.
            self._parts = {"testing": root}
        ours = formats.is_manifest(root / formats.MANIFEST)
        self.manifest = formats.read_stamped(root / formats.MANIFEST) if ours else {}
        self.compositing = Compositing(**self.manifest.get("compositing", {}))
        self._found: list[Acquisition] = []
        self._used: list[Acquisition] = []
        self._remarks: list[str] = []

    def has(self, part: str) -> bool:
        return part in self._parts

    @property
    def is_unsplit(self) -> bool:
        return self._parts.keys() & set(PARTS) == {"training"}

    def _layout(self, part: str) -> tuple[list[str], str]:
        """The folders of imagery, and that of the labels."""
        if part not in self._parts and self.is_unsplit:
            raise UserError(
                f"{self._root} has no test labels, since all of them teach. The run's own report "
                "cross-validates them. To test on others, give --input and --labels."
            )
        if part not in self._parts:
            raise UserError(
                f"{self._root} has no {part}/ folder. Make the data with {self._script}."
            )
        folders = _folders(self._parts[part])
        targets = [name for name in folders if name in LABEL_FOLDERS]
        sources = [name for name in folders if name not in targets]
        if len(targets) != 1 or not sources:
            raise UserError(
                f"{self._parts[part]} needs lidar/ or labels/, and a folder of imagery."
            )
        return sources, targets[0]

    def _acquisitions(self, entries: Sequence[Entry]) -> list[Acquisition]:
        return survey.acquisitions_of(
            entries, self._imagery, prepared=bool(self.manifest), sites=True
        )

    def _read(
        self, name: str, entries: Sequence[Entry], label: Labelling | None, bands: Sequence[Band]
    ) -> Site:
        found = self._acquisitions(entries)
        used = matching.match(found, bands)
        self._found += found
        self._used += used
        scene = Scene.of(bands, used)
        return sites.read_site(name, scene.on(scene.grid.north_up()), label, self.tally)

    def bands(self) -> list[Band]:
        """As the first training site has them."""
        sources, _ = self._layout("training")
        first = next(iter(_site_files(self._parts["training"], sources).values()))
        return _describe(self._acquisitions(first))

    def labelled(
        self, parts: Sequence[str], bands: Sequence[Band], labels: Labels
    ) -> tuple[dict[str, list[Site]], Target]:
        """The sites of each of `parts`, and what their labels measure."""
        if self.manifest.get("classes"):
            raise UserError(f"{self._root} holds classes. Train on it with eurosat/pixels.py.")
        listed, entries = self._listed(parts)
        stored = self.manifest.get("target") or {"name": "", "unit": ""}
        settings = dataclasses.replace(
            labels,
            label_nodata=labels.label_nodata or (("none",) if self.manifest else ()),
            target_name=stored["name"] * (stored["name"] != "target"),
            target_unit=labels.target_unit or stored["unit"],
        )
        opened, target = rasters.open_all(
            entries, settings, "t/ha" * (self._layout(parts[0])[1] == "lidar")
        )
        self._remarks += [raster.use(target) for raster in opened]
        return self._sites(listed, dict(zip(entries, opened, strict=True)), bands), target

    def classified(
        self, parts: Sequence[str], bands: Sequence[Band], labels: ClassLabels
    ) -> tuple[dict[str, list[Site]], Legend]:
        """The sites of each of `parts`, with codes for labels, and the classes of those."""
        if self.manifest and not self.manifest.get("classes"):
            raise UserError(f"{self._root} holds no classes. Make the data with {self._script}.")
        listed, entries = self._listed(parts)
        opened, legend = class_rasters.open_all(entries, labels)
        found = self._sites(listed, dict(zip(entries, opened, strict=True)), bands)
        if self.manifest and (path := self._root / POLYGONS).exists():
            (site,) = found["training"]
            layers, numbers = files.read_layers(Entry.of(path)), scratch.array(site.label.shape)
            for window in tiles(site.label.shape, _TILE):
                numbers[window.toslices()] = files.read_window(layers, window)[0]
            found["training"] = [dataclasses.replace(site, polygons=numbers)]
        return found, legend

    def _listed(self, parts: Sequence[str]) -> tuple[_Listing, list[Entry]]:
        """Each site's files, whose last holds its labels, and all of those last."""
        (sources, target_folder), *_ = map(self._layout, parts)
        listed = {part: _site_files(self._parts[part], [*sources, target_folder]) for part in parts}
        return listed, [own[-1] for part in listed.values() for own in part.values()]

    def _sites(
        self, listed: _Listing, by_entry: Mapping[Entry, Labelling], bands: Sequence[Band]
    ) -> dict[str, list[Site]]:
        result = {}
        for part, own in listed.items():
            read = [self._read(name, e[:-1], by_entry[e[-1]], bands) for name, e in own.items()]
            result[part] = [site for site in read if sites.count_labels(site)]
            if (count := sum(map(sites.count_labels, read))) < FEWEST_LABELS[part]:
                raise UserError(
                    f"{self._parts[part]} has {count} labelled pixels under valid imagery, and "
                    f"needs {FEWEST_LABELS[part]}. Check the labels' nodata value and position, "
                    "or add labels."
                )
        return result

    def as_originals(self, bands: Sequence[Band]) -> list[Band]:
        """`bands` as the user's own files have them."""
        origins = self.manifest.get("origins", {})
        return [dataclasses.replace(band, **origins.get(band.name, {})) for band in bands]

    def unlabelled(self, folder: Path, bands: Sequence[Band]) -> list[Site]:
        listed = _site_files(folder, self._layout("training")[0])
        return [self._read(name, entries, None, bands) for name, entries in listed.items()]

    def files(self) -> list[str]:
        """How the files were read so far. Those that we prepared were accounted for then."""
        if self.manifest:
            return []
        return [*account.lines(Survey(self._found, {}), self._used), *self._remarks]


def load(
    root: Path,
    imagery: Imagery = Imagery(()),  # noqa: B008  (These are frozen.)
    labels: Labels = Labels(),  # noqa: B008
    unlabelled: Path | None = None,
    learnt: Sequence[Band] = (),
) -> Dataset:
    """All parts: in the bands that a model has `learnt`, or else in those that they have.

    Few labels need no parts but `training`, since they are cross-validated.
    """
    folder = Folder(root, imagery)
    bands = list(learnt) or folder.bands()
    parts, target = folder.labelled(["training"] if folder.is_unsplit else PARTS, bands, labels)
    if folder.is_unsplit and sum(map(sites.count_labels, parts["training"])) > MOST_LABELS:
        raise UserError(f"{root} has no validation/ folder. Make the data with biomass/prepare.py.")
    extra = folder.unlabelled(unlabelled, bands) if unlabelled else []
    data = Dataset(
        **{part: parts.get(part, []) for part in PARTS},
        unlabelled=extra,
        bands=band_ranges.with_ranges(
            folder.as_originals(bands), sites.sample_pixels(parts["training"])[0]
        ),
        target=target,
        compositing=folder.compositing,
        notes=[*folder.files(), *folder.tally.lines()],
    )
    check_units(data.bands, data.training[0].pixel_metres, data.sites)
    return data
