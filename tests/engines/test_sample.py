"""Paths are simulated once and priced many times, and nobody can tell from the answers."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.board_strategies import boards, combinations, events, rank_settings
from support.service_rig import dice

from jointrank import Event, Scanner
from jointrank.board.compiler import compile_board
from jointrank.board.state import apply_event
from jointrank.engine.sample import Sample
from jointrank.questions import distributions, query

MAYBE_OUT = [{"value": 1, "chance": 0.75}, {"value": "out", "chance": 0.25}]
PAIR = [["high", "!ann_3"]]


@pytest.fixture(params=["host", "engine"])
def priced_on(request, monkeypatch):
    if request.param == "engine":
        monkeypatch.setattr(query, "_HOST_WORDS", 0)
        monkeypatch.setattr(distributions, "_HOST_VALUES", 0)


def a_question(data, document):
    event = data.draw(st.one_of(st.none(), events(document)))
    rank, asked = data.draw(rank_settings()), data.draw(combinations(document))
    measures = data.draw(st.sampled_from([[], ["level"], ["clock"]]))
    questions = [
        lambda scanner: scanner.query(asked, event=event),
        lambda scanner: scanner.what_if(event, masks=True, **rank),
        lambda scanner: scanner.distributions(measures=measures, thresholds=9),
        lambda scanner: scanner.query(asked, subsets=True),
        lambda scanner: scanner.cascade(event, top=2),
    ]
    return data.draw(st.sampled_from(questions))


def anywhere(answer):
    return answer.model_dump(exclude={"engine", "version"})


@pytest.mark.slow
@settings(max_examples=12)
@given(data=st.data())
def test_any_sequence_gives_the_bytes_of_a_fresh_load(compiled_engine, cpu_engine, priced_on, data):
    document = data.draw(boards())
    with Scanner(document, engine=compiled_engine) as scanner:
        for _ in range(10):
            if data.draw(st.integers(0, 2)):
                ask = a_question(data, document)
                got = ask(scanner)
            else:
                kept = data.draw(st.sampled_from([("odds", "quotes"), ("inputs", "start", "odds")]))
                event = {k: v for k, v in data.draw(events(document)).items() if k in kept}
                got, ask = scanner.apply(event), Scanner.ranking
            assert anywhere(got) == anywhere(ask(Scanner(scanner.board(), engine=cpu_engine)))


@settings(max_examples=10)
@given(data=st.data())
def test_the_engines_give_one_sample(compiled_engine, plain_engine, data):
    document = data.draw(boards())
    board, state = compile_board(document)
    state = apply_event(board, state, Event.check(data.draw(events(document))))
    measures, plain = range(len(board.measures)), plain_engine.load(board)
    with contextlib.closing(compiled_engine.load(board)) as resident:
        planes, values = (
            Sample().planes(resident, state),
            Sample().values(resident, state, measures),
        )
    np.testing.assert_equal(tuple(planes), tuple(Sample().planes(plain, state)))
    np.testing.assert_equal(tuple(values), tuple(Sample().values(plain, state, measures)))
    assert not (planes.bits.flags.writeable or values.measures[0].flags.writeable)


@pytest.mark.parametrize("value", [1, MAYBE_OUT], ids=["certain", "uncertain"])
def test_only_a_change_of_process_simulates(watched, priced_on, value):
    engine, calls = watched
    with Scanner(dice(), engine=engine) as scanner:
        scanner.ranking()
        for count, event in enumerate(
            [{"inputs": {"bob": value}}, {"inputs": {"bob": value}}, {"start": {"level": 1}}], 2
        ):
            scanner.apply(event)
            assert calls.count("simulate") == count
            scanner.apply({"odds": {"high": count}})
            scanner.apply({"quotes": [{"conditions": ["high", "ann_3"], "odds": count}]})
            scanner.ranking(by="edge", top=3, masks=True)
            scanner.query(PAIR), scanner.query(PAIR, event={"odds": {"high": 9}})
            assert calls.count("simulate") == count
        for thresholds, measure in enumerate(["level", "ann.n", "level"], 2):
            scanner.distributions(measures=[measure], thresholds=thresholds)
        assert calls.count("simulate") == count + 1


def test_a_small_query_leaves_the_engine_alone(watched):
    engine, calls = watched
    with Scanner(dice(), engine=engine) as scanner:
        first = scanner.query(PAIR)
        scanner.what_if({"inputs": {"ann": 3}})
        calls.clear()
        assert scanner.query(PAIR) == first and not calls
