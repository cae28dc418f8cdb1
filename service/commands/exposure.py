"""`jointrank exposure`: what a file of positions stands to lose, on board files or a server."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

import click
from tabulate import tabulate

from jointrank.answers import CandidateRisk, ExposureAnswer, PositionRisk
from jointrank.board.exposure_models import Exposure
from jointrank.errors import BadInput
from jointrank.notebook import figure
from jointrank.service.cli import printable
from jointrank.service.commands.bets import (
    FILE,
    BetOptions,
    asking,
    bet_options,
    read_bets,
    with_rules,
)
from jointrank.service.commands.tables import warn

_TOTALS = ("mean", "standard_deviation", "value_at_risk", "shortfall", "worst", "payable")


@click.command()
@click.argument("board")
@click.argument("file", type=FILE)
@click.option("--candidates", type=FILE, help="A file of bets that might be added.")
@click.option("--share", type=float, help="Where the tail begins.  [default: 0.99]")
@click.option("--limit", type=float, help="The greatest shortfall to accept with a candidate.")
@click.option(
    "--top",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="How many positions to list, by their part of the shortfall.",
)
@bet_options
def exposure(
    board: str,
    file: Path,
    candidates: Path | None,
    share: float | None,
    limit: float | None,
    top: int,
    **options: Unpack[BetOptions],
) -> None:
    """Show what the positions in FILE stand to lose, and what each candidate would add.

    BOARD is a board file or an example. FILE is JSON, YAML or JSON Lines, and holds a list of
    positions or a whole request. A bad candidate exits with 1.
    """
    request = read_bets(file, "positions")
    if candidates:
        listed = read_bets(candidates, "candidates")
        if listed.keys() != {"candidates"}:
            raise BadInput(f"{candidates}: must hold only a list of candidates")
        request |= listed
    checked = Exposure.check(request := with_rules(request, options, share=share, limit=limit))
    with asking(board, file, request, options) as (asked, arguments):
        answer: ExposureAnswer = asked.exposure(**arguments)
    if options["as_json"]:
        click.echo(answer.model_dump_json(exclude_unset=True))
    else:
        _print(answer, top, has_limit=checked.limit is not None)
    if bad := sum(each.error is not None for each in answer.candidates):
        raise click.ClickException(f"{bad:,} of {len(answer.candidates):,} candidates are bad")


def _print(answer: ExposureAnswer, top: int, *, has_limit: bool) -> None:
    _echo([[name.replace("_", " "), figure(getattr(answer, name))] for name in _TOTALS])
    drivers = sorted(enumerate(answer.positions), key=lambda pair: -pair[1].shortfall)[:top]
    if drivers:
        click.echo()
        _echo([["position", "mean", "shortfall"], *(_row("positions", *each) for each in drivers)])
    rows = [
        _row("candidates", place, each)
        + ["any" if each.most is None else figure(each.most)] * has_limit
        for place, each in enumerate(answer.candidates)
        if not each.error
    ]
    if rows:
        click.echo()
        _echo([["candidate", "mean", "shortfall"] + ["most"] * has_limit, *rows])
    warn(map(printable, answer.warnings))
    for each in answer.candidates:
        if each.error:
            click.echo(printable(each.error.detail), err=True)


def _row(field: str, place: int, bet: PositionRisk | CandidateRisk) -> list[str]:
    name = printable(bet.id) if bet.id else f"{field}[{place}]"
    return [name, figure(bet.mean or 0), figure(bet.shortfall or 0)]


def _echo(rows: Sequence[Sequence[str]]) -> None:
    sides = ["left"] + ["right"] * (len(rows[0]) - 1)
    click.echo(tabulate(rows, tablefmt="plain", colalign=sides, disable_numparse=True))
