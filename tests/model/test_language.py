"""Compiled models against CPython running the same text."""

import textwrap

import pytest
from support import model_programs, user_models
from support.model_programs import check_program, in_python, on_engine

from jointrank.model.compiler import compile_model
from jointrank.model.errors import ModelError
from jointrank.model.gather import model_text
from jointrank.model.typed import walk

# The emulator compiles each model with g++, so it gets only a few.
ENGINES = {"cpu": [], "emulated": [], "cuda": [pytest.mark.gpu]}


def cases(items, few, many=()):
    counts = {"cpu": items, "emulated": few, "cuda": [*items, *many]}
    return [
        pytest.param(name, item, marks=marks, id=f"{name}-{getattr(item, '__name__', item)}")
        for name, marks in ENGINES.items()
        for item in counts[name]
    ]


@pytest.mark.parametrize(("name", "seed"), cases(range(12), [12], range(12, 60)))
def test_a_random_program_gives_pythons_bits(request, name, seed):
    engine = request.getfixturevalue(f"{name}_engine")
    check_program(engine, model_programs.program(seed), seed=seed * 2**30)


@pytest.mark.parametrize(
    ("name", "model"), cases(user_models.MODELS, [user_models.bank, user_models.funds])
)
def test_a_users_simulator_runs_as_in_python(request, cpu_engine, name, model):
    expected = in_python(model, 8)
    engine, first = request.getfixturevalue(f"{name}_engine"), next(iter(expected[0]))
    found = on_engine(engine, model, first, 3000 if name == "cuda" else 150)
    assert len(expected) == 8
    for ours, theirs in zip(found, expected, strict=False):
        assert ours == pytest.approx({k: +v for k, v in theirs.items()}, rel=1e-11, abs=1e-13)
    assert name == "cpu" or found == on_engine(cpu_engine, model, first, len(found))


def text_of(body, head="import math\nimport numpy as np\n"):
    return f"{head}def path(random, k=3, x=0.5):\n{textwrap.indent(textwrap.dedent(body), '    ')}"


EDGES = """
a, b = random.integers(-9, 10), random.choice([-4, -1, 1, 3])
u, big = random.integers(-40, 40) / 8, 2**62 + a
lost = random.uniform(-1, 1) * 10.0 ** random.integers(-3, 19)
shared = alias = [a, b]
alias[0] += 1
return {
    "i": [a // b, a % b, -a // 4, a % -4, a >> 1, a << 3, (a % 4) ** 5, big // b % 1000, ~a],
    "floats": [u // b, u % b, u // 0.3, -u % 0.3, u**2, a / b, b**-2, lost % 7, lost // 1e5],
    "rounded": [round(u), round(u, 2), round(u * 1.07, 1), round(lost, 3), round(a * 25, -1)],
    "ties": [round(each + 0 * x, 2) for each in (2.675, 0.125, 0.375, 1.005, -0.285)],
    "whole": [int(u), math.floor(u), math.ceil(u), int(math.log10(10 ** (a % 9)))],
    "logic": [a or b, a and u, 0 < a < b, not u, (a > 0) + (b > 0), a in {1, 2}, max(a, u)],
    "lists": [shared[0], [a, b, k][-1], len([1, 2, 3][a:b]), len(range(a, 5, b))],
}
"""


def test_operators_mean_what_they_do_in_python(compiled_engine):
    text = text_of(EDGES)
    assert on_engine(compiled_engine, text, "i.0", 200) == in_python(text, 200)


def test_the_ends_of_the_uniform_are_refined_alike(compiled_engine):
    text = text_of("""
        u, z = 0.5, 0.0
        for _ in range(500):
            u, z = min(u, random.random()), max(z, random.normal())
        return {"u": u, "z": z}""")
    found = on_engine(compiled_engine, text, "u", 3000)
    far = [n for n, each in enumerate(found) if each["u"] < 2**-20 or each["z"] > 4.77]
    assert far
    assert [found[n] for n in far] == [model_programs.trace(text, n) for n in far]


@pytest.mark.parametrize(
    "making",
    [
        "code = None\n    if rate > 0.7: code = 2_000_000_000 + (n & 7)",
        "codes = [None] * 9; codes[n % 9] = 2_000_000_000 + (n & 7); code = codes[(n + 1) % 9]",
    ],
    ids=["name", "list"],
)
def test_a_look_up_does_not_run_ahead_on_a_number_that_is_none(compiled_engine, making):
    text = f"""\
TABLE = [3, -1, 4, 1, -5, 9, 2, 6]
def path(random, rate=0.5, n=3):
    {making}
    a = 7
    if random.random() < 0.5 and code is not None:
        a = TABLE[code - 2_000_000_000]
    return {{"a": a}}
"""
    assert on_engine(compiled_engine, text, "a", 8) == [{"a": 7}] * 8


def test_a_look_up_by_none_fails_its_path_and_not_the_engine(compiled_engine):
    text = """\
TABLE = [3, -1, 4, 1, -5, 9, 2, 6]
def path(random):
    codes = [None] * 9
    codes[random.integers(9)] = 2_000_000_000 + (random.integers(4) & 3)
    return {"a": TABLE[codes[random.integers(9)] - 2_000_000_000]}
"""
    with pytest.raises(ModelError, match="on path 0: a number is needed here, and this is None"):
        on_engine(compiled_engine, text, "a", 64)


def test_a_dict_of_many_draws_is_one_loop(compiled_engine):
    head = 'SIZES = {f"loan{n}": n % 7 + 1 for n in range(300)}\n'
    body = """
        lost = {name: size * random.exponential() for name, size in SIZES.items()}
        lost["loan5"] += lost["loan299"]
        total = 0.0  # from Python 3.12, `sum` would round otherwise
        for amount in lost.values():
            total += amount
        return {"lost": lost, "total": total}"""
    text = text_of(body, head)
    assert sum(1 for _ in walk(compile_model(text).body)) < 1000
    assert on_engine(compiled_engine, text, "total", 40) == in_python(text, 40)


def test_a_loop_that_fills_a_dict_of_many_draws_has_one_draw(cpu_engine):
    head = "from numpy.random import Generator\nimport typing\n"
    head += 'SIZES = {f"loan{n}": n % 7 + 1 for n in range(70)}\n'
    body = """
        lost: typing.Dict[str, float] = {}
        for name, size in SIZES.items():
            lost[name] = size * random.random()
        return {"lost": lost, "last": list(lost.values())[-1]}"""
    text = text_of(body, head)
    assert sum(step.op == "draw" for step in walk(compile_model(text).body)) == 1
    assert on_engine(cpu_engine, text, "last", 10) == in_python(text, 10)


def called_in(steps):
    return {step.routine.name for step in walk(steps) if step.routine}


def test_work_on_inputs_alone_leaves_the_paths():
    program = compile_model(model_text(user_models.credit))
    assert "norm_ppf" in called_in(program.setup)
    assert any(step.op == "each" and step.args == (40,) for step in program.setup)
    (loop,) = (step for step in program.body if step.op == "for")
    assert not {"sqrt", "div", "call", "check"} & {step.op for step in walk(loop.body)}


def test_a_chain_of_array_operations_needs_no_array():
    program = compile_model(
        text_of('z = x * random.normal(size=100) + 1\nreturn {"n": (np.abs(z) > 2).sum()}')
    )
    buffers = [step.buffer for step in walk(program.body) if step.buffer]
    assert all(each.size == 1 or each.prepared or each.data is not None for each in buffers)
    assert not program.reports_work
    assert (program.measures[0].low, program.measures[0].high) <= (0, 200)
