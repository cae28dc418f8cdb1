"""The GPU runs a hot loop several turns at a stride, without a branch. No bit may change."""

import random
import re

import pytest
from emulator import EmulatedDevice
from support.model_programs import on_engine

from jointrank import Scanner
from jointrank.errors import JointrankError
from jointrank.gpu import GpuEngine
from jointrank.gpu.scan.printer.arrays import lay_out, staged_for
from jointrank.gpu.scan.printer.path import Launching
from jointrank.gpu.scan.printer.program import code_of
from jointrank.model.compiler import compile_model
from jointrank.model.passes.effects import usual_runs

HEAD = """\
import math
TABLE = [3, -1, 4, 1, -5, 9, 2]
def path(random, rate=0.5):
    a = b = 0
    x, seen = 0.0, [0.0] * 64
"""
TAIL = '    return {"a": a, "b": b, "x": x, "seen": seen, "next": random.random()}\n'
LOOPS = [
    "for i in range(36):",
    "for i in range(41):",
    "for i in range(17 + (a & 31)):",
    "i = -1\n    while (i < 9 or random.random() > 0.06) and i < 60:\n        i += 1",
]
STATEMENTS = [
    "a += random.random() < rate",
    "x = 0.5 * x + random.normal()",
    "if a > b and random.random() < 0.5: b += 2",
    "if random.random() < 0.3: a, b = b, a + 1",
    "if random.random() < 0.02: break",
    "if b & 3 == 1: continue",
    "x += math.exp(-800.0 * (random.random() < 0.002) - 1)",  # seldom, it takes a rare case
    "if 0 <= a < 7: b += TABLE[a]",
    "if a & 1: seen[i] = x",
    "seen[a & 63] += random.random()",
    "b = max(b - 1, -9) if x > 0 else abs(b - 4)",
]


def looping(seed):
    draw, text = random.Random(seed), HEAD
    for head in draw.sample(LOOPS, len(LOOPS)):
        body = draw.sample([draw.choice(STATEMENTS[:2]), *draw.sample(STATEMENTS, 2)], 3)
        text += f"    {head}\n" + "".join(f"        {line}\n" for line in body)
    return text + TAIL


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu_engine(request):
    return request.getfixturevalue(f"{request.param}_engine")


@pytest.mark.parametrize(
    ("name", "seed"),
    [("emulated", seed) for seed in range(4)]
    + [pytest.param("cuda", seed, marks=pytest.mark.gpu) for seed in range(16)],
)
@pytest.mark.parametrize("multiprocessors", [1, 132], ids=["many_paths", "few_paths"])
def test_strides_give_the_cpus_bits(request, monkeypatch, cpu_engine, name, seed, multiprocessors):
    text, engine = looping(seed), request.getfixturevalue(f"{name}_engine")
    monkeypatch.setattr(engine.device, "multiprocessors", multiprocessors)
    assert "ROLLED for (; " in code_of(compile_model(text), Launching(True, 0)).text
    assert on_engine(engine, text, "a", 300) == on_engine(cpu_engine, text, "a", 300)


def test_draws_in_registers_keep_their_places_and_their_finer_bits(cpu_engine, gpu_engine):
    loop = """\
    least = random.random()
    for _ in range(4000):
        u = random.random()
        x += u
        least = min(least, u, 1 - u)
    seen[{}] = least
"""
    text = HEAD + "".join(map(loop.format, range(4))) + "    a += x > 8000\n" + TAIL
    code = code_of(compile_model(text), Launching(True, 0)).text
    assert [int(count) % 4 for count in re.findall(r"f64 units\[(\d+)\]", code)] == [3, 2, 1, 0]
    expected = on_engine(cpu_engine, text, "a", 400)
    assert all(min(path[f"seen.{n}"] for path in expected) < 2**-20 for n in range(4))
    assert on_engine(gpu_engine, text, "a", 400) == expected


def test_tables_are_staged_only_if_they_are_small_and_often_read(cpu_engine, gpu_engine):
    def staged(size, turns, shared_bytes=1000):
        table = f"    rates = [rate * n for n in range({size})]\n"
        loop = f"    for _ in range({turns}):\n        x += rates[random.integers({size})]\n"
        program = compile_model(text := HEAD + table + loop + TAIL)
        return text, staged_for(program, dict(usual_runs(program.body)), shared_bytes).prepared

    text, size = staged(500, 100)
    assert size >= 8 * 500
    assert on_engine(gpu_engine, text, "a", 300) == on_engine(cpu_engine, text, "a", 300)
    assert not (staged(500, 2)[1] or staged(3000, 100)[1] or staged(500, 100, 10)[1])


def test_a_failure_within_a_stride_names_the_first_path_and_its_line(cpu_engine, gpu_engine):
    loop = """\
    while random.random() > 0.01:
        a += random.random() < rate
        assert a != 150 or b > 0, "too many"
"""
    errors = []
    for engine in (cpu_engine, gpu_engine):
        with pytest.raises(JointrankError, match="too many") as error:
            on_engine(engine, HEAD + loop + TAIL, "a", 300)
        errors.append(str(error.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize(
    ("index", "is_clamped"), [("i % 7", False), ("a & 3", True), ("i - 29 if i > 28 else 0", True)]
)
def test_a_stride_clamps_an_index_unless_its_count_alone_bounds_it(
    cpu_engine, gpu_engine, index, is_clamped
):
    loop = f"""\
    for i in range(36):
        a += random.random() < rate
        b += TABLE[{index}]
"""
    text = HEAD + loop + TAIL
    code = code_of(compile_model(text), Launching(True, 0)).text
    assert (", (u32)0x6ull);" in code) == is_clamped
    assert on_engine(gpu_engine, text, "b", 300) == on_engine(cpu_engine, text, "b", 300)


def test_a_stride_clamps_an_index_that_was_never_set(cpu_engine, gpu_engine):
    loop = """\
    codes = [None] * 9
    codes[random.integers(9)] = 2_000_000_000 + (random.integers(4) & 3)
    code = codes[random.integers(9)]
    for i in range(36):
        a += random.random() < rate
        if code is not None:
            b += TABLE[code - 2_000_000_000]
"""
    text = HEAD + loop + TAIL
    assert on_engine(gpu_engine, text, "b", 64) == on_engine(cpu_engine, text, "b", 64)


def test_the_busiest_array_gets_shared_memory_first(cpu_engine, gpu_engine):
    loop = """\
    often = [0] * 40
    for _ in range(500):
        often[random.integers(40)] += 1
    seen[often[3] % 64] = 1.0
"""
    text = HEAD + loop + TAIL
    assert on_engine(gpu_engine, text, "a", 300) == on_engine(cpu_engine, text, "a", 300)
    runs = dict(usual_runs(compile_model(text).body))
    assert not lay_out(runs, 100).places
    assert [(each.size, place) for each, place in lay_out(runs, 400).places.items()] == [
        (40, ("shared", 0))
    ]


def test_only_the_busiest_of_many_inner_loops_take_strides(cpu_engine, gpu_engine):
    """A stride repeats a loop's code, and the compiler's time grows faster than that code."""
    inner = "        for _ in range({}):\n            a += random.random() < rate\n"
    loops = "".join(inner.format(17 + number) for number in range(40))
    text = HEAD + "    for _ in range(12):\n" + loops + TAIL
    code = code_of(compile_model(text), Launching(True, 0)).text
    strided = re.findall(r"ROLLED for \(; \w+ \+ \d+ <=", code)
    assert len(strided) == 15  # the outer loop is the sixteenth
    assert on_engine(gpu_engine, text, "a", 40) == on_engine(cpu_engine, text, "a", 40)


def test_warps_that_fail_whole_take_nothing_from_the_budget():
    """If they did, the run would stop before the lowest path had come to its own failure."""
    text = """\
def path(random, row, turns=20_000):
    assert not 128 <= row["n"] < 192, "at once"
    x = 0.0
    for _ in range(turns if row["n"] == 2 else 1):
        x += random.normal() * random.gamma(2.0)
    assert row["n"] != 2, "at last"
    return {"x": x}
"""
    conditions = [{"id": "x", "of": "x", "over": 0}]
    board = {"model": text, "samples": {"n": list(range(256))}, "conditions": conditions}
    engine = GpuEngine(EmulatedDevice(order="reverse"))
    with (
        pytest.raises(JointrankError, match="on path 2: at last"),
        Scanner(board, engine=engine) as scanner,
    ):
        scanner.ranking()
