"""`jointrank query`: the prices of chosen combinations, with no server."""

from pathlib import Path

import click

from jointrank.answers import Price
from jointrank.engine.choice import Preference, choose_engine
from jointrank.scanner import Scanner
from jointrank.service.cli import printable
from jointrank.service.commands.options import (
    data_option,
    device_option,
    engine_option,
    given_of,
    given_option,
    inputs_of,
    set_option,
)
from jointrank.service.commands.tables import few_hits, figures_table, warn

_FIGURES = ("hits", "probability", "standard_error", "fair_odds", "lift", "payout", "edge")


@click.command()
@click.argument("board")
@click.argument("conditions", nargs=-1, required=True)
@click.option("--subsets", is_flag=True, help="Price every subset too.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@set_option
@given_option
@engine_option
@device_option
@data_option
def query(
    board: str,
    conditions: tuple[str, ...],
    subsets: bool,
    as_json: bool,
    changes: tuple[str, ...],
    given: tuple[str, ...],
    engine: Preference,
    device: int,
    data: Path,
) -> None:
    """Price the combination of CONDITIONS on BOARD.

    BOARD is a JSON, YAML or Python file, or an example. A condition is an id, or !id for its
    opposite.
    """
    event = {"inputs": inputs_of(changes), "given": given_of(given)}
    with Scanner(board, engine=choose_engine(engine, device).engine) as scanner:
        answer = scanner.query([conditions], subsets=subsets, event=event)
        has_table = "samples" in scanner.board()
    if as_json:
        click.echo(answer.model_dump_json(exclude_unset=True))
        return
    prices = answer.results[0].subsets or answer.results
    click.echo(figures_table(prices, _FIGURES, "conditions", _conditions))
    warn(answer.warnings + few_hits([price.hits for price in prices if price.hits], has_table))


def _conditions(price: Price) -> str:
    return " + ".join(map(printable, price.conditions)) + " (void)" * price.void
