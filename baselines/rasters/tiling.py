"""Runs a job on every tile of a scene, here or on a Dask cluster, and resumes after a kill."""

import contextlib
import dataclasses
import hashlib
import itertools
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window
from tqdm import tqdm

from baselines import outputs
from baselines.cli import option
from baselines.errors import UserError
from baselines.rasters.scene import ImageryOptions

Arrays = dict[str, np.ndarray]
TileJob = Callable[[Window], Arrays]


@dataclasses.dataclass(frozen=True)
class MappingOptions(ImageryOptions):
    """The flags of every script that applies a model to a scene."""

    model_dir: str = option("", "A run's folder, or its SavedModel.", required=True, path=True)
    scheduler: str = option("", "The address of a Dask scheduler to spread the tiles over.")


def _on_cluster(job: TileJob, windows: Sequence[Window], address: str) -> Iterator[Arrays]:
    try:
        import distributed
    except ImportError as error:
        raise UserError('--scheduler needs Dask: pip install ".[cluster]" in a clone.') from error
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        waiting = (client.submit(job, window, pure=False) for window in windows)
        # A bounded queue keeps finished tiles from piling up in the cluster's memory.
        running = list(itertools.islice(waiting, 2 * sum(client.nthreads().values()) + 2))
        while running:
            yield running.pop(0).result()
            running += itertools.islice(waiting, 1)


def run_tiles(
    job: TileJob, windows: Sequence[Window], work: Path, identity: object, scheduler: str = ""
) -> Iterator[tuple[Window, Arrays]]:
    """Yields each window with `job(window)`, in order.

    Args:
        job: A function that can be pickled.
        windows: The tiles.
        work: A folder that keeps finished tiles for a later try.
        identity: Everything the results depend on. Kept tiles serve only the same identity.
        scheduler: A Dask scheduler's address, or empty to work in this process.
    """
    store = work / f"tiles-{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"
    for stale in set(work.glob("tiles-*")) - {store}:
        outputs.remove(stale)
    store.mkdir(exist_ok=True)
    paths = [store / f"{w.row_off}_{w.col_off}_{w.height}_{w.width}.npz" for w in windows]
    pending = [window for window, path in zip(windows, paths, strict=True) if not path.exists()]
    results = _on_cluster(job, pending, scheduler) if scheduler else (job(w) for w in pending)
    interval = 0.5 if sys.stderr.isatty() else 30
    progress = tqdm(windows, desc="tiles", unit="tile", mininterval=interval, delay=2)
    with contextlib.closing(results):  # type: ignore[type-var]
        for window, path in zip(progress, paths, strict=True):
            if path.exists():
                with np.load(path) as kept:
                    yield window, dict(kept)
                continue
            arrays = next(results)
            with outputs.replacing(path) as scratch:
                np.savez(scratch, allow_pickle=False, **arrays)
            yield window, arrays
