"""Lists and decodes chips in a folder or a zip: JPEG, PNG or GeoTIFF."""

import contextlib
import dataclasses
import io
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import numpy as np
from affine import Affine
from PIL import Image

from baselines import listing as folders
from baselines import provenance
from baselines.errors import UserError
from baselines.exports import formats
from baselines.listing import Entry
from baselines.rasters import files, writing
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid
from baselines.rasters.products import sentinel2
from baselines.rasters.products.common import RGB_BANDS, canonical

CHIP_SIZE = 64
EUROSAT_CLASSES = (
    "AnnualCrop", "Forest", "HerbaceousVegetation", "Highway", "Industrial",
    "Pasture", "PermanentCrop", "Residential", "River", "SeaLake",
)  # fmt: skip
EUROSAT_BANDS = (*(band for band in sentinel2.BANDS if band != "B8A"), "B8A")
MAX_CHIP_SIDE = 8192
_MAX_CHIP_VALUES = 4 * MAX_CHIP_SIDE**2
_MAX_CHIP_BYTES = 2**29
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png")
_SUFFIXES = (*PICTURE_SUFFIXES, ".tif", ".tiff")
_RESULT_STEMS = ("classes", "confidence", "ood_score")
_MOST_NAMED = 3
_EUROSAT_FILE = re.compile(rf"({'|'.join(EUROSAT_CLASSES)})_\d+", re.I)


@dataclasses.dataclass(frozen=True)
class ChipFile:
    """One image. `name` is its path in the folder or zip, and `read` returns its bytes."""

    name: str
    read: Callable[[], bytes]


@dataclasses.dataclass(frozen=True)
class Chip:
    """A decoded image, `[H, W, bands]`, and what is known of its bands."""

    pixels: np.ndarray
    layers: list[Layer]


def _is_chip(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def _zip_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> ChipFile:
    def read() -> bytes:
        if entry.file_size > _MAX_CHIP_BYTES:
            raise UserError(
                f"{entry.filename} unpacks to over 512 MB. It is not a chip; remove it."
            )
        try:
            return archive.read(entry)
        except (zipfile.BadZipFile, zlib.error, RuntimeError, EOFError) as error:
            raise UserError(
                f"Cannot unpack {entry.filename} ({error}). Get the zip again."
            ) from error

    return ChipFile(entry.filename.replace("\\", "/"), read)


@dataclasses.dataclass(frozen=True)
class Listing:
    """The chips, sorted by name, and `notes` on the files that are none."""

    chips: list[ChipFile]
    notes: list[str]


def _is_result(path: Path) -> bool:
    if path.name == "preview.png":
        return provenance.picture("classes.tif", writing.is_result)(path)
    return path.stem in _RESULT_STEMS and writing.is_result(path)


def note_on(names: Sequence[str], why: str) -> list[str]:
    """A line that accounts for skipped files, if there are any."""
    shown = ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED)
    return [f"Skipped {len(names):,} ({shown}): {why}."] if names else []


@contextlib.contextmanager
def listing(source: Path) -> Iterator[Listing]:
    """The chips in a folder or zip. A zip is read in place, never unpacked."""
    with contextlib.ExitStack() as stack:
        ours: list[str] = []
        if source.is_dir():
            paths = folders.files_under(source, lambda folder: not formats.is_our_folder(folder))
            named = {path.relative_to(source).as_posix(): path for path in paths}
            ours = [name for name, path in named.items() if _is_result(path)]
            found = [
                ChipFile(name, path.read_bytes) for name, path in named.items() if name not in ours
            ]
        elif zipfile.is_zipfile(source):
            archive = stack.enter_context(zipfile.ZipFile(source))
            found = [
                _zip_member(archive, entry) for entry in archive.infolist() if not entry.is_dir()
            ]
        else:
            fault = "is not a folder or a whole zip" if source.exists() else "does not exist"
            raise UserError(f"{source} {fault}. Check the path, or download it again.")
        if escaping := [file for file in found if ".." in PurePosixPath(file.name).parts]:
            raise UserError(f"{source} has the unsafe entry {escaping[0].name}. Pack it again.")
        found = sorted((f for f in found if folders.visible(Path(f.name))), key=lambda f: f.name)
        chips = [file for file in found if _is_chip(file.name)]
        if not chips:
            raise UserError(f"{source} holds no chips ({', '.join(_SUFFIXES)}). Check the path.")
        others = [file.name for file in found if not _is_chip(file.name)]
        yield Listing(
            chips, [*note_on(others, "not images"), *note_on(ours, "results of this toolkit")]
        )


def is_eurosat(name: str) -> bool:
    return bool(_EUROSAT_FILE.fullmatch(PurePosixPath(name).stem))


def _check_size(name: str, height: int, width: int, bands: int = 3) -> None:
    if max(height, width) > MAX_CHIP_SIDE or height * width * bands > _MAX_CHIP_VALUES:
        raise UserError(
            f"{name} is {width:,} by {height:,} pixels in {bands} bands. A chip may have "
            f"{MAX_CHIP_SIDE:,} pixels a side and {_MAX_CHIP_VALUES:,} values. "
            "Cut it up, or map it as a scene."
        )


def _decode_picture(name: str, content: bytes) -> Chip:
    try:
        # Pillow warns of a large picture before `_check_size` can refuse it.
        with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(content)) as image:
            _check_size(name, image.height, image.width)
            pixels = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read {name} as an image. Replace or remove it.") from error
    if pixels.shape[-1] == 4:
        pixels = np.where(pixels[..., 3:] > 0, pixels[..., :3], np.float32(np.nan))
    return Chip(pixels, _layers(name, pixels.shape, "uint8", RGB_BANDS))


def _layers(name: str, shape: tuple[int, ...], data_type: str, names: Sequence[str]) -> list[Layer]:
    grid, entry = Grid(None, Affine.identity(), *shape[:2]), Entry.of(Path(name))
    return [Layer(entry, i, len(names), grid, data_type, band) for i, band in enumerate(names, 1)]


def _renamed(layers: Sequence[Layer], names: Sequence[str]) -> list[Layer]:
    if len(set(map(canonical, names))) < len(names):
        raise UserError("--bands names a band twice in one file. Give each its own name.")
    return [
        layer.but(name=name, name_is_guess=False) for layer, name in zip(layers, names, strict=True)
    ]


def of_array(name: str, pixels: np.ndarray, band_names: Sequence[str]) -> Chip:
    """An `[H, W, bands]` array as a chip. Three 8-bit bands are red, green and blue by default."""
    count, data_type = pixels.shape[-1], np.asarray(pixels).dtype.name
    if band_names and len(band_names) != count:
        raise UserError(
            f"{name} has {count} values on its last axis, "
            f"but there are {len(band_names)} bands. Put the bands last, and name each."
        )
    layers = _layers(
        name,
        pixels.shape,
        data_type,
        RGB_BANDS if (count, data_type) == (3, "uint8") else [""] * count,
    )
    values = np.where(np.ma.getmaskarray(pixels), np.nan, np.asarray(pixels)).astype(np.float32)
    return Chip(
        files.without_usual_fills(values), _renamed(layers, band_names) if band_names else layers
    )


def decode(file: ChipFile, band_names: Sequence[str] = ()) -> Chip:
    """Decodes a chip. `band_names` names its bands if the file does not, and the count fits."""
    content = file.read()
    deep_png = content.startswith(b"\x89PNG") and content[24:25] == b"\x10"  # Pillow drops bits.
    if not content or (file.name.lower().endswith(PICTURE_SUFFIXES) and not deep_png):
        return _decode_picture(file.name, content)
    with files.opened(io.BytesIO(content), file.name) as dataset:
        _check_size(file.name, dataset.height, dataset.width, dataset.count)
        layers = files.layers_of(dataset, Entry.of(Path(file.name)))
        if not any(dataset.descriptions):
            if len(band_names) == len(layers):
                layers = _renamed(layers, band_names)
            elif len(layers) == len(EUROSAT_BANDS) and is_eurosat(file.name):
                layers = _renamed(layers, EUROSAT_BANDS)
        return Chip(np.moveaxis(files.decode(dataset, layers), 0, -1), layers)
