"""Activities that come in any order are given one, where that brings the board closer."""

import random

import numpy as np
import pytest
from support.fit_logs import cases_table

from jointrank.fit.api import fit_log
from jointrank.fit.ordering import parallel_blocks
from jointrank.fit.outcomes import Outcomes
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.cases import read_cases


def parallel_log(tasks, chance=1.0, owners=1, cases=400):
    dice = random.Random(0)

    def case():
        owner = f"owner{dice.randrange(owners)}"
        done = [task for task in dice.sample(tasks, len(tasks)) if dice.random() < chance]
        middle = [(task, "lab" if task in "ab" else owner, dice.randint(1, 5)) for task in done]
        return [("start", "desk", 0), *middle, ("end", owner, 1)]

    return cases_table(case() for _ in range(cases))


def is_reordered(board):
    return any("in one order" in note for note in board.notes)


def blocks_of(traces):
    events = read_cases(cases_table([(step, None, 1) for step in trace] for trace in traces)).events
    return sorted("".join(events.activities[n] for n in b) for b in parallel_blocks(events))


@pytest.mark.parametrize(("chance", "owners"), [(1, 1), (0.6, 1), (0.8, 5)])
def test_more_tasks_than_phases_can_tell_apart_match_their_log(cpu_engine, chance, owners):
    board = fit_log(parallel_log("abcdefghij", chance, owners), engine=cpu_engine)
    assert is_reordered(board)
    assert len(board.occurrences) == 14 + owners
    assert max(abs(row.board - row.log) for row in board.occurrences) < 0.025


def test_the_logs_order_is_kept_where_it_does_as_well(cpu_engine):
    board = fit_log(parallel_log("abc"), engine=cpu_engine)
    assert (is_reordered(board), board.warnings) == (False, [])


@pytest.mark.parametrize(
    "options",
    [
        {"like": {"horizon": 12}},
        {"like": {"start": {"horizon": 12}}},
        {"remember": "activity"},
        {"absences": True, "effects": False},
    ],
)
def test_the_order_is_kept_for_a_horizon_for_chosen_phases_and_for_absences(cpu_engine, options):
    log = parallel_log("abcdefghij", owners=2, cases=100)
    assert not is_reordered(fit_log(log, check=False, engine=cpu_engine, **options))


def test_blocks_are_branches_that_interleave_and_not_loops_or_slips():
    assert blocks_of(["sabxymcdz", "saxbymdcz", "sxyabmcdz", "sabxymcdz"] * 5) == ["axby", "cd"]
    assert blocks_of(["sabababz", "sabz", "sababz"] * 5) == []
    assert blocks_of(["sabz"] * 50 + ["sbaz"] * 3) == []


def test_every_case_keeps_its_totals():
    log = parallel_log("abcde", 0.8, owners=3, cases=50)
    log = read_cases(log.append_column("cost", [np.arange(len(log))]), CaseFormat(sum=("cost",)))
    events = log.events.in_one_order(parallel_blocks(log.events))
    assert (events.activity != log.events.activity).any()
    before, after = Outcomes(log.totals), Outcomes(events.totals())
    counters = {name for move in log.totals.moves for name, _ in move.credit}
    assert {"handoffs", "lab.cost"} < counters
    assert all((before.counter(name) == after.counter(name)).all() for name in counters)
    assert (before.clock_milli() == after.clock_milli()).all()
