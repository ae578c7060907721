"""The version stamp on everything that users store: prepared data, runs and SavedModels."""

import json
from pathlib import Path
from typing import Any

from baselines import outputs, provenance
from baselines.errors import UserError

FORMAT_VERSION = 2
MANIFEST, RUN = "dataset.json", "run.json"
is_manifest = provenance.starts_with_all('"format_version"', '"target"', '"compositing"')
is_run = provenance.starts_with_all('"format_version"', '"identity"')


def is_our_folder(folder: Path) -> bool:
    """Whether it holds prepared data or a run."""
    return is_manifest(folder / MANIFEST) or is_run(folder / RUN)


def write_stamped(path: Path, content: dict[str, Any]) -> None:
    outputs.write_json(path, {"format_version": FORMAT_VERSION, **content})


def _read(path: Path) -> tuple[int, dict[str, Any]]:
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is damaged. Restore it, or make it again.") from error
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade eo-uncertainty-baselines."
        )
    return version, content


def read_stamped(path: Path) -> dict[str, Any]:
    return _read(path)[1]


def version_of(path: Path) -> int:
    return _read(path)[0]
