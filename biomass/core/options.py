"""The flags of the biomass training scripts."""

import dataclasses
from typing import Any, Self

from baselines.cli import option
from baselines.errors import UserError
from baselines.labels.settings import NODATA_HELP
from baselines.options import OFFSET_HELP, OFFSETS
from baselines.training.options import RunOptions, TrainingOptions

_LABELS_FOR_ALL_STEPS, _LEAST_SHARE_OF_STEPS = 2000, 0.06


@dataclasses.dataclass(frozen=True)
class DataOptions(RunOptions):
    """The flags of every method."""

    data_dir: str = option(
        "", "Holds {training,validation,testing}/<source>/<site>.tif.", required=True, path=True
    )
    label_nodata: tuple[str, ...] = option((), NODATA_HELP)
    sentinel2_offset: str | None = option(None, OFFSET_HELP, choices=OFFSETS, recipe=False)
    target_unit: str = option("", "The labels' unit, if the data's folder does not tell it.")
    fold_buffer: int = option(8, "Pixels around held-out labels that teach nothing.", low=0)
    calibrate: bool = option(True, "Calibrate the export on held-out ground.")
    num_eval_samples: int = option(
        250, "Samples a pixel in evaluation.", low=20, high=2000, recipe=False
    )


@dataclasses.dataclass(frozen=True)
class GpOptions(DataOptions):
    max_labels: int = option(5000, "Of more labels, draw this many.", low=15, high=10_000)


@dataclasses.dataclass(frozen=True)
class BiomassOptions(TrainingOptions, DataOptions):
    """Those of the networks."""

    pretrained: str = option("", "A finished run of the same script, to fine-tune.")
    batch_size: int = option(16, "Patches a step, over all replicas.", low=1, high=4096)
    patch_size: int = option(32, "A patch's side in pixels.", low=16, high=512)
    base_learning_rate: float = option(1e-2, "The peak learning rate.", low=1e-12)
    weight_decay: float = option(0.1, "Decoupled decay of the kernels.", low=0)
    train_steps: int = option(1000, "Steps before any snapshot cycles.", low=0)
    width: int = option(16, "The U-Net's first width.", low=2, high=256)
    depth: int = option(2, "The U-Net's steps down.", low=1, high=5)
    normalization: str = option("none", "Inside the U-Net.", choices=("none", "batch", "instance"))
    augment: bool = option(True, "Flip and turn the patches.")
    robust_inputs: bool = option(True, "Scale bands by their quartiles, and compress outliers.")
    target_scale: float | None = option(
        None, "Labels are divided by this. Default: by their spread.", low=1e-9
    )

    def check(self) -> None:
        if self.patch_size % 2 ** max(self.depth, 3):
            raise UserError(f"--patch_size must be a multiple of {2 ** max(self.depth, 3)}.")

    def for_few_labels(self, count: int) -> Self:
        """Shortens the default schedules, since few labels are soon learnt by heart."""
        share = min(max(count / _LABELS_FOR_ALL_STEPS, _LEAST_SHARE_OF_STEPS), 1)
        changed: dict[str, Any] = {"num_snapshots": 1} if hasattr(self, "num_snapshots") else {}
        for name, value in vars(self).items():
            if name.endswith("_steps") and value == getattr(type(self), name):
                changed[name] = round(value * share)
        return dataclasses.replace(self, **changed)


@dataclasses.dataclass(frozen=True)
class SnapshotOptions(BiomassOptions):
    num_snapshots: int = option(5, "Cosine cycles, each ending in a member.", low=1, high=50)
    cycle_steps: int = option(300, "Steps in a cycle.", low=1)


@dataclasses.dataclass(frozen=True)
class CrpsOptions(BiomassOptions):
    train_steps: int = option(1000, "Steps for each member.", low=1)
    num_folds: int = option(5, "Members. Each leaves out one fold of the ground.", low=2, high=20)


@dataclasses.dataclass(frozen=True)
class DeterministicOptions(BiomassOptions):
    train_steps: int = option(1500, "Training steps.", low=1)
    anneal: bool = option(
        True, "Follow one learning-rate cycle, and keep the best validation step."
    )


@dataclasses.dataclass(frozen=True)
class MultiheadOptions(SnapshotOptions):
    train_steps: int = option(300, "Steps at a constant rate before the cycles.", low=0)
    bound_variance: bool = option(True, "Keep the spread in a range, and weight the loss by it.")


@dataclasses.dataclass(frozen=True)
class CwganOptions(SnapshotOptions):
    generator: str = option(
        "fields",
        "Fields: noise at several scales enters a light head. Paper: 3 numbers enter the U-Net.",
        choices=("fields", "paper"),
    )
    base_learning_rate: float = option(5e-4, "The adversarial phases' peak rate.", low=1e-12)
    pretrain_steps: int = option(800, "Steps on CRPS, or for the paper's generator on MSE.", low=0)
    pretrain_learning_rate: float = option(1e-2, "The rate of those steps.", low=1e-12)
    train_steps: int = option(100, "Generator updates at a constant rate before the cycles.", low=0)
    cycle_steps: int = option(100, "Generator updates in a cycle.", low=1)
    critic_updates: int = option(5, "Critic updates for each generator update.", low=1, high=20)
    critic_width: int = option(8, "The critic's first width.", low=1, high=128)
    weight_clip: float = option(0.0, "Clip the critic's weights to this; 0 for none.", low=0)
    gradient_penalty: float = option(10.0, "The weight of the critic's gradient penalty.", low=0)
    adversarial_weight: float = option(0.05, "Multiplies the critic's term.", low=0)
    crps_weight: float = option(1.0, "Multiplies the CRPS term of the fields generator.", low=0)
    unlabeled_dir: str = option(
        "", "Imagery in <source>/<site>.tif to fine-tune on during the cycles.", path=True
    )

    def check(self) -> None:
        super().check()
        if self.generator == "paper" and self.crps_weight:
            raise UserError("The paper's generator has no CRPS term. Add --crps_weight=0.")
        if not self.weight_clip and not self.gradient_penalty:
            raise UserError("The critic needs --weight_clip or --gradient_penalty above 0.")


METHODS: dict[str, DataOptions] = {
    "crps": CrpsOptions(),
    "cwgan": CwganOptions(),
    "deterministic": DeterministicOptions(),
    "gp": GpOptions(),
    "multihead": MultiheadOptions(),
}
