"""Simulate a fitted board, and set it beside the log that it was fitted to."""

import math
from typing import NamedTuple

import numpy as np

from jointrank.board.compiler import compile_board
from jointrank.engine.protocol import Engine
from jointrank.fit.fitting import Fit
from jointrank.fit.record import Members, Record
from jointrank.fit.scores import gap
from jointrank.fit.tally import Floats, Tally
from jointrank.scanner import Scanner

_PATHS, _FEWEST_PATHS, _MOST_STEPS = 10_000, 500, 2**26
_TOP = 10
_MOST_LINEUPS = 64


class Comparison(NamedTuple):
    """A condition, or a top-ranked combination, on the board and in the log."""

    conditions: tuple[str, ...]
    board: float
    log: float  # the share of the runs, which a half-life weighs
    held: int  # in so many runs
    runs: int  # in which it stood
    z: float  # the gap in standard errors, by the likelihood ratio
    off: bool  # by more than chance and five points


def check_fit(fit: Fit, tally: Tally, engine: Engine, notes: list[str]) -> list[Comparison]:
    """Every condition in board order, then the top of the ranking."""
    start = fit.board["start"]
    if start.get("clock") or (start["phase"] != tally.start_phase() and _ends_itself(fit)):
        notes.append("The board starts later than the log's runs do, so it is not checked.")
        return []
    record = Record(*compile_board(fit.board), tally.totals, fit.absences)
    # The lineups of the latest runs, since a board is for what comes next.
    lineups = sorted(record.by_lineup(), key=lambda runs: -runs[-1])[:_MOST_LINEUPS]
    paths = int(np.clip(_MOST_STEPS // fit.board["steps"], _FEWEST_PATHS, _PATHS))
    combinations: list[Members] = [(n,) for n in range(len(record.board.conditions))]
    combinations += _top(fit, record, paths, engine, notes)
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


def _ends_itself(fit: Fit) -> bool:
    """If not, its phases go round until the horizon, and the first one matters little."""
    return any(move["next"] is None for move in fit.board["moves"])


def _trial(fit: Fit, paths: int, engine: Engine) -> Scanner:
    """The board as it was fitted: with no scales, and each input at its usual value."""
    inputs = [item | {"value": 1} for item in fit.board["inputs"]]
    board = {key: value for key, value in fit.board.items() if key != "scales"}
    return Scanner(board | {"paths": paths, "inputs": inputs}, engine=engine)


def _top(fit: Fit, record: Record, paths: int, engine: Engine, notes: list[str]) -> list[Members]:
    with _trial(fit, paths, engine) as scanner:
        answer = scanner.ranking(top=_TOP)
    if answer.cut_short and any(move.get("retire") for move in fit.board["moves"]):
        notes.append(  # `steps` was chosen as if no input retired
            f"In a trial, {answer.cut_short:,} of {paths:,} paths were cut short. Once inputs have "
            "retired, a path needs moves by no input, or by one that never retires, to reach its "
            "end. Log those too, or leave `retire` out."
        )
    numbers = record.board.conditions.numbers
    ranked = (result.conditions for result in answer.results)
    return [[numbers[name] for name in names] for names in ranked if len(names) > 1]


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
