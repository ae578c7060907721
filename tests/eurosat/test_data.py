import functools
import http.server
import shutil
import threading
import zipfile

import numpy as np
import pytest
from PIL import Image

from baselines.errors import UserError
from eurosat.chips import splits, synthetic
from eurosat.chips.files import EUROSAT_BANDS
from eurosat.core import experiment
from eurosat.core.options import LandUseOptions
from tests.helpers import SHARED, needs_real_data, write


def load(source, **flags):
    return experiment.load_data(LandUseOptions(data_dir=str(source), **flags))


@pytest.fixture
def few(tmp_path):
    synthetic.write_folders(tmp_path / "few", per_class=5)
    return tmp_path / "few"


def test_a_zip_and_a_messy_folder_load_alike(few, tmp_path):
    clean = load(few)
    archive = shutil.make_archive(tmp_path / "chips", "zip", tmp_path, "few")
    assert load(archive).fingerprint() == clean.fingerprint()
    (few / ".DS_Store").write_bytes(b"\0")
    (few / "Crop" / "._synthetic_Crop_0.png").write_bytes(b"\0")
    (few / "Crop" / "notes.txt").write_text("x")
    (few / "Empty").mkdir()
    Image.new("RGB", (9, 9)).save(few / "legend.png")
    (few / "Crop" / "synthetic_Crop_1.png").rename(few / "Crop" / "synthetic_Crop_1.PNG")
    assert load(few).fingerprint() == clean.fingerprint()


def test_the_split_is_stratified_seeded_and_free_of_order(chips):
    dataset = load(chips)
    for label in range(5):
        assert [np.sum(dataset.labels[dataset.known(p)] == label) for p in splits.PARTS] == [
            36,
            12,
            12,
        ]
    order = np.random.default_rng(0).permutation(len(dataset.labels))
    shuffled = splits.stratified(dataset.images[order], list(dataset.labels[order]), seed=0)
    assert (shuffled == dataset.parts[order]).all()
    assert (load(chips, split_seed=1).parts != dataset.parts).any()


def test_a_saved_split_reads_back_and_a_leak_is_refused(few, tmp_path):
    dataset = load(few, split_seed=3)
    splits.save(tmp_path / "split", dataset.names, dataset.parts)
    assert (load(few, split_dir=str(tmp_path / "split")).parts == dataset.parts).all()
    with open(tmp_path / "split" / "test.txt", "a") as lines:
        lines.write("\r\n" + dataset.names[dataset.known("train")[0]].split("/")[1].upper())
    with pytest.raises(UserError, match="both the train and test"):
        load(few, split_dir=str(tmp_path / "split"))


def test_held_out_classes_do_not_touch_the_band_ranges(few):
    before = load(few, ood_classes=("Town",))
    for path in (few / "Town").iterdir():
        Image.new("RGB", (64, 64), "white").save(path)
    after = load(few, ood_classes=("Town",))
    assert after.bands == before.bands and "Town" not in after.classes
    np.testing.assert_array_equal(after.known("train"), before.known("train"))


def test_eurosats_13_bands_are_chosen_by_name(tmp_path):
    for name in ("Forest", "River"):
        for index in range(3):
            bands = np.arange(13, dtype=np.uint16)[:, None, None] * 100 + np.full(
                (32, 32), index, np.uint16
            )
            write(tmp_path / name / f"{name}_{index}.tif", bands)
    dataset = load(tmp_path, bands=("b8a", "B4"))
    np.testing.assert_allclose(dataset.images[0], np.broadcast_to([1200, 300], (64, 64, 2)))
    assert dataset.chip_metres == pytest.approx(32 * 30, rel=0.01)
    assert [band.name for band in load(tmp_path).bands] == list(EUROSAT_BANDS)


def test_an_empty_class_folder_is_no_class(few):
    before = load(few).fingerprint()
    (few / "Desert").mkdir()
    assert load(few).fingerprint() == before


def test_chips_in_two_units_are_refused_but_dark_ones_are_not(tmp_path):
    rng = np.random.default_rng(0)
    for name, brightest in (("Snow", 12_000), ("Water", 60)):
        for index in range(3):
            write(tmp_path / name / f"{index}.tif", rng.uniform(0, brightest, (2, 8, 8)))
    assert load(tmp_path).classes == ["Snow", "Water"]
    for index in range(3):
        write(tmp_path / "Water" / f"{index}.tif", rng.uniform(0, 0.1, (2, 8, 8)))
    with pytest.raises(UserError, match=r"Water.*Snow.*same units"):
        load(tmp_path)


def test_bad_data_is_refused_with_its_cause(few):
    with pytest.raises(UserError, match="class folders"):
        load(few / "Crop")
    with pytest.raises(UserError, match="classes are Crop"):
        load(few, ood_classes=("Desert",))
    victim = few / "Water" / "synthetic_Water_0.png"
    victim.write_bytes(victim.read_bytes()[:200])
    with pytest.raises(UserError, match="synthetic_Water_0"):
        load(few)


def test_tensorflow_datasets_fetches_or_names_another_way(tmp_path, monkeypatch):
    from baselines import backend  # noqa: F401

    from tensorflow_datasets.image_classification.eurosat import Eurosat  # isort: skip

    rng = np.random.default_rng(0)
    for name in ("Forest", "River"):
        (tmp_path / "2750" / name).mkdir(parents=True)
        for index in range(5):
            Image.fromarray(synthetic.chip(name, rng)).save(
                tmp_path / "2750" / name / f"{name}_{index}.jpg"
            )
    archive = shutil.make_archive(tmp_path / "EuroSAT", "zip", tmp_path, "2750")
    failures = []

    class Overloaded(http.server.SimpleHTTPRequestHandler):
        def send_error(self, *_):
            failures.append(self.path)
            super().send_error(503)

    handler = functools.partial(Overloaded, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        config, address = Eurosat.BUILDER_CONFIGS[0], f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(config, "download_url", f"{address}/gone.zip")
        with pytest.raises(UserError, match=r"zenodo.*--data_dir"):
            load("")
        assert failures == ["/gone.zip"]
        monkeypatch.setattr(config, "download_url", f"{address}/EuroSAT.zip")
        fetched = load("")
        server.shutdown()
    assert (tmp_path / "tfds" / "eurosat").exists()  # Not in the user's own cache.
    assert fetched.fingerprint() == load(archive).fingerprint()


@needs_real_data
def test_reflectance_converts_to_eurosats_jpegs():
    from eurosat.chips import inputs

    dataset = load(SHARED / "eurosat/allbands", bands=("B04", "B03", "B02"))
    with zipfile.ZipFile(SHARED / "eurosat/EuroSAT.zip") as archive:
        jpegs = [
            np.array(Image.open(archive.open(f"2750/{name[:-4]}.jpg"))) for name in dataset.names
        ]
    assert np.abs(inputs.as_picture(dataset.images) - jpegs).mean() < 2


def test_a_stray_folder_beside_the_parts_is_skipped_and_named(few, tmp_path):
    for part in ("train", "val", "test", "previews"):
        shutil.copytree(few, tmp_path / "split" / part)
    dataset = load(tmp_path / "split")
    assert dataset.classes == sorted(synthetic.CLASSES) and len(dataset.known("val")) == 25
    assert "Skipped 25 (previews/" in dataset.notes[0]
