"""`jointrank price`: tickets from the command line or a file, on board files or a server."""

from pathlib import Path
from typing import Any, Unpack

import click

from jointrank.answers import TicketPrice, TicketsAnswer
from jointrank.board.ticket_models import Tickets
from jointrank.service.cli import printable
from jointrank.service.commands.bets import (
    FILE,
    BetOptions,
    asking,
    bet_options,
    read_bets,
    with_rules,
)
from jointrank.service.commands.options import (
    name_or_json,
)
from jointrank.service.commands.tables import figures_table, warn
from jointrank.units import MAX_ODDS

_FIGURES = ("price", "standard_error", "fair_odds", "lift", "odds", "edge", "stands")


@click.command()
@click.argument("board")
@click.argument("legs", nargs=-1)
@click.option(
    "--file",
    type=FILE,
    help="Tickets in JSON, YAML or JSON Lines: one, a list, or a whole request.",
)
@click.option("--odds", help="The odds offered for LEGS, such as 9.5, +850 or 17/2.")
@click.option(
    "--given", multiple=True, metavar="LEG", help="Price LEGS given this. May be repeated."
)
@click.option("--precision", type=float, help="The standard error wanted, as a share of the price.")
@bet_options
def price(
    board: str,
    legs: tuple[str, ...],
    file: Path | None,
    odds: str | None,
    given: tuple[str, ...],
    precision: float | None,
    **options: Unpack[BetOptions],
) -> None:
    """Price one ticket of LEGS on BOARD, or a file of tickets.

    BOARD is a JSON, YAML or Python file, or an example. A leg is a condition's id, !id for its
    opposite, or JSON such as '{"of": "level", "over": 2.25}'. A bad ticket exits with 1.
    """
    if bool(legs) == bool(file) or (file and (odds or given)):
        raise click.UsageError("give either LEGS, perhaps with --odds and --given, or --file")
    request = read_bets(file, "tickets") if file else {"tickets": [_ticket(legs, given, odds)]}
    Tickets.check(request := with_rules(request, options, precision=precision))
    with asking(board, file, request, options) as (asked, arguments):
        answer: TicketsAnswer = asked.tickets(**arguments)
    if options["as_json"]:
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
