from baselines import compare, outputs
from baselines.exports import formats


def test_seeds_share_a_row_unless_a_setting_differs(tmp_path):
    def result(name, accuracy, **settings):
        (tmp_path / name).mkdir()
        identity = {"method": "sngp", "architecture": "small", **settings}
        formats.write_stamped(tmp_path / name / "run.json", {"identity": identity, "data": ""})
        outputs.write_json(tmp_path / name / "metrics.json", {"test/accuracy": accuracy})
        return compare.Result.read(tmp_path / name)

    results = [
        result("older", 0.8, seed="0"),
        result("off", 0.9, seed="1", gp_scale_random_features="False", contrastive_weight="0.0"),
        result("on", 0.5, seed="2", gp_scale_random_features="True"),
    ]
    rows = [line.split("|")[1:5] for line in compare.table(results).splitlines()[2:]]
    assert [[cell.strip() for cell in row] for row in rows] == [
        ["older", "sngp", "2", "0.8500 ± 0.0707"],
        ["on", "sngp", "1", "0.5000"],
    ]
