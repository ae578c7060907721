"""The flags of the land-use training scripts."""

import dataclasses

from baselines.cli import Options, option
from baselines.errors import UserError
from baselines.labels.settings import CLASS_NAMES_HELP, CLASS_NODATA_HELP
from baselines.options import OFFSET_HELP, OFFSETS
from baselines.training.options import TrainingOptions

_NEEDS = {
    "use_gp_layer": ("gp_hidden_dim", "gp_scale", "gp_scale_random_features", "gp_bias"),
    "use_spec_norm": ("spec_norm_bound", "spec_norm_iteration"),
    "dropout_rate": ("num_dropout_samples",),
    "lr_decay_epochs": ("lr_decay_ratio",),
    "pretrained": ("pretrained_rate_factor",),
}


@dataclasses.dataclass(frozen=True)
class LandUseOptions(TrainingOptions):
    bands: tuple[str, ...] = option(
        (), "The bands to use, by name. For chips without band names: all their names, in order."
    )
    weight_decay: float = option(0.1, "Decoupled decay of the kernels.", low=0)
    data_dir: str = option(
        "",
        "A zip or folder of class folders. Default: EuroSAT, through tensorflow-datasets.",
        path=True,
    )
    split_dir: str = option(
        "",
        "A folder of lists named *train.txt, *val.txt and *test.txt. Default: a stratified split.",
        path=True,
    )
    split_seed: int = option(0, "Seeds the stratified split.", low=0)
    ood_classes: tuple[str, ...] = option((), "Classes to hold out, to test the detector on.")
    ood_dir: str = option("", "A folder of foreign images to test the detector on.", path=True)
    architecture: str = option(
        "small", "The network.", choices=("small", "wide_resnet", "resnet18", "resnet50")
    )
    width: int = option(32, "The small network's first width.", low=4, high=512)
    pretrained: str = option(
        "",
        "A finished run, timm/resnet18.a1_in1k, timm/resnet50.a1_in1k, or a folder with such a "
        "model.safetensors. It decides the architecture.",
    )
    pretrained_rate_factor: float = option(
        0.1, "Multiplies the learning rate of a pretrained network.", low=0
    )
    input_size: int | None = option(
        None, "The network sees chips at this size. Default: 128 from ImageNet, else 64.", low=32
    )
    train_epochs: int | None = option(
        None, "Passes over the training chips. Default: 30, or enough for 600 steps.", low=1
    )
    lr_decay_epochs: int = option(
        0, "Cut the rate after every so many epochs; 0 is one cycle.", low=0
    )
    lr_decay_ratio: float = option(0.1, "What each cut multiplies the rate by.", low=0, high=1)
    l2: float = option(0.0, "Adds this times the kernels' squared norm to the loss.", low=0)
    label_smoothing: float = option(0.0, "Softens the labels.", low=0, high=0.9)
    contrastive_weight: float | None = option(
        None,
        "Weighs the self-supervised term that keeps unseen classes apart. "
        "Default: 0.5, or 0 if pretrained.",
        low=0,
    )
    augmentation: str = option(
        "turns",
        "Flips, quarter turns and small shifts; or CIFAR's padded crops and flips.",
        choices=("turns", "crop_flip", "none"),
    )
    use_spec_norm: bool = option(True, "Bound each convolution's spectral norm.")
    spec_norm_bound: float = option(6.0, "That bound.", low=1e-3)
    spec_norm_iteration: int = option(1, "Power iterations a step.", low=1)
    use_gp_layer: bool = option(True, "End in a Gaussian process instead of a dense layer.")
    gp_hidden_dim: int = option(1024, "Random features of the GP.", low=8, high=8192)
    gp_scale: float = option(1.0, "The GP's squared length scale; 1 is a length of 20.", low=1e-6)
    gp_scale_random_features: bool = option(
        False,
        "Scale the GP's features to a norm near 1, as edward2 does by default.",
    )
    gp_bias: float = option(0.0, "The GP's output bias.")
    gp_mean_field_factor: float | None = option(
        None,
        "Fixes the calibration at this factor. Default: it and a temperature are fitted.",
        low=0,
    )
    dropout_rate: float = option(0.0, "Share of channels dropped in each block.", low=0, high=0.9)
    num_dropout_samples: int = option(8, "Dropout masks averaged in prediction.", low=1, high=64)
    ensemble_size: int = option(1, "Networks trained from different seeds.", low=1, high=32)
    num_views: int = option(1, "Flips and turns averaged in prediction.", low=1, high=8)
    false_alarm_rate: float = option(
        0.05, "Share of known-class chips that is_ood may flag.", low=1e-6, high=0.5
    )
    set_coverage: float = option(
        0.99, "Share of prediction sets that hold the true class.", low=0.5, high=1 - 1e-6
    )

    @property
    def contrast(self) -> float:
        default = 0.0 if self.pretrained else 0.5
        return default if self.contrastive_weight is None else self.contrastive_weight

    def check(self) -> None:
        for switch, dependants in _NEEDS.items():
            for name in dependants:
                if not getattr(self, switch) and self._changed(name):
                    raise UserError(
                        f"--{name} does nothing without --{switch}. Drop one, or add it."
                    )
        if self.pretrained and self._changed("architecture"):
            raise UserError("--pretrained decides the architecture. Drop --architecture.")
        if self._changed("width") and (self.pretrained or self._changed("architecture")):
            raise UserError("--width applies only to --architecture=small. Drop it.")
        if self.input_size and (self.input_size % 32 or self.input_size > 512):
            raise UserError("--input_size must be a multiple of 32, up to 512.")

    def _changed(self, name: str) -> bool:
        return bool(getattr(self, name) != getattr(LandUseOptions, name))


@dataclasses.dataclass(frozen=True)
class PixelOptions(TrainingOptions):
    data_dir: str = option("", "The folder that prepare.py wrote.", required=True, path=True)
    class_names: tuple[str, ...] = option((), CLASS_NAMES_HELP)
    label_nodata: tuple[str, ...] = option((), CLASS_NODATA_HELP)
    sentinel2_offset: str | None = option(None, OFFSET_HELP, choices=OFFSETS)
    ood_classes: tuple[str, ...] = option((), "Classes to hold out, to test the detector on.")
    num_folds: int = option(5, "Folds of the cross-validation.", low=2, high=20)
    train_steps: int | None = option(
        None, "For each network. Default: 400 to 3,000, by the number of labels.", low=1
    )
    batch_size: int = option(256, "Pixels a step, over all replicas.", low=1, high=65536)
    optimizer: str = option(
        "adam", "Sgd has Nesterov momentum.", choices=("adam", "sgd", "rmsprop")
    )
    base_learning_rate: float = option(1e-2, "The peak learning rate.", low=1e-12)
    weight_decay: float = option(0.05, "Decoupled decay of the kernels.", low=0)
    use_bfloat16: bool | None = option(False, "Train in mixed precision.", recipe=False)
    input_noise: float | None = option(
        None, "On the standardised features. Default: 0.6 to 1.2, more for fewer labels.", low=0
    )
    width: int = option(32, "The network's width.", low=4, high=512)
    spec_norm_bound: float = option(3.0, "Bounds each layer's spectral norm.", low=1e-3)
    gp_hidden_dim: int = option(64, "Random features of the GP.", low=8, high=1024)
    gp_scale: float = option(
        0.0225, "The GP's squared length scale; 1 is a length of 20.", low=1e-6
    )
    false_alarm_rate: float = option(
        0.05, "Share of known-class pixels that is_ood may flag.", low=1e-6, high=0.5
    )
    set_coverage: float = option(
        0.95, "Share of prediction sets that hold the true class.", low=0.5, high=1 - 1e-6
    )


@dataclasses.dataclass(frozen=True)
class Rates(Options):
    """What a recalibration may change."""

    false_alarm_rate: float | None = option(
        None,
        "Share of known-class chips that is_ood may flag. Default: as before.",
        low=1e-6,
        high=0.5,
    )
    set_coverage: float | None = option(
        None,
        "Share of prediction sets that hold the true class. Default: as before.",
        low=0.5,
        high=1 - 1e-6,
    )


METHODS = {
    "sngp": LandUseOptions(),
    "deterministic": LandUseOptions(use_spec_norm=False, use_gp_layer=False),
    "dropout": LandUseOptions(use_spec_norm=False, use_gp_layer=False, dropout_rate=0.1),
    "ensemble": LandUseOptions(use_spec_norm=False, use_gp_layer=False, ensemble_size=4),
}
