"""Prepares data from the Python interface's arrays, tables and keywords."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from baselines import cli
from baselines.ground.preparation import Preparation, Preparing
from baselines.labels import frames
from baselines.rasters import arrays


def prepare(
    prepare_files: Callable[..., Preparation],
    kinds: tuple[Any, type[Preparing]],
    imagery: Any,
    labels: Any,
    output_dir: str | Path,
    *,
    bands: Sequence[str] = (),
    sentinel2_offset: int | None = None,
    overwrite: bool = False,
    **flags: Any,
) -> Preparation:
    """`kinds` are the options for the labels and for the rest, which share out the `flags`."""
    of_labels, of_preparing = kinds
    own = {field.name for field in dataclasses.fields(of_preparing)} & flags.keys()
    settings = cli.with_values(of_preparing(), **{name: flags.pop(name) for name in own})
    with (
        frames.as_labels(labels, of_labels, **flags) as label_settings,
        arrays.as_imagery(imagery, bands, sentinel2_offset) as given,
    ):
        return prepare_files(
            given, label_settings, settings, Path(output_dir).expanduser(), overwrite
        )
