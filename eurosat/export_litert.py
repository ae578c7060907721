"""Converts a land-use model to LiteRT, for on-board use.

    python eurosat/export_litert.py --model_dir=runs/sngp --output=sngp.tflite

The file has the SavedModel's serving_default signature, with its calibration and threshold, for
one chip a call.
"""

import dataclasses
from pathlib import Path

from baselines import cli, outputs
from baselines.quiet import silenced
from eurosat.chips.files import CHIP_SIZE
from eurosat.maps.exported import LandUseExport


@dataclasses.dataclass(frozen=True)
class LiteRtOptions(cli.Options):
    model_dir: str = cli.option("", "A run's folder, or its SavedModel.", required=True, path=True)
    output: str = cli.option("", "The .tflite file to write.", required=True, path=True)
    overwrite: bool = cli.option(False, "Replace an earlier file.")


def _is_ours(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    return all(name in content for name in (b"TFL3", b"is_ood", b"prediction_set"))


def main(options: LiteRtOptions) -> None:
    model, output = LandUseExport.open(options.model_dir), Path(options.output)
    model.require_chips("Only a chip model converts to LiteRT.")
    with outputs.staged(output.parent, {output.name: _is_ours}, options.overwrite) as work:
        from baselines.backend import tf

        # Weights stay float32: quantising would move scores across the conformal threshold.
        loaded = tf.saved_model.load(str(model.path))
        # LiteRT's CPU kernels mishandle this graph when the batch size is left open.
        one_chip = tf.TensorSpec((1, CHIP_SIZE, CHIP_SIZE, len(model.bands)), name="image")
        serve = tf.function(lambda image: loaded.signatures["serving_default"](image=image))
        functions = [serve.get_concrete_function(one_chip)]
        converter = tf.lite.TFLiteConverter.from_concrete_functions(functions, loaded)
        with silenced():
            (work / output.name).write_bytes(converter.convert())
    print(
        f"{output}: {output.stat().st_size / 1e6:.1f} MB, for classes {', '.join(model.classes)}."
    )


if __name__ == "__main__":
    cli.run(__doc__, LiteRtOptions(), main)
