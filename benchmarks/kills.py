"""Kills each training script at ten random moments, and compares the result with an unbroken run.

    python -m benchmarks.kills

The runs are tiny and checkpoint after every step, so many kills land in the middle of a write.
"""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from baselines import cli
from baselines.backend import tf
from biomass import simulator
from eurosat.chips import synthetic

_LAND_USE = "--width=4 --batch_size=16 --train_epochs=30"
_BIOMASS = "--width=4 --depth=1 --patch_size=16 --batch_size=4 --nocalibrate --num_eval_samples=20"
_CYCLES = "--train_steps=20 --cycle_steps=20 --num_snapshots=3"
_SCRIPTS = {
    "eurosat.sngp": f"{_LAND_USE} --gp_hidden_dim=32",
    "eurosat.deterministic": _LAND_USE,
    "eurosat.dropout": f"{_LAND_USE} --num_dropout_samples=1",
    "eurosat.ensemble": f"{_LAND_USE} --ensemble_size=2",
    "biomass.crps": f"{_BIOMASS} --train_steps=60 --num_folds=2",
    "biomass.deterministic": f"{_BIOMASS} --train_steps=120",
    "biomass.multihead": f"{_BIOMASS} {_CYCLES}",
    "biomass.cwgan": f"{_BIOMASS} {_CYCLES} --pretrain_steps=30 --critic_updates=1",
}
_KILLS = 10


@dataclasses.dataclass(frozen=True)
class KillOptions(cli.Options):
    scripts: tuple[str, ...] = cli.option(tuple(_SCRIPTS), "The scripts to try.")


def stored_weights(run: Path) -> dict[str, np.ndarray]:
    """Every network and snapshot under `checkpoints/`."""
    snapshots = [path.with_suffix("") for path in run.glob("checkpoints/snapshots/*.index")]
    found = {}
    for path in [*snapshots, *(state.parent for state in run.glob("checkpoints/*/checkpoint"))]:
        reader = tf.train.load_checkpoint(str(path))
        for name in reader.get_variable_to_shape_map():
            if name.startswith(("model", "weights", "state")):
                found[f"{path.relative_to(run)}/{name}"] = reader.get_tensor(name)
    return found


def _progress(run: Path) -> list[str]:
    return [state.read_text() for state in sorted(run.glob("checkpoints/*/checkpoint"))]


def kill_repeatedly(command: list[str], run: Path, rng: np.random.Generator) -> int:
    """Returns how many kills came before the run's end."""
    for kill in range(_KILLS):
        before = _progress(run)
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while _progress(run) == before:
            if process.poll() is not None:
                return kill
            time.sleep(0.01)
        time.sleep(rng.uniform(0, 0.3))
        process.kill()
        process.wait()
    return _KILLS


def main(options: KillOptions) -> None:
    rng, failed = np.random.default_rng(0), False
    print("| Script | Kills | Weights and snapshots, against an unbroken run |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        synthetic.write_folders(root / "eurosat", per_class=20)
        simulator.write_dataset(root / "biomass", counts=(1, 1, 1), size=32)
        for script in options.scripts:
            data = root / script.split(".")[0]
            base = [sys.executable, "-m", script, f"--data_dir={data}", "--deterministic_ops"]
            whole, broken = root / f"{script}.whole", root / f"{script}.broken"
            commands = [
                [*base, *_SCRIPTS[script].split(), f"--output_dir={run}"] for run in (whole, broken)
            ]
            kills = kill_repeatedly([*commands[1], "--checkpoint_seconds=0"], broken, rng)
            for command in commands:
                subprocess.run(command, check=True, capture_output=True)
            expected, found = stored_weights(whole), stored_weights(broken)
            same = expected.keys() == found.keys() and all(
                np.array_equal(found[k], expected[k]) for k in found
            )
            failed |= not same
            print(f"| `{script}` | {kills} | {'identical' if same else 'DIFFERENT'} |", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    cli.run(__doc__, KillOptions(), main)
