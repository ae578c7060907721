"""Prints one table for several runs, with the mean and standard deviation over seeds.

    python baselines/compare.py RUN...

Runs that differ only in their seed share a row. A biomass method gets the rows of Table 2 in
Leonhardt et al. (2022), its single members and their raw ensemble, and then the served model.
"""

import collections
import dataclasses
import json
import math
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from baselines import cli
from baselines.errors import UserError
from baselines.training import run_folder

Columns = dict[str, tuple[str, str]]  # A metric's key, and its title and format.
LAND_USE: Columns = {
    "accuracy": ("Accuracy", ".4f"),
    "negative_log_likelihood": ("NLL", ".3f"),
    "ece": ("ECE", ".4f"),
    "ood/auroc": ("AUROC", ".3f"),
    "ood/auroc_dsm": ("AUROC DSM", ".3f"),
    "ood/auroc_msp": ("AUROC MSP", ".3f"),
    "ood/aupr": ("AUPR", ".3f"),
    "false_alarm_rate": ("False alarms", ".3f"),
}
BIOMASS: Columns = {
    "qce": ("QCE", ".3f"),
    "rmse": ("RMSE", ".2f"),
    "crps": ("CRPS", ".2f"),
    "coverage_90": ("90% pixels", ".2f"),
    **{f"coverage_90_{side}x{side}": (f"{side}x{side}", ".2f") for side in (4, 16, 32)},
}
COST: Columns = {
    "train/seconds": ("Training (s)", ".0f"),
    "model/parameters": ("Parameters", ",.0f"),
}


@dataclasses.dataclass(frozen=True)
class Result:
    name: str
    identity: dict[str, str]
    data: str
    metrics: dict[str, float | None]

    @classmethod
    def read(cls, folder: Path) -> "Result":
        if not (folder / "metrics.json").exists() or not (folder / "run.json").exists():
            raise UserError(f"{folder} is not a finished run. Give folders that hold metrics.json.")
        identity, data = run_folder.stored_identity(folder)
        metrics = json.loads((folder / "metrics.json").read_text(encoding="utf-8"))
        return cls(folder.resolve().name, identity, data, metrics)

    @property
    def experiment(self) -> str:
        """What its seeds share."""
        settings = sorted(self.identity.items())
        return repr((self.data, [(k, v) for k, v in settings if k != "seed"]))


def _values(runs: Sequence[Result], key: str) -> list[float]:
    return [value for run in runs if (value := run.metrics.get(key)) is not None]


def mean(runs: Sequence[Result], key: str) -> float:
    """A metric's mean over seeds, or NaN if no run has it."""
    return statistics.mean(_values(runs, key) or [math.nan])


def cells(runs: Sequence[Result], columns: Columns, prefix: str = "test/") -> Iterator[str]:
    """Each column's mean and spread over `runs`. A key without a slash follows `prefix`."""
    for key, (_, style) in columns.items():
        values = _values(runs, key if "/" in key else prefix + key)
        spread = statistics.stdev(values) if len(values) > 1 else 0
        centre = f"{statistics.mean(values):{style}}" if values else "-"
        yield centre + (f" ± {spread:{style}}" if spread else "")


def titles(columns: Columns) -> list[str]:
    return [title for title, _ in columns.values()]


def markdown(rows: Sequence[Sequence[str]]) -> str:
    """A table whose first row is its header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def _versions(first: Result) -> Iterator[tuple[str, str]]:
    """Each row's title, and the prefix of its metrics."""
    method = first.identity["method"]
    if "test/raw_member_qce" not in first.metrics:
        yield method, "test/"
        return
    yield f"{method}, single", "test/raw_member_"
    yield f"{method}, ensemble", "test/raw_"
    if first.identity.get("calibrate") == "True":
        yield f"{method}, calibrated", "test/"


def _experiments(results: Sequence[Result]) -> list[tuple[str, list[Result]]]:
    """The runs that differ only in their seed, under the first one's name."""
    groups = collections.defaultdict(list)
    for result in results:
        groups[result.experiment].append(result)
    return [(runs[0].name.replace("|", r"\|"), runs) for runs in groups.values()]


def scores_table(results: Sequence[Result]) -> str:
    """The AUROC of every out-of-distribution score that any run has. Empty if there is none."""
    keys = dict.fromkeys(key for result in results for key in result.metrics)
    scores = [key for key in keys if re.fullmatch(r"ood/auroc_(?!lower$|upper$).+", key)]
    experiments = _experiments(results)
    rows = [["AUROC by score", *(name for name, _ in experiments)]]
    for key in scores:
        figures = [next(cells(runs, {key: ("", ".3f")})) for _, runs in experiments]
        rows.append([key.removeprefix("ood/auroc_"), *figures])
    return markdown(rows) if scores else ""


def table(results: Sequence[Result]) -> str:
    biomass = {"test/rmse" in result.metrics for result in results}
    if len(biomass) > 1:
        raise UserError("These runs mix land use and biomass. Compare one task at a time.")
    columns = (BIOMASS if biomass.pop() else LAND_USE) | COST
    rows = [["Run", "Method", "Seeds", *titles(columns)]]
    for name, runs in _experiments(results):
        for title, prefix in _versions(runs[0]):
            rows.append([name, title, str(len(runs)), *cells(runs, columns, prefix)])
    return markdown(rows)


def main(arguments: Sequence[str]) -> None:
    if not arguments or {"-h", "--help"} & set(arguments):
        print(__doc__)
        return
    results = [Result.read(Path(folder)) for folder in dict.fromkeys(arguments)]
    print(*filter(None, [table(results), scores_table(results)]), sep="\n\n")


if __name__ == "__main__":
    cli.guarded(lambda: main(sys.argv[1:]))
