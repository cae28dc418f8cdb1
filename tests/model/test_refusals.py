"""Texts that are refused, paths that fail, and texts that try to keep the compiler busy."""

import ast
import os
import random
import signal
import textwrap
import time

import pytest
from support import model_programs
from support.model_programs import board_for, in_python, on_engine

from jointrank import Budgets, OverBudget, Scanner
from jointrank.gpu.scan.printer.path import Launching
from jointrank.gpu.scan.printer.program import code_of
from jointrank.model import isolation
from jointrank.model.compiler import compile_model
from jointrank.model.errors import ModelError
from jointrank.reference.model.printer import Printer

HEAD = "import math, numpy as np\nSHARED = [0]\ndef path(random, k=3, x=0.5):\n"


def text_of(body):
    return HEAD + textwrap.indent(body.replace("; ", "\n"), "    ") + '\n    return {"x": x}\n'


@pytest.mark.parametrize(
    ("body", "line", "words"),
    [
        ("class A: pass", 1, "keep the fields in a dict"),
        ("x = 1; x = np.random.normal()", 2, "write random.normal(...)"),
        ("x = random.gauss(0, 1)", 1, "write random.normal(mean, deviation)"),
        ("x = math.sqr(x)", 1, "did you mean 'sqrt'?"),
        ("import os", 1, "may import only math"),
        ("x = __import__('os')", 1, "is not supported"),
        ("x = x.__class__", 1, "no supported attribute"),
        ("x = np.zeros((k, 2)).sum()", 1, "size must be a constant"),
        ("x = np.ones(2)[x > 0].sum()", 1, "write int(...)"),
        ("z = np.eye(2); x = z[z[0] > x].sum()", 2, "must have a constant shape"),
        ("x = [1, 2][x]", 1, "write int(...)"),
        ("SHARED[0] += 1", 1, "every path shares"),
        ("def f(n): return f(n); x = f(k)", 1, "recursion"),
        ("x = {'a': 1}['b']", 1, "no key 'b'"),
        ("z = random.normal(size=2); x = (z[0] > 0) + (z[1] > 0)", 2, "write int(...)"),
        ("t = np.array([1, 2]) / 2; x = (x > t[0]) + (x > 2 * t[1])", 2, "write int(...)"),
        ("x = ~(x > 0)", 1, "write `not`"),
        ("x = 'up'", 2, "is a string"),
        ("z = zip([1], [2]); x = len(list(z)) + len(list(z))", 2, "only once"),
        ("a = b = np.zeros(1); while a[0] < x:;   a[0] += 1;   a = b = b + 0", 3, ".copy()"),
        ("rows = [np.zeros(2) for _ in range(k)]; rows[0][0] += 1", 2, "keeps a copy"),
        ("d = {}; if x > 0: d['a'] = 1; x = d == {}", 3, "every key at the start"),
        ("x = (np.exp(x) > 1) is True", 1, "write =="),
        ("x = random.choice([(2, 'hearts'), (3, 'clubs')], size=2)", 1, "into strings"),
        ("x = len(np.array(['a']) * 2)", 1, "make it a list"),
        ("x = np.maximum(x, 0, out=x)", 1, "may write maximum(a, b)"),
        ("x = np.zeros(2, np.int32)", 1, "use float, int or bool"),
    ],
)
def test_a_refusal_shows_the_line_and_what_to_write(body, line, words):
    with pytest.raises(ModelError) as caught:
        compile_model(text := text_of(body))
    assert words in caught.value.reason
    assert (caught.value.line, caught.value.path) == (line + 3, None)
    assert text.splitlines()[line + 2].strip() in str(caught.value)


FAILURES = [
    ("x = [1, 2, 3][u - 3 * (u < 9)]", "out of range"),
    ("x = 1 / (u - 9)", "division by zero"),
    ("assert u != 9, 'nine'", "nine"),
    ("x = math.log(9 - u)", "log() needs"),
    ("x = random.normal(0, 8.5 - u)", "normal() needs"),
    ("x = (None if u == 9 else 1) + 1", "this is None"),
    ("x = math.inf * (9 - u)", "is not a number"),
    ("x = math.sqrt(-x) if u == 9 else 0", "no square root"),
    ("x = math.log(x - 1) if u == 9 else 0", "log() needs"),
]
ONLY_COMPILED = [
    ("x = u * 2**60 % 7", "passes 64 bits"),
    ("x = len([0 for _ in range(u * 250)])", "past its room"),
    ("while u == 9: pass", "more than 100,000 turns"),
    ("x = sum(range(10**12 * (u == 9)))", "operations"),
]


def test_the_lowest_path_that_fails_is_reported_with_its_line(compiled_engine):
    """One model has every kind of failure, and an input chooses among them."""
    every = [*FAILURES, *ONLY_COMPILED]
    body = "".join(f"if k == {n}:; \t{line}; " for n, (line, _) in enumerate(every))
    text = text_of(
        f"u = random.integers(9 if k < 0 else 400) // 399 * 9; {body}".replace("\t", "  ")
    )
    text = text.replace("u * 250", "int(u * 250.0)")
    with Scanner(board_for(text, "x", 2000, inputs={"k": -1}), engine=compiled_engine) as scanner:
        before = scanner.ranking().hash
        first = len(in_python(text.replace("k=3", "k=1"), 2000))
        for number, (_, words) in enumerate(every):
            with pytest.raises(ModelError) as caught:
                scanner.apply(
                    {"inputs": {"k": [{"value": n, "chance": 0.5} for n in (-1, number)]}}
                )
            assert (words in caught.value.reason, caught.value.path) == (True, first), caught.value
            assert caught.value.line == 6 + 2 * number or "a number" in words
        assert first > 128
        assert (scanner.version, scanner.ranking().hash) == (1, before)


def test_work_counts_against_the_budget_as_it_is_done(compiled_engine):
    text = text_of("while random.integers(k): x += 1; assert x > 0")
    budgets = Budgets(steps=10**6)
    with Scanner(board_for(text, "x", 1000), engine=compiled_engine, budgets=budgets) as scanner:
        scanner.apply({"inputs": {"k": 20}})
        with pytest.raises(OverBudget, match="budget of 1,000,000 steps"):
            scanner.apply({"inputs": {"k": 2000}})
        with pytest.raises(ModelError, match="on path 0: a path takes more than"):
            scanner.apply({"inputs": {"k": 10**12}})
        assert scanner.apply({"inputs": {"k": 2}}).version == 3


def test_steps_counts_every_turn_exactly(cpu_engine):
    text = text_of(
        "for i in range(10):;   x += sum([random.random() for _ in range(k)]); while k: k -= 1"
    )
    Scanner(board_for(text, "x", 10, steps=43), engine=cpu_engine).ranking()
    with pytest.raises(ModelError, match="more than 42 turns"):
        Scanner(board_for(text, "x", 10, steps=42), engine=cpu_engine).ranking()


DOUBLING = "".join(f"def f{n}(x): return f{n - 1}(x) + f{n - 1}(x * x)\n" for n in range(1, 35))


@pytest.mark.parametrize(
    "text",
    [
        "#" * (2**21 + 1),
        "x = " + "(" * 5000,
        "x = " + "-" * 50_000 + "1",
        "x = 1" + "+1" * 50_000,
        "x = 1\0",
        "x = '\ud800'",
        "",
        "path = 3",
        text_of("x = 9 ** 9 ** 9"),
        text_of("x = len([0] * 10**9)"),
        text_of("x = len('a' * 10**9)"),
        text_of("x = len(f'{1:>999999999}')"),
        text_of("x = np.arange(1e18).sum()"),
        text_of("x = (np.ones((60_000, 1)) * np.ones(60_000)).sum()"),
        text_of("t = (1, 2); " + "t = (t, t); " * 60 + "x = {t: 1}[t]"),
        text_of("t = 1; while k: t = (t, t)"),
        text_of(
            "if k == 0: x = 0; " + "".join(f"elif k == {n}: x = math.exp(x); " for n in range(350))
        ),
        "def f0(x): return x\n" + DOUBLING + text_of("x = f34(x)"),
    ],
    ids=lambda text: repr(text[-50:]),
)
def test_a_hostile_text_is_refused(text):
    with pytest.raises(ModelError):
        compile_model(text)


def test_no_name_or_string_reaches_the_code():
    text = 'def path(random, evil=1.0):\n    assert evil > 0, "evil"\n    return {"evil": evil}'
    program = compile_model(text)
    assert "evil" not in code_of(program, Launching(True, 0)).text + Printer(program, 4).text


def mutated(seed):
    """Return a small program with a few of its expressions moved to where others were."""
    chance, tree = random.Random(seed), ast.parse(model_programs.program(seed, 2))
    loads = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.expr) and not isinstance(getattr(node, "ctx", None), ast.Store)
    ]
    swaps = {old: ast.unparse(chance.choice(loads)) for old in chance.sample(loads, 2)}

    class Swapper(ast.NodeTransformer):
        def visit(self, node):
            return ast.Name(f"({swaps[node]})") if node in swaps else self.generic_visit(node)

    return ast.unparse(Swapper().visit(tree))


def test_a_damaged_program_compiles_or_is_refused():
    refused = 0
    for seed in range(40):
        try:
            Printer(compile_model(mutated(seed)), 4)
        except ModelError:
            refused += 1
    assert 0 < refused < 40


def test_a_server_compiles_in_another_process(cpu_engine, monkeypatch):
    monkeypatch.setattr(isolation, "_is_isolated", True)
    text = text_of("x = random.poisson(k + 0.125)")
    assert on_engine(cpu_engine, text, "x", 5) == in_python(text, 5)
    with pytest.raises(ModelError, match="line 4: the name y is not defined"):
        on_engine(cpu_engine, text_of("x = y"), "x", 5)
    with pytest.raises(OverBudget, match="the compiler stopped"):
        isolation.compiling(bytearray, 2**33)


def test_a_compiler_is_used_again_until_it_ends_or_takes_too_long(monkeypatch):
    monkeypatch.setattr(isolation, "_LONG_SECONDS", 120)
    first = isolation.in_another_process(os.getpid)
    assert isolation.in_another_process(os.getpid) == first != os.getpid()
    os.kill(first, signal.SIGKILL)
    os.waitid(os.P_PID, first, os.WEXITED | os.WNOWAIT)
    assert (second := isolation.in_another_process(os.getpid)) != first
    with monkeypatch.context() as patched:
        patched.setattr(isolation, "_MOST_SECONDS", 0.1)
        with pytest.raises(OverBudget, match="compiling took over"):
            isolation.in_another_process(time.sleep, 60)
    assert isolation.in_another_process(os.getpid) != second
