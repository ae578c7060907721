"""One self-contained HTML page for a run."""

import base64
import contextlib
import dataclasses
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from baselines import outputs, provenance

_STYLE: Any = {
    "text.parse_math": False,  # Class and site names are the user's text, dollars included.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Our style, for making and saving figures. It also serves as a decorator."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading and its explanation, then a table (header row first), a figure, or both.

    `text` is a paragraph or several. A list among them is set line by line, as formulas are.
    """

    title: str
    text: str | Sequence[str | list[str]]
    table: Sequence[Sequence[Any]] = ()
    figure: Figure | None = None
    small: bool = False


def panels(rows: int, columns: int, width: float, height: float) -> tuple[Figure, Any]:
    """A figure of `width` by `height` inches and its 2-D array of axes."""
    figure = Figure(figsize=(width, height), layout="constrained", dpi=110)
    return figure, figure.subplots(rows, columns, squeeze=False)


def format_cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
    return str(value)


def save(figure: Figure, path: Path) -> None:
    figure.savefig(path, metadata={"Software": provenance.NAME})


def _data_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


@styled()
def write(path: Path, title: str, lead: str, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    environment.filters.update(cell=format_cell, data_url=_data_url)
    page = environment.get_template("page.html").render(
        generator=provenance.NAME, title=title, lead=lead, sections=sections
    )
    outputs.write_text(path, page)
