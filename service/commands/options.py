"""Options that several commands share."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, get_args

import click

from jointrank.board.reading import read_json
from jointrank.caches import default_data_folder, use_data_folder
from jointrank.engine.choice import Preference
from jointrank.errors import BadInput, NotJson, show

F = TypeVar("F", bound=Callable[..., Any])


def setting(flag: str, *names: str, **details: Any) -> Callable[[F], F]:
    """Declare an option that can also be given as `JOINTRANK_<FLAG>`."""
    details.setdefault("envvar", "JOINTRANK_" + flag.removeprefix("--").replace("-", "_").upper())
    details.setdefault("show_default", True)
    return click.option(flag, *names, show_envvar=True, **details)


def _use_data(context: click.Context, option: click.Parameter, folder: Path | None) -> Path:
    folder = (folder or default_data_folder()).expanduser()
    use_data_folder(folder)
    return folder


def engine_option(command: F) -> F:
    return setting(
        "--engine",
        type=click.Choice(get_args(Preference)),
        default="auto",
        help="Where scans run. auto takes a GPU if one is usable.",
    )(command)


def device_option(command: F) -> F:
    return setting("--device", type=click.IntRange(0), default=0, help="Which GPU.")(command)


def data_option(command: F) -> F:
    """Add `--data`. It also places the compile caches, so import engines inside the command."""
    return setting(
        "--data",
        type=click.Path(file_okay=False, path_type=Path),
        callback=_use_data,
        show_default="the user's data folder",
        help="The folder of the store and the compile caches.",
    )(command)


def set_option(command: F) -> F:
    return click.option(
        "--set",
        "changes",
        multiple=True,
        metavar="INPUT=VALUE",
        help="Give an input a number, `out`, or a JSON list of options. May be repeated.",
    )(command)


def given_option(command: F) -> F:
    return click.option(
        "--given",
        multiple=True,
        metavar="LEG",
        help="Count only the paths on which this holds: an id, !id or JSON. May be repeated.",
    )(command)


def given_of(legs: tuple[str, ...]) -> dict[str, Any]:
    """Turn the values of `--given` into an event's `given`."""
    return {f"--given {number}": name_or_json(leg) for number, leg in enumerate(legs, 1)}


def inputs_of(changes: tuple[str, ...]) -> dict[str, Any]:
    """Turn the values of `--set` into an event's `inputs`."""
    inputs: dict[str, Any] = {}
    for change in changes:
        name, equals, text = change.rpartition("=")
        if not equals:
            raise BadInput(f"--set: {show(change)} has no value; write INPUT=VALUE, as in s03=out")
        if name in inputs:
            raise BadInput(f"--set: {show(name)} is set twice; remove one")
        inputs[name] = _value(text)
    return inputs


def name_or_json(text: str) -> Any:
    """Parse an argument as JSON if it opens an object or a list of names, or else keep it."""
    is_json = re.match(r'\s*(\{|\[\s*")', text)
    return read_json(text.encode(errors="replace")) if is_json else text


def _value(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        pass
    try:
        return read_json(text.encode(errors="replace"))
    except NotJson:
        return text
