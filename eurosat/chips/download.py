"""EuroSAT through tensorflow-datasets."""

import os
from typing import Any

from baselines.errors import UserError
from eurosat.chips.files import ChipFile

_TIMEOUT = 20


def _as_file(example: dict[str, Any], class_names: list[str]) -> ChipFile:
    name = f"{class_names[example['label']]}/{example['filename'].decode()}"
    content: bytes = example["image"]
    return ChipFile(name, lambda: content)


def eurosat_chips() -> list[ChipFile]:
    """The RGB chips, downloaded on first use to `$TFDS_DATA_DIR` or `~/tensorflow_datasets`."""
    from baselines import backend  # noqa: F401  (TFDS must not load TensorFlow first.)

    import requests  # isort: skip
    import tensorflow_datasets as tfds  # isort: skip

    try:
        builder = tfds.builder("eurosat/rgb", data_dir=os.environ.get("TFDS_DATA_DIR"))
        if not builder.is_prepared():
            # TFDS would retry an unreachable archive for minutes, so ask for it once ourselves.
            with requests.get(
                builder.builder_config.download_url, stream=True, timeout=_TIMEOUT
            ) as reply:
                reply.raise_for_status()
        builder.download_and_prepare()
    except Exception as error:  # Its failures share no base class.
        raise UserError(
            f"tensorflow-datasets could not fetch EuroSAT ({type(error).__name__}). Download "
            "EuroSAT_RGB.zip from https://zenodo.org/records/7711810 and pass it as --data_dir."
        ) from error
    dataset = builder.as_dataset("train", decoders={"image": tfds.decode.SkipDecoding()})
    class_names = builder.info.features["label"].names
    chips = [_as_file(example, class_names) for example in tfds.as_numpy(dataset)]
    return sorted(chips, key=lambda chip: chip.name)
