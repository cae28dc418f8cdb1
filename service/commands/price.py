"""`jointrank price`: tickets from the command line or a file, on board files or a server."""

import contextlib
from pathlib import Path
from typing import Any, get_args

import click

from jointrank.answers import TicketPrice, TicketsAnswer
from jointrank.board.models import Push
from jointrank.board.reading import read_board_file, read_json
from jointrank.board.ticket_models import Scratch, Tickets
from jointrank.engine.choice import Preference, choose_engine
from jointrank.errors import BadInput
from jointrank.scanner import Scanner
from jointrank.service.cli import printable
from jointrank.service.commands.options import (
    data_option,
    device_option,
    engine_option,
    inputs_of,
    name_or_json,
    set_option,
)
from jointrank.service.commands.tables import figures_table, warn
from jointrank.units import MAX_ODDS

_FIGURES = ("price", "standard_error", "fair_odds", "lift", "odds", "edge", "stands")


@click.command()
@click.argument("board")
@click.argument("legs", nargs=-1)
@click.option(
    "--file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Tickets in JSON, YAML or JSON Lines: one, a list, or a whole request.",
)
@click.option("--odds", help="The odds offered for LEGS, such as 9.5, +850 or 17/2.")
@click.option(
    "--given", multiple=True, metavar="LEG", help="Price LEGS given this. May be repeated."
)
@click.option(
    "--push",
    type=click.Choice(get_args(Push)),
    help="On a line that lands exactly. By default it is refunded, unless it is at 0.",
)
@click.option("--scratch", type=click.Choice(get_args(Scratch)), help="On a void leg.")
@click.option("--precision", type=float, help="The standard error wanted, as a share of the price.")
@click.option(
    "--with", "others", multiple=True, metavar="BOARD", help="Another board for legs to name."
)
@click.option("--url", help="Ask this server, where BOARD is a name. JOINTRANK_API_KEY is its key.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@set_option
@engine_option
@device_option
@data_option
def price(
    board: str,
    legs: tuple[str, ...],
    file: Path | None,
    odds: str | None,
    given: tuple[str, ...],
    others: tuple[str, ...],
    url: str | None,
    as_json: bool,
    changes: tuple[str, ...],
    engine: Preference,
    device: int,
    data: Path,
    **rules: Any,
) -> None:
    """Price one ticket of LEGS on BOARD, or a file of tickets.

    BOARD is a JSON, YAML or Python file, or an example. A leg is a condition's id, !id for its
    opposite, or JSON such as '{"of": "level", "over": 2.25}'. A bad ticket exits with 1.
    """
    if bool(legs) == bool(file) or (file and (odds or given)):
        raise click.UsageError("give either LEGS, perhaps with --odds and --given, or --file")
    if url and others:
        raise click.UsageError("--with names files; a leg may name any of a server's boards")
    request: dict[str, Any] = _read(file) if file else {"tickets": [_ticket(legs, given, odds)]}
    request |= {rule: value for rule, value in rules.items() if value is not None}
    Tickets.check(request)
    name = board if url else Path(board).stem
    if request.pop("board", name) != name:
        raise BadInput(f"{file}: its `board` is not {name}; remove it, or give that board")
    if changes:
        event = request.setdefault("events", {}).setdefault(name, {})
        event["inputs"] = event.get("inputs", {}) | inputs_of(changes)
    with contextlib.ExitStack() as opened:
        if url:
            from jointrank.client import Client

            answer = opened.enter_context(Client(url)).tickets(board=name, **request)
        else:
            chosen = choose_engine(engine, device).engine
            first, *rest = (
                opened.enter_context(Scanner(b, engine=chosen)) for b in (board, *others)
            )
            answer = first.tickets(others=rest, **request)
    if as_json:
        click.echo(answer.model_dump_json(exclude_unset=True))
    else:
        _print(answer)
    if bad := sum(result.error is not None for result in answer.results):
        raise click.ClickException(
            f"{bad:,} of {len(answer.results):,} tickets could not be priced"
        )


def _ticket(legs: tuple[str, ...], given: tuple[str, ...], odds: str | None) -> dict[str, Any]:
    ticket: dict[str, Any] = {
        "legs": list(map(name_or_json, legs)),
        "given": list(map(name_or_json, given)),
    }
    if odds is not None:
        ticket["odds"] = float(odds) if odds.replace(".", "", 1).isdecimal() else odds
    return ticket


def _read(file: Path) -> dict[str, Any]:
    """Read a file of one ticket, a list of them or a whole request, and return a request."""
    if file.suffix.lower() not in (".jsonl", ".ndjson"):
        found = read_board_file(file)
        if isinstance(found, dict) and "legs" not in found:
            return found
        return {"tickets": found if isinstance(found, list) else [found]}
    tickets = []
    for number, line in enumerate(file.read_bytes().splitlines(), 1):
        try:
            tickets += [read_json(line)] if line.strip() else []
        except BadInput as error:
            raise BadInput(f"{file}, line {number}: {error}") from None
    return {"tickets": tickets}


def _print(answer: TicketsAnswer) -> None:
    click.echo(figures_table(answer.results, _FIGURES, "paths", _paths, _four_digits))
    warn(answer.warnings)
    for place, result in enumerate(answer.results, 1):
        for remark in [result.error.detail] if result.error else result.warnings:
            click.echo(printable(f"Ticket {place}: {remark}"), err=True)


def _four_digits(value: float, _field: str) -> str:
    """Write four significant digits, or all the whole digits of long odds."""
    return f"{value:.0f}" if 999.95 <= value < MAX_ODDS else f"{value:#.4g}"


def _paths(result: TicketPrice) -> str:
    counts = ", ".join(f"{count:,}" for count in result.paths.values())
    return counts or ("void" if result.void else "error")
