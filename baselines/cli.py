"""Turns a frozen dataclass into absl flags, and runs a script's `main` on the result."""

import dataclasses
import io
import math
import os
import sys
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

from absl import flags

from baselines import errors, progress
from baselines.errors import UserError


def option[Value](
    default: Value,
    description: str,
    *,
    choices: Sequence[str] = (),
    low: float | None = None,
    high: float | None = None,
    required: bool = False,
    path: bool = False,
    recipe: bool = True,
) -> Value:
    """Declares a flag.

    Args:
        default: Its value when absent.
        description: Its help text.
        choices: The values that a text flag accepts.
        low: The smallest number accepted.
        high: The largest number accepted.
        required: Whether the user must give it.
        path: Whether it names a file, which `flags.cfg` then stores in full.
        recipe: Whether another value makes a different run. Paths never do: data is
            recognised by its content.
    """
    metadata = {
        "description": description,
        "choices": choices,
        "low": low,
        "high": high,
        "required": required,
        "path": path,
        "recipe": recipe and not path,
    }
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Options:
    """The base of every script's settings."""

    def check(self) -> None:
        """Raises `UserError` for settings that contradict each other."""

    def recipe(self) -> dict[str, str]:
        """The settings that make a run what it is."""
        return {
            field.name: _as_text(getattr(self, field.name))
            for field in dataclasses.fields(self)
            if field.metadata["recipe"]
        }

    def flagfile(self) -> str:
        """A flagfile that repeats the run in any output folder."""
        lines = []
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None and field.name not in ("output_dir", "eval_only", "reexport"):
                text = os.path.abspath(value) if value and field.metadata["path"] else value
                lines.append(f"--{field.name}={_as_text(text)}\n")
        return "".join(lines)


def _as_text(value: Any) -> str:
    return ",".join(value) if isinstance(value, tuple) else str(value)


def _define(field: dataclasses.Field[Any], default: Any, values: flags.FlagValues) -> None:
    about = field.metadata
    shared = {"help": about["description"], "flag_values": values}
    bounds = {"lower_bound": about["low"], "upper_bound": about["high"]}
    if about["choices"]:
        flags.DEFINE_enum(field.name, default, about["choices"], **shared)
    elif field.type in (bool, bool | None):
        flags.DEFINE_boolean(field.name, default, **shared)
    elif field.type in (int, int | None):
        flags.DEFINE_integer(field.name, default, **bounds, **shared)
    elif field.type in (float, float | None):
        flags.DEFINE_float(field.name, default, **bounds, **shared)
    elif isinstance(default, tuple):
        flags.DEFINE_list(field.name, list(default), **shared)
    else:
        flags.DEFINE_string(field.name, default, **shared)


def _help(defaults: Options) -> str:
    lines = ["--flagfile: Read flags from this file. Later flags override it."]
    for field in dataclasses.fields(defaults):
        about, default = field.metadata, getattr(defaults, field.name)
        line = f"--{field.name}: {about['description']}"
        if about["choices"]:
            line += f" One of {', '.join(about['choices'])}."
        if about["required"]:
            line += " Required."
        elif default not in (None, "", ()):
            line += f" Default: {_as_text(default)}."
        lines.append(line)
    return "\n".join(textwrap.fill(line, 96, subsequent_indent="      ") for line in lines)


def parse[Settings: Options](defaults: Settings, arguments: Sequence[str]) -> Settings:
    """Returns `defaults` with the command line's flags applied and checked."""
    values = flags.FlagValues()
    fields = dataclasses.fields(defaults)
    for field in fields:
        _define(field, getattr(defaults, field.name), values)
    try:
        stray = values(["script", *arguments])[1:]
    except flags.Error as error:
        raise UserError(f"{str(error).rstrip('.')}. See --help.") from error
    if stray:
        raise UserError(f"Unexpected argument {stray[0]!r}. Write flags as --name=value.")
    given = {}
    for field in fields:
        value = values[field.name].value
        if field.metadata["required"] and not value:
            raise UserError(f"--{field.name} is required. {field.metadata['description']}")
        if isinstance(value, float) and not math.isfinite(value):
            raise UserError(f"--{field.name} must be a finite number.")
        if field.metadata["path"] and value:
            value = os.path.expanduser(value)  # Shells leave the tilde in --flag=~/x alone.
        given[field.name] = tuple(filter(None, value)) if isinstance(value, list) else value
    settings = dataclasses.replace(defaults, **given)
    settings.check()
    return settings


def with_values[Settings: Options](defaults: Settings, **values: Any) -> Settings:
    """`defaults` with Python's `values` in place of flags, checked as flags are."""
    arguments = []
    for name, value in values.items():
        if isinstance(value, list | tuple):  # Quoted, since a path may hold a comma.
            value = ",".join('"{}"'.format(str(each).replace('"', '""')) for each in value)
        arguments += [] if value is None else [f"--{name}={value}"]
    return parse(defaults, arguments)


def guarded(action: Callable[[], object]) -> None:
    """Runs `action` as a script. A fault that the user can mend ends it with one line."""
    progress.quieten_libraries()
    progress.show()
    if isinstance(sys.stdout, io.TextIOWrapper):  # Users' names may not fit a terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        action()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except Exception as error:
        message = " ".join(str(error).split())
        if not isinstance(error, UserError) and errors.is_full_disk(error):
            message = "There is no space left on the disk. Free some; the same command resumes."
        elif not isinstance(error, UserError | OSError):
            raise
        sys.exit(f"Error: {message}")
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes the work.", file=sys.stderr)
        sys.exit(130)


def run[Settings: Options](
    usage: str | None, defaults: Settings, main: Callable[[Settings], object]
) -> None:
    """A script's entry point."""
    if {"-h", "--help", "--helpfull", "--helpshort"} & set(sys.argv):
        guarded(lambda: print(f"{usage}\n{_help(defaults)}"))
    else:
        guarded(lambda: main(parse(defaults, sys.argv[1:])))
