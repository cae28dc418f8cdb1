"""A short run of every scan kernel, sized for `make sanitize`."""

import pytest
from support.outcomes import assert_same

from jointrank import Event
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.reading import example_board
from jointrank.board.state import apply_event
from jointrank.engine.resolving import resolve_query
from jointrank.gpu import KERNELS, GpuEngine


def small(name):
    document = example_board(name) | {"paths": 150, "steps": 60}
    document["combinations"] = [{"size": 1}, {"size": 2}, {"size": 3}]
    if name == "basketball":
        document["horizon"] = 300
        document["moves"][0]["retire"] = True
        document["moves"][1]["next"] = None
    return document


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("name", ["servers", "basketball"])
def test_every_kind_of_work(device, cpu_engine, name, kernel):
    board, state = compile_board(small(name))
    options = [{"value": 1, "chance": 0.6}, {"value": "out", "chance": 0.4}]
    state = apply_event(board, state, Event.check({"inputs": {board.inputs.names[1]: options}}))
    questions = resolve_query(board, state, [board.conditions.names[:4]], subsets=True).questions
    jobs = [
        lambda resident: resident.scan(state, board.rank, True),
        lambda resident: resident.distributions(state, 7),
    ]
    if kernel == "lanes":  # the later stages are the same after every simulation
        jobs += [
            lambda resident: resident.scan(state, rank_with(board.rank, top=2100)),
            lambda resident: resident.query(state, questions),
            lambda resident: resident.cascade(state, board.rank, [1, 2])[-1],
        ]
    gpu, cpu = GpuEngine(device, kernel=kernel).load(board), cpu_engine.load(board)
    for job in jobs:
        assert_same(job(gpu), job(cpu))
