"""Fit, back-test and add lines from Python. The commands call these too.

A log or a sheet is a path or a data frame, and a sheet may also be a file's bytes.
The keywords are the commands' options.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Unpack

from pydantic import Field

from jointrank.board.market_models import Devig
from jointrank.board.models import Board
from jointrank.board.reading import read_board_file
from jointrank.errors import BadInput, show
from jointrank.fit import backtest as testing
from jointrank.fit import lines
from jointrank.fit.check import Check, check_fit
from jointrank.fit.fitting import FitSettings
from jointrank.fit.keywords import (
    FitOptions,
    LineOptions,
    checked,
    checked_keywords,
    chosen,
    without_numpy,
)
from jointrank.fit.pipeline import fit_runs
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.offer_columns import LineFormat
from jointrank.fit.readers.offers import read_lines
from jointrank.fit.readers.sheets import Source, title_of
from jointrank.fit.results import Backtest, FittedBoard, LinedBoard, Scorecard
from jointrank.fit.session import FitSession
from jointrank.fit.tally import Tally
from jointrank.fit.template import checked_template
from jointrank.scanner import Scanner

__all__ = ["Scorecard", "add_lines", "backtest", "fit_log"]

BoardSource = str | PathLike[str] | Mapping[str, Any] | Board


def fit_log(
    log: Source, *, as_samples: bool = False, check: bool = True, **options: Unpack[FitOptions]
) -> FittedBoard:
    """Fit a board to a log, and set the two side by side. The result is the board's document.

    With `as_samples`, the log's own runs are the board's paths.
    """
    job = _Job(options)
    if as_samples and (job.settings.half_life_runs or job.settings.spread):
        raise BadInput("--as-samples counts every run alike; leave out --half-life and --spread")
    runs = job.session.read_log(log, job.form)
    if as_samples:
        from jointrank.fit.samples import samples_board  # loads Arrow

        board = samples_board(runs.totals, job.template, runs.notes)
        return FittedBoard(board, runs.notes, len(runs.totals.runs), Check())
    with job.session.bar("fitting", 2, "step") as bar:
        fit = fit_runs(runs, job.settings, job.template, job.find_effects)
        notes, found = [*runs.notes, *fit.notes], Check()
        bar.update()
        if check:
            tally = Tally.of(runs.totals, job.settings.half_life_runs)
            found = check_fit(fit, tally, job.session.engine, notes)
    return FittedBoard(fit.board, notes, len(runs.totals.runs), found)


def backtest(
    log: Source,
    *,
    first: str | float = "70%",
    last: str | float = "100%",
    refits: int = 10,
    paths: int | None = None,
    **options: Unpack[FitOptions],
) -> Backtest:
    """Fit boards to a log's earlier runs, and score them from run `first` to run `last`.

    Each of those is a run's name, or a share of the log such as "70%" or 0.7. After a share,
    `last=1` is the whole log, and `last="1"` a run.
    """
    refits = checked("refits", Annotated[int, Field(ge=1)], refits)
    paths = checked("paths", Annotated[int, Field(ge=1, le=2**23)] | None, paths)
    first, last = _bound(first), _bound(last, after=_bound(first))
    job = _Job(options)
    runs = job.session.read_log(log, job.form)
    scored = testing.held_out(runs, first, last)
    with job.session.bar("scoring", len(scored), "run") as bar:
        report = testing.backtest(
            runs,
            scored,
            job.session.engine,
            job.settings,
            job.template,
            refits=refits,
            paths=paths,
            find_effects=job.find_effects,
            progress=bar.update,
        )
    return Backtest(report, report["notes"])


def add_lines(
    board: BoardSource,
    sheet: Source,
    *,
    replace: bool = False,
    keep: bool = False,
    anchor: bool = False,
    inputs: Mapping[str, Sequence[float]] | None = None,
    devig: Devig = "proportional",
    **options: Unpack[LineOptions],
) -> LinedBoard:
    """A copy of a board, with a condition for each of a sheet's lines that it has counters for.

    With `anchor`, its moves are scaled to agree with the two-sided prices. With `inputs` too,
    which maps ids to `[low, high]`, those are moved instead.
    """
    if inputs is not None and not anchor:
        raise BadInput("inputs: they are moved by anchoring, so give anchor=True too")
    if keep and replace:
        raise BadInput("give keep or replace, not both")
    given, notes = checked_keywords(LineOptions, options), list[str]()
    form, document, session = chosen(LineFormat, given), _document(board), _session(given)
    offers = read_lines(sheet, form, notes, session.counted)
    lined = LinedBoard(lines.add_lines(document, offers, notes, replace, keep), notes)
    if anchor:
        market = lines.to_anchor(lined.market, title_of(sheet))
        with Scanner(lined, engine=session.engine) as scanner:
            lined.anchored(scanner.anchor(market, inputs=inputs, devig=devig))
    return lined


class _Job:
    """The options of a fit or a back-test, checked before any long work."""

    def __init__(self, options: FitOptions) -> None:
        given = checked_keywords(FitOptions, options)
        self.form = chosen(CaseFormat, given)
        if self.form.carry_resource or self.form.carry_age:
            given.setdefault("remember", "activity")
        given["half_life_runs"] = checked("half_life", float | None, given.get("half_life"))
        self.settings = chosen(FitSettings, given)
        self.template = checked_template(_document(given["like"])) if "like" in given else None
        self.session = _session(given)
        self.find_effects = self.session.confirmed_effects if given.get("effects", True) else None


def _bound(given: str | float, after: str = "") -> str:
    bound = without_numpy(given)
    is_share = isinstance(bound, float) or (bound == 1 and after.endswith("%"))
    return f"{100 * bound:.10g}%" if is_share else str(bound)


def _session(options: Mapping[str, Any]) -> FitSession:
    return FitSession(options.get("engine", "auto"), options.get("progress", True))


def _document(board: BoardSource) -> Any:
    if isinstance(board, str | PathLike):
        return read_board_file(board)
    if isinstance(board, Board):
        return board.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if not isinstance(board, Mapping):
        raise BadInput(f"a board is a path or a dict, not {show(board)}")
    return {key: part if key == "samples" else without_numpy(part) for key, part in board.items()}
