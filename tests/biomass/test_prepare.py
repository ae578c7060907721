import geopandas
import numpy as np
import pytest
import rasterio
import scipy.spatial
from affine import Affine

from baselines.errors import UserError
from baselines.ground import folder as data
from baselines.labels.points import Points
from baselines.labels.settings import Labels
from baselines.labels.tally import Tally
from baselines.listing import Entry
from biomass import simulator
from tests.helpers import UTM, metrics_of, refusal, run, write

LAND = simulator.landscape(0, 96)
SHOTS = """lon,lat,agbd,l4_quality_flag,sensitivity
15.001,50.55,100.5,1,0.97
15.001,50.55,100.5,1,0.97
15.002,50.54,900,0,0.97
15.003,50.53,900,1,0.8
15.004,50.52,-9999,1,0.99
15.005,50.51,20,1,0.99
"""


@pytest.fixture
def imagery(tmp_path):
    LAND.write(tmp_path / "site", "a")
    return {"input": tmp_path / "site", "output_dir": tmp_path / "data"}


def prepared_labels(folder, part="*"):
    """Each label's row and column in the landscape, and its value."""
    found = []
    for path in folder.glob(f"{part}/labels/*.tif"):
        with rasterio.open(path) as dataset:
            values, (left, top) = dataset.read(1), ~UTM @ (dataset.transform.c, dataset.transform.f)
        rows, columns = np.nonzero(np.isfinite(values))
        found.append(
            np.column_stack([rows + round(top), columns + round(left), values[rows, columns]])
        )
    return np.concatenate(found)


def test_finer_labels_are_masked_then_averaged_and_split_with_buffers(imagery, tmp_path):
    fine = LAND.biomass.repeat(2, 0).repeat(2, 1) + np.tile([[0, 3], [6, 0]], (96, 96))
    fine[1::2, 1::2] = -1  # Fill, though the header says -9999.
    labels = write(tmp_path / "fine.tif", fine, transform=UTM @ Affine.scale(0.5), nodata=-9999)
    run("biomass/prepare", labels=labels, target_unit="Mg/ha", **imagery)
    parts = {part: prepared_labels(tmp_path / "data", part) for part in data.PARTS}
    for found in parts.values():
        np.testing.assert_allclose(
            found[:, 2], LAND.biomass[*found[:, :2].astype(int).T] + 3, atol=0.01
        )
    for one, other in (
        ("training", "testing"),
        ("training", "validation"),
        ("validation", "testing"),
    ):
        assert (
            scipy.spatial.KDTree(parts[one][:, :2]).query(parts[other][:, :2], p=np.inf)[0].min()
            > 5
        )
    dataset = data.load(tmp_path / "data")
    assert dataset.target.tonnes_per_hectare == 1 and len(dataset.bands) == 5


def test_many_sites_are_split_by_site(tmp_path):
    for seed in range(5):
        land = simulator.landscape(seed, 24)
        write(
            tmp_path / "optical" / f"s{seed}.tif",
            land.image.transpose(2, 0, 1),
            transform=land.grid.transform,
        )
        write(tmp_path / "lidar" / f"s{seed}.tif", land.biomass, transform=land.grid.transform)
    run(
        "biomass/prepare",
        input=tmp_path / "optical",
        labels=tmp_path / "lidar",
        output_dir=tmp_path / "data",
    )
    dataset = data.load(tmp_path / "data")
    assert [len(sites) for sites in (dataset.training, dataset.validation, dataset.testing)] == [
        3,
        1,
        1,
    ]
    land = simulator.landscape(int(dataset.testing[0].name[1]), 24)
    np.testing.assert_array_equal(dataset.testing[0].image, land.image)
    assert dataset.target.tonnes_per_hectare is None


def test_a_source_that_misses_the_labels_is_refused(imagery, tmp_path):
    write(
        tmp_path / "site" / "far.tif", np.ones((9, 9)), transform=UTM @ Affine.translation(900, 0)
    )
    assert "far.tif does not overlap" in refusal(
        "biomass/prepare", labels=tmp_path / "site/lidar", **imagery
    )


def test_fill_that_could_be_data_needs_a_choice(imagery, tmp_path):
    stripes = np.where(np.arange(96) % 5 == 0, LAND.biomass + 1, 0)
    flags = imagery | {"labels": write(tmp_path / "gedi.tif", stripes)}
    assert "--label_nodata=0" in refusal("biomass/prepare", **flags)
    run("biomass/prepare", label_nodata=0, **flags)
    assert (prepared_labels(tmp_path / "data")[:, 1] % 5 == 0).all()
    run("biomass/prepare", label_nodata="none", overwrite=True, **flags)
    assert np.mean(prepared_labels(tmp_path / "data")[:, 2] == 0) > 0.7
    flags["labels"] = write(tmp_path / "high.tif", np.where(stripes > 0, stripes, 65535))
    assert "--label_nodata=65535" in refusal("biomass/prepare", overwrite=True, **flags)


@pytest.mark.parametrize(
    "text",
    [
        SHOTS,
        "\ufeffGEDI shots\r\n\r\n" + SHOTS.upper().replace("\n", "\r\n\r\n"),
        SHOTS.replace(",", ";").replace(".", ","),
        SHOTS.replace(",", "\t") + "\t\t\t\t\n",
    ],
)
def test_shots_are_filtered_and_merged_however_they_are_saved(text, tmp_path):
    (tmp_path / "shots.csv").write_text(text, newline="")
    points = Points.read([Entry.of(tmp_path / "shots.csv")], Labels(), Tally("rows"))
    assert (list(points.x), list(points.values)) == ([15.001, 15.005], [100.5, 20])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SHOTS.replace("100.5", '"1,005"'), "Row 2"),
        (SHOTS.replace("lon,lat", "x,y"), "--label_crs"),
        (SHOTS.replace("agbd", "rh98"), "--label_column"),
    ],
)
def test_an_ambiguous_table_is_refused(text, cause, tmp_path):
    (tmp_path / "shots.csv").write_text(text)
    with pytest.raises(UserError, match=cause):
        Points.read([Entry.of(tmp_path / "shots.csv")], Labels(), Tally("rows"))


def test_sparse_plots_train_calibrate_and_evaluate(imagery, tmp_path):
    rows, columns = np.random.default_rng(0).integers(96, size=(2, 700))
    places = geopandas.points_from_xy(
        *LAND.grid.coordinates(rows + 0.5, columns + 0.5), crs=LAND.grid.crs
    )
    geopandas.GeoDataFrame({"AGB": LAND.biomass[rows, columns]}, geometry=places).to_crs(
        4326
    ).to_file(tmp_path / "plots.gpkg")
    run("biomass/prepare", labels=tmp_path / "plots.gpkg", target_unit="t/ha", **imagery)
    found = prepared_labels(tmp_path / "data")
    np.testing.assert_allclose(found[:, 2], LAND.biomass[*found[:, :2].astype(int).T], rtol=1e-6)
    flags = {"width": 8, "depth": 1, "num_folds": 2, "train_steps": 100, "num_eval_samples": 60}
    run("biomass/crps", data_dir=tmp_path / "data", output_dir=tmp_path / "run", **flags)
    metrics = metrics_of(tmp_path / "run")
    assert metrics["test/rmse"] < 0.7 * LAND.biomass.std() and metrics["test/coverage_90"] > 0.78
    assert "test/coverage_90_4x4" not in metrics
