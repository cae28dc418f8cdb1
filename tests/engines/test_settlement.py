"""Lines that land and legs that drop out, against sums done by hand and against each other."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from support.board_strategies import boards

from jointrank import Scanner
from jointrank.board.compiler import compile_board
from jointrank.reference.plain.tickets import PlainTickets
from jointrank.samples.sources import with_table


def table(values, *conditions, **changes):
    listed = [{"id": f"c{n}", "of": "x", **each} for n, each in enumerate(conditions)]
    board = {"samples": {"x": values}, "conditions": listed, "combinations": [{"size": 1}]}
    return board | changes


@pytest.mark.parametrize(
    ("values", "line", "price", "edge"),
    [
        ([11, 12, 13, 14], {"over": 12}, 2 / 3, 0.25),
        ([11, 12, 13, 14], {"under": 12}, 1 / 3, -0.25),
        ([11, 12, 13, 14], {"over": 12, "push": "lose"}, 0.5, 0),
        ([11, 12, 13, 14], {"over": 12.25}, 4 / 7, 0.125),
        ([11, 12, 13, 14], {"over": 12.75}, 3 / 7, -0.125),
        ([11, 12, 13, 14], {"over": 12, "max": 20}, 0.5, 0),
        ([8, 8.5, 9, 9.5], {"over": 8.5}, 2 / 3, 0.25),
        ([8, 8.5, 9, 9.5], {"over": 8.25}, 0.75, 0.5),  # no quarter line, on such values
        ([8, 8.25, 9, 9.5], {"over": 8.25}, 2 / 3, 0.25),
        ([1 / 7, 1 / 3, 2 / 3, 1], {"over": 1 / 3}, 2 / 3, 0.25),
        ([-1, 0, 1, 2], {"over": 0}, 0.5, 0),
        ([-1, 0, 1, 2], {"over": 0, "push": "drop"}, 2 / 3, 0.25),
        ([-1, 0, 1, 2], {"over": -0.25}, 5 / 7, 0.375),
    ],
)
def test_one_line_at_evens(compiled_engine, values, line, price, edge):
    with Scanner(table(values, line | {"odds": 2}), engine=compiled_engine) as scanner:
        inline = {"legs": [{"of": "x", **line}], "odds": 2}
        named, written, other = scanner.tickets(
            [{"legs": ["c0"]}, inline, {"legs": ["!c0"]}]
        ).results
        (ranked,) = scanner.ranking(by="edge", caution=0).results
        (queried,), (by_lift,) = scanner.query([["c0"]]).results, scanner.ranking().results
    assert named == written and not named.warnings
    assert (named.price, named.edge, other.price) == pytest.approx((price, edge, 1 - price))
    assert ranked.score == ranked.edge == by_lift.edge == queried.edge == edge


def test_a_refund_changes_only_the_edge(compiled_engine):
    draw = np.random.default_rng(0).poisson(12, 5000)
    with Scanner(table(draw, {"over": 12, "odds": "-110"}), engine=compiled_engine) as scanner:
        refunded = scanner.ranking(masks=True)
        scanner.apply({"conditions": [scanner.board()["conditions"][0] | {"push": "lose"}]})
        lost = scanner.ranking(masks=True)
    ours, theirs = refunded.results[0].model_dump(), lost.results[0].model_dump()
    assert ours.pop("edge") - theirs.pop("edge") == pytest.approx((draw == 12).mean())
    assert (ours, refunded.masks_hash, refunded.warnings) == (theirs, lost.masks_hash, [])


def test_the_leg_overrides_the_condition_and_that_the_request(cpu_engine):
    board = table([-1, 0, 1, 2], {"over": 1}, {"over": 1, "push": "drop"}, {"over": 0})
    legs = ["c0", "c1", {"condition": "c1", "push": "lose"}, "c2"]
    with Scanner(board, engine=cpu_engine) as scanner:

        def prices(push):
            results = scanner.tickets([{"legs": [leg]} for leg in legs], push=push).results
            return [round(12 * each.price, 9) for each in results]

        assert [prices(None), prices("lose"), prices("drop")] == [
            [4, 4, 3, 6],
            [3, 4, 3, 6],
            [4, 4, 3, 8],
        ]
        given = scanner.tickets([{"legs": ["c2"], "given": ["!c1"]}]).results[0]
        assert given.price == 1 / 3  # a `given` only holds or not


def test_a_price_that_comes_or_goes_takes_its_refund_along(compiled_engine):
    board = table([11, 12, 13, 14], {"over": 12}, {"over": 12.5, "odds": 2})
    assert len(compile_board(*with_table(board))[1].lines.low) == 2  # nothing more to test
    quote = {"conditions": ["c0"], "odds": 3}
    with Scanner(board, engine=compiled_engine) as scanner:
        for event, edge in (
            ({"odds": {"c0": 2}}, 0.25),
            ({"odds": {"c0": None}}, None),
            ({"quotes": [quote]}, 0.75),
            ({"conditions": [{"id": "c0", "of": "x", "over": 13, "odds": 4}]}, 0.25),
            ({"conditions": [{"id": "c0", "of": "x", "over": 13.5, "odds": 4}]}, 0),
        ):
            results = scanner.apply(event, by="probability", caution=0).results
            assert next(each.edge for each in results if each.conditions == ["c0"]) == edge
            assert scanner.query([["c0"]]).results[0].edge == edge


def test_a_winner_is_paid_at_least_the_stake(compiled_engine):
    quotes = [{"conditions": ["c0", "c1"], "odds": 3}]
    board = table(
        [0, 1, 2, 3], {"over": 0.5, "odds": 1.25}, {"over": 2, "odds": 3.5}, quotes=quotes
    )
    with Scanner(board, engine=compiled_engine) as scanner:
        (ticket,) = scanner.tickets([{"legs": ["c0", "c1"], "odds": 3}]).results
        (queried,) = scanner.query([["c0", "c1"]]).results
    assert ticket.edge == pytest.approx(0, abs=1e-15) and queried.edge == 0  # 0, 0, 1 and 3


def test_the_floor_holds_across_boards_and_for_scratched_legs(cpu_engine):
    lines = [1.2, 2, 3.5, 6]
    first, *others = (
        Scanner(table([0, 1, 2, 2], {"over": 1, "odds": odds}), engine=cpu_engine, name=f"b{n}")
        for n, odds in enumerate(lines)
    )
    legs = [{"board": f"b{n}", "condition": "c0"} for n in range(4)]
    for odds in (5, 50.4, 200):
        paid = 0
        for ends in itertools.product([1, 2, 2], repeat=4):
            dropped = math.prod(line for line, end in zip(lines, ends, strict=True) if end == 1)
            paid += max(odds / dropped, 1) if 2 in ends else 1
        (ticket,) = first.tickets([{"legs": legs, "odds": odds}], others=others).results
        assert ticket.edge == pytest.approx(paid / 4**4 - 1, abs=1e-12)

    board = table([0, 1], {"min": 1}, {"min": 1, "odds": 9, "needs": ["ann"]})
    with Scanner(board | {"inputs": [{"id": "ann", "value": "out"}]}, engine=cpu_engine) as scanner:
        (ticket,) = scanner.tickets([{"legs": ["c0", "c1"], "odds": 4}], scratch="drop").results
    assert ticket.edge == pytest.approx(-0.5)


def test_sixteen_legs_that_often_land(compiled_engine):
    """They make more payouts than a ticket tells apart, and more patterns than a ranking has."""
    cells = np.random.default_rng(0).choice([1, 2], (3000, 16))
    odds = 1.1 + np.arange(16) / 7
    conditions = [{"id": f"{n}", "of": f"{n}", "over": 1, "odds": odds[n]} for n in range(16)]
    names = [each["id"] for each in conditions]
    board = {"samples": cells, "conditions": conditions, "combinations": []}
    paid = np.maximum(300 / np.where(cells == 1, odds, 1).prod(axis=1), 1)
    board["quotes"] = [{"conditions": names, "odds": 300}]
    with Scanner(board, engine=compiled_engine) as scanner:
        (ticket,) = scanner.tickets([{"legs": names, "odds": 300}]).results
        (queried,) = scanner.query([names]).results
    assert [ticket.edge, queried.edge] == pytest.approx([paid.mean() - 1] * 2, rel=1e-10)


def test_twelve_legs_pay_their_product(cpu_engine):
    conditions = [{"id": f"{n}", "of": f"{n}", "min": 1, "odds": 1.9} for n in range(16)]
    board = {"samples": np.ones((2, 16)), "conditions": conditions, "payout": "product"}
    names = [each["id"] for each in conditions]
    with Scanner(board, engine=cpu_engine) as scanner:
        assert scanner.tickets([{"legs": names[:12], "odds": 2213}]).results[0].edge == 2212
        assert scanner.query([names]).results[0].payout == pytest.approx(1.9**16, rel=1e-11)


@pytest.mark.slow
def test_rankings_queries_and_tickets_give_one_edge(cpu_engine):
    refunds = []

    @settings(max_examples=80)
    @given(boards())
    def check(board):
        with Scanner(board, engine=cpu_engine) as scanner:
            ranked = [r for r in scanner.ranking(by="edge", top=20).results if r.payout < 1e15]
            tickets = [{"legs": each.conditions, "odds": each.payout} for each in ranked]
            if not ranked:
                return
            queried = scanner.query([each.conditions for each in ranked]).results
            priced = scanner.tickets(tickets).results
        exact = PlainTickets({"b": board}).price({"board": "b", "tickets": tickets})
        for result, price, ticket, plain in zip(ranked, queried, priced, exact, strict=True):
            assert result.edge == price.edge
            assert [result.edge, ticket.edge] == pytest.approx([plain["edge"]] * 2, 1e-9, 1e-9)
            refunds.append(abs(result.probability * result.payout - 1 - result.edge) > 1e-6)

    check()
    assert 20 < sum(refunds) < len(refunds)


def test_anchoring_refunds_a_push_unless_an_outcome_takes_it(cpu_engine):
    total = {"of": "nikola_jokic.threes"}
    sides = {"over": {"over": 1}, "under": {"under": 1}, "exactly": {"min": 1, "max": 1}}
    with Scanner("basketball", engine=cpu_engine) as game:
        game.apply({"conditions": [{"id": name, **total, **side} for name, side in sides.items()]})
        over, under, _ = (each.probability for each in game.query([[n] for n in sides]).results)

        def before(row):
            return game.anchor([row], apply=False).market[0].before

        assert before({"leg": "over"}) == pytest.approx(over / (over + under))
        assert before({"outcomes": {"over": 2, "under": 2}}) == pytest.approx(over / (over + under))
        assert before({"outcomes": dict.fromkeys(sides, 3)}) == pytest.approx(over)
