"""`jointrank distributions`: how measures and sums end, with no server."""

from pathlib import Path

import click

from jointrank.answers import Distribution
from jointrank.board.sums import sum_in_words
from jointrank.engine.choice import Preference, choose_engine
from jointrank.engine.protocol import DEFAULT_THRESHOLDS
from jointrank.notebook import exact
from jointrank.scanner import Scanner
from jointrank.service.cli import printable
from jointrank.service.commands.options import (
    data_option,
    device_option,
    engine_option,
    given_option,
    inputs_of,
    name_or_json,
    set_option,
)
from jointrank.service.commands.tables import figures_table, warn

_SUMMARY = ("mean", "standard_deviation", "min", "max", "stands")


@click.command()
@click.argument("board")
@click.argument("measures", nargs=-1)
@given_option
@click.option(
    "--quantile", "quantiles", multiple=True, type=float, metavar="SHARE", help="Such as 0.99."
)
@click.option("--thresholds", type=int, help="Also list up to this many chances of `at least`.")
@click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON.")
@set_option
@engine_option
@device_option
@data_option
def distributions(
    board: str,
    measures: tuple[str, ...],
    given: tuple[str, ...],
    quantiles: tuple[float, ...],
    thresholds: int | None,
    as_json: bool,
    changes: tuple[str, ...],
    engine: Preference,
    device: int,
    data: Path,
) -> None:
    """Show how MEASURES of BOARD end, by default all: their quantiles, shortfalls and fair lines.

    A measure is a counter, level or clock, or JSON for a sum: '["a", "b"]' or '{"a": 1, "b": -1}'.
    A LEG is as in `jointrank price`. --given and --quantile may be repeated.
    """
    with Scanner(board, engine=choose_engine(engine, device).engine) as scanner:
        answer = scanner.distributions(
            of=list(map(name_or_json, measures)) or scanner.measures,
            given=list(map(name_or_json, given)),
            event={"inputs": inputs_of(changes)},
            quantiles=quantiles or None,
            thresholds=DEFAULT_THRESHOLDS if thresholds is None else thresholds,
        )
    if as_json:
        click.echo(answer.model_dump_json(exclude_unset=True))
        return
    click.echo("\n\n".join(_block(each, thresholds is not None) for each in answer.distributions))
    warn(answer.warnings)


def _block(found: Distribution, with_thresholds: bool) -> str:
    title = printable(sum_in_words(found.of))
    if found.void:
        return f"{title}: void"
    figures = [
        f"{name.replace('_', ' ')} {'-' if value is None else exact(value, name)}"
        for name, value in ((name, getattr(found, name)) for name in _SUMMARY)
    ]
    if line := found.fair_line:
        at_least = exact(line.at_least, "at_least")
        figures.append(f"fair line at least {at_least} ({exact(line.probability)})")
    parts = [f"{title}: {', '.join(figures)}"]
    parts.append(figures_table(found.quantiles, ("share", "value", "shortfall"), written=exact))
    if with_thresholds:
        parts.append(
            figures_table(found.thresholds, ("at_least", "probability", "fair_odds"), written=exact)
        )
    return "\n".join(parts)
