"""The version stamp on everything that users store: prepared data, runs and SavedModels."""

import json
from pathlib import Path
from typing import Any

from baselines import outputs
from baselines.errors import UserError

FORMAT_VERSION = 1


def write_stamped(path: Path, content: dict[str, Any]) -> None:
    outputs.write_json(path, {"format_version": FORMAT_VERSION, **content})


def read_stamped(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_text(encoding="utf-8"))
        version = content.pop("format_version")
    except (ValueError, KeyError) as error:
        raise UserError(f"{path} is damaged. Restore it, or make it again.") from error
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade eo-uncertainty-baselines."
        )
    return content
