"""What the commands that settle bets share: their options, their files, and whom they ask."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypedDict, get_args

import click

from jointrank.board.models import Push, board_name_from
from jointrank.board.reading import read_document, read_json_lines
from jointrank.board.ticket_models import Scratch
from jointrank.engine.choice import Preference, choose_engine
from jointrank.errors import BadInput, NotJson
from jointrank.scanner import Scanner
from jointrank.service.commands.options import (
    F,
    data_option,
    device_option,
    engine_option,
    inputs_of,
    set_option,
)

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

_LINES = (".jsonl", ".ndjson")
_FORMATS = ". Bets are JSON, or else YAML in a .yaml file or JSON Lines in a .jsonl file"

_OPTIONS = (
    click.option(
        "--push",
        type=click.Choice(get_args(Push)),
        help="On a line that lands exactly. By default it is refunded, unless it is at 0.",
    ),
    click.option("--scratch", type=click.Choice(get_args(Scratch)), help="On a void leg."),
    click.option(
        "--with", "others", multiple=True, metavar="BOARD", help="Another board for legs to name."
    ),
    click.option(
        "--url", help="Ask this server, where BOARD is a name. JOINTRANK_API_KEY is its key."
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON."),
    set_option,
    engine_option,
    device_option,
    data_option,
)


class BetOptions(TypedDict):
    """The values of `bet_options`."""

    push: Push | None
    scratch: Scratch | None
    others: tuple[str, ...]
    url: str | None
    as_json: bool
    changes: tuple[str, ...]
    engine: Preference
    device: int
    data: Path


def bet_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def read_bets(file: Path, field: str) -> dict[str, Any]:
    """Read a whole request, or else one bet or a list of them as its `field`."""
    suffix = file.suffix.lower()
    try:
        data = file.read_bytes()
        found = read_json_lines(data) if suffix in _LINES else read_document(data, suffix)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}") from None
    except BadInput as error:
        hint = _FORMATS if isinstance(error, NotJson) and suffix not in _LINES else ""
        raise BadInput(f"{file}: {error}{hint}") from None
    if found is None:
        raise BadInput(f"{file}: there is nothing to read; expected a list of {field}")
    if isinstance(found, dict) and "legs" not in found:
        return found
    return {field: found if isinstance(found, list) else [found]}


def with_rules(request: dict[str, Any], options: BetOptions, **more: object) -> dict[str, Any]:
    """Let the options that were given override a request's own fields."""
    rules = {"push": options["push"], "scratch": options["scratch"], **more}
    return request | {rule: value for rule, value in rules.items() if value is not None}


@contextlib.contextmanager
def asking(
    board: str, file: Path | None, request: dict[str, Any], options: BetOptions
) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Open a client or the scanners, and give the one to ask with its arguments for `request`."""
    url, others = options["url"], options["others"]
    if url and others:
        raise click.UsageError("--with names files; a leg may name any of a server's boards")
    name = board if url else Path(board).stem
    if request.pop("board", name) != name:
        raise BadInput(f"{file}: its `board` is not {name}; remove it, or give that board")
    if options["changes"]:
        name = name if url else board_name_from(name)
        event = request.setdefault("events", {}).setdefault(name, {})
        event["inputs"] = event.get("inputs", {}) | inputs_of(options["changes"])
    with contextlib.ExitStack() as opened:
        if url:
            from jointrank.client import Client

            yield opened.enter_context(Client(url)), request | {"board": name}
        else:
            engine = choose_engine(options["engine"], options["device"]).engine
            files = [(board, name), *((each, board_name_from(Path(each).stem)) for each in others)]
            first, *rest = (
                opened.enter_context(Scanner(each, engine=engine, name=own)) for each, own in files
            )
            yield first, request | {"others": rest}
