"""Weighted paths give right chances, however rare, and honest standard errors."""

import math

import numpy as np
import pytest
from scipy.stats import norm

from jointrank import BadInput, Scanner


def tilted(paths, shift, seed, line):
    """Draw a normal around `shift`, with the likelihood ratios that make it a standard one."""
    draw = np.random.default_rng(seed)
    x = draw.normal(shift, size=paths)
    log = shift * shift / 2 - shift * x
    table = {"x": x, "y": 0.5 * x + draw.normal(size=paths), "ratio": np.exp(log), "log": log + 700}
    conditions = [{"id": "far", "of": "x", "over": line}, {"id": "y", "of": "y", "over": 0}]
    return {"samples": table, "conditions": conditions, "combinations": [{"size": 1}]}


LEVEL_MOSTLY = """
import math

def path(random, mean=0.0):
    x = random.normal(2, 1)
    lead = 1 if x + mean > 3 else -1 if x > 2.5 else 0
    return {"lead": lead, "ratio": math.exp(2 - 2 * x)}
"""


@pytest.mark.parametrize("line", [0, 0.25, -0.25])
def test_a_combination_has_its_tickets_edge_though_its_line_nearly_always_lands(
    compiled_engine, cpu_engine, line
):
    draws = np.random.default_rng(0).normal(2, 1, 5000)
    table = {"lead": (draws > 3) - ((draws > 2.5) & (draws <= 3)) * 1, "x": np.arange(5000) % 4}
    conditions = [{"id": "a", "of": "lead", "over": line, "push": "drop"}]
    board = {
        "samples": table | {"ratio": np.exp(2 - 2 * draws)},
        "weight": {"ratio": "ratio"},
        "conditions": [*conditions, {"id": "b", "of": "x", "over": 1.5}],
        "quotes": [{"conditions": ["a", "b"], "odds": 50}],
        "rank": {"by": "edge"},
    }
    scanner = Scanner(board, engine=compiled_engine)
    [priced] = scanner.tickets([{"legs": ["a", "b"], "odds": 50}]).results
    [ranked], [queried] = scanner.ranking().results, scanner.query([["a", "b"]]).results
    assert ranked.edge == queried.edge == pytest.approx(priced.edge, rel=1e-9)
    assert scanner.ranking().hash == Scanner(board, engine=cpu_engine).ranking().hash


def test_a_line_that_nearly_always_lands_has_its_own_chance_under_ratios(cpu_engine):
    leg = {"of": "lead", "over": 0, "push": "drop"}
    board = {"model": LEVEL_MOSTLY, "weight": {"ratio": "ratio"}, "conditions": [leg | {"id": "a"}]}
    scanner, wanted = Scanner(board, engine=cpu_engine), norm.sf(3) / norm.sf(2.5)
    [priced] = scanner.tickets([{"legs": [leg]}]).results
    assert (priced.independent, priced.price) == pytest.approx((wanted, wanted), rel=0.15)
    answer = scanner.anchor([{"leg": leg, "probability": 0.5}], inputs={"mean": [0, 0.5]})
    assert answer.market[0].before == pytest.approx(priced.independent) and answer.market[0].met
    assert norm.sf(3 - answer.inputs["mean"]) / norm.sf(2.5) == pytest.approx(0.5, abs=0.03)


def far(scanner):
    [result] = [each for each in scanner.ranking().results if each.conditions == ["far"]]
    return result


@pytest.mark.parametrize("chance", [1e-7, 1e-150])
def test_a_tiny_chance_is_found_from_weighted_paths(compiled_engine, chance):
    line = norm.isf(chance)
    board = tilted(100_000, line, 0, line) | {"weight": {"ratio": "ratio"}}
    scanner = Scanner(board, engine=compiled_engine)
    result = far(scanner)
    weighed = board["samples"]["ratio"] * (board["samples"]["x"] > line) / chance
    wanted = np.array([weighed.mean(), weighed.std() / 100_000**0.5]) * chance
    assert (result.probability, result.standard_error) == pytest.approx(wanted, rel=1e-9, abs=0)
    assert abs(result.probability - chance) < 4 * result.standard_error < 0.08 * chance
    assert scanner.ranking().warnings == []
    [x] = scanner.distributions(of=["x"], quantiles=[1 - 1e-7]).distributions
    assert chance < 1e-7 or x.quantiles[0].value == pytest.approx(line, abs=0.01)


@pytest.mark.parametrize("given", [{}, {"g": "y"}], ids=["all", "given"])
@pytest.mark.parametrize(
    "weight", [{"relative": "ratio"}, {"log": "log"}, {"ratio": "ratio"}, None]
)
def test_standard_errors_match_the_spread_over_seeds(cpu_engine, weight, given):
    found = []
    for seed in range(150):
        board = tilted(1500, 0.7, seed, 1.5) | {"weight": weight, "given": given}
        scanner = Scanner(board, engine=cpu_engine)
        result, [ticket] = far(scanner), scanner.tickets([{"legs": ["far"]}]).results
        found.append((result.probability, result.standard_error, ticket.standard_error))
    chances, errors, tickets_errors = np.transpose(found)
    assert errors.mean() == pytest.approx(chances.std(), rel=0.17)
    assert tickets_errors == pytest.approx(errors)
    if weight and not given:
        assert chances.mean() == pytest.approx(norm.sf(1.5), rel=0.02)


def test_weights_may_span_hundreds_of_powers_of_ten(compiled_engine):
    table = {"x": [1, 2, 3, 4, 5], "log": [0, -300, -600, -3000, -3000 - math.log(3)]}
    conditions = [{"id": f"x{n}", "of": "x", "min": n} for n in (2, 3, 5)]
    board = {"samples": table, "weight": {"log": "log"}, "conditions": conditions}
    scanner = Scanner(board | {"combinations": [{"size": 1}]}, engine=compiled_engine)
    chances = [each.probability for each in scanner.ranking(by="probability").results]
    assert chances == pytest.approx([math.exp(-300), math.exp(-600)], rel=1e-10, abs=0)
    scanner.apply({"given": {"light": {"of": "x", "min": 4}}})
    assert scanner.query([["x5"]]).results[0].probability == pytest.approx(0.25)


def test_equal_weights_give_the_quantiles_of_a_count(cpu_engine):
    table = {"x": np.arange(1000), "w": np.full(1000, 0.1)}
    board = {"samples": table, "conditions": [{"id": "c", "of": "x", "min": 1}]}
    plain, weighed = (
        Scanner(board | {"weight": weight}, engine=cpu_engine).distributions(measures=["x"])
        for weight in (None, {"relative": "w"})
    )
    for one, other in zip(
        *(each.distributions[0].quantiles for each in (plain, weighed)), strict=True
    ):
        assert (one.value, one.shortfall) == (other.value, pytest.approx(other.shortfall))


def small(column, values=(1, 3), **changes):
    table = {"loss": [10, 4], column: list(values)}
    return {"samples": table, "conditions": [{"id": "c", "of": "loss", "min": 5}]} | changes


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        *((name, "relative") for name in ("weight", "Weights", "PeriodWeight", "sample_weight")),
        *((name, "log") for name in (".log_weight", "log weights")),
        ("likelihood_ratio", "ratio"),
    ],
)
def test_a_column_named_like_a_weight_needs_the_field(cpu_engine, column, kind):
    with pytest.raises(BadInput, match=f'{{"{kind}": .*"weight": null'):
        Scanner(small(column), engine=cpu_engine)
    for weight, chance in ((None, 0.5), ({"relative": column}, 0.25)):
        scanner = Scanner(small(column, weight=weight), engine=cpu_engine)
        assert scanner.query([["c"]]).results[0].probability == chance


@pytest.mark.parametrize("column", ["ann.weight", "heavyweight", "weighted_score"])
def test_other_names_need_no_field(cpu_engine, column):
    assert Scanner(small(column), engine=cpu_engine).ranking().effective_paths == 2


@pytest.mark.parametrize(
    ("values", "weight", "words"),
    [
        ((1, -2), {"relative": "w"}, "is -2 on path 1"),
        ((0, 0), {"ratio": "w"}, "every path weighs 0"),
        ((1, 2), {"relative": "v"}, "weight.relative: unknown column"),
        ((1, 2), {"relative": "w", "log": "w"}, "exactly one"),
    ],
)
def test_bad_weights_are_refused(cpu_engine, values, weight, words):
    with pytest.raises(BadInput, match=words):
        Scanner(small("w", values, weight=weight), engine=cpu_engine).ranking()
