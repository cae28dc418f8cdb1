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
    inputs_of,
    set_option,
)
from jointrank.service.commands.tables import aligned

_FIGURES = ("score", "probability", "fair_odds", "lift", "payout", "edge")


@click.command()
@click.argument("board")
@set_option
@click.option("--by", type=click.Choice(get_args(By)), help="What to rank by.")
@click.option("--top", type=int, help="How many combinations to show.")
@click.option("--caution", type=float, help="Standard errors taken off each probability.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@engine_option
@device_option
@data_option
def rank(
    board: str,
    changes: tuple[str, ...],
    by: By | None,
    top: int | None,
    caution: float | None,
    as_json: bool,
    engine: Preference,
    device: int,
    data: Path,
) -> None:
    """Rank BOARD and print its best combinations.

    BOARD is a JSON or YAML file, or an example: servers or basketball.
    """
    event = Event.check({"inputs": inputs_of(changes)})
    with Scanner(board, engine=choose_engine(engine, device).engine) as scanner:
        answer = scanner.what_if(event, by=by, top=top, caution=caution)
    if as_json:
        click.echo(answer.model_dump_json(exclude_unset=True))
        return
    click.echo(_table(answer))
    for warning in answer.warnings:
        click.echo(f"Warning: {warning}", err=True)


def _table(answer: Answer) -> str:
    results = answer.results
    shown = [f for f in _FIGURES if any(getattr(result, f) is not None for result in results)]
    rows = [["#", *(figure.replace("_", " ") for figure in shown), "conditions"]]
    for place, result in enumerate(results, 1):
        figures = (getattr(result, figure) for figure in shown)
        cells = ("-" if figure is None else f"{figure:.4f}" for figure in figures)
        rows.append([str(place), *cells, " + ".join(map(printable, result.conditions))])
    summary = (
        f"{printable(answer.board)}: best {len(results):,} of {answer.ranked:,} by {answer.by}, "
        f"from {answer.scenarios:,} x {answer.paths:,} paths on the {answer.engine.upper()}"
    )
    return "\n".join([summary, *([aligned(rows)] if results else []), f"hash {answer.hash}"])
