"""Gathering a function into text, which must do what the function did."""

import functools
import linecache
import runpy
import textwrap

import pytest

from jointrank import BadInput, trace
from jointrank.model.compiler import compile_model
from jointrank.model.gather import model_text
from jointrank.model.origins import origin

SCRIPTS = {
    "aliased imports": """
        import copy, math as m, numpy, scipy.stats
        from math import exp as e
        from numpy import sqrt
        from scipy.stats import norm as gauss
        def path(random):
            x = m.log(2) + numpy.e + e(m.pi) + sqrt(m.tau) + numpy.sum(numpy.ones(2))
            return {"x": x + gauss.cdf(1) + scipy.stats.norm.ppf(0.2), "y": copy.copy([m.inf])}
    """,
    "constants of every kind": """
        import numpy as np
        A, B = np.linalg.cholesky([[2, 1], [1, 2]]), np.arange(3, dtype=np.int8)
        C = {"é": (np.float32(0.1), [-np.inf, None]), 3: (np.True_,), "r": range(2), "a": B}
        NAMES = np.array(["ann", "bob"])
        def path(random):
            x = A @ random.normal(size=2) + A.T[0] + B.sum() + A.shape[0] + C["é"][0] * 0
            return {"é": x, "y": {n: C["é"][1][0] for n in NAMES}, "z": [v for v in C[3]]}
    """,
    "NumPy's own numbers": """
        import numpy as np
        LINES = dict(zip(np.arange(2), np.linspace(0.2, 0.7, 2)))
        def path(random, share=LINES[1]):
            return {"under": {n: ~(random.random() > line) for n, line in LINES.items()}}
    """,
    "settings": """
        import dataclasses, pathlib, collections, pandas
        @dataclasses.dataclass
        class Settings:
            rate: float = 0.25
        S, FILES = Settings(), {"home": pathlib.Path("."), "days": 3}
        TEAMS = [collections.namedtuple("Team", "attack")(1.5)]
        POLLS = pandas.DataFrame({"lead": [1.0, 2.0]})
        def path(random):
            S_rate = 2
            return {"x": (S
                .rate) * S_rate + FILES["days"] + TEAMS[0].attack + POLLS["lead"].values[1]}
    """,
    "closures whose names clash": """
        def scaler(k):
            def scale(x):
                '''Its second line is
        not indented.'''
                return k * x
            return scale
        double, triple, k, sum = scaler(2), scaler(3), 10, 5
        def total(values): return __builtins__["sum"](values)
        def make(path):
            def model(random):
                k_2 = [k for k in range(k)]
                return {"x": double(1) + triple(k) + sum + path + total(k_2)}
            return model
        path = make(7)
    """,
    "computed defaults and annotations": """
        import math, numpy as np
        NAMES = ["ann", "bob"]
        def shift(x, by=np.ones(2) / 3, *, f=math.exp) -> np.ndarray:
            return f(x) + by
        def path(
            random: np.random.Generator,  # the source
            vol: float = np.sqrt(0.09),
            form={name: 1 / 3 for name in NAMES},
        ) -> dict[str, float]:
            x: np.ndarray = shift(vol * form["ann"])
            return {"x": x}
    """,
    "lambdas and wrappers": """
        import functools, numba
        K = 3
        up, down = lambda x: x + K, lambda x: (lambda y: y - K)(x)
        @numba.njit
        def half(x):
            return x / 2
        @functools.cache
        def twice(x):
            def inner(y, z=K):
                return y + x + z
            return inner(x)
        path = lambda random: {
            "x": sorted([up(1), down(1), half(1), twice(1)], key=lambda K: -K)}
    """,
    "functions as data, and arrays that are not of numbers": """
        import numpy as np
        SECTORS, RECORDS = np.array(["oil", "tech", "oil"]), np.array([["ann", 2]], dtype=object)
        def half(x):
            return x / 2
        def applied(x, how=half):
            return how(x)
        RULES = {"half": half, "more": lambda x: x + 1, "root": np.sqrt}
        def path(random):
            first = dict.fromkeys(RULES, half(1))
            x = [applied(first[name], rule) + applied(1) for name, rule in RULES.items()]
            return {"x": x, "oil": np.sum(SECTORS == "oil") + RECORDS[0][1]}
    """,
}


@pytest.fixture
def defined(tmp_path):
    def run(script):
        (tmp_path / "mine.py").write_text(textwrap.dedent(script), encoding="utf-8")
        linecache.checkcache()
        names = {"__name__": "mine"}
        exec(compile(textwrap.dedent(script), tmp_path / "mine.py", "exec"), names)
        return names["path"]

    return run


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_text_does_what_the_function_does(defined, name):
    function = defined(SCRIPTS[name])
    text = model_text(function)
    assert trace(text, path=3) == trace(function, path=3), text
    assert [each.id for each in compile_model(text).measures] == list(trace(function))


def test_the_text_holds_only_what_is_used_and_marks_its_lines(defined):
    text = model_text(
        defined("""\
        from math import exp
        SECRET, RATE = "unused", 1 / 4
        def grow(x):
            return exp(RATE * x)  # continuously

        def simulate(random, years=2 * 5):
            total = 0.0
            return {"x": grow(years)}
        path = simulate
        """)
    )
    assert text == textwrap.dedent("""\
        from math import exp


        RATE = 0.25


        # from mine.py, line 3
        def grow(x):
            return exp(RATE * x)


        # from mine.py, line 6
        def path(random, years=10):
            total = 0.0
            return {"x": grow(years)}
        """)
    places = [origin(text, line) for line in (1, 4, 9, 15)]
    assert places == [None, None, "mine.py, line 4", "mine.py, line 8"]


def test_lines_keep_their_numbers_after_a_long_header(defined):
    text = model_text(defined(SCRIPTS["computed defaults and annotations"]))
    assert origin(text, len(text.splitlines())) == "mine.py, line 12"


def test_helpers_come_from_other_modules_with_their_own_constants(tmp_path, monkeypatch, defined):
    (tmp_path / "league.py").write_text("RATE = 2\ndef goals():\n    return RATE\n")
    monkeypatch.syspath_prepend(tmp_path)
    script = """
        import league
        RATE = 10
        def path(random):
            return {"x": [league.goals(), league.RATE, RATE]}
    """
    assert list(trace(model_text(defined(script))).values()) == [2, 2, 10]


def test_a_notebook_cell_is_named_by_its_number(monkeypatch):
    cell, name = "def f(random):\n    return {'x': 1}\n", "<ipython-input-7-0123456789ab>"
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(True), name))
    exec(compile(cell, name, "exec"), names := {})
    assert origin(model_text(names["f"]), 3) == "cell 7, line 2"


def test_a_script_that_has_finished_running_can_be_gathered(tmp_path):
    (tmp_path / "done.py").write_text("K = 4\ndef path(random):\n    return {'x': K}\n")
    assert trace(model_text(runpy.run_path(tmp_path / "done.py")["path"])) == {"x": 4}


def test_a_function_whose_asserts_pytest_rewrote_can_be_gathered():
    def path(random, x=1.0):
        assert x > -1
        return {"x": x}

    assert trace(model_text(path)) == {"x": 1.0}


@pytest.mark.parametrize(
    ("set_up", "use", "message"),
    [
        ("import random as r", "r.gauss(0, 1)", r"r.gauss is another source.*random.normal\(\)"),
        ("from random import random as u", "u()", "u is another source"),
        ("import numpy; g = numpy.random.default_rng()", "g.normal()", "another source"),
        ("from statistics import mean", "mean([1])", "nor one that models support; use np.mean"),
        ("import pandas; S = pandas.Series([1])", "sum(S)", r"Series.*to_numpy\(\)"),
        ("S = {1, 2}", "len(S)", "S has the type set"),
        ("import numpy; S = numpy.ma.array([1, 2], mask=[0, 1])", "S.sum()", "plain array"),
        ("S = [float('nan')]", "sum(S)", "S holds NaN"),
        ("S = []; S.append(S)", "len(S)", "S holds itself"),
        ("S = range(10**7)", "len(S)", "S is too large"),
        ("pass", "later", "later is not defined"),
    ],
)
def test_a_value_that_cannot_be_written_is_refused_at_its_line(defined, set_up, use, message):
    with pytest.raises(BadInput, match=f"mine.py, line 3: .*{message}") as caught:
        model_text(defined(f"{set_up}\ndef path(random):\n    return {{'x': {use}}}"))
    assert str(caught.value).endswith(f"return {{'x': {use}}}")


def test_a_file_that_was_edited_after_it_ran_is_refused(defined):
    stale = defined("def path(random):\n    return {'x': random.normal() + 1}")
    fresh = defined("def path(random):\n    return {'x': random.normal() - 1.5}")
    with pytest.raises(BadInput, match=r"mine\.py has changed"):
        model_text(stale)
    assert "- 1.5" in model_text(fresh)


def test_what_has_no_source_is_refused():
    with pytest.raises(BadInput, match="no source text"):
        model_text(eval("lambda random: {}"))
    with pytest.raises(BadInput, match="not a partial"):
        model_text(functools.partial(print))
