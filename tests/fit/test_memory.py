"""A board remembers what its log needs, and the check says where it does not."""

import random
from pathlib import Path

import numpy as np
import pytest
from support.fit_logs import SYNTHETIC, cases_table

from jointrank import Scanner
from jointrank.fit import memory
from jointrank.fit.api import backtest, fit_log
from jointrank.fit.readers.cases import read_cases

approx = pytest.approx
TWO_TEAMS = Path(__file__).parent / "logs" / "two-teams.csv"


@pytest.fixture
def fit(cpu_engine):
    return lambda log, **options: fit_log(log, engine=cpu_engine, **options)


@pytest.fixture
def chance(cpu_engine):
    def chance(board, *counters):
        conditions = [{"id": name, "of": name, "min": 1} for name in counters]
        board = {**board, "conditions": conditions, "combinations": [{"size": 1}]}
        return Scanner(board, engine=cpu_engine).query([counters]).results[0].probability

    return chance


def phases(board):
    return {move["phase"] for move in board["moves"]}


def test_a_case_stays_with_its_team(fit, chance):
    board, plain = fit(TWO_TEAMS), fit(TWO_TEAMS, remember="activity")
    assert chance(board, "team0.events", "team1.events") == 0
    assert chance(plain, "team0.events", "team1.events") == approx(7 / 8, abs=0.02)
    assert (phases(plain), board.warnings) == ({"(start)", "A", "B", "C"}, [])


def test_steps_in_any_order_are_each_done_once(fit, chance):
    dice = random.Random(1)
    log = cases_table(
        [(step, None, 1) for step in [*dice.sample("abc", 3), "z"]] for _ in range(200)
    )
    steps = [f"activity.{step}" for step in "abc"]
    assert chance(fit(log), *steps) == 1
    assert chance(fit(log, remember="activity"), *steps) < 0.6


def test_an_owner_is_remembered_through_steps_that_do_not_need_it(fit, chance):
    def case(owner):
        return [("a", owner, 1), ("b", "desk", 1), ("c", "desk", 1), ("d", owner, 1)]

    board = fit(cases_table(map(case, ["ann", "bob", "cy"] * 20)))
    assert chance(board, "ann.events", "bob.events") == 0


def test_slow_cases_stay_slow(fit):
    log = cases_table([(step, None, pace) for step in "abcde"] for pace in [1, 10] * 50)
    like = {"conditions": [{"id": "quick", "of": "clock", "max": 4}]}
    assert fit(log, like=like).check[0].board == approx(0.5, abs=0.02)
    assert fit(log, like=like, remember="activity").check[0].board == approx(1 / 16, abs=0.02)


def test_what_predicts_nothing_is_seldom_remembered(fit):
    dice = random.Random(2)
    log = cases_table([(step, dice.choice("wxyz"), 0) for step in "ab"] for _ in range(400))
    assert len(phases(fit(log))) <= 3


def test_amounts_that_never_repeat_leave_room_for_times(fit):
    dice = np.random.default_rng(4)
    log = cases_table([("a", None, 0), ("b", None, pace)] for pace in [1, 10] * 10_000)
    log = log.append_column("cost", [dice.lognormal(9, 1, len(log)).clip(0, 1e6).round()])
    bounds = {"clock": 5, "cost": 20_000}
    like = {"conditions": [{"id": of, "of": of, "max": most} for of, most in bounds.items()]}
    for row in fit(log, sum="cost", like=like).check:
        assert 0.2 < row.log == approx(row.board, abs=0.02)


def rich_log(cases=1500):
    dice = random.Random(3)
    teams = (f"{'a long name ' * 4}{dice.randrange(70)}" for _ in range(cases))
    return cases_table(
        [(step * 50, team, 1) for step in dice.sample("abcdefg", 5)] for team in teams
    )


def test_a_rich_log_fills_the_phases_and_merges_none(fit):
    board = fit(rich_log(), check=False)
    assert 250 < len(phases(board)) <= 256
    assert not any("merged" in note for note in board.notes)
    assert any("ran out of its 256 phases" in note for note in board.notes)
    assert not any("ran out" in note for note in fit(TWO_TEAMS).notes)


def test_splits_are_given_up_to_leave_room_for_moves(monkeypatch):
    log = read_cases(rich_log(300))
    plain = len(log.totals.moves)
    assert len(memory.remember(log.events, np.ones(300)).totals().moves) > plain + 50
    monkeypatch.setattr(memory, "_ROOM_FOR_MOVES", plain + 50)
    notes = []
    fewer = memory.remember(log.events, np.ones(300), notes=notes)
    assert plain < len(fewer.totals().moves) < plain + 75
    assert "ran out of its 16,384 moves" in notes[0]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"carry_resource": True}, {f"{a} @ team{n}" for a in "ABC" for n in "01"}),
        ({"carry_age": 1}, {"A (age to 1)", "B (age to 1)", "C"}),
        ({"like": {"start": {"phase": "B"}}}, {"A", "B", "C"}),
    ],
)
def test_phases_that_the_user_chose_are_kept(fit, options, expected):
    assert phases(fit(TWO_TEAMS, **options)) == {"(start)", *expected}


def test_a_back_test_chooses_phases_on_the_past_alone(cpu_engine, monkeypatch):
    seen = []
    monkeypatch.setattr(
        "jointrank.fit.pipeline.remember",
        lambda events, *_, **__: seen.append(events.runs) or events,
    )
    backtest(TWO_TEAMS, first="2", refits=2, paths=100, engine=cpu_engine)
    assert seen == [["0", "1"], ["0", "1", "2"]]


def test_the_check_gives_the_logs_counts_and_names_what_is_off(fit, cpu_engine):
    tickets, plain = SYNTHETIC / "tickets.csv", {"remember": "activity"}
    board = fit(tickets, **plain)
    rows = {row.conditions: row for row in board.check}
    ranking = Scanner(board, engine=cpu_engine).ranking().results
    assert list(rows) == [
        *((condition["id"],) for condition in board["conditions"]),
        *(tuple(result.conditions) for result in ranking),
    ]
    assert rows[tuple(ranking[0].conditions)].board == ranking[0].probability
    network = {line[:5] for line in tickets.read_text().splitlines() if "Network" in line}
    row = rows["Network_events_over_0.5",]
    assert (row.held, row.runs, row.off) == (len(network), 400, True)
    warning = f"'Network_events_over_0.5' is {row.board:.1%} on the board, but {row.log:.1%} in the"
    assert f"Warning: {warning}" in board.summary()
    assert fit(tickets).warnings == []


@pytest.mark.parametrize(("cases", "off"), [(2, False), (200, True)])
def test_a_gap_that_chance_explains_is_no_warning(fit, cases, off):
    log = cases_table([("a", team, 1), ("b", team, 1)] for team in "xy" * (cases // 2))
    row = fit(log, remember="activity").check[0]
    assert (row.board, row.log, row.off) == (approx(0.75, abs=0.02), 0.5, off)


def test_the_check_sees_what_every_case_has(fit):
    dice = random.Random(1)
    log = cases_table([(step, "x", 0) for step in [*dice.sample("abc", 3), "z"]] for _ in range(99))
    board = fit(log, remember="activity")
    assert not any(condition["of"].startswith("activity") for condition in board["conditions"])
    rows = {row.conditions[0]: row for row in board.occurrences}
    assert set(rows) == {"x_events_over_0.5", *(f"activity_{step}_over_0.5" for step in "abcz")}
    assert [rows[f"activity_{step}_over_0.5"].off for step in "abcz"] == [True, True, True, False]
    assert "on the board, but 100.0% in the log (99 of 99 runs)." in board.warnings[-1]
    miss = 100 * np.mean([1 - row.board for row in rows.values()])
    assert f"activities and resources by {miss:.1f}." in board.summary()


def test_a_templates_check_has_the_common_names_and_warns_of_each_once(fit):
    cases = [[("a", team, 1), ("b", team, 1)] for team in "xy" * 50] + [[("rare", "z", 1)]]
    conditions = [{"id": of[0], "of": of, "over": 0.5} for of in ("x.events", "handoffs")]
    like = {"conditions": conditions, "exclude": [["x", "h"]], "combinations": [{"size": 2}]}
    board = fit(cases_table(cases), like=like, remember="activity")
    names = {row.conditions[0] for row in board.occurrences}
    assert names == {"x", "y_events_over_0.5", "activity_a_over_0.5", "activity_b_over_0.5"}
    assert [text.split()[0] for text in board.warnings] == ["'x'", "'y_events_over_0.5'"]


def test_the_check_weighs_runs_as_the_fit_did(fit):
    log = cases_table([(step, None, 1)] for step in "a" * 300 + "b" * 300)
    like = {"conditions": [{"id": "b", "of": "activity.b", "min": 1}]}
    [row] = fit(log, like=like, half_life=20).check
    assert (row.board, row.log) == approx((1, 1), abs=0.001)
    assert (row.held, row.runs, row.off) == (300, 600, False)


def test_the_check_allows_for_who_was_absent(fit):
    board = fit(SYNTHETIC / "games.jsonl.gz")
    runs = {row.conditions[0]: row.runs for row in board.check if len(row.conditions) == 1}
    assert board.warnings == []
    assert all(100 < count < 145 for name, count in runs.items() if not name.startswith("level"))


def test_a_board_that_starts_part_way_is_not_checked(fit):
    board = fit(TWO_TEAMS, like={"start": {"phase": "B"}})
    assert (board.check, "not checked" in board.notes[-1]) == ([], True)
