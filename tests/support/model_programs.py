"""Random programs over the model language, and a check of an engine against CPython.

The programs keep to operations that IEEE 754 fixes to the bit, so every measure must be equal.
"""

import contextlib
import random
import warnings

from jointrank import Scanner, trace
from jointrank.model.errors import ModelError

HEAD = """\
import math
import numpy as np

TABLE = [3, -1, 4, 1, -5, 9, 2, 6, 5, 3]
GRID = [[1, 2, 3], [4, 5, 6], [7, 8, 9], [0, -2, 2], [5, 5, 1], [8, 0, 4]]
RATES = {"a": 0.25, "b": 1.5, "c": -2.0}
SPECS = [{"n": n, "w": 0.5 * n, "tag": "abc"[n % 3]} for n in range(6)]
WEIGHTS = np.array([0.5, -1.0, 2.0, 0.25, 1.0])

def bump(items, place, by=1):
    items[place % len(items)] += by
    return items

def first_over(items, limit):
    for place, item in enumerate(items):
        if item > limit:
            return place, item
    return -1, None

def blend(random, x, share=0.5):
    if x > 2:
        return x
    return share * x + random.random() if x < -1 else 0

def path(random, k=3, rate=0.75, on=True, form={"a": 1.0, "b": 2.5, "c": 0.5}):
    i, j, n = k, random.integers(-5, 6), 0
    x, y, mixed = rate, random.uniform(-2, 2), 0
    flag, name, maybe = on, "a", None
    fixed, other = [0, 1, 2, 3, 4, 5], [k, j, 7]
    reals = [random.random() for _ in range(10)]
    grown, log, pair = [j], [(0.0, 0)], (1, 0.5)
    score = {"a": 0, "b": 0, "c": 0}
    rows = [[0] * 3 for _ in range(6)]
    teams = [{"points": 0, "list": [0, 0]} for _ in range(3)]
    vector, counts, table = np.zeros(5), np.arange(12), np.ones((3, 4))
    either = fixed

    def tally(by):
        nonlocal n
        n = (n + by) % 97
        return n
"""
TAIL = """\
    return {
        "i": i, "j": j, "n": n, "x": x, "y": y, "mixed": mixed, "flag": flag, "b": name == "b",
        "maybe": -1 if maybe is None else maybe, "fixed": fixed, "other": other, "reals": reals,
        "grown": [len(grown), sum(grown), grown[-1]], "log": [len(log), *log[-1]], "pair": pair,
        "score": score, "rows": rows, "vector": vector, "counts": counts, "table": table,
        "teams": [team["points"] + 10 * team["list"][1] for team in teams], "either": sum(either),
        "next": random.random(),
    }
"""

# Each capital letter in braces stands for a random expression: whole, float, boolean, string, list
# of whole numbers, and array of five floats.
FORMS = {
    "I": """
        {I} + {I}; {I} - {I}; {I} * {I} % 101; {I} // (abs({I}) + 1); {I} % -7; {I} // -3; -{I}
        {I} % (abs({I}) + 2); ({I} % 9) ** 2; 2 ** ({I} % 5); {I} & {I}; {I} | 5; {I} ^ {I}; ~{I}
        {I} >> 1; ({I} % 50) << ({I} % 4); min({I}, {I}); max({I}, {I}, {I}); {I} if {B} else {I}
        int({F} % 50); round({F} % 9); math.floor({F} % 20 - 9); math.ceil({F} % 7); int({B})
        TABLE[{I} % 10]; TABLE[{I} % 20 - 10]; GRID[{I} % 6][{I} % 3]; SPECS[{I} % 6]["n"]
        fixed[{I} % 6]; other[-({I} % 3) - 1]; rows[{I} % 6][{I} % 3]; score[{S}]; len({L})
        sum({L}); max({L}, default=0); teams[{I} % 3]["points"]; either[{I} % 3]; tally({I})
        sum(v * v % 7 for v in {L} if v != {I}); first_over({L}, {I})[0]; grown[{I} % len(grown)]
        random.integers(10); random.poisson(2.5); random.binomial(6, 0.4); {I} or {I}; {I} and {I}
        int(counts[{I} % 12]); int(counts.sum() % 50); int(np.argmax({A})); int(({A} > 0).sum())
        {L}.count({I}); min(range(6), key=lambda t: (fixed[t], -t)); divmod({I}, 4)[1]; pair[0]
        int(counts[counts % 3 == {I} % 3].sum()); score.get({S} + "", 5); int(np.argsort({A})[1])
        random.choice([2, 5, 11], p=[0.2, 0.3, 0.5]); 12 // ({I} % 40 - 39 + 39 * ({I} % 9 > 0))
    """,
    "F": """
        {F} + {F}; {F} - {I}; {F} * 0.5; {F} / (abs({F}) + 1); {I} / 4; {F} % 3.0; {F} // -0.75
        -{F}; abs({F}); math.sqrt(abs({F})); min({F}, {F}); max({F}, 0.0); {F} if {B} else {F}
        round({F}, 1); ({F} % 4) ** 2; float({I}); reals[{I} % 10]; RATES[{S}]; form[{S}]
        SPECS[{I} % 6]["w"]; random.normal(); random.normal({F}, 2); random.exponential(rate)
        random.gamma(2.0); float(blend(random, {F})); max(reals); sorted(reals)[{I} % 10]
        float({A}[{I} % 5]); float({A}.max()); float(table[{I} % 3, {I} % 4]); log[-1][0]
        float(np.cumsum({A})[-1]); rate * rate / 3; math.sqrt(rate + k); pair[1]; mixed + 0.5
        float(table.sum(axis=0)[{I} % 4]); float(np.sort({A})[3])
        0.25 if maybe is None else maybe
    """,
    "B": """
        {I} < {I}; {I} == {I}; {F} >= {F}; {I} <= {F}; 0 < {I} <= {I}; not {B}; {B} and {B}
        {B} or {B}; {B} != {B}; {S} == {S}; {S} < {S}; {S} in ("a", "c"); {I} in {L}; bool({L})
        any(v > {I} for v in {L}); all(random.random() < 0.8 for _ in range(3)); maybe is None
        random.random() < 0.5; random.random() < rate; ({I}, {F}) < ({I}, {F}); {L} == {L}
        bool(({A} > 1).any()); either is fixed; {I} % 2 == 0; on and k > 2
    """,
    "S": """
        {S} if {B} else {S}; "abc"[{I} % 3]; SPECS[{I} % 6]["tag"]; max(score, key=score.get)
        random.choice(["a", "b", "c"]); min(RATES, key=lambda key: abs(RATES[key] - x))
    """,
    "L": """
        fixed[{I} % 8 - 4 :]; grown[: {I} % 5]; other[::-1]; TABLE[1 : {I} % 12 : 2]; sorted({L})
        [v + {I} for v in {L}]; [v for v in {L} if v % 2]; {L} + {L}; [{I}, {I}]; GRID[{I} % 6]
        list(range({I} % 4, {I} % 9, 2)); rows[{I} % 6]; sorted({L}, key=abs, reverse=True)
        [a - b for a, b in zip({L}, {L})]; list(reversed({L})); [{I}] * ({I} % 3)
        (fixed if {B} else other)
    """,
    "A": """
        {A} + {A}; {A} * 0.5; {F} - {A}; np.where({A} > 0, {A}, {F}); np.clip({A}, -1, 2)
        np.maximum({A}, {F}); random.normal(size=5); np.abs({A}); {A}[::-1]; WEIGHTS * rate
        np.array([x, y, {F}, {I}, 1.0]); counts[2:7] / 2; {A}[np.argsort(-WEIGHTS)]; np.floor({A})
    """,
}
LEAVES = {
    "I": "i; j; k; n; 0; 1; 2; 7; -3",
    "F": "x; y; rate; 0.5; -1.25; 3.0",
    "B": "flag; on; True; i > j; x < y",
    "S": 'name; "a"; "b"; "c"',
    "L": "fixed; other; grown; either; TABLE",
    "A": "vector; WEIGHTS",
}
STATEMENTS = """
    i = {I} % 1000; j = {I} % 41 - 20; i += {I} % 5; j -= {B}; x = {F} % 100; y = {F} % 7 - 3
    x += 0.125; mixed = {I} % 9; mixed += {F} % 2; flag = {B}; name = {S}; i, j = j, i
    maybe = None; maybe = {F} % 5; fixed[{I} % 6] = {I} % 30; fixed[2] += 1; other[{I} % 3] -= 1
    bump(either, {I}); reals[{I} % 10] = {F} % 3; grown.append({I} % 20); grown.insert({I}, 4)
    grown.sort(); tally(1); len(grown) > 1 and grown.pop({I} % 2 - 1)
    log.append(({F} % 9, {I} % 9)); log.sort(); fixed.reverse(); score[{S}] += {I} % 4
    score["b"] = {I} % 8; rows[{I} % 6][{I} % 3] += 1; pair = ({I} % 9, {F} % 9)
    teams[{I} % 3]["points"] += 2; bump(teams[{I} % 3]["list"], {I}, by=2); bump(rows[{I} % 6], 1)
    either = other if {B} else fixed; either[0] = {I} % 9; vector[:] = {A} % 8; vector += {A} % 2
    vector[{I} % 5] = {F} % 4; counts[{I} % 12] += 1; counts[counts > {I}] = 3
    counts[1:] = counts[:-1]; table[{I} % 3] = {I} % 4; table[:, {I} % 4] += 0.5; form[{S}] *= 0.5
    assert {I} % 200 != 177; fixed[0], fixed[{I} % 6] = fixed[{I} % 6], fixed[0]
    other[:] = [{I} % 9, other[2], other[0]]
"""
LOOPS = """
    for {V} in range({I} % 5); for {V} in range(3); for {V} in range(11); for {V} in list({L})[:4]
    for {V}, _ in enumerate(other); for {V} in range(9, {I} % 7, -2); for {V} in (2, -1, j)
"""


def _options(text):
    return [part.strip() for line in text.strip().splitlines() for part in line.split(";")]


class _Writer:
    def __init__(self, seed):
        self.random, self.counters, self.loops = random.Random(seed), [], 0

    def fill(self, form, depth):
        first, *rest = form.split("{")
        return first + "".join(self.expression(part[0], depth) + part[2:] for part in rest)

    def expression(self, kind, depth):
        if kind == "V":
            return self.counters[-1]
        if depth and self.random.random() < 0.7:
            return f"({self.fill(self.random.choice(_options(FORMS[kind])), depth - 1)})"
        leaves = _options(LEAVES[kind]) + 2 * self.counters[:-1] * (kind == "I")
        return f"({self.random.choice(leaves)})"

    def block(self, depth, count, in_loop=False):
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        chance, some = self.random.random(), self.random.randint(1, 3)
        self.counters.append(f"t{self.loops}")
        self.loops += 1
        if depth and chance < 0.2:
            lines = [self.fill("if {B}:", 2)]
            self.counters.pop()
            lines += self.block(depth - 1, some, in_loop)
            return lines + (["else:", *self.block(depth - 1, 1, in_loop)] if chance < 0.1 else [])
        if depth and chance < 0.4:
            if chance < 0.35:
                lines = [self.fill(self.random.choice(_options(LOOPS)) + ":", 1)]
            else:
                lines = [
                    self.fill(line, 1)
                    for line in ("{V} = 0", "while {V} < 6 and {B}:", "    {V} += 1")
                ]
            lines += self.block(depth - 1, some, True)
            self.counters.pop()
            return lines + (["else:", *self.block(0, 1, in_loop)] if chance < 0.23 else [])
        if in_loop and chance > 0.9:
            lines = [self.fill("if {B}:", 1), "    " + self.random.choice(["break", "continue"])]
        else:
            lines = [self.fill(self.random.choice(_options(STATEMENTS)), 2)]
        self.counters.pop()
        return lines


def program(seed, statements=8):
    return HEAD + "\n".join(_Writer(seed).block(3, statements)) + "\n" + TAIL


def board_for(model, measure, paths, **fields):
    conditions = [{"id": "some", "of": measure, "over": 0}]
    return {"model": model, "paths": paths, "conditions": conditions, **fields}


def in_python(model, paths, seed=0):
    """Return each path's measures up to the first path that fails."""
    found = []
    with (
        warnings.catch_warnings(),
        contextlib.suppress(ArithmeticError, LookupError, AssertionError, ValueError),
    ):
        warnings.simplefilter("ignore")
        for path in range(paths):
            found.append(trace(model, path, seed))
    return found


def on_engine(engine, model, measure, paths, seed=0):
    with Scanner(board_for(model, measure, paths, seed=seed), engine=engine) as scanner:
        return scanner.samples().to_pylist()


def check_program(engine, text, paths=40, seed=0):
    """Require CPython's measures, and a failure on exactly the first path on which it raises."""
    expected = in_python(text, paths, seed)
    if len(expected) < paths:
        try:
            on_engine(engine, text, "i", paths, seed)
        except ModelError as error:
            assert error.path == len(expected) or (error.path, expected) == (None, []), error
        else:
            raise AssertionError(f"path {len(expected)} fails only in Python")
    if expected:
        found = on_engine(engine, text, "i", len(expected), seed)
        for path, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
            assert ours == theirs, (
                path,
                {k: (v, theirs[k]) for k, v in ours.items() if v != theirs[k]},
            )
