"""`jointrank fit`, `effects` and `backtest`. Each imports its work only when it runs."""

from pathlib import Path
from typing import Any

import click
import orjson

from jointrank.errors import BadInput, show
from jointrank.fit.boardfile import (
    check_output,
    check_plot,
    replace_file,
    samples_path,
    write_board,
)
from jointrank.fit.options import FILE, fit_options, log_options, tell, use_data_option

_json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, not a table.")


@click.command()
@click.option("--out", type=FILE, help="Where to write the board. [default: standard output]")
@click.option(
    "--as-samples", is_flag=True, help="Make the log's own runs the paths, and fit no model."
)
@click.option(
    "--check/--no-check",
    default=True,
    show_default=True,
    help="Simulate the board, and say where it does not match the log.",
)
@fit_options
@log_options
def fit(log: Path, out: Path | None, **options: Any) -> None:
    """Fit a board to LOG: events as CSV, XES, Parquet, Excel or JSON Lines, or moves."""
    from jointrank.fit.api import fit_log

    check_output(out, log)
    if options["as_samples"]:
        check_output(samples_path(out), log)
    use_data_option(options)
    board = fit_log(log, **options)
    tell(board.notes)
    write_board(board, out)
    click.echo(board.summary(), err=True)


@click.command()
@click.option("--confirmed", is_flag=True, help="Show only the confirmed effects.")
@click.option("--absences", is_flag=True, help="Test a log even though it shows no absences.")
@_json_option
@log_options
def effects(log: Path, confirmed: bool, as_json: bool, **options: Any) -> None:
    """Test whether one input's absence changes another's rate in LOG, and show every verdict."""
    from jointrank.fit.absences import shows_absences
    from jointrank.fit.effects import find_effects
    from jointrank.fit.keywords import chosen
    from jointrank.fit.readers.case_format import CaseFormat
    from jointrank.fit.session import FitSession
    from jointrank.fit.verdicts import NEEDS, verdict_json, verdict_table

    use_data_option(options)
    session = FitSession(options["engine"])
    totals, _, _, notes, _ = session.read_log(log, chosen(CaseFormat, options))
    tell(notes)
    if not (options["absences"] or shows_absences(totals)):
        raise BadInput(
            f"{log}: the runs are too short, or share too little work, to show that an input was "
            f"absent. {NEEDS} If having no move in a run does mean absence here, pass --absences"
        )
    verdicts = find_effects(totals, session.device)
    found = [verdict for verdict in verdicts if verdict.confirmed]
    shown = found if confirmed else verdicts
    if as_json or shown:
        click.echo(verdict_json(shown) if as_json else verdict_table(shown))
    summary = f"No test is possible: too few runs have one input and lack another. {NEEDS}"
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
def backtest(log: Path, plot: Path, as_json: bool, **options: Any) -> None:
    """Fit boards to the earlier runs of LOG, and score them on the later ones."""
    from jointrank.fit import api
    from jointrank.fit.plot import reliability_svg

    check_plot(plot)
    check_output(plot, log)
    use_data_option(options)
    report = api.backtest(log, **options)
    tell(report.notes)
    click.echo(orjson.dumps(report) if as_json else report.summary())
    replace_file(plot, reliability_svg(report["groups"]).encode())
    click.echo(f"The reliability plot is in {show(str(plot))}.", err=True)
