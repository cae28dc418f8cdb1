"""An input is taken as absent only where a run would surely have used it."""

import random

import pytest
from support.fit_logs import cases_table, game_totals, totals_of

from jointrank.fit.absences import shows_absences
from jointrank.fit.api import fit_log
from jointrank.fit.readers.cases import read_cases


def clerks_log(clerks):
    """A case has one clerk, who does five steps, and the system does one after each."""

    def case(clerk):
        return [event for n in range(5) for event in [(f"do{n}", clerk, 1), (f"sys{n}", "sys", 1)]]

    return cases_table(case(f"clerk{n % clerks}") for n in range(200))


def shared_work(lineups):
    lines = ({"run": n, "by": by} for n, names in enumerate(lineups) for by in list(names) * 6)
    return totals_of(line | {"phase": "p", "next": "p"} for line in lines)


@pytest.mark.parametrize("clerks", [2, 3, 10])
def test_a_clerk_who_had_another_case_was_not_absent(cpu_engine, clerks):
    board = fit_log(clerks_log(clerks), engine=cpu_engine)
    rows = {row.conditions: row for row in board.check}
    row = rows["clerk1_events_over_0.5",]
    assert (row.board, row.runs, board.warnings) == (pytest.approx(1 / clerks, abs=0.02), 200, [])
    assert not any(sum("clerk" in name for name in names) > 1 for names in rows)


def test_a_specialist_who_was_not_needed_was_not_absent():
    usual = [("file", "desk", 1), ("test", "lab", 1)] * 6
    log = cases_table(usual + [("operate", "surgeon", 1)] * 6 * (n % 4 > 0) for n in range(40))
    assert not shows_absences(read_cases(log).totals)


@pytest.mark.parametrize(("size", "shown"), [(2, False), (3, False), (8, True), (10, True)])
def test_a_usual_run_needs_most_of_those_who_share_the_work(size, shown):
    dice = random.Random(0)
    assert shows_absences(shared_work(dice.sample("abcdefghij", size) for _ in range(99))) == shown


def test_games_show_absences_though_the_roster_changes():
    assert shows_absences(game_totals())
    assert shows_absences(shared_work("abcdefghijkl"[n // 5 :][:3] for n in range(50)))


def test_a_board_with_everybody_present_is_warned_of_if_no_run_was_like_it(cpu_engine):
    log, options = clerks_log(4), {"absences": True, "effects": False, "engine": cpu_engine}
    board = fit_log(log, **options)
    assert "no run had more than 1 of those 4" in board.warnings[0]
    assert f"Warning: {board.warnings[0]}" in board.summary()
    away = [{"id": f"clerk{n}", "value": "out"} for n in range(3)]
    assert fit_log(log, like={"inputs": away}, **options).warnings == []
