import dataclasses

import numpy as np
import pytest
import safetensors.numpy
import scipy.signal
import scipy.sparse.linalg

from baselines import cli
from baselines.backend import tf
from baselines.rasters.bands import Band
from baselines.training import devices, run_folder
from eurosat.core import experiment, pretrained, training
from eurosat.core.classifier import Backbone, Classifier
from eurosat.core.layers import FoldedLayers
from eurosat.core.options import LandUseOptions
from tests.helpers import ROOT


def backbone(architecture, bands=3):
    return Backbone(architecture, 8, 64, np.zeros(bands, np.float32), np.ones(bands, np.float32))


def operator_norm(kernel, shape, stride):
    """The convolution's largest singular value, by SciPy's Lanczos method."""
    out_shape = tf.nn.conv2d(np.zeros(shape, np.float32), kernel, stride, "SAME").shape

    def gram(vector):
        image = tf.nn.conv2d(np.float32(vector).reshape(shape), kernel, stride, "SAME")
        return (
            tf.nn.conv2d_transpose(tf.reshape(image, out_shape), kernel, shape, stride)
            .numpy()
            .ravel()
        )

    size = int(np.prod(shape))
    operator = scipy.sparse.linalg.LinearOperator((size, size), gram, dtype=np.float64)
    return scipy.sparse.linalg.eigsh(operator, 1, tol=1e-3, v0=np.ones(size))[0].item() ** 0.5


def test_the_export_matches_the_trained_model_and_keeps_the_bound(chips, tmp_path):
    options = LandUseOptions(
        data_dir=str(chips),
        output_dir=str(tmp_path),
        width=8,
        gp_hidden_dim=64,
        train_epochs=3,
        spec_norm_bound=0.9,
    )
    outcome, dataset = experiment.run("sngp", options), experiment.load_data(options)
    spine = training.backbone_for(options, dataset, None)
    with run_folder.open_run("sngp", options, dataset.fingerprint()) as run:  # From its checkpoint.
        model, _ = training.train(options, dataset, spine, None, 0, run, devices.set_up(options))
    images = np.float32(dataset.images[::10])
    served = outcome.model.signature("scores")(image=images)
    trained = tf.nn.softmax(model.network([images, np.zeros(len(images), np.int32)]))
    np.testing.assert_allclose(served["raw_probabilities"], trained, atol=2e-4)
    norms = [
        operator_norm(layer.kernel.numpy(), (1, *layer.input_shape[1:]), layer.strides[0])
        for layer in (unit.convolution for unit in model.units)
    ]
    assert 0.89 < max(norms) < 0.9 * 1.01


@pytest.mark.parametrize(
    ("config", "parameters"), [("paper_wrn", 368_848), ("paper_resnet50", 23_508_032)]
)
def test_the_papers_networks_have_their_size_and_fold_exactly(config, parameters):
    flags = [f"--flagfile={ROOT}/eurosat/configs/{config}.cfg", "--output_dir=x"]
    options = cli.parse(LandUseOptions(), [*flags, "--nouse_gp_layer", "--nouse_spec_norm"])
    spine = backbone(options.architecture)
    model = Classifier(options, spine, classes=8, seed=0)
    sizes = [np.prod(variable.shape) for variable in model.network.trainable_variables]
    assert sum(sizes[:-2]) == parameters
    images, seeds = (
        np.float32(np.random.default_rng(0).normal(size=(4, 64, 64, 3))),
        np.zeros(4, np.int32),
    )
    model.network([images, seeds], training=True)  # Moves the batch norms off their start.
    folded = model.head(spine(FoldedLayers([unit.folded() for unit in model.units], 0, 0), images))
    expected = model.network([images, seeds]).numpy()
    np.testing.assert_allclose(folded, expected, atol=1e-3 * np.abs(expected).max())


def test_pretrained_weights_load_with_pytorchs_layout_and_extra_bands(tmp_path):
    options = LandUseOptions(use_gp_layer=False, spec_norm_bound=1e6)
    rng, weights = np.random.default_rng(0), {}
    for unit in Classifier(
        dataclasses.replace(options, use_spec_norm=False), backbone("resnet18"), 2, 0
    ).units:
        shape = np.array(unit.convolution.kernel.shape)[[3, 2, 0, 1]]
        weights[f"{unit.name}.weight"] = np.float32(rng.normal(size=shape) / 30)
        norm = unit.name.replace("conv", "bn").replace("downsample.0", "downsample.1")
        for part, value in {"weight": 2, "bias": 0, "running_mean": 0, "running_var": 4}.items():
            weights[f"{norm}.{part}"] = np.full(shape[0], value, np.float32)
    safetensors.numpy.save_file(weights, tmp_path / "model.safetensors")
    loaded = pretrained.read(str(tmp_path))
    model = Classifier(options, backbone(loaded.architecture, bands=4), 2, 0)
    loaded.assign(model, 0, [Band(name) for name in ("B02", "B03", "B04", "B08")], [])
    image = np.float32(rng.normal(size=(1, 64, 64, 4)))
    stem = FoldedLayers([model.units[0].folded()], 0, 0).conv(
        image, 64, 7, 2, relu=False, name="conv1"
    )
    planes = zip(image[0].transpose(2, 0, 1)[[2, 1, 0]], weights["conv1.weight"][5], strict=True)
    expected = sum(scipy.signal.correlate2d(plane, kernel, "same") for plane, kernel in planes)
    np.testing.assert_allclose(stem[0, ..., 5], expected[::2, ::2], atol=1e-4)
