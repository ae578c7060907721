import os

import hypothesis
import pytest

import eurosat
from tests import helpers

if "PYTEST_XDIST_WORKER" in os.environ:  # The workers already fill the cores.
    for library in ("TF_NUM_INTRAOP", "TF_NUM_INTEROP", "OMP_NUM", "OPENBLAS_NUM"):
        os.environ.setdefault(f"{library}_THREADS", "1")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")

TINY_LAND_USE = {"width": 8, "gp_hidden_dim": 128, "batch_size": 32}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keeps the tests that share a trained model on one worker."""
    for item in items:
        for fixture in ("land_use_run", "biomass_run", "plots_run", "cover_run"):
            if fixture in item.fixturenames:
                item.add_marker(pytest.mark.xdist_group(fixture))
                break


@pytest.fixture(scope="session")
def chips(tmp_path_factory):
    from eurosat.chips import synthetic

    folder = tmp_path_factory.mktemp("chips")
    synthetic.write_folders(folder, per_class=60)
    return folder


@pytest.fixture(scope="session")
def land_use_run(tmp_path_factory, chips):
    folder = tmp_path_factory.mktemp("land_use") / "run"
    flags = {**TINY_LAND_USE, "width": 16, "train_epochs": 40}
    eurosat.train(chips, folder, ood_classes=["town"], **flags)
    return folder


@pytest.fixture(scope="session")
def landscapes(tmp_path_factory):
    from benchmarks import simulated_totals

    folder = tmp_path_factory.mktemp("landscapes")
    simulated_totals.write_landscapes(folder)
    return folder


@pytest.fixture(scope="session")
def small_landscapes(tmp_path_factory):
    from biomass import simulator

    folder = tmp_path_factory.mktemp("small_landscapes")
    simulator.write_dataset(folder, counts=(2, 2, 1), size=40)
    return folder


@pytest.fixture(scope="session")
def biomass_run(tmp_path_factory, landscapes):
    from benchmarks import simulated_totals

    folder = tmp_path_factory.mktemp("biomass") / "run"
    helpers.run("biomass/crps", *simulated_totals.RECIPE, data_dir=landscapes, output_dir=folder)
    return folder


@pytest.fixture(scope="session")
def plots_run(tmp_path_factory):
    import biomass
    from tests.biomass.forests import FOREST, cube, plots

    folder = tmp_path_factory.mktemp("plots")
    biomass.prepare_data(cube(FOREST), plots(FOREST, 60), folder / "data", target_unit="t/ha")
    helpers.run("biomass/gp", data_dir=folder / "data", output_dir=folder / "run")
    return folder / "run"


@pytest.fixture(scope="session")
def cover_run(tmp_path_factory):
    """Its folder also holds the scene, the polygons, the prepared data and the map."""
    from tests.eurosat import covers

    folder = tmp_path_factory.mktemp("cover")
    scene = covers.write_scene(folder / "scene.tif")
    covers.polygons().to_file(folder / "polygons.gpkg")
    helpers.run(
        "eurosat/prepare", input=scene, labels=folder / "polygons.gpkg", output_dir=folder / "data"
    )
    flags = {"num_folds": 3, "ood_classes": "WATER"}
    helpers.run("eurosat/pixels", data_dir=folder / "data", output_dir=folder / "run", **flags)
    helpers.run("eurosat/predict", model_dir=folder / "run", input=scene, output_dir=folder / "map")
    return folder / "run"
