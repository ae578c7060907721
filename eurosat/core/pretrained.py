"""Weights to start from: one of our own runs, or timm's ImageNet ResNets."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from baselines.errors import UserError
from baselines.exports import formats
from baselines.rasters import bands as band_ranges
from baselines.rasters.bands import Band
from baselines.rasters.products.common import RGB_BANDS, canonical
from baselines.training.weights import Weights
from eurosat.maps.exported import LandUseExport

Tensors = dict[str, np.ndarray]
_FILE = "model.safetensors"
_NORM_PARTS = ("weight", "bias", "running_mean", "running_var")


def _read_tensors(source: str) -> Tensors:
    """Weights from a local folder, or from a repository on the Hugging Face hub."""
    path = Path(source).expanduser() / _FILE
    if not path.parent.exists():
        import huggingface_hub

        try:
            path = Path(huggingface_hub.hf_hub_download(source, _FILE))
        except Exception as error:  # The hub's and the HTTP client's errors share no base class.
            raise UserError(
                f"{source} is not a folder, and the Hugging Face hub did not supply it "
                f"({type(error).__name__}). Give --pretrained a folder that holds its {_FILE}."
            ) from error
    try:
        weights = safetensors.numpy.load_file(path)
    except safetensors.SafetensorError as error:
        raise UserError(f"Cannot read {path} ({error}). Download it again.") from error
    blocks = {key.rsplit(".", 2)[0] for key in weights if key.endswith(".conv1.weight")}
    if len(blocks) != (16 if _architecture(weights) == "resnet50" else 8):
        raise UserError(f"{source} is not a timm ResNet-18 or ResNet-50. Choose one of those.")
    return weights


def _architecture(weights: Tensors) -> str:
    return "resnet50" if "layer1.0.conv3.weight" in weights else "resnet18"


def _first_kernel(kernel: np.ndarray, band_names: Sequence[str]) -> np.ndarray:
    """Red, green and blue keep their filters, and other bands start silent.

    Without all three colours, every band gets an equal share of the grey filter.
    """
    names = [canonical(name) for name in band_names]
    if not set(RGB_BANDS) <= set(names):
        return np.repeat(kernel.sum(axis=2, keepdims=True) / len(names), len(names), axis=2)
    widened = np.zeros((*kernel.shape[:2], len(names), kernel.shape[3]), np.float32)
    widened[:, :, [names.index(colour) for colour in RGB_BANDS]] = kernel
    return widened


def _assign(weights: Tensors, units: Sequence[Any], band_names: Sequence[str]) -> None:
    for unit in units:
        norm = unit.name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        try:
            kernel = weights[f"{unit.name}.weight"].transpose(2, 3, 1, 0)
            first = unit.name == "conv1"
            unit.convolution.set_weights([_first_kernel(kernel, band_names) if first else kernel])
            unit.norm.set_weights([weights[f"{norm}.{part}"] for part in _NORM_PARTS])
        except (KeyError, ValueError) as error:
            raise UserError(
                f"The pretrained {unit.name} does not fit a plain ResNet-18 or ResNet-50. "
                "Choose one of those."
            ) from error


@dataclasses.dataclass(frozen=True)
class ImageNet:
    tensors: Tensors

    @property
    def architecture(self) -> str:
        return _architecture(self.tensors)

    def check(self, bands: Sequence[Band]) -> None:
        """Any bands will do."""

    def assign(
        self, classifier: Any, member: int, bands: Sequence[Band], classes: Sequence[str]
    ) -> None:
        _assign(self.tensors, classifier.units, [band.name for band in bands])


@dataclasses.dataclass(frozen=True)
class OwnRun:
    weights: Weights
    bands: Sequence[Band]

    def check(self, bands: Sequence[Band]) -> None:
        """Refuses chips in other bands or units than the run's."""
        learnt = [band.name for band in self.bands]
        if [canonical(band.name) for band in bands] != list(map(canonical, learnt)):
            raise UserError(f"--pretrained has other bands. Add --bands={','.join(learnt)}.")
        if (bands[0].unit == band_ranges.EIGHT_BIT) != (
            self.bands[0].unit == band_ranges.EIGHT_BIT
        ):
            raise UserError(
                "Only one of --pretrained and the chips is 8-bit. Save them in its units."
            )
        band_ranges.compare(self.bands, np.array([(b.low, b.median, b.high) for b in bands]).T)

    def assign(
        self, classifier: Any, member: int, bands: Sequence[Band], classes: Sequence[str]
    ) -> None:
        """The head comes along only for the same classes and the same kind of head."""
        remaining = list(self.weights.of_member(member))
        *body, head = classifier.layers_in_order
        for layer in body:
            layer.set_weights([remaining.pop(0) for _ in layer.weights])
        same_shape = [each.shape for each in remaining] == [
            each.shape for each in head.get_weights()
        ]
        if same_shape and list(self.weights.inputs["classes"]) == list(classes):
            head.set_weights(remaining)


Start = ImageNet | OwnRun


def read(source: str) -> Start:
    folder = Path(source).expanduser()
    if (folder / formats.RUN).exists() or (folder / "saved_model").exists():
        return OwnRun(Weights.read(folder), LandUseExport.open(folder).bands)
    return ImageNet(_read_tensors(source))
