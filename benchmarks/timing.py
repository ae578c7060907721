"""How the benchmarks time a call, and what they say of a run's prediction."""

import functools
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from baselines.exports import formats, loading
from baselines.rasters.bands import Band
from baselines.rasters.grid import cut
from biomass.inventory.exported import BiomassExport
from eurosat.chips.files import CHIP_SIZE
from eurosat.maps.exported import BATCH, LandUseExport

TILE = Window(0, 0, 256, 256)
SAMPLES = 100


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


def _noise(bands: list[Band], *shape: int) -> np.ndarray:
    """Noise in the range of a model's bands."""
    low, high = [band.low for band in bands], [band.high for band in bands]
    return np.random.default_rng(0).uniform(low, high, (*shape, len(bands))).astype(np.float32)


def sampling(model: BiomassExport) -> Callable[[], object]:
    """A call that samples one tile."""
    read = functools.partial(cut, _noise(model.bands, TILE.height, TILE.width))
    return lambda: model.draw(read, TILE, SAMPLES if model.card.probabilistic else 1)


def prediction_cost(run: Path) -> dict[str, float]:
    """The processor time of a run's export."""
    path = loading.locate(run)
    card = formats.read_stamped(path / loading.CARD)
    if card["task"] == "eurosat":
        classifier = LandUseExport.open(path)
        chips = _noise(classifier.bands, BATCH, CHIP_SIZE, CHIP_SIZE)
        spent = seconds(lambda: classifier.outputs(chips), 5, time.process_time)
        return {"predict/milliseconds_per_chip": 1e3 * spent / BATCH}
    spent = seconds(sampling(BiomassExport.open(path)), 3, time.process_time)
    return {"predict/seconds_per_megapixel": 1e6 * spent / (TILE.height * TILE.width)}
