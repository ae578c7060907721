"""Lists the files that a user points at: in folders, behind links, and inside zips and tars."""

import dataclasses
import fnmatch
import functools
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from baselines.errors import UserError

_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, RuntimeError)
_MOST_METADATA_BYTES = 2**26


@dataclasses.dataclass(frozen=True)
class Entry:
    """A file on disk or in an archive.

    Attributes:
        path: Where it lies, as if an archive were a folder.
        root: The file or folder that the user named.
        archive: The zip or tar that holds it, if any.
    """

    path: Path
    root: Path
    archive: Path | None = None

    @classmethod
    def of(cls, path: Path) -> "Entry":
        return cls(path, path)

    @property
    def member(self) -> str:
        return self.path.relative_to(self.archive).as_posix() if self.archive else ""

    @property
    def uri(self) -> str:
        """What GDAL opens."""
        if not self.archive:
            return str(self.path)
        system = "vsizip" if self.archive.suffix.lower() == ".zip" else "vsitar"
        return f"/{system}/{self.archive}/{self.member}"

    @property
    def shown(self) -> str:
        """Its path from what the user named."""
        return self.path.relative_to(self.root.parent).as_posix()

    @property
    def names(self) -> list[str]:
        """Its own name, then its folders', as far up as what the user named."""
        upwards = self.path.relative_to(self.root.parent).parts[::-1]
        return [*upwards, self.path.parent.name] if len(upwards) == 1 else list(upwards)

    @property
    def size(self) -> int:
        return _members(self.archive)[self.member][1] if self.archive else self.path.stat().st_size

    def find(self, folder: Path, pattern: str) -> "Entry | None":
        """The first file in `folder`, on disk or in our archive, whose name fits in any case."""
        if self.archive:
            paths = [self.archive / name for name in _members(self.archive)]
        else:
            paths = list(folder.iterdir())
        for path in sorted(path for path in paths if path.parent == folder):
            if fnmatch.fnmatch(path.name.lower(), pattern.lower()):
                return Entry(path, path, self.archive)
        return None

    def read_bytes(self) -> bytes:
        if not self.archive:
            return self.path.read_bytes()
        name = _members(self.archive)[self.member][0]
        try:
            if self.archive.suffix.lower() == ".zip":
                with zipfile.ZipFile(self.archive) as zipped:
                    return zipped.read(name)
            with tarfile.open(self.archive) as tarred:
                stream = tarred.extractfile(name)
                return stream.read() if stream else b""
        except _DAMAGE as error:
            raise UserError(f"Cannot unpack {self.path} ({error}). Download it again.") from error

    def read_metadata(self) -> bytes:
        if self.size > _MOST_METADATA_BYTES:
            raise UserError(f"{self.path} is too large to be metadata. Download it again.")
        return self.read_bytes()


def stamp(path: Path) -> tuple[int, int]:
    """Changes when a file does."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def visible(path: Path | PurePosixPath) -> bool:
    return not any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_ARCHIVES) and path.is_file()


def _members(archive: Path) -> dict[str, tuple[str, int]]:
    """The stored name and the size of each visible file, by its tidied name."""
    return _read_members(archive, stamp(archive))


@functools.lru_cache(maxsize=256)
def _read_members(archive: Path, _stamp: object) -> dict[str, tuple[str, int]]:
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                sizes = {i.filename: i.file_size for i in zipped.infolist() if not i.is_dir()}
        else:
            with tarfile.open(archive) as tarred:
                sizes = {info.name: info.size for info in tarred if info.isfile()}
    except _DAMAGE as error:
        raise UserError(f"{archive} is not a whole zip or tar. Download it again.") from error
    tidied = {name: PurePosixPath(name.replace("\\", "/").lstrip("/")) for name in sizes}
    return {str(path): (name, sizes[name]) for name, path in tidied.items() if visible(path)}


def files_under(folder: Path, enter: Callable[[Path], bool] = lambda _: True) -> Iterator[Path]:
    """Visible files, through linked folders too, but only in subfolders that we may `enter`."""
    seen = {folder.resolve()}

    def is_new(path: Path) -> bool:  # A link may lead back to where we have been.
        known = path.resolve() in seen
        seen.add(path.resolve())
        return not known

    for parent, folders, names in os.walk(folder, followlinks=True):
        inner = [Path(parent, name) for name in sorted(folders) if visible(Path(name))]
        inner.sort(key=Path.is_symlink)  # A folder's own name comes before a link's.
        folders[:] = [path.name for path in inner if enter(path) and is_new(path)]
        yield from (Path(parent, name) for name in names if visible(Path(name)))


def entries(given: str | Path, enter: Callable[[Path], bool] = lambda _: True) -> list[Entry]:
    """The file `given`, or all that a folder or an archive holds, sorted by path."""
    root = Path(os.path.abspath(Path(given).expanduser()))
    if not root.exists():
        raise UserError(f"{given} does not exist. Check the path.")
    found = []
    for path in files_under(root, enter) if root.is_dir() else [root]:
        if is_archive(path):
            found += [Entry(path / name, root, path) for name in _members(path)]
        else:
            found.append(Entry(path, root))
    return sorted(found, key=lambda entry: entry.path)
