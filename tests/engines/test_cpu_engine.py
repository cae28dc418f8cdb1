"""However the CPU engine cuts up its work, the answer is the same."""

import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.outcomes import assert_same
from support.small_board import small_board

from jointrank import BadInput
from jointrank.board.compiler import compile_board
from jointrank.engine.protocol import MEMBERS, SLOT
from jointrank.engine.resolving import resolve_query
from jointrank.engine.sample import Sample
from jointrank.engine.workers import Workers
from jointrank.reference import CpuEngine, engine, simulation

MAYBE_OUT = [{"value": 1, "chance": 0.75}, {"value": "out", "chance": 0.25}]
WAIT_S = 120


@pytest.mark.parametrize("sample_bytes", [0, 2**20])
@pytest.mark.parametrize("threads", [1, 5])
def test_cpu_blocks_batches_and_pieces(monkeypatch, plain_engine, threads, sample_bytes):
    monkeypatch.setattr(Sample.__init__, "__defaults__", (sample_bytes,))
    monkeypatch.setattr(engine, "BLOCK_PATHS", 128)
    monkeypatch.setattr(simulation, "BLOCK_PATHS", 128)
    monkeypatch.setattr(simulation, "BATCH_BYTES", 128)
    monkeypatch.setattr(simulation, "PIECE_STEPS", 1)
    monkeypatch.setattr(engine, "_PIECE_PRICES", 4)
    inputs = [{"id": "ann", "value": MAYBE_OUT}, {"id": "bob", "spread": 0.5}]
    board, state = compile_board(small_board(paths=333, horizon=7, inputs=inputs))
    ours, plain = CpuEngine(threads).load(board), plain_engine.load(board)
    questions = resolve_query(board, state, [["!slow", "ann_hot", "ahead"]], subsets=True).questions
    assert_same(ours.scan(state, board.rank, True), plain.scan(state, board.rank, True))
    assert_same(ours.query(state, questions), plain.query(state, questions))
    assert_same(ours.distributions(state, 5), plain.distributions(state, 5))


def test_cpu_memory_does_not_grow_with_paths(monkeypatch):
    monkeypatch.setattr(simulation, "BATCH_BYTES", 2**19)
    monkeypatch.setattr(Sample.__init__, "__defaults__", (2**19,))
    conditions = [{"id": f"c{n}", "of": "level", "min": n} for n in range(256)]
    document = small_board(paths=2**21, steps=1, conditions=conditions, combinations=[{"size": 1}])
    board, state = compile_board(document)
    resident = CpuEngine(2).load(board)
    resident.scan(state, board.rank)
    tracemalloc.start()
    try:
        assert resident.scan(state, board.rank).ranked == 2
        assert tracemalloc.get_traced_memory()[1] < 2**21 * 256 // 8 // 8
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_the_most_slots(compiled_engine):
    """Only the last four of 101 conditions can hold, and they are the last of 4,082,925 slots."""
    names = [f"n{n}" for n in range(101)]
    moves = [
        {"phase": "p", "weight": int(n >= 97), "credit": {name: 1}, "next": "p"}
        for n, name in enumerate(names)
    ]
    conditions = [{"id": name, "of": name, "min": 1} for name in names]
    board, state = compile_board(
        {"paths": 64, "steps": 6, "start": {"phase": "p"}, "inputs": [{"id": "a"}]}
        | {"moves": moves, "conditions": conditions, "combinations": [{"size": 4}]}
    )
    resident = compiled_engine.load(board)
    (row,) = resident.scan(state, board.rank).rows.tolist()
    resident.close()
    assert (row[SLOT], row[MEMBERS:]) == (4_082_924, [97, 98, 99, 100])


def test_cpu_callers_at_once_get_their_own_answers():
    shared = CpuEngine(3)

    def scan(seed):
        board, state = compile_board(small_board(seed=seed, paths=60_000))
        return shared.load(board, urgent=seed % 2 == 0).scan(state, board.rank, masks=True)

    with ThreadPoolExecutor(6) as callers:
        for seed, ranking in enumerate(callers.map(scan, range(12))):
            assert_same(ranking, scan(seed))


def test_cpu_helpers_take_urgent_work_first():
    workers, done = Workers(2), []
    both_busy, free_helper, free_caller = threading.Barrier(3), *(threading.Event() for _ in "ab")
    urgent_pair = threading.Barrier(2)

    def patient(piece):
        if piece < 2:
            both_busy.wait(WAIT_S)
            helping = threading.current_thread().name.startswith("jointrank-cpu")
            (free_helper if helping else free_caller).wait(WAIT_S)
        done.append(piece)

    def urgent(piece):
        free_helper.set()
        urgent_pair.wait(WAIT_S)  # only the helper can bring the second piece
        return len(done)

    with ThreadPoolExecutor(1) as other:
        waiting = other.submit(workers.map, patient, range(6), urgent=False)
        both_busy.wait(WAIT_S)
        assert workers.map(lambda piece: -piece, range(3), urgent=True) == [0, -1, -2]
        assert min(workers.map(urgent, range(2), urgent=True)) == 1
        free_caller.set()
        waiting.result()
    assert sorted(done) == list(range(6))


def test_cpu_errors_reach_the_caller():
    workers = Workers(3)
    with pytest.raises(ZeroDivisionError):
        workers.map(lambda piece: 1 // (piece - 20), range(40), urgent=True)
    assert workers.map(abs, [-1, -2], urgent=True) == [1, 2]
    with pytest.raises(BadInput, match="threads: must be at least 1"):
        CpuEngine(0)
