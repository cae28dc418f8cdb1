"""Every compiled engine against the plain one, on boards that Hypothesis makes up."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.board_strategies import boards, combinations, events, rank_settings
from support.outcomes import assert_same

from jointrank import Event, Scanner
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.state import apply_event
from jointrank.engine.resolving import other_inputs, resolve_query

pytestmark = pytest.mark.slow


def walk_through(data, engine, plain_engine):
    """Both residents with the first state, and then with the state after each event."""
    document = data.draw(boards(), "board")
    board, state = compile_board(document)
    with contextlib.closing(engine.load(board)) as resident:
        for event in [{}, *data.draw(st.lists(events(document), max_size=3), "events")]:
            state = apply_event(board, state, Event.check(event))
            yield document, state, resident, plain_engine.load(board)


def test_the_boards_give_a_cpu_engine_something_to_rank(cpu_engine):
    largest = []

    @settings(max_examples=40)
    @given(boards())
    def note(document):
        results = Scanner(document, engine=cpu_engine).ranking(top=10_000).results
        largest.append(max((len(result.conditions) for result in results), default=0))

    note()
    assert sum(size > 1 for size in largest) > len(largest) / 4
    assert max(largest) >= 3


@settings(max_examples=60)
@given(data=st.data())
def test_scans_and_queries(compiled_engine, plain_engine, data):
    for document, state, resident, plain in walk_through(data, compiled_engine, plain_engine):
        rank = rank_with(plain.board.rank, **data.draw(rank_settings()))
        masks = data.draw(st.sampled_from([True, True, False]))
        assert_same(resident.scan(state, rank, masks), plain.scan(state, rank, masks))
        asked = resolve_query(
            plain.board, state, data.draw(combinations(document)), data.draw(st.booleans())
        )
        assert_same(resident.query(state, asked.questions), plain.query(state, asked.questions))


@settings(max_examples=20)
@given(data=st.data())
def test_cascades(compiled_engine, plain_engine, data):
    for _, state, resident, plain in walk_through(data, compiled_engine, plain_engine):
        rank = rank_with(plain.board.rank, **data.draw(rank_settings()))
        others = other_inputs(plain.board, state, Event())[data.draw(st.integers(0, 1)) :]
        got, wanted = resident.cascade(state, rank, others), plain.cascade(state, rank, others)
        for pair in zip(got, wanted, strict=True):
            assert_same(*pair)


@settings(max_examples=40)
@given(data=st.data())
def test_distributions(compiled_engine, plain_engine, data):
    for _, state, resident, plain in walk_through(data, compiled_engine, plain_engine):
        thresholds = data.draw(st.sampled_from([16, 2, 3, 100, 2048]))
        assert_same(
            resident.distributions(state, thresholds), plain.distributions(state, thresholds)
        )
