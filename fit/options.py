"""The options that the fit's commands share. This module must stay quick to import."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from jointrank.caches import use_data_folder
from jointrank.engine.choice import Preference

F = TypeVar("F", bound=Callable[..., Any])

FILE = click.Path(dir_okay=False, path_type=Path)
EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def _together(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def column(flag: str, holds: str) -> Callable[[F], F]:
    return click.option(flag, metavar="COLUMN", help=f"The column of {holds}.")


def use_data_option(options: dict[str, Any]) -> None:
    """Take out `--data`, which is for the process and not for one call."""
    if folder := options.pop("data"):
        use_data_folder(folder.expanduser())


def tell(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"Note: {note}", err=True)


sheet_options = _together(
    click.option("--encoding", help="Of a CSV file. [default: UTF-8 or UTF-16, else cp1252]"),
    click.option("--skip-bad-lines", is_flag=True, help="List a table's bad lines, and go on."),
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
    click.option(
        "--timestamp",
        multiple=True,
        metavar="COLUMN",
        help="The column of timestamps. Give it twice for a date's and a time's.",
    ),
    column("--start", "the times at which events began"),
    column("--lifecycle", "start and complete"),
    click.option("--no-timestamp", is_flag=True, help="Go by the rows' order, and take no time."),
    click.option(
        "--sum",
        multiple=True,
        metavar="COLUMN",
        help="Add up this column, such as a cost, in a counter. Repeatable.",
    ),
    click.option(
        "--timezone",
        metavar="ZONE",
        help="Of bare times, and of names like CST: America/Chicago, say. [default: UTC]",
    ),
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
        help="The board's unit of time, for a log of cases.",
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
    click.option(
        "--remember",
        type=click.Choice(("auto", "activity")),
        help="What a case's phase holds: what predicts held-out cases best, or only its last "
        "activity and what is carried. [default: auto, unless a --carry option is given]",
    ),
    click.option("--spread", type=float, help="One spread for all inputs. [default: estimated]"),
    click.option(
        "--absences/--no-absences",
        default=None,
        help="Take an input with no move in a run as absent from it. [default: if runs are long, "
        "and most inputs share the work]",
    ),
    click.option(
        "--effects/--no-effects",
        default=True,
        show_default=True,
        help="Look for effects of absences, and write the confirmed ones.",
    ),
)
