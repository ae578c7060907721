import dataclasses
import functools

import numpy as np
import pytest
import rasterio
import rasterio.warp
from affine import Affine

from baselines.metrics import regression
from baselines.rasters.grid import cut
from biomass import simulator
from biomass.calibration import serving
from biomass.calibration.raw import RawModel
from biomass.inventory.exported import BiomassExport
from tests import helpers
from tests.biomass.forests import NAMES
from tests.helpers import read, refusal, run, write

PLAIN_TENSORFLOW = """
import json, numpy as np, tensorflow as tf
from tensorflow.python.tools import saved_model_cli
inputs = dict(np.load(sys.argv[2]))
saved_model_cli._show_inputs_outputs(sys.argv[1], "serve", "serving_default")
with tf.Graph().as_default(), tf.compat.v1.Session() as session:
    graph = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    spec = graph.signature_def["serving_default"]
    feed = {spec.inputs[key].name: value for key, value in inputs.items()}
    outputs = session.run({key: value.name for key, value in spec.outputs.items()}, feed)
print(json.dumps({key: value.tolist() for key, value in outputs.items()}))
"""


def draw(run_folder, image, count):
    window = rasterio.windows.Window(0, 0, *image.shape[1::-1])
    return BiomassExport.open(run_folder).draw(functools.partial(cut, image), window, count)


def predict(run_folder, source, output, **flags):
    run(
        "biomass/predict",
        model_dir=run_folder,
        input=source,
        output_dir=output,
        **{"num_samples": 20, **flags},
    )
    return read(output / "mean.tif")[0]


def test_the_sampler_recovers_the_simulators_quantiles(biomass_run):
    land, levels = simulator.landscape(500, 64), (0.05, 0.5, 0.95)
    model, read = BiomassExport.open(biomass_run), functools.partial(cut, land.image)
    # The simulator's sites do not differ, so the allowance for a new one is left out.
    local = dataclasses.replace(model.card.calibration, regional=0.0)
    tile = serving.Sampler(RawModel.of(model), local).tile_signature()
    found = regression.quantiles(
        np.sort(model.draw(read, land.grid.whole, 1000, 0, tile).samples), levels
    )
    for index, level in enumerate(levels):
        assert np.abs(found[..., index] - land.quantile(level)).mean() < 0.25 * land.spread.mean()


def test_the_signature_depends_only_on_imagery_seed_id_and_position(biomass_run, tmp_path):
    model, image = BiomassExport.open(biomass_run), simulator.landscape(501, 64).image
    image[3, 5, 1] = np.nan
    whole = draw(biomass_run, image, 8)
    expected = np.moveaxis(whole.samples[..., np.argsort(whole.sample_ids)], -1, 0)
    request = {
        "image": np.stack([image[:41, :37], image[23:, 27:]]),
        "origin": np.int32([[0, 0], [23, 27]]),
        "seed": np.int32([0, 0]),
        "sample_ids": np.int32([[7, 2, 1], [4, 6, 0]]),
    }
    np.savez(tmp_path / "request.npz", **request)
    served = helpers.without_this_project(PLAIN_TENSORFLOW, model.path, tmp_path / "request.npz")
    samples, halo = np.array(served["samples"]), model.card.halo
    expected[:, 3, 5] = np.nan
    np.testing.assert_allclose(
        samples[0, :, :-halo, :-halo], expected[[7, 2, 1], : 41 - halo, : 37 - halo], atol=0.01
    )
    np.testing.assert_allclose(
        samples[1, :, halo:, halo:], expected[[4, 6, 0], 23 + halo :, 27 + halo :], atol=0.01
    )
    assert served["member"] == [[1, 2, 1], [1, 0, 0]] and np.isnan(served["novelty"][0][3][5])
    reseeded = model.signature()(**request | {"seed": np.int32([1, 0])})["samples"]
    assert np.nanmean(np.abs(reseeded[0] - samples[0])) > 10


def test_tile_size_changes_nothing_and_the_rasters_agree(biomass_run, tmp_path):
    land = simulator.landscape(502, 200)
    land.image[:140, :140] = np.nan  # More than a whole tile.
    land.write(tmp_path / "site", "a")
    for size in (128, 512):
        predict(
            biomass_run, tmp_path / "site", tmp_path / str(size), tile_size=size, save_samples=True
        )
    maps = {path.stem: read(path) for path in (tmp_path / "512").glob("*.tif")}
    assert len(maps) == 7
    for name, values in maps.items():
        np.testing.assert_allclose(
            read(tmp_path / "128" / f"{name}.tif"), values, rtol=1e-3, atol=0.02
        )
        assert (np.isnan(values) == np.isnan(land.image[..., 0])).all()
    usual = maps["novelty"][0] <= 1
    # The mean is exact, so that of 20 samples is about one standard error from it.
    errors = (maps["samples"].mean(axis=0) - maps["mean"][0]) / maps["stddev"][0] * np.sqrt(20)
    assert np.median(np.abs(errors[usual])) < 1.2
    np.testing.assert_allclose(maps["stddev"][0], maps["samples"].std(axis=0), atol=0.01)
    np.testing.assert_allclose(
        maps["stddev"], np.hypot(maps["aleatoric"], maps["epistemic"]), atol=0.01
    )
    np.testing.assert_allclose(maps["quantiles"][2], np.median(maps["samples"], axis=0), atol=0.01)
    with rasterio.open(tmp_path / "128" / "quantiles.tif") as dataset:
        assert (dataset.crs, dataset.transform) == (land.grid.crs, land.grid.transform)
        assert (dataset.units[0], dataset.descriptions[0]) == ("t/ha", "biomass quantile 0.05")
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and np.isnan(dataset.nodata)


def test_a_scene_is_mapped_the_same_however_it_is_saved(biomass_run, tmp_path):
    image = simulator.landscape(0, 64).image.transpose(2, 0, 1)
    clean = predict(biomass_run, write(tmp_path / "a.tif", image, NAMES), tmp_path / "a")
    for name, plane in zip(("b2", "b3", "b4", "b8", "vh"), image, strict=True):
        write(tmp_path / "bands" / f"scene_{name}.tif", plane)
    scaled = {"scales": [0.01] * 5, "offsets": [-50] * 5}
    variants = [
        write(tmp_path / "order.tif", image[::-1], NAMES[::-1]),
        tmp_path / "bands",
        write(tmp_path / "tags.tif", np.int32(np.round((image + 50) * 100)), NAMES, **scaled),
        write(
            tmp_path / "south.tif",
            image[:, ::-1],
            NAMES,
            transform=helpers.UTM @ Affine(1, 0, 0, 0, -1, 64),
        ),
        write(
            tmp_path / "fine.tif",
            image.repeat(3, 1).repeat(3, 2),
            NAMES,
            transform=helpers.UTM @ Affine.scale(1 / 3),
        ),
    ]
    for index, variant in enumerate(variants):
        np.testing.assert_allclose(
            predict(biomass_run, variant, tmp_path / str(index)), clean, atol=0.5
        )

    with (
        rasterio.open(tmp_path / "fine.tif") as source,
        rasterio.vrt.WarpedVRT(source, crs="EPSG:4326", nodata=np.nan) as warped,
    ):
        write(tmp_path / "degrees.tif", warped.read(), NAMES, warped.crs, warped.transform)
    other = predict(biomass_run, tmp_path / "degrees.tif", tmp_path / "degrees", num_samples=400)
    clean = predict(biomass_run, tmp_path / "a.tif", tmp_path / "many", num_samples=400)
    assert np.nanmean(other) == pytest.approx(clean.mean(), rel=0.02)

    image[4] = 10 ** (image[4] / 10)
    flags = {"model_dir": biomass_run, "output_dir": tmp_path / "refused"}
    assert "Band VH" in refusal(
        "biomass/predict", input=write(tmp_path / "linear.tif", image, NAMES), **flags
    )
    assert "lacks VH" in refusal(
        "biomass/predict", input=write(tmp_path / "few.tif", image[:4], NAMES[:4]), **flags
    )


@pytest.mark.parametrize(
    "cover", [(7000, 7000, 7000, 7500, -16), (400, 350, 200, 100, -27)], ids=["cloud", "lake"]
)
def test_strange_ground_is_flagged_widened_and_reported_first(biomass_run, cover, tmp_path, capsys):
    land = simulator.landscape(503, 64)
    land.image[:24, :24] = cover
    result = draw(biomass_run, land.image, 100)
    assert np.mean(result.novelty[:24, :24] > 1) > 0.95 and np.mean(result.novelty[26:] > 1) < 0.1
    stddev = result.spreads()["stddev"]
    assert stddev[:23, :23].mean() > stddev[26:].mean()
    land.write(tmp_path / "site", "a")
    predict(biomass_run, tmp_path / "site", tmp_path / "out")
    assert "% of the map is unlike" in capsys.readouterr().out.splitlines()[0]
