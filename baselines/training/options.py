"""The flags that every training script has."""

import dataclasses

from baselines.cli import Options, option


@dataclasses.dataclass(frozen=True)
class RunOptions(Options):
    output_dir: str = option("", "The run's folder.", required=True, path=True)
    bands: tuple[str, ...] = option((), "Names of the imagery's bands, in the files' order.")
    seed: int = option(0, "Seeds the weights, the batches and the noise.", low=0, high=2**24)
    eval_only: bool = option(False, "Evaluate a finished run's export again.", recipe=False)
    reexport: bool = option(
        False, "Export a finished run again from its checkpoints, in today's format.", recipe=False
    )


@dataclasses.dataclass(frozen=True)
class TrainingOptions(RunOptions):
    """Those of a script that trains networks."""

    batch_size: int = option(64, "Examples a step, over all replicas.", low=1, high=65536)
    optimizer: str = option(
        "muon", "Sgd has Nesterov momentum.", choices=("muon", "adam", "sgd", "rmsprop")
    )
    base_learning_rate: float = option(4e-3, "The peak learning rate.", low=1e-12)
    weight_decay: float = option(0.0, "Decoupled decay of the kernels.", low=0)
    use_bfloat16: bool | None = option(
        None, "Train in mixed precision. Default: where the hardware has it.", recipe=False
    )
    use_xla: bool | None = option(
        None, "Compile train steps with XLA. Default: on a GPU.", recipe=False
    )
    deterministic_ops: bool = option(
        False, "Make every operation repeatable, which may be slower.", recipe=False
    )
    checkpoint_seconds: float = option(30.0, "Time between checkpoints.", low=0, recipe=False)
