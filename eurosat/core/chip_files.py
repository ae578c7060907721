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

from baselines.errors import UserError
from baselines.rasters import files, naming, sensors
from baselines.rasters.files import Layer
from baselines.rasters.grid import Grid

CHIP_SIZE = 64
EUROSAT_CLASSES = (
    "AnnualCrop", "Forest", "HerbaceousVegetation", "Highway", "Industrial",
    "Pasture", "PermanentCrop", "Residential", "River", "SeaLake",
)  # fmt: skip
MAX_CHIP_SIDE = 8192
_MAX_CHIP_VALUES = 4 * MAX_CHIP_SIDE**2
_MAX_CHIP_BYTES = 2**29
_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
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
    path = Path(name)
    return path.suffix.lower() in _SUFFIXES and files.visible(path)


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


@contextlib.contextmanager
def listing(source: Path) -> Iterator[list[ChipFile]]:
    """The chips in a folder or zip, sorted by name. A zip is read in place, never unpacked."""
    with contextlib.ExitStack() as stack:
        if source.is_dir():
            # The first pattern follows class folders that are links.
            paths = {*source.glob("*/*"), *source.rglob("*")}
            found = [ChipFile(p.relative_to(source).as_posix(), p.read_bytes) for p in paths]
        elif zipfile.is_zipfile(source):
            archive = stack.enter_context(zipfile.ZipFile(source))
            found = [_zip_member(archive, entry) for entry in archive.infolist()]
        else:
            fault = "is not a folder or a whole zip" if source.exists() else "does not exist"
            raise UserError(f"{source} {fault}. Check the path, or download it again.")
        if escaping := [file for file in found if ".." in PurePosixPath(file.name).parts]:
            raise UserError(f"{source} has the unsafe entry {escaping[0].name}. Pack it again.")
        chips = sorted((file for file in found if _is_chip(file.name)), key=lambda file: file.name)
        if not chips:
            raise UserError(f"{source} holds no chips ({', '.join(_SUFFIXES)}). Check the path.")
        yield chips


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
    grid = Grid(None, Affine.identity(), *pixels.shape[:2])
    bands = enumerate(sensors.RGB_BANDS, start=1)
    return Chip(pixels, [Layer(Path(name), i, 3, grid, "uint8", band) for i, band in bands])


def decode(file: ChipFile, band_names: Sequence[str] = ()) -> Chip:
    """Decodes a chip. `band_names` names its bands if the file does not, and the count fits."""
    content = file.read()
    deep_png = content.startswith(b"\x89PNG") and content[24:25] == b"\x10"  # Pillow drops bits.
    if not content or (not file.name.lower().endswith((".tif", ".tiff")) and not deep_png):
        return _decode_picture(file.name, content)
    with files.opened(io.BytesIO(content), file.name) as dataset:
        _check_size(file.name, dataset.height, dataset.width, dataset.count)
        layers = files.layers_of(dataset, Path(file.name))
        if not any(dataset.descriptions):
            if len(band_names) == len(layers):
                layers = naming.rename(layers, band_names)
            elif len(layers) == len(sensors.EUROSAT_BANDS) and is_eurosat(file.name):
                layers = naming.rename(layers, sensors.EUROSAT_BANDS)
        return Chip(np.moveaxis(files.decode(dataset, layers), 0, -1), layers)
