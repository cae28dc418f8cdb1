"""A board of samples whose paths are the log's own runs: history, and no model."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from jointrank.board.sources.move_compiler import MAX_COUNTERS
from jointrank.errors import BadInput
from jointrank.fit.absences import shows_absences
from jointrank.fit.fitting import add_conditions
from jointrank.fit.outcomes import Outcomes, busiest_counters
from jointrank.fit.tally import Tally, some
from jointrank.fit.template import Document, checked_template, counters_of
from jointrank.fit.totals import Totals

_MOST_ROWS, _MOST_CELLS = 2**23, 2**28
_KEPT = ("description", "conditions", "combinations", "exclude", "quotes", "payout", "rank")


def samples_board(totals: Totals, template: Mapping[str, Any] | None, notes: list[str]) -> Document:
    """Its `samples` are an Arrow table: a row for each run, a column for each measure."""
    if (runs := len(totals.runs)) > _MOST_ROWS:
        raise BadInput(f"--as-samples: the log has {runs:,} runs, and the limit is {_MOST_ROWS:,}")
    given = checked_template(template or {})
    board = {key: given[key] for key in _KEPT if key in given}
    if dropped := [key for key in given if key not in (*_KEPT, "format")]:
        notes.append(f"A board of samples has no process, so the template's {some(dropped)} go.")
    for condition in board.get("conditions", []):
        condition.pop("needs", None)
    if shows_absences(totals):
        notes.append("A run that an input missed is a row too, with its counters at 0.")

    tally, outcomes = Tally.of(totals), Outcomes(totals)
    named = {name for item in board.get("conditions", []) for name in counters_of(item)}
    counters = sorted(busiest_counters(tally), key=lambda name: name not in named)
    room = min(MAX_COUNTERS, _MOST_CELLS // runs - 2)
    if rare := counters[room:]:
        notes.append(f"The table has no room for the rarest {len(rare):,}: {some(rare, 3)}.")
    add_conditions(board, tally, [], counters[:room], notes)
    clock = (outcomes.clock_milli() / 1000).round(9)
    columns = {"level": outcomes.level().astype("i8"), "clock": clock}
    columns |= {name: outcomes.counter(name).astype("i8") for name in counters[:room]}
    board.setdefault("description", f"The {runs:,} runs of a log, each as a path.")
    return {"format": 1, "description": board["description"], "samples": pa.table(columns)} | board
