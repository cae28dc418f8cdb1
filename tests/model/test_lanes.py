"""The CPU runs a path in each lane of a vector. None of its short cuts may change a bit."""

import functools
import math

import numpy as np
import pytest
from support.model_programs import board_for, check_program, in_python, on_engine

from jointrank import Scanner, trace
from jointrank.model.compiler import compile_model
from jointrank.model.library.primitives import Draw, fma
from jointrank.model.library.uniforms import unit
from jointrank.model.typed import walk
from jointrank.reference.model import machine
from jointrank.reference.model.printer import Printer
from jointrank.reference.model.products import with_products_rolled
from jointrank.reference.model.refill import as_one_loop

HEAD = "def path(random, limit=0.5):\n    a, x, seen = 0, 0.0, [False] * 9\n"
LAST_DRAW = '    return {"a": a, "x": x, "seen": seen, "next": random.random()}\n'
NO_DRAW = '    return {"a": a, "x": x, "seen": seen}\n'
UNEVEN = "    while x < 4:\n        x += random.random()\n        a += 1\n"
BRANCH = "    if random.random() < 0.5:\n        x = random.random()\n"
SHARED_BRANCH = "    if limit < 0.7:\n        x = random.random()\n"
EARLY_END = f"    if random.random() < 0.3:\n    {NO_DRAW}    x = random.random()\n"
FLAGS = """\
    for i in range(20):
        place = random.integers(9)
        if seen[place]:
            a += 1
            continue
        seen[place] = True
"""
CHOSEN_LIMIT = "    seen[0] = random.random() < (0.25 if a else limit)\n"
FAR_PATH = 880909  # whose first word is so near an end that a second word refines it


@pytest.mark.parametrize(
    ("text", "are_in_step"),
    [
        (UNEVEN + NO_DRAW, True),
        (UNEVEN + LAST_DRAW, False),
        (BRANCH + NO_DRAW, True),
        (BRANCH + LAST_DRAW, False),
        (SHARED_BRANCH + LAST_DRAW, True),
        (EARLY_END + NO_DRAW, True),
        (FLAGS + LAST_DRAW, True),
    ],
)
def test_lanes_share_a_count_of_draws_only_if_none_can_fall_behind(cpu_engine, text, are_in_step):
    printed = Printer(compile_model(HEAD + text), 8).text
    assert ("%first" in printed) == are_in_step  # the one number by which they restock
    assert on_engine(cpu_engine, HEAD + text, "a", 150) == in_python(HEAD + text, 150)


@pytest.mark.parametrize(
    "rest", [NO_DRAW, LAST_DRAW, BRANCH + LAST_DRAW], ids=["as_words", "in_step", "apart"]
)
def test_a_draw_is_below_exactly_the_limits_that_pass_it(cpu_engine, rest):
    text = HEAD + "    a += random.random() < limit\n" + CHOSEN_LIMIT + rest
    assert not 2**-20 < unit(Draw(0, FAR_PATH, 0), 0) < 1 - 2**-20
    with Scanner(board_for(text, "a", FAR_PATH + 1), engine=cpu_engine) as scanner:
        for path in (5, FAR_PATH):
            value = unit(Draw(0, path, 0), 0)
            for limit in (value, math.nextafter(value, 2), 0.0, 1.0, -1e300, 1e300):
                scanner.apply({"inputs": {"limit": limit}})
                expected = trace(text, path, inputs={"limit": limit})
                assert expected["a"] == (value < limit)
                assert scanner.samples().slice(path, 1).to_pylist() == [expected]


ONE_LOOP = {
    "three_draws_a_turn": """\
    while a < 9 and x < 6:
        a += random.random() < (limit if a % 2 else 0.3)
        x += random.random() < 0.2
        seen[a % 9] = random.random() < limit
""",
    "apart": """\
    while not seen[8]:
        a += 1
        if random.random() < 0.6:
            seen[random.integers(9)] = True
""",
    "further_words": """\
    while True:
        x += random.integers(2**40) / 2**40
        if x > 9:
            break
        a += 1
""",
}


@pytest.mark.parametrize("lanes", [4, 32])
@pytest.mark.parametrize("name", ONE_LOOP)
def test_a_path_that_waits_while_others_begin_keeps_its_state(cpu_engine, monkeypatch, name, lanes):
    monkeypatch.setattr(machine, "_lanes_for", lambda *_: lanes)
    text = f"{HEAD}{ONE_LOOP[name]}{NO_DRAW}# on {lanes} lanes\n"
    assert as_one_loop(compile_model(text).body)
    assert on_engine(cpu_engine, text, "a", 150) == in_python(text, 150)


def test_refilling_names_the_lowest_path_that_fails_though_a_later_one_fails_sooner(cpu_engine):
    loop = """\
    while random.random() < 0.97:
        a += 1
        assert a < 150 and random.random() > 2e-4
"""
    text = HEAD + loop + NO_DRAW.replace('"a"', '"i"')
    assert as_one_loop(compile_model(text).body)
    for seed in range(8):
        check_program(cpu_engine, text, 400, seed)


WEIGHTS = np.random.default_rng(0).normal(size=(22, 22))
MATRICES = {
    "dense": WEIGHTS,
    "lower": np.tril(WEIGHTS),
    "upper": np.triu(WEIGHTS),
    "holes": WEIGHTS * (WEIGHTS > -1),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_rolled_product_adds_the_same_terms_in_the_same_order(cpu_engine, name):
    text = f"""\
import numpy as np
MATRIX = np.array({MATRICES[name].tolist()})
def path(random):
    z, y = random.standard_normal(22), np.zeros(22)
    if z[1] > 1:
        z[7] = np.inf  # which a weight of zero must not meet
    if z[0] > -0.5:
        y[:] = MATRIX @ z
    return {{"z": z, "y": y}}
"""
    program = compile_model(text)
    rolled = with_products_rolled(program)
    assert sum(step.op == "for" for step in walk(rolled.body)) >= 8
    for ends in on_engine(cpu_engine, text, "y.0", 70):
        for row, weights in enumerate(MATRICES[name].tolist()):
            terms = [(weight, ends[f"z.{n}"]) for n, weight in enumerate(weights) if weight]
            total = functools.reduce(lambda so_far, term: fma(*term, so_far), terms, 0.0)
            assert ends[f"y.{row}"] == (total if ends["z.0"] > -0.5 else 0.0)
