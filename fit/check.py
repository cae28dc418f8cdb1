"""Simulate a fitted board, and set it beside the log that it was fitted to."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jointrank.board.compiler import compile_board
from jointrank.board.models import MAX_CONDITIONS
from jointrank.engine.protocol import Engine
from jointrank.fit.fitting import Fit
from jointrank.fit.outcomes import COMMON, Outcomes, busiest_counters, condition_id
from jointrank.fit.record import Members, Record
from jointrank.fit.scores import gap
from jointrank.fit.tally import Floats, Tally, some
from jointrank.fit.template import Document
from jointrank.fit.totals import Totals
from jointrank.scanner import Scanner

_PATHS, _FEWEST_PATHS, _MOST_STEPS = 10_000, 500, 2**26
_TOP = 10
_MOST_LINEUPS = 64
_NEARLY_ALL = 0.75
_OF_CONDITIONS = ("exclude", "quotes", "payout", "rank")


class Comparison(NamedTuple):
    """A condition, or a top-ranked combination, on the board and in the log."""

    conditions: tuple[str, ...]
    board: float
    log: float  # the share of the runs, which a half-life weighs
    held: int  # in so many runs
    runs: int  # in which it stood
    z: float  # the gap in standard errors, by the likelihood ratio
    off: bool  # by more than chance and five points


class Check(NamedTuple):
    """A board beside its log."""

    conditions: Sequence[Comparison] = ()  # in board order, then the top of the ranking
    occurrences: Sequence[Comparison] = ()  # of each common activity and resource
    warnings: Sequence[str] = ()  # of the board as a whole


def check_fit(fit: Fit, tally: Tally, engine: Engine, notes: list[str]) -> Check:
    start = fit.board["start"]
    if start.get("clock") or (start["phase"] != tally.start_phase() and _ends_itself(fit)):
        notes.append("The board starts later than the log's runs do, so it is not checked.")
        return Check()
    paths = int(np.clip(_MOST_STEPS // fit.board["steps"], _FEWEST_PATHS, _PATHS))
    conditions = _compare_all(fit, tally, paths, engine, _top(fit, paths, engine, notes))
    occurrences = []
    if asked := _occurrences(fit.board, tally):
        board = {key: part for key, part in fit.board.items() if key not in _OF_CONDITIONS}
        board |= {"conditions": asked, "combinations": [{"size": 1}]}
        occurrences = _compare_all(fit._replace(board=board), tally, paths, engine)
    warnings = _unlike_any_run(fit.board, tally.totals) if fit.absences else []
    return Check(conditions, occurrences, warnings)


def _occurrences(board: Document, tally: Tally) -> list[Document]:
    """A condition for each common activity and resource, even one that every run has.

    It has the id of the board's own, if there is one that says the same.
    """
    outcomes, conditions = Outcomes(tally.totals), list[Document]()
    credited = {name for move in board["moves"] for name in move.get("credit", ())}
    ids = [own["id"] for own in board["conditions"]]
    for name in busiest_counters(tally)[:MAX_CONDITIONS]:
        if name in credited and (name.startswith("activity.") or name.endswith(".events")):
            if np.average(outcomes.counter(name) > 0, weights=tally.recency) < COMMON:
                continue
            asked = {"of": name, "over": 0.5}
            same = (own for own in board["conditions"] if own == {"id": own["id"], **asked})
            conditions.append(next(same, {"id": condition_id(name, "over", 0.5, ids), **asked}))
            ids.append(conditions[-1]["id"])
    return conditions


def _compare_all(
    fit: Fit, tally: Tally, paths: int, engine: Engine, top: Sequence[Sequence[str]] = ()
) -> list[Comparison]:
    """Every condition, then the combinations of `top`."""
    record = Record(*compile_board(fit.board), tally.totals, fit.absences)
    numbers = record.board.conditions.numbers
    combinations: list[Members] = [(n,) for n in range(len(record.board.conditions))]
    combinations += [[numbers[name] for name in names] for names in top]
    # The lineups of the latest runs, since a board is for what comes next.
    lineups = sorted(record.by_lineup(), key=lambda runs: -runs[-1])[:_MOST_LINEUPS]
    paths = max(paths // math.isqrt(len(lineups)), _FEWEST_PATHS)

    weights = np.zeros(len(tally.recency))
    lineup_of, chances = np.zeros(len(weights), np.int64), []
    with _trial(fit, paths, engine) as scanner:
        for number, runs in enumerate(lineups):
            weights[runs], lineup_of[runs] = tally.recency[runs], number
            chances.append(record.chances(scanner, combinations, runs[0])[0])
    by_combination = zip(combinations, np.nan_to_num(chances).T, strict=True)
    found = (_compare(record, c, by[lineup_of], weights, paths) for c, by in by_combination)
    return list(filter(None, found))


def _unlike_any_run(board: Document, totals: Totals) -> list[str]:
    """A warning, if the board has far more of the inputs that come and go than any run had."""
    outcomes = Outcomes(totals)
    present = {
        item["id"]: there
        for item in board["inputs"]
        if item["value"] not in (0, "out")
        for there in [outcomes.present(item["id"])]
        if there.any() and not there.all()
    }
    most = int(np.max(sum(present.values())))
    if most >= _NEARLY_ALL * len(present):
        return []
    return [
        f"The board has {some(present, 3)} present together, but no run had more than {most} of "
        f"those {len(present)}, and the check went by each run's own. Set those that are away to "
        '"out" or, if they were merely not needed, fit with --no-absences.'
    ]


def _ends_itself(fit: Fit) -> bool:
    """If not, its phases go round until the horizon, and the first one matters little."""
    return any(move["next"] is None for move in fit.board["moves"])


def _trial(fit: Fit, paths: int, engine: Engine) -> Scanner:
    """The board as it was fitted: with no scales, and each input at its usual value."""
    inputs = [item | {"value": 1} for item in fit.board["inputs"]]
    board = {key: value for key, value in fit.board.items() if key != "scales"}
    return Scanner(board | {"paths": paths, "inputs": inputs}, engine=engine)


def _top(fit: Fit, paths: int, engine: Engine, notes: list[str]) -> list[Sequence[str]]:
    with _trial(fit, paths, engine) as scanner:
        answer = scanner.ranking(top=_TOP)
    if answer.cut_short and any(move.get("retire") for move in fit.board["moves"]):
        notes.append(  # `steps` was chosen as if no input retired
            f"In a trial, {answer.cut_short:,} of {paths:,} paths were cut short. Once inputs have "
            "retired, a path needs moves by no input, or by one that never retires, to reach its "
            "end. Log those too, or leave `retire` out."
        )
    return [result.conditions for result in answer.results if len(result.conditions) > 1]


def _compare(
    record: Record, members: Members, chances: Floats, weights: Floats, paths: int
) -> Comparison | None:
    """`chances` and `weights` are per run. None if it stood in no run."""
    weights, held = weights * record.stands(members), record.holds(members)
    if not (counted := weights > 0).any():
        return None
    board, log = (float(np.average(values, weights=weights)) for values in (chances, held))
    runs = weights.sum() ** 2 / (weights**2).sum()
    return Comparison(
        tuple(record.board.conditions.names[number] for number in members),
        round(board, 6),
        round(log, 6),
        int((held & counted).sum()),
        int(counted.sum()),
        *gap(board, paths, log, float(runs)),
    )
