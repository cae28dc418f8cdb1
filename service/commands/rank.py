"""`jointrank rank`: one scan, with no server."""

from pathlib import Path
from typing import get_args

import click

from jointrank.answers import Answer
from jointrank.board.models import By, Event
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

_FIGURES = ("score", "probability", "fair_odds", "lift", "payout", "edge")


@click.command()
@click.argument("board")
@set_option
@given_option
@click.option("--by", type=click.Choice(get_args(By)), help="What to rank by.")
@click.option("--top", type=int, help="How many combinations to show.")
@click.option(
    "--caution",
    type=float,
    help="Standard errors taken off each probability. By default it grows with the slots.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@engine_option
@device_option
@data_option
def rank(
    board: str,
    changes: tuple[str, ...],
    given: tuple[str, ...],
    by: By | None,
    top: int | None,
    caution: float | None,
    as_json: bool,
    engine: Preference,
    device: int,
    data: Path,
) -> None:
    """Rank BOARD and print its best combinations.

    BOARD is a JSON, YAML or Python file, or an example: servers, basketball or tennis.
    """
    event = Event.check({"inputs": inputs_of(changes), "given": given_of(given)})
    with Scanner(board, engine=choose_engine(engine, device).engine) as scanner:
        answer = scanner.what_if(event, by=by, top=top, caution=caution)
        has_table = "samples" in scanner.board()
    if as_json:
        click.echo(answer.model_dump_json(exclude_unset=True))
        return
    click.echo(_table(answer))
    warn(answer.warnings + few_hits([result.hits for result in answer.results], has_table))


def _table(answer: Answer) -> str:
    results = answer.results
    table = figures_table(
        results, _FIGURES, "conditions", lambda row: " + ".join(map(printable, row.conditions))
    )
    summary = (
        f"{printable(answer.board)}: best {len(results):,} of {answer.ranked:,} by {answer.by}, "
        f"from {answer.scenarios:,} x {answer.paths:,} paths on the {answer.engine.upper()}"
    )
    return "\n".join([summary, *([table] if results else []), f"hash {answer.hash}"])
