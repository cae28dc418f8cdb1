"""Rankings given what is known, and on weighted paths, on each engine."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np
import orjson

from jointrank.engine.protocol import Engine
from jointrank.loadtest.bench.samples import board_of, moved_lines, normal_table
from jointrank.loadtest.bench.session import BenchSession, attempt, require_same
from jointrank.loadtest.timing import Figures, time_calls
from jointrank.loadtest.workloads import Document
from jointrank.scanner import Scanner

TITLES = {
    "plain": "a moved line",
    "given": "a leg is given, in place of another",
    "calls": "one more leg is given, up to twelve",
    "tail": "the worst 1% of a column is given",
    "weighted": "a moved line, on weighted rows",
    "weighted_given": "a leg is given, on weighted rows",
}

_ROWS, _COLUMNS, _CALLS = 100_000, 27, 12


def measure_known(session: BenchSession) -> Figures:
    table = normal_table(min(_ROWS, session.settings.max_paths or _ROWS), _COLUMNS)
    logs = np.random.default_rng(1).standard_normal(len(table["x0"]))
    plain = board_of(table, table)
    weighted = board_of(table, table | {"log": logs}) | {"weight": {"log": "log"}}
    names = list(table)
    rows = {
        "plain": (plain, moved_lines(table)),
        "given": (plain, _replaced(names)),
        "calls": (plain, _added(names)),
        "tail": (plain, _tails(names)),
        "weighted": (weighted, moved_lines(table)),
        "weighted_given": (weighted, _replaced(names)),
    }
    engines = {"cpu": session.reference} | ({"gpu": session.engine} if session.on_gpu else {})
    return {
        title: {name: attempt(partial(_timed, session, engine, *row)) for name, row in rows.items()}
        for title, engine in engines.items()
    }


def _timed(
    session: BenchSession, engine: Engine, board: Document, events: Iterator[bytes]
) -> Figures:
    with (
        Scanner(board, engine=engine) as scanner,
        Scanner(board, engine=session.reference) as reference,
    ):
        event = next(events)
        ours, theirs = (orjson.loads(each.apply_json(event)) for each in (scanner, reference))
        require_same(ours, {name: value for name, value in theirs.items() if name != "engine"})
        return time_calls(scanner.apply_json, events, session.effort().scaled(0.2))


def _leg(name: str, step: int) -> Document:
    """Return a leg that holds on most rows, at a line that has not been used lately."""
    return {"of": name, "over": round(-1 - step * 37 % 41 / 100, 2)}


def _replaced(names: list[str]) -> Iterator[bytes]:
    for step, name in enumerate(itertools.cycle(names)):
        yield orjson.dumps({"given": {"news": _leg(name, step)}})


def _added(names: list[str]) -> Iterator[bytes]:
    for step, name in enumerate(itertools.cycle(names[:_CALLS])):
        cleared = dict.fromkeys(names[:_CALLS] if name == names[0] else ())
        yield orjson.dumps({"given": cleared | {name: _leg(name, step)}})


def _tails(names: list[str]) -> Iterator[bytes]:
    for name in itertools.cycle(names):
        yield orjson.dumps({"given": {"worst": {"of": name, "beyond": 0.99}}})
