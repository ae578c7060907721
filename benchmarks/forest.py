"""Scores a quantile random forest on the test sites, beside finished runs.

    python benchmarks/forest.py --data_dir=DATA --output_dir=runs/forest --runs=runs/crps

The forest sees each pixel's bands and their 3x3 and 9x9 means, and learns from the training and
validation sites. Its pixels are independent, which is how such maps are usually added up.
"""

import collections
import dataclasses
import time
from pathlib import Path

import numpy as np
import scipy.ndimage
from quantile_forest import RandomForestQuantileRegressor

from baselines import cli, compare, outputs
from baselines.ground import regions
from baselines.ground.folder import Dataset
from baselines.ground.sites import Site
from baselines.metrics import regression
from baselines.metrics.regression import BLOCK_SIDES
from baselines.training import run_folder
from biomass.core import experiment
from biomass.core.options import BiomassOptions
from biomass.reports import evaluation

_MOST_PIXELS = 100_000
_SAMPLES = 100


@dataclasses.dataclass(frozen=True)
class ForestOptions(BiomassOptions):
    runs: tuple[str, ...] = cli.option((), "Runs to list beside the forest.", recipe=False)


def features(site: Site) -> np.ndarray:
    valid, image = np.isfinite(site.image[..., :1]).astype(np.float32), np.nan_to_num(site.image)

    def local_mean(size: int) -> np.ndarray:
        total, count = (
            scipy.ndimage.uniform_filter(v, size, mode="constant", axes=(0, 1))
            for v in (image, valid)
        )
        return np.asarray(total / np.maximum(count, 1e-6))

    return np.concatenate([image, local_mean(3), local_mean(9)], axis=-1)


def measure(dataset: Dataset, seed: int) -> dict[str, float]:
    rng, sites = np.random.default_rng(seed), [*dataset.training, *dataset.validation]
    x = np.concatenate([features(site)[np.isfinite(site.label)] for site in sites])
    y = np.concatenate([site.label[np.isfinite(site.label)] for site in sites])
    chosen, started = rng.permutation(len(y))[:_MOST_PIXELS], time.monotonic()
    forest = RandomForestQuantileRegressor(
        100, min_samples_leaf=5, max_features=1 / 3, n_jobs=-1, random_state=seed
    )
    forest.fit(x[chosen], y[chosen])
    metrics = {"train/seconds": time.monotonic() - started}
    levels = list((np.arange(_SAMPLES) + 1) / (_SAMPLES + 1))
    scores, seconds, pixels = collections.defaultdict(list), 0.0, 0
    for region in regions.whole(dataset.testing):
        inputs = features(region.site)
        for piece in region.pieces(max(BLOCK_SIDES)):
            labelled = np.isfinite(piece.label)
            started = time.process_time()
            quantiles = forest.predict(inputs[piece.window.toslices()][labelled], quantiles=levels)
            seconds, pixels = seconds + time.process_time() - started, pixels + len(quantiles)
            samples = np.zeros((*labelled.shape, 2 * _SAMPLES), np.float32)
            # Independent draws, because the fair CRPS would flatter evenly spaced ones.
            picks = rng.integers(_SAMPLES, size=(len(quantiles), 2 * _SAMPLES))
            samples[labelled] = np.take_along_axis(quantiles, picks, axis=1)
            scores[""].append(regression.score(samples[labelled], piece.label[labelled], rng))
            for side, part in evaluation.score_areas(samples, piece.label, rng).items():
                scores[f"_{side}x{side}"].append(part)
    for suffix, parts in scores.items():
        figures = regression.summarise(evaluation.joined(parts))
        metrics |= {f"test/{name}{suffix}": value for name, value in figures.items()}
    return metrics | {"predict/seconds_per_megapixel": 1e6 * seconds / pixels}


def main(options: ForestOptions) -> None:
    dataset = experiment.load_data(options)
    with run_folder.open_run("quantile forest", options, dataset.fingerprint()) as run:
        if not (run.path / "metrics.json").exists():
            outputs.write_json(run.path / "metrics.json", measure(dataset, options.seed))
    print(
        compare.table(
            [compare.Result.read(Path(path)) for path in (options.output_dir, *options.runs)]
        )
    )


if __name__ == "__main__":
    cli.run(__doc__, ForestOptions(), main)
