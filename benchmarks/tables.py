"""Rewrites the docs' tables from the results in benchmarks/results.

    python -m benchmarks.tables

A page asks for one with `<!-- table: NAME -->` and `<!-- end -->`. NAME is in `TABLES`, or is a
file `benchmarks/results/NAME.md` that holds a benchmark's output.
"""

import functools
import re
from collections.abc import Callable, Iterator

from baselines import compare, outputs
from baselines.compare import Columns, Result, cells, titles
from benchmarks.experiments import BIOMASS_DATA, EXPERIMENTS, HOLD_OUTS, RESULTS, ROOT
from eurosat.calibration import scores
from eurosat.chips import shifts

Rows = Iterator[list[str]]
_MARKED = re.compile(r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)", re.S)
# Table 1 of Koller et al. (2023): NLL, then AUROC and AUPR, each by DSM and MSP.
KOLLER = {
    "paper_wrn_plain": ("WideResNet", 0.93, 0.32, 0.65, 0.32, 0.59),
    "paper_wrn_sn": ("WideResNet-SN", 0.94, 0.17, 0.74, 0.34, 0.66),
    "paper_wrn_gp": ("WideResNet-GP", 1.10, 0.26, 0.65, 0.36, 0.60),
    "paper_wrn_sngp": ("WideResNet-SNGP", 1.38, 0.21, 0.63, 0.35, 0.57),
    "paper_wrn_scaled": ("The same, scaled", 1.38, 0.21, 0.63, 0.35, 0.57),
    "paper_resnet50_plain": ("ResNet-50", 3.27, 0.50, 0.62, 0.55, 0.55),
    "paper_resnet50_sn": ("ResNet-50-SN", 4.24, 0.43, 0.42, 0.42, 0.41),
    "paper_resnet50_gp": ("ResNet-50-GP", 3.82, 0.65, 0.45, 0.54, 0.44),
    "paper_resnet50_sngp": ("ResNet-50-SNGP", 3.58, 0.52, 0.43, 0.59, 0.43),
}
# Table 2 of Leonhardt et al. (2022), with the experiment and metrics that match each row.
_LEONHARDT = (
    ("Deterministic", "-", "86.15", "deterministic", "test/"),
    ("Multi-head", "0.085", "85.12", "multihead", "test/raw_member_"),
    ("+ ensembling", "0.078", "83.23", "multihead", "test/raw_"),
    ("CWGAN", "0.085", "87.67", "cwgan", "test/raw_member_"),
    ("+ ensembling", "0.066", "85.38", "cwgan", "test/raw_"),
    ("+ fine-tuning", "0.089", "89.92", "fine_tuned", "test/raw_member_"),
    ("+ both", "0.061", "86.19", "fine_tuned", "test/raw_"),
)
_FLAGGED: Columns = {"ood/flagged": ("Held-out flagged", ".3f")}


def stored(name: str) -> list[Result]:
    experiment = EXPERIMENTS[name]
    folders = (RESULTS / experiment.run_name(seed) for seed in experiment.seeds)
    return [Result.read(folder) for folder in folders if folder.exists()]


def _some(columns: Columns, *keys: str) -> Columns:
    return {key: columns[key] for key in keys}


def _leaderboard(names: list[str], columns: Columns) -> Rows:
    yield ["Run", "Seeds", *titles(columns), "Command"]
    for name in names:
        if runs := stored(name):
            command = f"`{EXPERIMENTS[name].method.strip()}`"
            yield [name, str(len(runs)), *cells(runs, columns), command]


def _land_use_leaderboard() -> Rows:
    names = ["best_buildings", "sngp", "deterministic", "dropout", "ensemble"]
    quality = _some(compare.LAND_USE, "accuracy", "negative_log_likelihood", "ece", "ood/auroc")
    quality |= _some(compare.LAND_USE, "ood/auroc_msp")
    speed = {"predict/milliseconds_per_chip": ("Prediction (ms a chip)", ".2f")}
    return _leaderboard([*names, *KOLLER], quality | compare.COST | speed)


def _biomass_leaderboard(data: str) -> Rows:
    methods = ("crps", "cwgan", "fine_tuned", "multihead", "deterministic", "forest")
    speed = {"predict/seconds_per_megapixel": ("Prediction (s a megapixel)", ".1f")}
    return _leaderboard([f"{data}_{m}" for m in methods], compare.BIOMASS | compare.COST | speed)


def _hold_outs() -> Rows:
    columns = _some(compare.LAND_USE, "accuracy", "ood/auroc", "false_alarm_rate") | _FLAGGED
    yield ["Held out", "Seeds", *titles(columns)]
    for name, classes in HOLD_OUTS.items():
        runs = stored(f"best_{name}")
        yield [classes.replace(",", ", "), str(len(runs)), *cells(runs, columns)]


def _scores() -> Rows:
    yield ["AUROC", *HOLD_OUTS, "Mean"]
    for score, title in scores.TITLES.items():
        key = f"ood/auroc{scores.suffix(score)}"
        means = [compare.mean(stored(f"best_{name}"), key) for name in HOLD_OUTS]
        yield [title, *(f"{value:.3f}" for value in (*means, sum(means) / len(means)))]


def _all_classes() -> Rows:
    keys = ("accuracy", "negative_log_likelihood", "ece", "false_alarm_rate")
    columns = _some(compare.LAND_USE, *keys) | {"set_coverage": ("Set coverage", ".3f")}
    return _leaderboard(["best_all", "pretrained_all", "spatial_all"], columns | compare.COST)


def _shift() -> Rows:
    runs = stored("best_all")
    yield ["Severity", *map(str, (0, *shifts.SEVERITIES))]
    for kind in shifts.SHIFTS:
        cases = ["none_0", *(f"{kind}_{severity}" for severity in shifts.SEVERITIES)]
        pairs = (
            [compare.mean(runs, f"shift/{case}/{key}") for key in ("accuracy", "flagged")]
            for case in cases
        )
        yield [kind.capitalize(), *("{:.0%} / {:.0%}".format(*pair) for pair in pairs)]


def _beside_koller(paired: Columns, ours: Columns) -> Rows:
    """`paired` matches the last columns of the paper's table, whose figures go in brackets."""
    yield ["Method", *titles(paired | ours)]
    for name, (title, *published) in KOLLER.items():
        runs = stored(name)
        pairs = zip(cells(runs, paired), published[-len(paired) :], strict=True)
        yield [title, *(f"{our} ({their:.2f})" for our, their in pairs), *cells(runs, ours)]


def _table_1() -> Rows:
    paired: Columns = {"raw_negative_log_likelihood": ("NLL", ".2f")}
    for metric in ("auroc", "aupr"):
        for score in ("dsm", "msp"):
            paired[f"ood/{metric}_raw_{score}"] = (f"{metric} {score}".upper(), ".2f")
    ours = _some(compare.LAND_USE, "accuracy") | {
        "ood/auroc_dsm": ("Mean-field DSM", ".2f"),
        "ood/auroc_msp": ("Mean-field MSP", ".2f"),
    }
    return _beside_koller(paired, ours)


def _table_1_gaps() -> Rows:
    paired: Columns = {
        f"ood/balanced_aupr_raw_{score}": (f"Balanced AUPR {score.upper()}", ".2f")
        for score in ("dsm", "msp")
    }
    return _beside_koller(paired, {})


def _table_2() -> Rows:
    columns = _some(compare.BIOMASS, "qce", "rmse")
    sources = ("Paper", *BIOMASS_DATA)
    yield ["Method", *(f"{source} {title}" for source in sources for title in titles(columns))]
    for title, qce, rmse, method, prefix in _LEONHARDT:
        ours = (cells(stored(f"{data}_{method}"), columns, prefix) for data in BIOMASS_DATA)
        yield [title, qce, rmse, *(cell for group in ours for cell in group)]


TABLES: dict[str, Callable[[], Rows]] = {
    "land_use": _land_use_leaderboard,
    "hold_outs": _hold_outs,
    "scores": _scores,
    "all_classes": _all_classes,
    "shift": _shift,
    "table_1": _table_1,
    "table_1_gaps": _table_1_gaps,
    "table_2": _table_2,
    **{data: functools.partial(_biomass_leaderboard, data) for data in BIOMASS_DATA},
}


def filled(page: str) -> str:
    """`page` with its marked tables up to date."""

    def replacement(match: re.Match[str]) -> str:
        opening, name, closing = match.groups()
        if name in TABLES:
            return f"{opening}{compare.markdown(list(TABLES[name]()))}\n{closing}"
        return opening + (RESULTS / f"{name}.md").read_text(encoding="utf-8") + closing

    return _MARKED.sub(replacement, page)


def rewrite_docs() -> None:
    for path in (ROOT / "docs").glob("*.md"):
        outputs.write_text(path, filled(path.read_text(encoding="utf-8")))


if __name__ == "__main__":
    rewrite_docs()
