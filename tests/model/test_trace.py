"""`trace`, and the `random` that it gives a model."""

import inspect
import traceback

import numpy as np
import pytest
from support.model_programs import on_engine

from jointrank import BadInput, trace
from jointrank.model.generator import PathGenerator
from jointrank.model.library import distributions
from jointrank.model.library.primitives import Draw

FORM, PRESENT = {"ann": 1.0, "bob": 2.0}, {"ann": True}
METHODS = [name for name in vars(PathGenerator) if not name.startswith("_")]


def game(random, pace=1.5, sets=3, indoors=False, form=FORM, present=PRESENT):
    return {
        "luck": random.normal(),
        "given": [pace, sets, indoors, present["ann"]],
        "points": form,
        "grid": np.eye(2)[:1],
    }


def test_measures_are_named_as_on_a_board():
    assert trace(game, path=17, seed=4) == {
        "luck": distributions.normal(Draw(4, 17, 0)),
        "given.0": 1.5,
        "given.1": 3,
        "given.2": False,
        "given.3": True,
        "ann.points": 1.0,
        "bob.points": 2.0,
        "grid.0.0": 1.0,
        "grid.0.1": 0.0,
    }


def test_inputs_keep_the_types_of_their_defaults():
    found = trace(game, inputs={"pace": 2, "sets": 5.0, "indoors": 1, "ann": "out", "bob.form": 7})
    assert repr(list(found.values())[1:7]) == "[2.0, 5, True, False, 1.0, 7.0]"
    assert FORM["bob"] == 2.0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": {"pase": 1}}, "did you mean 'pace'"),
        ({"inputs": {"sets": 2.5}}, "inputs.sets: expected one value of the same kind"),
        ({"inputs": {"pace": "out"}}, "inputs.pace"),
        ({"inputs": {"ann": 0.5}}, 'expected 1 or "out"'),
        ({"path": -1}, "path: expected a whole number"),
        ({"model": lambda random: 1.0}, "must return a dict"),
        ({"model": lambda random: {"x": np.nan}}, "'x' is nan"),
        ({"model": lambda random, row: {}}, "that path's row"),
        ({"model": lambda random: random.normal(0, -1)}, "scale of at least 0"),
        ({"model": "x = 1"}, "defines one called path"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(BadInput, match=message):
        trace(**{"model": game} | arguments)


def test_text_runs_with_its_row_and_shows_its_lines_in_a_traceback():
    text = "def path(random, row):\n    return {'x': 1 / row['PA']}"
    assert trace(text, row={"PA": 4}) == {"x": 0.25}
    with pytest.raises(ZeroDivisionError) as caught:
        trace(text, row={"PA": 0})
    assert "1 / row['PA']" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("name", METHODS)
def test_parameters_have_numpys_names_and_order(name):
    ours = inspect.signature(getattr(PathGenerator, name)).parameters.values()
    ours = [each.name for each in ours if each.kind is each.POSITIONAL_OR_KEYWORD]
    theirs = list(inspect.signature(getattr(np.random.Generator, name)).parameters)
    assert ours == theirs[: len(ours)]


@pytest.mark.parametrize(
    "call",
    [
        lambda random: random.random((2, 3)),
        lambda random: random.normal([1, 2, 3], [[1], [2]]),
        lambda random: random.gamma(np.float64(2)),
        lambda random: random.integers(5, size=1, endpoint=True),
        lambda random: random.binomial(np.array([3, 4]), 0.5, size=(5, 2)),
        lambda random: random.choice(["a", "b"], 3),
        lambda random: random.choice(np.eye(3), 2, replace=False),
        lambda random: random.multivariate_normal([0, 0], np.eye(2)),
        lambda random: random.multivariate_normal([0, 0], np.eye(2), size=(4, 3)),
    ],
)
def test_results_have_numpys_shapes_and_types(call):
    ours, theirs = (np.asarray(call(r)) for r in (PathGenerator(0, 0), np.random.default_rng()))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


def test_an_array_takes_its_values_in_order_and_each_value_counts_once():
    together, apart = PathGenerator(1, 2), PathGenerator(1, 2)
    values = together.gamma([[1, 2], [3, 4]], [5, 6]).ravel().tolist()
    assert values == [apart.gamma(*pair) for pair in [(1, 5), (2, 6), (3, 5), (4, 6)]]
    assert together.random() == distributions.random(Draw(1, 2, 4))


def test_choice_follows_its_chances_with_and_without_replacement():
    random, p = PathGenerator(0, 0), [0.0, 0.6, 0.0, 0.3, 0.1, 0.0]
    shares = np.bincount(random.choice(6, 5000, p=p), minlength=6) / 5000
    assert shares == pytest.approx(p, rel=0.15, abs=0)
    pairs = [tuple(random.choice(6, 2, False, p)) for _ in range(2000)]
    assert all(first != second for first, second in pairs)
    assert pairs.count((3, 1)) / 2000 == pytest.approx(0.3 * 0.6 / 0.7, abs=0.03)
    orders = [tuple(random.choice(3, 3, replace=False)) for _ in range(1200)]
    assert [orders.count(order) for order in set(orders)] == pytest.approx([200] * 6, abs=45)


def test_a_normal_vector_has_its_covariance_even_if_that_is_singular():
    loadings = np.array([[0.1, 0.0], [0.3, 0.0], [1.0, 2.0], [0.0, 0.0], [-1.0, 0.7]])
    cov = loadings @ loadings.T
    values = PathGenerator(0, 0).multivariate_normal(np.arange(5), cov, size=4000)
    assert values.mean(axis=0) == pytest.approx(np.arange(5), abs=0.12)
    assert np.cov(values.T) == pytest.approx(cov, rel=0.1, abs=0.1)
    assert values[:, 1] - 1 == pytest.approx(3 * values[:, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda random: random.choice(2, p=[0.5, 0.6]), "add up to 1"),
        (lambda random: random.choice(2, p=[1.5, -0.5]), "at least 0"),
        (lambda random: random.choice(2, p=[1.0]), "for each item"),
        (lambda random: random.choice(2, 3, replace=False), "more than there are"),
        (lambda random: random.choice(2, 2, False, [1.0, 0.0]), "chances above 0"),
        (lambda random: random.multivariate_normal([0, 0], [[1, 2], [2, 1]]), "semidefinite"),
        (lambda random: random.multivariate_normal([0, 0], [[0, 1], [1, 1]]), "semidefinite"),
        (lambda random: random.multivariate_normal([0, 0], [[1, 0], [0.5, 1]]), "symmetric"),
        (lambda random: random.multivariate_normal([0], np.eye(2)), "for each mean"),
        (lambda random: random.randn(), "no method 'randn'; did you mean 'random'"),
    ],
)
def test_a_bad_call_says_what_is_needed(call, message):
    with pytest.raises((BadInput, AttributeError), match=message):
        call(PathGenerator(0, 0))


def test_defaults_and_empty_constants_from_numpy_trace_as_they_run(cpu_engine):
    none, yes = np.zeros((0, 2)), np.True_

    def model(random, on=yes, present={"ann": yes}):  # noqa: B006
        return {"both": on + present["ann"], "sums": none.sum(axis=0)}

    expected = {"both": 2, "sums.0": 0, "sums.1": 0}
    assert on_engine(cpu_engine, model, "both", 1) == [trace(model)] == [expected]
