"""`jointrank fit`, `effects` and `backtest`. Each imports its work only when it runs."""

from pathlib import Path
from typing import Any

import click
import orjson

from jointrank.errors import BadInput, show
from jointrank.fit.boardfile import check_output, check_plot, replace_file, write_board
from jointrank.fit.options import (
    FILE,
    fit_options,
    log_options,
)

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")


@click.command()
@click.option("--out", type=FILE, help="Where to write the board. [default: standard output]")
@fit_options
@log_options
def fit(out: Path | None, **options: Any) -> None:
    """Fit a board to LOG: JSON Lines of moves, or a CSV file of events."""
    from jointrank.fit.fitting import fit_board
    from jointrank.fit.session import FitSession, tell

    check_output(out, options["log"])
    session = FitSession(options)
    log = session.read_log()
    tell(log.notes)
    board, notes, _ = fit_board(
        log.totals, session.settings, session.template, session.effect_finder
    )
    tell(notes + session.trial_notes(board))
    write_board(board, out)
    parts = (
        f"{name} {len(board.get(name, ())):,}"
        for name in ("inputs", "moves", "effects", "conditions")
    )
    click.echo(
        f"Fitted {len(log.totals.runs):,} runs: {', '.join(parts)}, steps {board['steps']:,}.",
        err=True,
    )


@click.command()
@click.option("--confirmed", is_flag=True, help="Show only the confirmed effects.")
@click.option("--absences", is_flag=True, help="Test a log even though its runs are short.")
@_json_option
@log_options
def effects(confirmed: bool, as_json: bool, **options: Any) -> None:
    """Test whether one input's absence changes another's rate in LOG, and show every verdict."""
    from jointrank.fit.effects import find_effects
    from jointrank.fit.session import FitSession, tell
    from jointrank.fit.verdicts import verdict_json, verdict_table
    from jointrank.fit.weights import shows_absences

    session = FitSession(options)
    log = session.read_log()
    tell(log.notes)
    if not (options["absences"] or shows_absences(log.totals)):
        raise BadInput(
            f"{options['log']}: the runs are too short, or have too few inputs, to show that an "
            "input was absent; if having no move in a run does mean that, pass --absences"
        )
    verdicts = find_effects(log.totals, session.device)
    found = [verdict for verdict in verdicts if verdict.confirmed]
    shown = found if confirmed else verdicts
    if as_json or shown:
        click.echo(verdict_json(shown) if as_json else verdict_table(shown))
    summary = "No test is possible: too few runs have one input present and another absent."
    if verdicts:
        needed = f"A test needs a z of {verdicts[0].needed_z} in size, and then four checks."
        summary = f"Tests: {len(verdicts):,}. Confirmed: {len(found):,}. {needed}"
    click.echo(summary, err=True)


@click.command()
@click.option("--from", "first", default="70%", show_default=True, help="The first run to score.")
@click.option("--to", "last", default="100%", show_default=True, help="The last: a run or a share.")
@click.option(
    "--refits",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="How many times to fit, each time on all the runs that have ended by then.",
)
@click.option("--paths", type=click.IntRange(1, 2**23), help="[default: the template's, or 10000]")
@click.option(
    "--plot", type=FILE, default="reliability.svg", show_default=True, help="An SVG file."
)
@_json_option
@fit_options
@log_options
def backtest(
    first: str, last: str, refits: int, paths: int | None, plot: Path, as_json: bool, **options: Any
) -> None:
    """Fit boards to the earlier runs of LOG, and score them on the later ones."""
    from jointrank.fit import backtest as testing
    from jointrank.fit.plot import reliability_svg
    from jointrank.fit.session import FitSession, progress_bar, tell

    check_plot(plot)
    check_output(plot, options["log"])
    session = FitSession(options)
    log = session.read_log()
    runs = testing.held_out(log, first, last)
    with progress_bar("scoring", len(runs), "run") as bar:
        report = testing.backtest(
            log,
            runs,
            session.engine,
            session.settings,
            session.template,
            refits=refits,
            paths=paths,
            find_effects=session.effect_finder,
            progress=bar.update,
        )
    tell(report["notes"])
    click.echo(orjson.dumps(report) if as_json else testing.report_text(report))
    replace_file(plot, reliability_svg(report["groups"]).encode())
    click.echo(f"The reliability plot is in {show(str(plot))}.", err=True)
