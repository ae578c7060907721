"""How long work says what it is doing: through a logger, which only the scripts turn on."""

import logging
import sys
import warnings
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("eo_uncertainty_baselines")


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), flush=True)


def show() -> None:
    """Prints the log's lines and draws progress bars from now on."""
    log.setLevel(logging.INFO)
    log.propagate = False
    log.handlers = [_Printer()]


def quieten_libraries() -> None:
    """For a process that is ours alone."""
    # edward2 draws both of its power-iteration vectors from one initializer, which does no harm.
    warnings.filterwarnings("ignore", message="The initializer RandomNormal is unseeded")
    for name in ("tensorflow", "absl", "rasterio"):
        logging.getLogger(name).setLevel(logging.ERROR)


def is_shown() -> bool:
    return log.isEnabledFor(logging.INFO)


def bar(items: Iterable[Any], name: str, unit: str, hidden: bool = False, **settings: Any) -> Any:
    interval = 0.5 if sys.stderr.isatty() else 30
    disable = hidden or not is_shown()
    return tqdm(items, name, unit=unit, mininterval=interval, disable=disable, **settings)
