"""Events, and the board as it then stands."""

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.board_strategies import boards, events
from support.small_board import small_board

from jointrank import Board, Event
from jointrank.board.compiled import NONE
from jointrank.board.compiler import compile_board
from jointrank.board.models import Query
from jointrank.board.state import apply_event, board_document


def after(document, *changes):
    board, state = compile_board(document)
    for change in changes:
        state = apply_event(board, state, Event.check(change))
    return board, state


@settings(max_examples=40)
@given(data=st.data())
def test_the_board_as_it_stands_compiles_to_the_same_state(data):
    document = data.draw(boards())
    board, state = after(document, *data.draw(st.lists(events(document), max_size=4)))
    written = orjson.loads(orjson.dumps(board_document(board, state)))
    again, fresh = compile_board(written)
    assert fresh.process[:2] == state.process[:2] and fresh.prices[:3] == state.prices[:3]
    assert fresh.process.setup[:3] == state.process.setup[:3]
    assert (fresh.lines.low == state.lines.low).all() and (
        fresh.lines.high == state.lines.high
    ).all()
    assert board_document(again, fresh) == written


def test_an_untouched_board_comes_back_as_written():
    assert board_document(*compile_board(small_board())) == small_board()


def test_editing_the_document_leaves_the_state_alone():
    event = {
        "inputs": {"ann": [{"value": 2, "chance": 1}]},
        "quotes": [{"conditions": ["slow"], "odds": 2}],
        "start": {"counters": {"ann.wins": 1}},
    }
    board, state = after(small_board(), event)
    document = board_document(board, state)
    before = orjson.dumps(document)
    for part in document["quotes"], document["start"]["counters"], document["inputs"][0]["value"]:
        part.clear()
    assert orjson.dumps(board_document(board, state)) == before


def test_start_is_merged_key_by_key_and_counters_name_by_name():
    first = {"start": {"level": 3, "counters": {"ann.wins": 1, "bob.wins": 2}}}
    _, state = after(small_board(), first, {"start": {"clock": 1.5, "counters": {"bob.wins": 5}}})
    assert state.process.setup.origin == (0, 1500, 3, NONE, 0, 0b11, (1, 5))


def test_a_null_horizon_drops_the_override():
    override = {"start": {"horizon": 0}}
    assert after(small_board(horizon=9), override)[1].process.setup.origin.horizon == 0
    _, state = after(small_board(horizon=9), override, {"start": {"horizon": None}})
    assert state.process.setup.origin.horizon == 9000


def test_odds_are_set_and_removed_and_quotes_replaced():
    document = small_board(quotes=[{"conditions": ["slow"], "odds": 2}])
    quotes = [{"conditions": ["slow", "ann_hot"], "odds": "3/1"}]
    _, state = after(document, {"odds": {"ann_hot": None, "slow": "-200"}, "quotes": quotes})
    assert state.prices.odds == (0, 2.5, 0, 1.5)
    assert state.prices.quotes == {(0, 3): 4}


def described_fields(model):
    schema = model.model_json_schema()
    for part in [schema, *schema["$defs"].values()]:
        for name, field in part["properties"].items():
            yield f"{part['title']}.{name}", field


@pytest.mark.parametrize(
    ("model", "nullable"),
    [
        (Board, {"Board.weight", "Move.next", "Regime.clock", "Regime.level"}),
        (Query, {"StartChange.horizon"}),
    ],
)
def test_schemas_offer_null_only_where_it_is_taken(model, nullable):
    fields = dict(described_fields(model))
    assert {n for n, f in fields.items() if {"type": "null"} in f.get("anyOf", ())} == nullable
    assert b"null" not in orjson.dumps([f["default"] for f in fields.values() if "default" in f])


def test_an_optional_field_keeps_its_limits_in_the_schema():
    inputs = dict(described_fields(Event))["Event.inputs"]
    assert (inputs["type"], inputs["maxProperties"]) == ("object", 4096)
