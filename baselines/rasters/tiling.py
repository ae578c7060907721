"""Runs a job on every tile of a scene, here or on a Dask cluster, and resumes after a kill."""

import concurrent.futures
import contextlib
import dataclasses
import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.windows import Window

from baselines import outputs, progress
from baselines.errors import UserError

Arrays = dict[str, np.ndarray]
TileJob = Callable[[Window], Arrays]


def _in_order(
    submit: Callable[[Window], Any], windows: Sequence[Window], ahead: int
) -> Iterator[Arrays]:
    """A bounded queue of futures keeps finished tiles from piling up in memory."""
    waiting = map(submit, windows)
    running = list(itertools.islice(waiting, ahead))
    while running:
        result = running.pop(0).result()
        running += itertools.islice(waiting, 1)
        yield result


def _on_cluster(job: TileJob, windows: Sequence[Window], address: str) -> Iterator[Arrays]:
    try:
        import distributed
    except ImportError as error:
        raise UserError('--scheduler needs Dask: pip install ".[cluster]" in a clone.') from error
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        ahead = 2 * sum(client.nthreads().values()) + 2
        yield from _in_order(lambda w: client.submit(job, w, pure=False), windows, ahead)


def _here(job: TileJob, windows: Sequence[Window], threads: int) -> Iterator[Arrays]:
    if threads == 1:
        yield from map(job, windows)
        return
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        yield from _in_order(lambda window: pool.submit(job, window), windows, threads)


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
    job: TileJob,
    windows: Sequence[Window],
    identity: Callable[[], object],
    place: Workplace,
    threads: int = 1,
) -> Iterator[tuple[Window, Arrays]]:
    """Yields each window with `job(window)`, in order.

    Args:
        job: A function that can be pickled.
        windows: The tiles.
        identity: Gives everything the results depend on. Kept tiles serve only the same identity.
            Those of others stay, since this try may be the mistake.
        place: Where to work.
        threads: Tiles at a time in this process, for a job that cannot fill the cores alone.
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
        _on_cluster(job, pending, place.scheduler)
        if place.scheduler
        else _here(job, pending, threads)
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
