import json
import os
import re
from pathlib import Path

import pytest
from support.small_board import bent, small_board

from jointrank import BadInput, Board, Budgets, Event, OverBudget, Scanner
from jointrank.questions import needs

MAYBE_OUT = [{"value": 1, "chance": 0.75}, {"value": "out", "chance": 0.25}]


@pytest.fixture
def scanner(cpu_engine):
    with Scanner(small_board(), engine=cpu_engine) as scanner:
        yield scanner


def test_a_board_may_be_a_file_a_dict_or_a_model(tmp_path, scanner):
    file = tmp_path / "mine.json"
    file.write_text(json.dumps(small_board()))
    answer = Scanner(file, engine="cpu").ranking()
    assert (answer.board, answer.version, answer.engine) == ("mine", 1, "cpu")
    assert answer.results
    from_model = Scanner(Board.check(small_board()), engine="cpu")
    assert answer.hash == from_model.ranking().hash == scanner.ranking().hash


def test_a_name_that_is_not_text():
    name = os.fsdecode(b"caf\xe9")
    assert Scanner(small_board(), engine="cpu", name=name).ranking().board == "caf?"


def test_a_what_if_stores_nothing_and_an_event_does(scanner):
    before, event = scanner.ranking(), {"inputs": {"ann": "out"}}
    tried = scanner.what_if(Event.check(event))
    assert scanner.ranking() == before
    applied = scanner.apply(event)
    assert (applied.version, applied.hash) == (2, tried.hash)
    assert applied.hash != before.hash
    assert json.loads(scanner.apply_json(b"{}"))["hash"] == applied.hash
    assert Scanner(scanner.board(), engine="cpu").ranking().hash == applied.hash


@pytest.mark.parametrize(
    ("event", "settings", "message"),
    [
        ({"inputs": {"ann": 2}, "odds": {"nope": 2}}, {}, "odds: unknown condition 'nope'"),
        ({"inputs": {"ann": 2}}, {"top": 0}, "top: must be a whole number from 1 to 10,000"),
        ({"inputs": {"ann": 2}}, {"by": "luck"}, "by: must be 'lift', 'edge' or 'probability'"),
    ],
)
def test_an_error_applies_nothing(scanner, event, settings, message):
    before = scanner.ranking()
    with pytest.raises(BadInput, match=message):
        scanner.apply(event, **settings)
    assert scanner.ranking() == before


def test_settings_last_for_one_call(scanner):
    answer = scanner.ranking(by="probability", top=2, caution=0, masks=True)
    assert [result.score for result in answer.results] == [r.probability for r in answer.results]
    assert (len(answer.results), len(answer.masks_hash)) == (2, 64)
    assert (scanner.ranking().by, scanner.ranking().masks_hash) == ("lift", None)


def test_warnings(scanner):
    assert scanner.ranking().warnings == []
    assert "no combination has a payout" in scanner.ranking(by="edge").warnings[0]
    assert (
        "200 of 200 paths were cut short" in scanner.apply({"start": {"horizon": 99}}).warnings[0]
    )


@pytest.mark.parametrize("phase", ["Play", " play", "play.", "\uff50lay", "ply", "plays", "Paly"])
def test_a_slip_in_a_phase_is_pointed_out(phase):
    scanner = Scanner(bent("moves.2.phase", phase), engine="cpu")
    warning = f"No move leads to the phase {phase!r}; did you mean 'play'?"
    assert scanner.ranking().warnings == scanner.query([["ahead"]]).warnings == [warning]


@pytest.mark.parametrize("phase", ["play2", "play_b", "plan", "replay"])
def test_a_phase_kept_for_later_is_no_slip(phase):
    assert Scanner(bent("moves.2.phase", phase), engine="cpu").ranking().warnings == []


def test_queries(scanner):
    asked = [["slow", "ann_hot"], ["ann_hot"], ["!ann_hot"]]
    both, lone, opposite = scanner.query(asked, subsets=True).results
    assert both.conditions == ["slow", "ann_hot"]
    assert [s.conditions for s in both.subsets] == [["ann_hot"], ["slow"], ["ann_hot", "slow"]]
    assert both.subsets[0].hits == lone.hits == 200 - opposite.hits
    assert (lone.payout, opposite.payout) == (2, None)
    assert scanner.query(asked, event={"inputs": {"ann": "out"}}).results[0].void
    assert scanner.query(asked, event={"inputs": {"ann": MAYBE_OUT}}).results[0].stands == 0.75
    assert scanner.query([]).results == scanner.query([], subsets=True).results == []


@pytest.mark.parametrize(
    ("asked", "subsets", "message"),
    [
        ([[]], False, r"combinations\[0\]"),
        (["slow"], False, "must be a valid list"),
        ([["slow", "!slow"]], False, "'slow' appears twice"),
        ([["!slo"]], False, "did you mean '!slow'"),
        ([["slow"] * 17], False, "at most 16"),
        ([["slow"] * 9], True, "give 1 to 8, or turn `subsets` off"),
        ([["slow"]] * 10_001, False, "at most 10000"),
        ([["slow"]] * 5_001, True, "10,002 results"),
    ],
)
def test_bad_queries(scanner, asked, subsets, message):
    with pytest.raises(BadInput, match=message):
        scanner.query(asked, subsets=subsets)


def test_each_followup_is_a_what_if(scanner):
    followups = scanner.cascade().followups
    assert [followup.out for followup in followups] == [[], ["ann"], ["bob"], ["ann", "bob"]]
    for followup in followups:
        assert followup.hash == scanner.what_if({"inputs": dict.fromkeys(followup.out, "out")}).hash
    assert [f.out for f in scanner.cascade({"inputs": {"ann": 2}}).followups] == [[], ["bob"]]


@pytest.mark.parametrize(("what", "count"), [("steps", 8), ("conditions", 4), ("slots", 11)])
def test_budgets(what, count):
    with pytest.raises(OverBudget, match=what):
        Scanner(small_board(), engine="cpu", budgets=Budgets(**{what: 200 * count - 1}))
    scanner = Scanner(small_board(), engine="cpu", budgets=Budgets(**{what: 200 * count}))
    with pytest.raises(OverBudget, match=what):
        scanner.apply({"inputs": {"ann": MAYBE_OUT}})
    with pytest.raises(OverBudget, match=what):
        scanner.cascade()


def test_the_question_in_the_architecture_runs(cpu_engine):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := dict(vars(needs)))
    with Scanner("servers", engine=cpu_engine) as scanner:
        levels = scanner.samples(["level"])["level"].to_numpy()
        assert scanner._ask(names["positive"](scanner._current, 0)) == (levels > 0).sum() > 0
