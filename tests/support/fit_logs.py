"""Logs with known answers, for the tests of the fit."""

import functools
import runpy
from datetime import datetime, timedelta
from pathlib import Path

import pyarrow as pa

from jointrank.fit.totals import LoggedMove, TotalsBuilder
from jointrank.units import milli

EXAMPLES = Path(__file__).parents[2] / "examples"
SYNTHETIC = EXAMPLES / "synthetic"
GENERATOR = runpy.run_path(str(SYNTHETIC / "generate.py"))


def totals_of(lines, statuses=()):
    """`lines` are as in a JSON Lines log."""
    builder = TotalsBuilder()
    for number, line in enumerate(lines):
        fields = {key: value for key, value in line.items() if key not in ("run", "time")}
        fields["credit"] = tuple(sorted(line.get("credit", {}).items()))
        builder.add(number, str(line["run"]), LoggedMove(**fields), milli(line.get("time", 0)))
    for name, value in dict(statuses).items():
        builder.add_status(0, name, value, 0)
    return builder.build()


@functools.cache
def game_totals(count=160, effect=False):
    return totals_of(GENERATOR["games"](count, effect=effect))


def weight(board, **fields):
    """The summed weight of the moves that have these fields."""
    alike = [m for m in board["moves"] if all(m.get(key) == v for key, v in fields.items())]
    return sum(move["weight"] for move in alike)


def cases_table(cases):
    """Each case is its events' (activity, resource, hours since the last), and has 100 hours."""
    rows = []
    for case, events in enumerate(cases):
        at = datetime(2024, 1, 1) + timedelta(hours=100 * case)
        for activity, resource, hours in events:
            at += timedelta(hours=hours)
            rows.append({"case": case, "activity": activity, "resource": resource, "timestamp": at})
    return pa.Table.from_pylist(rows)
