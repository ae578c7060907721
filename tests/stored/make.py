"""Stores tiny prepared data and runs in today's format, for later releases to open.

Run `python -m tests.stored.make` once for each new format version, and keep the older archives.
"""

import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

from baselines.exports.formats import FORMAT_VERSION
from biomass import simulator
from eurosat.chips import synthetic
from tests.eurosat import covers
from tests.helpers import run, write


def predict(output):
    run("eurosat/predict", model_dir="sngp", input="chips", output_dir=output)
    run("biomass/predict", model_dir="crps", input="site", num_samples=4, output_dir=output)
    if Path("pixels").exists():  # From version 2 on.
        run("eurosat/predict", model_dir="pixels", input="cover.tif", output_dir=f"{output}/cover")


def main():
    rng = np.random.default_rng(0)
    for name in ("Crop", "Water"):
        Path("chips", name).mkdir(parents=True)
        for index in range(5):
            Image.fromarray(synthetic.chip(name, rng, 16)).save(f"chips/{name}/{index}.png")
    simulator.landscape(0, 20).write(Path("site"), "a")
    run("biomass/prepare", input="site", labels="site/lidar", buffer=1, output_dir="data")
    small = {"width": 2, "depth": 1, "patch_size": 16, "num_folds": 2, "num_eval_samples": 20}
    run("biomass/crps", data_dir="data", train_steps=10, output_dir="crps", **small)
    small = {"width": 4, "gp_hidden_dim": 8, "batch_size": 4, "use_spec_norm": False}
    run("eurosat/sngp", data_dir="chips", train_epochs=5, output_dir="sngp", **small)
    write(Path("cover.tif"), covers.image()[:, :72, :96].round().astype("uint16"), covers.BANDS)
    covers.polygons().to_file("polygons.gpkg")
    run("eurosat/prepare", input="cover.tif", labels="polygons.gpkg", output_dir="cover_data")
    small = {"width": 4, "gp_hidden_dim": 8, "num_folds": 2, "train_steps": 30}
    run("eurosat/pixels", data_dir="cover_data", output_dir="pixels", **small)
    predict("expected")
    for folder in map(Path, ("crps", "sngp", "pixels")):
        shutil.rmtree(folder / "summaries")
        (folder / "report.html").unlink()
        flags = (folder / "flags.cfg").read_text()
        (folder / "flags.cfg").write_text(flags.replace(f"{Path.cwd()}/", ""))
    for path in list(Path().rglob("*view.png")):
        path.unlink()


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name(f"version_{FORMAT_VERSION}")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main()
        shutil.make_archive(str(archive), "xztar", owner="root", group="root")
