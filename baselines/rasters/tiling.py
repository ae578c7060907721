"""Runs a job on every tile of a scene, here or on a Dask cluster, and resumes after a kill."""

import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import outputs, progress
from baselines.errors import UserError

Arrays = dict[str, np.ndarray]
TileJob = Callable[[Window], Arrays]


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


@dataclasses.dataclass(frozen=True)
class Workplace:
    """Where tiles are computed and kept.

    Attributes:
        folder: Keeps finished tiles for a later try. Without one, nothing is kept.
        scheduler: A Dask scheduler's address, or empty to work in this process.
    """

    folder: Path | None = None
    scheduler: str = ""


def run_tiles(
    job: TileJob, windows: Sequence[Window], identity: Callable[[], object], place: Workplace
) -> Iterator[tuple[Window, Arrays]]:
    """Yields each window with `job(window)`, in order.

    Args:
        job: A function that can be pickled.
        windows: The tiles.
        identity: Gives everything the results depend on. Kept tiles serve only the same identity.
            Those of others stay, since this try may be the mistake.
        place: Where to work.
    """
    paths: dict[Window, Path] = {}
    if place.folder:
        digest = hashlib.sha256(repr(identity()).encode()).hexdigest()[:16]
        store = place.folder / f"{outputs.TILES}-{digest}"
        store.mkdir(exist_ok=True)
        paths = {w: store / f"{w.row_off}_{w.col_off}_{w.height}_{w.width}.npz" for w in windows}
    finished = {window for window, path in paths.items() if path.exists()}
    pending = [window for window in windows if window not in finished]
    results = (
        _on_cluster(job, pending, place.scheduler) if place.scheduler else (job(w) for w in pending)
    )
    shown = progress.bar(windows, "tiles", "tile", delay=2)
    with contextlib.closing(results), shown:  # type: ignore[type-var]
        for window in shown:
            if window in finished:
                with np.load(paths[window]) as kept:
                    yield window, dict(kept)
                continue
            arrays = next(results)
            if paths:
                with outputs.replacing(paths[window]) as scratch:
                    np.savez(scratch, allow_pickle=False, **arrays)
            yield window, arrays
