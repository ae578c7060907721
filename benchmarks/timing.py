"""How the benchmarks time a call, and what they say of a run's prediction."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines import export, formats
from baselines.rasters.grid import cut
from biomass.core.model import BiomassModel
from eurosat.core.chip_files import CHIP_SIZE
from eurosat.core.model import BATCH, LandUseModel

_TILE = Window(0, 0, 256, 256)
_SAMPLES = 100


def seconds(
    action: Callable[[], object], repeats: int, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median time, after one call to warm up."""
    action()
    times = []
    for _ in range(repeats):
        started = clock()
        action()
        times.append(clock() - started)
    return statistics.median(times)


def prediction_cost(run: Path) -> dict[str, float]:
    """The processor time of a run's export, on noise in the range of its bands."""
    path = export.locate(run)
    card = formats.read_stamped(path / export.CARD)
    low, high = ([band[end] for band in card["bands"]] for end in ("low", "high"))

    def noise(*shape: int) -> np.ndarray:
        return np.random.default_rng(0).uniform(low, high, (*shape, len(low))).astype(np.float32)

    if card["task"] == "eurosat":
        chips, classifier = noise(BATCH, CHIP_SIZE, CHIP_SIZE), LandUseModel(path, card)
        spent = seconds(lambda: classifier.predict(chips), 5, time.process_time)
        return {"predict/milliseconds_per_chip": 1e3 * spent / BATCH}
    read, model = functools.partial(cut, noise(_TILE.height, _TILE.width)), BiomassModel(path, card)
    count = _SAMPLES if card["probabilistic"] else 1
    spent = seconds(lambda: model.draw(read, _TILE, count), 3, time.process_time)
    return {"predict/seconds_per_megapixel": 1e6 * spent / (_TILE.height * _TILE.width)}
