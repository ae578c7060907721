"""Shows that the paper's learning rate is too high for a GP head on its WideResNet.

    python -m benchmarks.head_stability --run=runs/benchmarks/paper_wrn_sngp_0

It trains on edward2's stock head, to rule out a fault in ours. This takes about three minutes.
"""

import dataclasses
from typing import Any

import numpy as np

from baselines import cli, compare
from baselines.backend import ed, keras, tf
from baselines.training import devices
from benchmarks import stock
from eurosat.core import experiment, networks, training
from eurosat.core.classifier import Backbone, in_float32
from eurosat.core.layers import KerasLayers
from eurosat.core.options import LandUseOptions

_STEPS, _PARTS = 300, 3
_SIDE = 32  # Half the chips' side, for a quarter of the time. The last map is then 8x8.


@dataclasses.dataclass(frozen=True)
class StabilityOptions(cli.Options):
    run: str = cli.option("", "A run of paper_wrn.cfg, for its data.", required=True, path=True)


def _network(backbone: Backbone, classes: int, pools: int, scaled: bool) -> Any:
    images = keras.Input((None, None, len(backbone.mean)))
    x = tf.image.resize((images - backbone.mean) / backbone.stddev, (_SIDE, _SIDE))
    x = tf.cast(networks.wide_resnet(KerasLayers(None, 0, None), x, 0), tf.float32)
    side = x.shape[1] // pools
    features = tf.reshape(tf.nn.avg_pool2d(x, side, side, "VALID"), [-1, pools**2 * x.shape[-1]])

    def head() -> Any:
        return ed.layers.RandomFeatureGaussianProcess(
            classes,
            normalize_input=False,
            scale_random_features=scaled,
            custom_random_features_initializer=ed.initializers.OrthogonalRandomFeatures(
                stddev=1.0 if scaled else 0.05
            ),
        )

    return keras.Model(images, in_float32(head, features.shape)(features))


def main(options: StabilityOptions) -> None:
    recipe = cli.parse(LandUseOptions(), [f"--flagfile={options.run}/flags.cfg", "--output_dir=-"])
    dataset, hardware = experiment.load_data(recipe), devices.set_up(recipe)
    backbone = training.backbone_for(recipe, dataset, None)
    batches, part = training.Batches(recipe, dataset, seed=0), _STEPS // _PARTS
    table = [["Training NLL", *(f"Steps {s + 1}-{s + part}" for s in range(0, _STEPS, part))]]
    for title, pools, scaled in (
        ("uncertainty-baselines' head on a global pool, as here", 1, False),
        ("The same on four pools, as its own network gives for 64x64 chips", 2, False),
        ("edward2's default features (scaled, length 1) on a global pool", 1, True),
    ):
        keras.utils.set_random_seed(0)
        with hardware.scope():
            network = _network(backbone, len(dataset.classes), pools, scaled)
        step = stock.train_step(network)
        losses = [step(np.float32(b["image"]), b["label"]) for b in map(batches, range(_STEPS))]
        means = np.reshape(losses, (_PARTS, -1)).mean(axis=1)
        table.append([title, *(f"{mean:.1f}" for mean in means)])
    print(compare.markdown(table))


if __name__ == "__main__":
    cli.run(__doc__, StabilityOptions(), main)
