"""The known answers for scales, events that change conditions, and tickets."""

import json
from pathlib import Path

import pytest
from support.vector_cases import board_of

from jointrank import Scanner
from jointrank.reference import PlainEngine
from jointrank.reference.plain.tickets import PlainTickets

_FILE = Path(__file__).parents[1] / "data" / "pricing-vectors.jsonl"
CASES = dict(enumerate(map(json.loads, _FILE.read_text("utf-8").splitlines()), 1))


def is_small(case):
    sizes = (b.get("paths", 10_000) * b["steps"] for b in map(board_of, case["boards"].values()))
    return sum(sizes) <= 100_000 and "precision" not in case["request"]


def assert_figures(got, wanted):
    if wanted == "error":
        assert "error" in got
        return
    assert got.pop("paths", None) == wanted.get("paths")
    for name, value in wanted.items():
        if name != "paths":
            close = pytest.approx(value, rel=1e-9, abs=1e-9) if type(value) is float else value
            assert got[name] == close, name


def priced(engine, case):
    scanners = {k: Scanner(board_of(b), engine=engine, name=k) for k, b in case["boards"].items()}
    answer = scanners["a"].apply(case["event"], masks=True).model_dump()
    answer["results"] = answer["results"][:3]
    assert {field: answer[field] for field in case["expect"]} == case["expect"]
    again = Scanner(scanners["a"].board(), engine=engine).ranking(masks=True)
    assert (again.hash, again.masks_hash) == (answer["hash"], answer["masks_hash"])
    request = dict(case["request"])
    return scanners[request.pop("board")].tickets(**request, others=list(scanners.values()))


@pytest.mark.parametrize("line", CASES)
def test_the_cpu_engine(cpu_engine, line):
    results = priced(cpu_engine, CASES[line]).model_dump(exclude_unset=True)["results"]
    for got, wanted in zip(results, CASES[line]["results"], strict=True):
        assert_figures(got, wanted)


@pytest.mark.slow
@pytest.mark.parametrize("line", CASES)
def test_the_gpu_engine_gives_the_same_bytes(device, cpu_engine, line, request):
    from jointrank.gpu import GpuEngine

    if "emulated" in request.node.name and line not in (2, 9, 34):
        pytest.skip("the emulator compiles each board's kernels, so it takes a few")
    assert priced(GpuEngine(device), CASES[line]) == priced(cpu_engine, CASES[line])


@pytest.mark.slow
@pytest.mark.parametrize("line", [line for line, case in CASES.items() if is_small(case)][:5])
def test_plain_python(cpu_engine, line):
    case = CASES[line]
    first = Scanner(board_of(case["boards"]["a"]), engine=PlainEngine())
    assert first.apply(case["event"], masks=True).masks_hash == case["expect"]["masks_hash"]
    boards = {name: board_of(board) for name, board in case["boards"].items()} | {
        "a": first.board()
    }
    for name, event in case["request"].get("events", {}).items():
        scanner = Scanner(boards[name], engine=cpu_engine)
        scanner.apply(event)
        boards[name] = scanner.board()
    plain = PlainTickets(boards)
    for ticket, wanted in zip(case["request"]["tickets"], case["results"], strict=True):
        if wanted != "error":
            assert_figures(plain.price(case["request"] | {"tickets": [ticket]})[0], wanted)
