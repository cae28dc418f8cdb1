"""Every simulation kernel, at odd launch shapes too, gives the known bytes."""

import contextlib
import threading
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from support.board_strategies import boards
from support.outcomes import assert_same
from support.vector_cases import CASES, board_of, case_id, check_case, is_example
from support.watched import WatchedDevice

from jointrank import BadInput, Event, OverBudget, Scanner
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.reading import example_board
from jointrank.board.state import apply_event
from jointrank.gpu import KERNELS, GpuEngine
from jointrank.gpu.scan import shapes
from jointrank.gpu.scan.pool import await_builds
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.sources.packed import PackedMoves
from jointrank.gpu.scan.workspace import Workspace

pytestmark = pytest.mark.slow

SHAPES = [
    Tuning("warp", threads=32, team=8, fold_blocks=1, fold_threads=128, tally_threads=64),
    Tuning("warp", threads=1024, guide_bits=5, fold_blocks=256),
    Tuning("relay", walker_warps=1, scouts=1, team=4, fold_blocks=7),
    Tuning("relay", walker_warps=4, scouts=7, team=32, fold_threads=1024, tally_threads=512),
    Tuning("lanes", threads=32, refill=1, copies=1, team=16, fold_blocks=40),
    Tuning("lanes", threads=1024, refill=32, guide_bits=6),
    Tuning("lanes", threads=96, refill=13, guide_bits=13),
]
UNCERTAIN = [{"value": 1, "chance": 0.6}, {"value": "out", "chance": 0.4}]


def compare_scans(engine, cpu_engine, document, event=None, tops=(10,)):
    board, state = compile_board(document)
    state = apply_event(board, state, Event.check(event or {}))
    with contextlib.closing(engine.load(board)) as resident:
        for top in tops:
            rank = rank_with(board.rank, top=top)
            assert_same(
                resident.scan(state, rank, True), cpu_engine.load(board).scan(state, rank, True)
            )


def engine_with(device, kernel):
    """Two of the kernels are followed by tally.cu, which a small board would do without."""
    return GpuEngine(
        device, tuning=Tuning(kernel, tally_threads=64 * (kernel in ("warp", "lanes")))
    )


def runs_of(case):
    yield pytest.param("cuda", case, marks=pytest.mark.gpu, id=f"cuda-{case_id(case)}")
    board = board_of(case["board"])
    if not is_example(case) and board.get("paths", 10_000) * (board["steps"] + 32) < 150_000:
        yield pytest.param("emulated", case, id=f"emulated-{case_id(case)}")


@pytest.mark.parametrize(
    ("device", "case"), [run for case in CASES for run in runs_of(case)], indirect=["device"]
)
@pytest.mark.parametrize("kernel", [*KERNELS, "general"])
def test_known_answers(device, kernel, case):
    board, engine = board_of(case["board"]), engine_with(device, kernel)
    if kernel == "relay" and (len(board["moves"]) > 1024 or board["steps"] == 65_536):
        with pytest.raises(OverBudget, match="relay"):
            check_case(engine, case)
    else:
        check_case(engine, case)


@pytest.mark.parametrize(
    "tuning", SHAPES, ids=lambda tuning: f"{tuning.kernel}{SHAPES.index(tuning)}"
)
@pytest.mark.parametrize("name", ["servers", "basketball"])
def test_launch_shapes(device, cpu_engine, name, tuning):
    document = example_board(name) | {"paths": 333, "combinations": [{"size": 1}, {"size": 2}]}
    event = {"inputs": {document["inputs"][2]["id"]: UNCERTAIN}}
    compare_scans(GpuEngine(device, tuning=tuning), cpu_engine, document, event, (3, 100))


def test_blocks_that_share_a_tile_add_up_anew_for_each_scan(device, cpu_engine, monkeypatch):
    monkeypatch.setattr(device, "multiprocessors", 132)
    monkeypatch.setattr(shapes, "_MOST_COUNTED_QUADS", 0)
    draw = np.random.default_rng(0)
    # The paths are so many that a tile's blocks share them out.
    table = {f"x{n}": draw.standard_normal(33_000).round(1) for n in range(7)}
    table["x6"] = table["x0"]  # so that some members do not matter
    conditions = [{"id": name, "of": name, "over": 0.25} for name in table]
    sliced = {"samples": table, "conditions": conditions}
    servers = example_board("servers") | {"paths": 200}
    lines = [{"conditions": [conditions[n] | {"over": -0.45}]} for n in range(3)]
    doubts = [{"inputs": {each["id"]: UNCERTAIN}} for each in servers["inputs"][:4]]
    for document, events in ((sliced, lines), (servers, doubts)):
        document["combinations"] = [{"size": 2}] + [{"size": 3}] * (document is sliced)
        with (
            Scanner(document, engine=GpuEngine(device)) as ours,
            Scanner(document, engine=cpu_engine) as theirs,
        ):
            for event in events:
                assert ours.apply(event, top=50).results == theirs.apply(event, top=50).results
                await_builds()


@pytest.mark.parametrize("kernel", [*KERNELS, "general"])
@settings(max_examples=15)
@given(document=boards())
def test_random_boards(device, cpu_engine, kernel, document):
    engine = engine_with(device, kernel)
    compare_scans(engine, cpu_engine, document)
    board, state = compile_board(document)
    got, wanted = (each.load(board).distributions(state, 20) for each in (engine, cpu_engine))
    assert_same(got, wanted)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("order", ["reverse", "shuffled"])
def test_the_order_of_warps_and_blocks_does_not_show(cpu_engine, kernel, order):
    from emulator import EmulatedDevice

    engine = GpuEngine(EmulatedDevice(multiprocessors=40, order=order), kernel=kernel)
    compare_scans(engine, cpu_engine, example_board("servers") | {"paths": 200}, tops=(5, 2500))


def largest_board():
    """The most phases, moves, counters, inputs, regimes and conditions, with wide counters."""
    moves = [
        {
            "phase": f"p{number % 256}",
            "by": f"i{number % 64}",
            "weight": {"normal": 1 + number % 7, f"r{number % 8}": number % 5},
            "time": number % 3,
            "shift": number % 3 - 1,
            "credit": {
                f"i{c % 64}.c{c}": 1_000_000 - c
                for c in ((number + 131 * k) % 1024 for k in range(8))
            },
            "retire": number % 97 == 0,
            "next": None if number % 1009 == 0 else f"p{number * 7 // 256 % 256}",
        }
        for number in range(16_384)
    ]
    sums = [
        [f"i{c % 64}.c{c}" for c in ((4 * n + 3 * k) % 1024 for k in range(64))] for n in range(256)
    ]
    return {
        "paths": 70,
        "steps": 2200,
        "horizon": 150,
        "start": {"phase": "p0"},
        "inputs": [{"id": f"i{number}", "spread": 0.2} for number in range(64)],
        "regimes": [{"name": f"r{number}", "level": [number, number]} for number in range(8)],
        "moves": moves,
        "conditions": [
            {"id": f"c{n}", "of": of, "min": 7e7, "needs": []} for n, of in enumerate(sums)
        ],
        "combinations": [{"size": 1}, {"size": 2}],
    }


@pytest.mark.parametrize("kernel", ["auto", "warp"])
def test_a_board_too_large_for_shared_memory(device, cpu_engine, kernel):
    compare_scans(GpuEngine(device, kernel=kernel), cpu_engine, largest_board(), tops=(10, 10_000))


@pytest.fixture
def small_device(device):
    """With the shared memory of `sm_120`."""
    capped = WatchedDevice(device)
    capped.shared_bytes = 101_376
    return capped


@pytest.mark.parametrize(
    "tuning", [Tuning(), Tuning("warp"), Tuning("lanes"), Tuning("relay", walker_warps=3)]
)
def test_a_gpu_with_less_shared_memory(small_device, cpu_engine, tuning):
    document = example_board("basketball") | {"paths": 100, "combinations": [{"size": 2}]}
    compare_scans(GpuEngine(small_device, tuning=tuning), cpu_engine, document)


@pytest.mark.parametrize("multiprocessors", [132, 188])
def test_basketball_keeps_the_relay_in_less_shared_memory(small_device, multiprocessors):
    small_device.multiprocessors = multiprocessors
    board, state = compile_board(example_board("basketball"))
    assert GpuEngine(small_device).load(board).kernel_for(state) == "relay"


def test_a_relay_with_no_room_to_count_moves(device, cpu_engine, monkeypatch):
    """Only a board with wide counters may be refused, since those need the counts."""
    monkeypatch.setattr("jointrank.gpu.scan.sources.walk_shapes._RELAY_LAYOUTS", [(False, 11)])
    engine, compared = GpuEngine(device, kernel="relay"), []

    @settings(max_examples=15)
    @given(boards())
    def check(document):
        board, _ = compile_board(document)
        if PackedMoves(board, board.source, finals=False).wide:
            with pytest.raises(OverBudget, match="relay"):
                compare_scans(engine, cpu_engine, document)
        else:
            compare_scans(engine, cpu_engine, document)
            compared.append(document)

    check()
    assert len(compared) >= 5


def test_no_scan_waits_for_a_build_when_its_scenarios_double(device, cpu_engine):
    watched, caller, own = WatchedDevice(device), threading.get_ident(), []
    board, state = compile_board(example_board("servers") | {"paths": 64, "steps": 40})
    with contextlib.closing(GpuEngine(watched).load(board)) as resident:
        resident.scan(state, board.rank)
        watched.before = lambda name, *_: threading.get_ident() == caller and own.append(name)
        changes = [{"inputs": {name: UNCERTAIN}} for name in board.inputs.names[:5]]
        for count, change in enumerate([*changes, {"start": {"horizon": 9}}]):
            if count > 2:  # beyond the room that it had from the start
                await_builds()
            state = apply_event(board, state, Event.check(change))
            wanted = cpu_engine.load(board).scan(state, board.rank)
            assert_same(resident.scan(state, board.rank), wanted)
        assert set(own) <= {"replay", "wait", "upload"}
        await_builds()
        assert_same(resident.scan(state, board.rank), wanted)


def test_a_top_of_ten_thousand_among_many_ties(device, cpu_engine):
    document = example_board("servers") | {"paths": 40, "combinations": [{"size": 3}]}
    compare_scans(GpuEngine(device), cpu_engine, document, tops=(1, 2048, 2049, 10_000))


def test_a_cascade_in_several_batches(device, cpu_engine, monkeypatch):
    monkeypatch.setattr("jointrank.gpu.scan.resident._MOST_SCENARIOS_IN_A_LAUNCH", 8)
    document = example_board("servers") | {"paths": 100, "combinations": [{"size": 2}]}
    board, state = compile_board(document)
    state = apply_event(board, state, Event.check({"inputs": {"s02": UNCERTAIN}}))
    got, wanted = (
        e.load(board).cascade(state, board.rank, [0, 1, 5, 9])
        for e in (GpuEngine(device), cpu_engine)
    )
    assert len(got) == 11
    for pair in zip(got, wanted, strict=True):
        assert_same(*pair)


def test_a_warm_scan_is_one_graph_launch_and_one_wait(device):
    watched = WatchedDevice(device)
    board, state = compile_board(example_board("servers") | {"paths": 64})
    resident = GpuEngine(watched).load(board)
    assert not resident.is_brief(state, board.rank)
    for _ in range(2):
        first = resident.scan(state, board.rank)
    await_builds()
    watched.calls.clear()
    state = apply_event(board, state, Event.check({"inputs": {"s03": 0.5}}))
    second = resident.scan(state, rank_with(board.rank, top=500))
    assert watched.calls == ["simulate", "replay", "wait"]
    assert second.rows[0].tolist() != first.rows[0].tolist()


def test_only_time_spent_waiting_makes_a_scan_slow(emulated_device, monkeypatch):
    board, state = compile_board(example_board("servers") | {"paths": 32, "steps": 8})
    resident = GpuEngine(emulated_device).load(board)
    for readings, is_brief in (([50, 50.0001], True), ([60, 60.01], False)):
        resident.launch(state, board.rank)
        monkeypatch.setattr("jointrank.gpu.scan.resident.perf_counter", iter(readings).__next__)
        resident.collect()
        assert resident.is_brief(state, board.rank) == is_brief


def test_memory_is_bounded_and_given_back(device):
    board, state = compile_board(
        example_board("servers") | {"paths": 32, "steps": 8, "combinations": []}
    )
    resident = GpuEngine(device).load(board)
    held = []
    for thresholds in range(100, 114):
        resident.distributions(state, thresholds)
        held.append(resident.memory_bytes)
    assert held[0] < held[7] and held[-1] < 1.1 * held[7]
    resident.close()
    assert resident.memory_bytes == 0


def test_a_workspace_that_is_dropped_goes_before_the_next_is_made(device, monkeypatch):
    def make(*arguments):
        is_alive.append(last() is not None)
        return Workspace(*arguments)

    board, state = compile_board(example_board("servers") | {"paths": 32, "steps": 8})
    resident, is_alive = GpuEngine(device).load(board, urgent=False), []
    for _ in range(3):
        resident.scan(state, board.rank)
    last = weakref.ref(resident._pool.repeatable[2].workspace)
    monkeypatch.setattr("jointrank.gpu.scan.pool._IDLE_BYTES", 0)
    monkeypatch.setattr("jointrank.gpu.scan.pool.Workspace", make)
    resident.distributions(state, 10)
    assert is_alive == [False]


def test_an_unknown_kernel_is_refused():
    with pytest.raises(BadInput, match="did you mean 'lanes'"):
        GpuEngine(kernel="lane")
