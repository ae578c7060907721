"""What `evaluate.py` gives, for either task, and how it is written."""

import contextlib
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from baselines import listing, outputs, provenance
from baselines.errors import UserError
from baselines.exports import formats, loading

if TYPE_CHECKING:
    import pandas as pd

METRICS, REPORT, ROWS, MODEL = "metrics.json", "report.html", "predictions.csv", "saved_model"
_MODEL_FILES = ("saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra")


@dataclasses.dataclass(frozen=True)
class Assessment:
    """A model's scores on labels.

    Attributes:
        metrics: As in `metrics.json`.
        rows: One for each plot or chip. Empty for more labelled pixels than a table can show.
        summary: The result in a few sentences.
        notes: How the files were read, and which labels were dropped.
        write_report: Writes the HTML report at a path.
    """

    metrics: dict[str, float]
    rows: "pd.DataFrame"
    summary: list[str]
    notes: list[str]
    write_report: Callable[[Path], None] = dataclasses.field(repr=False)

    def write(self, folder: Path) -> None:
        outputs.write_json(folder / METRICS, self.metrics)
        self.write_report(folder / REPORT)
        if len(self.rows):
            outputs.write_csv(folder / ROWS, self.rows)


def check_source(data_dir: object, imagery: object, labels: object) -> None:
    if (data_dir is None) == (imagery is None) or (imagery is None) != (labels is None):
        raise UserError("Give either --data_dir, or both --input and --labels.")


def _is_our_model(folder: Path) -> bool:
    model = folder / loading.IN_A_RUN.name
    if not (model / loading.CARD).exists():
        return False
    ours = [model / name for name in _MODEL_FILES]
    return all(any(map(path.is_relative_to, ours)) for path in listing.files_under(folder))


def staged(
    output_dir: str | Path | None, model: Path, recalibrating: bool, overwrite: bool
) -> contextlib.AbstractContextManager[Path | None]:
    """The work folder for an assessment of the export at `model`, and for any new export."""
    if output_dir is None:
        if recalibrating:
            raise UserError("Recalibrating writes a new model. Give an output_dir for it.")
        return contextlib.nullcontext()
    folder = Path(output_dir).expanduser()
    if formats.is_run(folder / formats.RUN) or model.is_relative_to((folder / MODEL).resolve()):
        raise UserError(
            f"{folder} holds a model that must stay as it is. Choose another --output_dir."
        )
    results = {
        METRICS: provenance.beside(REPORT, provenance.report, provenance.starts_with_all('"test/')),
        REPORT: provenance.report,
        ROWS: provenance.beside(REPORT, provenance.report, provenance.table("label")),
        MODEL: _is_our_model,
    }
    if not recalibrating and _is_our_model(folder / MODEL):
        raise UserError(f"{folder} holds a recalibrated model. Choose another --output_dir.")
    return outputs.staged(folder, results, overwrite, unwritten=[MODEL] * (not recalibrating))
