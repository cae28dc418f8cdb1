"""The options that the fit's commands share. This module must stay quick to import."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from jointrank.engine.choice import Preference

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def column(flag: str, holds: str) -> Callable[[F], F]:
    return click.option(flag, metavar="COLUMN", help=f"The CSV column of {holds}.")


def chosen(kind: type[T], options: Mapping[str, Any]) -> T:
    """A dataclass, from those of a command's options that are its fields."""
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{field.name: options[field.name] for field in fields if field.name in options})


sheet_options = _together(
    click.option("--encoding", help="Of a CSV file. [default: UTF-8 or UTF-16, else cp1252]"),
    click.option("--skip-bad-lines", is_flag=True, help="List a CSV file's bad lines, and go on."),
)

engine_options = _together(
    click.option(
        "--engine",
        type=click.Choice(get_args(Preference)),
        default="auto",
        envvar="JOINTRANK_ENGINE",
        show_envvar=True,
        help="Where the work runs. auto takes a GPU if one is usable.",
    ),
    click.option(
        "--data",
        type=click.Path(file_okay=False, path_type=Path),
        envvar="JOINTRANK_DATA",
        show_envvar=True,
        help="The folder of the compile caches.",
    ),
)

log_options = _together(
    click.argument("log", type=EXISTING_FILE),
    column("--case", "cases"),
    column("--activity", "activities"),
    column("--resource", "resources"),
    column("--timestamp", "timestamps"),
    click.option(
        "--date-order",
        type=click.Choice(("dmy", "mdy", "ymd"), case_sensitive=False),
        help="How to read 01/02/2024, if the other dates do not show it.",
    ),
    click.option(
        "--date-format",
        metavar="PATTERN",
        help='A strptime pattern, or "number" for plain times in the --time-unit.',
    ),
    click.option(
        "--time-unit",
        type=click.Choice(("seconds", "minutes", "hours", "days")),
        default="hours",
        show_default=True,
        help="The board's unit of time, for a CSV log.",
    ),
    click.option(
        "--carry-resource", is_flag=True, help="Keep a case's last resource in its phase."
    ),
    click.option(
        "--carry-age",
        type=click.FloatRange(0, 10**6),
        multiple=True,
        metavar="TIME",
        help="Keep in a case's phase whether it is older than this. Repeat it for more bands.",
    ),
    click.option(
        "--order",
        type=click.Choice(("start", "end")),
        default="start",
        show_default=True,
        help="Which of its times makes a case recent.",
    ),
    click.option(
        "--until",
        type=click.DateTime(),
        metavar="DATE",
        help="Keep only the cases that ended before this, such as 2024-06-01.",
    ),
    sheet_options,
    engine_options,
)

fit_options = _together(
    click.option("--like", metavar="TEMPLATE", help="A board, or part of one, to fill in."),
    click.option(
        "--half-life",
        "half_life_runs",
        type=float,
        metavar="RUNS",
        help="A run this many runs older counts half as much. [default: all count alike]",
    ),
    click.option(
        "--time-bins",
        type=click.IntRange(1, 512),
        default=8,
        show_default=True,
        help="The most times that one move is split into. 1 keeps the mean.",
    ),
    click.option("--spread", type=float, help="One spread for all inputs. [default: estimated]"),
    click.option(
        "--absences/--no-absences",
        default=None,
        help="Take an input with no move in a run as absent from it. [default: if runs are long]",
    ),
    click.option(
        "--effects/--no-effects",
        default=True,
        show_default=True,
        help="Look for effects of absences, and write the confirmed ones.",
    ),
)
