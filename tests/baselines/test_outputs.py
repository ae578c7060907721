import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from baselines import outputs
from baselines.errors import UserError
from baselines.exports import formats
from baselines.rasters import tiling
from baselines.rasters.grid import tiles
from baselines.report import page as report
from tests import helpers


def test_an_output_is_complete_or_absent(tmp_path):
    folder, names = tmp_path / "out", dict.fromkeys("ab", Path.is_file)
    with pytest.raises(UserError), outputs.staged(folder, names, overwrite=False) as work:
        (work / "a").write_text("half")
        raise UserError("bad input")
    assert not folder.exists()
    with outputs.staged(folder, names, overwrite=False) as work:
        (work / "a").write_text("first")
        (work / "b").write_text("first")
    (folder / "notes").write_text("mine")
    with (
        pytest.raises(UserError, match="--overwrite"),
        outputs.staged(folder, names, overwrite=False),
    ):
        pass
    with outputs.staged(folder, names, overwrite=True) as work:
        (work / "a").write_text("second")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {
        "a": "second",
        "notes": "mine",
    }


def test_two_writers_cannot_share_a_folder(tmp_path):
    with (
        outputs.staged(tmp_path, {"a": Path.is_file}, overwrite=False),
        pytest.raises(UserError, match="Another process"),
        outputs.staged(tmp_path, {"a": Path.is_file}, overwrite=False),
    ):
        pass


def test_tiles_resume_only_for_the_same_work(tmp_path):
    windows, calls = list(tiles((1, 4), 1)), []

    def job(window):
        calls.append(window.col_off)
        return {"value": np.array(window.col_off)}

    interrupted = tiling.run_tiles(job, windows, lambda: "first", tiling.Workplace(tmp_path))
    next(interrupted), next(interrupted)
    assert [
        int(part["value"])
        for _, part in tiling.run_tiles(job, windows, lambda: "first", tiling.Workplace(tmp_path))
    ] == [0, 1, 2, 3]
    assert calls == [0, 1, 2, 3]
    list(tiling.run_tiles(job, windows, lambda: "second", tiling.Workplace(tmp_path)))
    assert len(calls) == 8


def test_users_text_stays_text(tmp_path):
    outputs.write_csv(
        tmp_path / "t.csv", pd.DataFrame({"=name": ["=1+1", "plain"], "value": [-1, 2]})
    )
    assert (tmp_path / "t.csv").read_text().split() == ["'=name,value", "'=1+1,-1", "plain,2"]
    with report.styled():
        figure, grid = report.panels(1, 1, 1, 1)
        grid[0, 0].set_title(r"$\notmath$")
    name = "<script>"
    report.write(
        tmp_path / "r.html", name, name, [report.Section(name, name, [[name], [name]], figure)]
    )
    page = (tmp_path / "r.html").read_text()
    assert name not in page and "&lt;script&gt;" in page


def test_a_newer_format_is_refused(tmp_path):
    outputs.write_json(tmp_path / "x.json", {"format_version": formats.FORMAT_VERSION + 1})
    with pytest.raises(UserError, match="Upgrade"):
        formats.read_stamped(tmp_path / "x.json")


@pytest.mark.parametrize(
    ("script", "flag"), [("eurosat/sngp", "--gp_scale"), ("biomass/totals", "--parcels")]
)
def test_help_is_quiet_and_shows_our_flags(script, flag):
    done = subprocess.run([*helpers.command(script), "--help"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "") and flag in done.stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({}, "--output_dir is required"),
        ({"output_dir": "x", "sede": 1}, "seed"),
        ({"output_dir": "x", "train_epochs": 0}, "train_epochs"),
        ({"output_dir": "x", "use_gp_layer": False, "gp_scale": 2}, "does nothing"),
    ],
)
def test_bad_flags_get_one_line(flags, cause):
    assert cause in helpers.refusal("eurosat/sngp", **flags)
