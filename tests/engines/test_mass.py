"""What is given and the paths' weights, against NumPy, on each source and each engine."""

import numpy as np
import pytest
from support.brute_mass import Brute
from support.sample_boards import DOUBTFUL, columns
from support.service_rig import dice

from jointrank import BadInput, Scanner
from jointrank.gpu import GpuEngine

CONDITIONS = [
    {"id": "ann_3", "of": "ann.n", "over": 3, "odds": 2},  # it can land, so it is refunded
    {"id": "bob_3", "of": "bob.n", "min": 3, "odds": 2.2},
    {"id": "up", "of": "level", "min": 3, "odds": 1.8},
    {"id": "middling", "of": ["ann.n", "cat.n"], "min": 4, "under": 8},
    {"id": "cat_2", "of": "cat.n", "under": 2.25, "odds": 3},
]
RULES = {
    "conditions": CONDITIONS,
    "combinations": [{"size": size} for size in (1, 2, 3, 4)],
    "payout": "product",
    "rank": {"top": 100, "caution": 0.5},
}
INPUTS = [{"id": "ann"}, {"id": "bob", "value": DOUBTFUL}, {"id": "cat"}]
MODEL = """
def path(random, present={"ann": True, "bob": True, "cat": True}, rate=3.0):
    lift = random.uniform(0.6, 1.4) * (1.0 if present["bob"] else 1.2)
    counts = {name: random.poisson(rate * lift) for name in present}
    return {"n": counts, "level": round(3 * lift + random.normal(), 1)}
"""
KNOWN = {"not middling": "!middling", "some": {"of": "level", "over": 1}}
CASES = {
    "a mask": {"given": KNOWN},
    "a void scenario": {"given": {"g": {"legs": ["bob_3", "!middling", "up"], "at_least": 2}}},
    "a tail with ties": {"given": KNOWN | {"bad": {"of": "level", "beyond": 0.8}}},
    "a lower tail": {"given": {"good": {"of": ["ann.n", "cat.n"], "beyond": 0.25}}},
    "relative": {"weight": {"relative": "cat.n"}},
    "log, given": {"weight": {"log": "level"}, "given": KNOWN},
    "ratio": {"weight": {"ratio": "cat.n"}},
    "ratio, a tail": {"weight": {"ratio": "cat.n"}, "given": {"t": {"of": "level", "beyond": 0.6}}},
}


def board_of(source, case):
    if source == "moves":
        return dice(paths=700, inputs=INPUTS) | RULES | CASES[case]
    if source == "model":
        return {"model": MODEL, "paths": 700, "inputs": INPUTS[1:2]} | RULES | CASES[case]
    table = columns(9000)
    table |= {"cat.n": columns(9000, 1)["ann.n"], "level": table["loss"] + 3}
    return {"samples": table, "inputs": INPUTS} | RULES | CASES[case]


every_case = pytest.mark.parametrize("case", CASES)
every_source = pytest.mark.parametrize("source", ["moves", "table", "model"])


def figures(found, wanted):
    return {name: getattr(found, name) for name in wanted}


@every_case
@every_source
def test_every_question_agrees_with_numpy(cpu_engine, source, case):
    board = board_of(source, case)
    scanner, brute = Scanner(board, engine=cpu_engine), Brute.of(board, cpu_engine)
    answer = scanner.ranking()
    assert answer.effective_paths == pytest.approx(brute.effective_paths) and answer.ranked > 4
    for result in answer.results:
        wanted = brute.price(result.conditions)
        assert figures(result, wanted) == pytest.approx(wanted, 1e-9), result.conditions

    asked = [["!up", "bob_3"], ["ann_3"], ["cat_2", "!ann_3", "up"]]
    tickets = scanner.tickets([{"legs": legs} for legs in asked], push="lose").results
    for legs, price, ticket in zip(asked, scanner.query(asked).results, tickets, strict=True):
        wanted = brute.price(legs)
        assert figures(price, wanted) == pytest.approx(wanted, 1e-9)
        assert (ticket.price, ticket.stands) == pytest.approx((price.probability, price.stands))
        assert not price.hits or 0.6 < ticket.standard_error / price.standard_error < 1.6

    for given in ([], ["!cat_2"], [{"of": "ann.n", "beyond": 0.7}, "!cat_2"]):
        narrowed = brute.given(given)
        stands = brute.stands([{"of": "bob.n"}, *given])
        found = scanner.distributions(of=["bob.n"], given=given)
        [counted] = found.distributions
        assert found.effective_paths == pytest.approx(narrowed.effective_paths)
        assert counted.mean == pytest.approx(narrowed.mean(brute.cells["bob.n"], stands))
        [ticket] = scanner.tickets([{"legs": ["bob_3"], "given": given}]).results
        assert ticket.price == pytest.approx(narrowed.price(["bob_3"])["probability"])
        for each in counted.thresholds:
            reached = brute.cells["bob.n"] >= each.at_least
            assert each.probability == pytest.approx(narrowed.mean(reached, stands))


@every_case
def test_an_edge_with_refunds_is_the_tickets(cpu_engine, case):
    scanner = Scanner(board_of("moves", case), engine=cpu_engine)
    results = scanner.ranking(by="edge").results
    tickets = [{"legs": each.conditions, "odds": each.payout} for each in results]
    edges = [each.edge for each in scanner.tickets(tickets).results]
    assert len(edges) > 5 and edges == pytest.approx([each.edge for each in results], abs=1e-9)


@every_case
@every_source
def test_the_gpu_gives_the_same_bytes(device, cpu_engine, source, case):
    board = board_of(source, case)
    ours, theirs = Scanner(board, engine=GpuEngine(device)), Scanner(board, engine=cpu_engine)
    events = [
        {},
        {"given": {"more": "!cat_2"}},
        {"odds": {"ann_3": None, "cat_2": None}},
        {"inputs": {"bob": 1}, "given": {"more": None}},
    ]
    for event, by in zip(events, ["edge", "lift", "probability", "edge"], strict=True):
        got, wanted = (each.apply(event, by=by, masks=True) for each in (ours, theirs))
        assert got.model_dump(exclude={"engine"}) == wanted.model_dump(exclude={"engine"})


@pytest.mark.parametrize("rows", [1, 129, 2500])
def test_the_gpu_tests_a_tables_plain_legs_itself(device, cpu_engine, rows):
    draw = np.random.default_rng(rows)
    table = {
        "narrow": draw.normal(size=rows).round(2),
        "wide": draw.integers(-(2**40), 2**40, rows),
        "double": draw.normal(size=rows) * 1e-30,
    }
    table["narrow"][0], table["wide"][0], table["double"][0] = 0.5, 1, -0.0  # passes every leg
    conditions = [{"id": name, "of": name, "under": 0, "odds": 2} for name in table]
    board = {"samples": table, "conditions": conditions, "rank": {"by": "probability"}}
    board["combinations"] = [{"size": 1}, {"size": 2}]
    many = {f"leg{n}": {"of": "narrow", "max": 0.5 + n / 100} for n in range(61)}
    events = [
        {"given": {"a": {"of": "narrow", "over": -1}}},
        {"given": {"b": "!wide"}},
        {"conditions": [conditions[0] | {"under": 1.5}]},
        {"given": {"c": {"of": "double", "min": -1e-30, "max": 0}}},
        {"given": many},
    ]
    gpu, cpu = (Scanner(board, engine=engine) for engine in (GpuEngine(device), cpu_engine))

    def check(event):
        found, wanted = (each.apply(event, masks=True).model_dump() for each in (gpu, cpu))
        assert found | {"engine": "cpu"} == wanted

    for event in events:
        check(event)
        with pytest.raises(BadInput, match="no path is left"):
            gpu.apply({"given": {"a": {"of": "wide", "over": 2**41}}})
        assert gpu._current.sample.known is None
    check({"given": {"one too many": {"of": "wide", "min": 1}}})
    assert gpu._current.sample.known


def test_a_given_alone_simulates_nothing_more(watched):
    engine, calls = watched
    scanner = Scanner(dice(), engine=engine)
    scanner.apply({"given": {"a": "high"}})
    calls.clear()
    scanner.apply({"given": {"b": {"of": "ann.n", "under": 5}}})
    assert scanner.apply({"given": {"a": None}}).effective_paths < 256
    assert calls.count("simulate") == 0


def test_a_leg_keeps_the_bounds_that_it_was_given_with(cpu_engine):
    scanner = Scanner(dice(), engine=cpu_engine)
    left = scanner.apply({"given": {"low": "!high"}}).effective_paths
    moved = scanner.apply({"conditions": [{"id": "high", "of": "level", "min": 1}]})
    assert moved.effective_paths == left
    assert scanner.board()["given"] == {"low": {"of": "level", "under": 3}}
    assert scanner.apply({"remove": ["high"]}).effective_paths == left
    again = Scanner(scanner.board(), engine=cpu_engine).ranking()
    assert (again.hash, again.effective_paths) == (scanner.ranking().hash, left)
    assert scanner.apply({"given": {"low": None}}).effective_paths == 256


@pytest.mark.parametrize(
    "bounds", [{"min": 2, "over": 2, "max": 5, "under": 5}, {"min": 4, "max": 2}, {"max": 3}]
)
def test_an_opposite_is_written_out_exactly(cpu_engine, bounds):
    board = dice(conditions=[{"id": "c", "of": "level"} | bounds], given={"g": "!c"})
    board["given"]["pair"] = {"legs": ["!c", {"of": "ann.n", "min": 3}], "at_least": 2}
    first = Scanner(board, engine=cpu_engine)
    assert '"!c"' not in str(first.board()).replace("'", '"')
    again = Scanner(first.board(), engine=cpu_engine)
    assert again.ranking().effective_paths == first.ranking().effective_paths < 256


@pytest.mark.parametrize(
    ("event", "words"),
    [
        ({"given": {"x": {"of": "level", "min": 99}}}, "no path is left"),
        ({"given": {"x": "bob_3"}, "inputs": {"bob": "out"}}, "no path is left"),
        ({"given": {"x": "hihg"}}, "given.x.condition: unknown condition"),
        ({"given": {"x": {"condition": "high", "odds": 2}}}, "no bet"),
        ({"given": {"x": {"of": "level", "beyond": 1}}}, "below 1"),
        ({"given": {"x": {"of": "level", "beyond": 0.9, "min": 1}}}, "leg of its own"),
        ({"given": {n: {"of": "level", "beyond": 0.9} for n in "xy"}}, "only one"),
        ({"given": {f"g{n}": "high" for n in range(257)}}, "limit is 256"),
    ],
)
def test_a_bad_given_changes_nothing(cpu_engine, event, words):
    scanner = Scanner(dice(), engine=cpu_engine)
    with pytest.raises(BadInput, match=words):
        scanner.apply(event)
    assert scanner.version == 1 and "given" not in scanner.board()


def test_a_tail_is_no_bet(cpu_engine):
    tail = {"of": "level", "beyond": 0.9}
    tickets = [{"legs": [tail]}, {"legs": ["high"], "given": [tail, tail | {"beyond": 0.1}]}]
    first, second = Scanner(dice(), engine=cpu_engine).tickets(tickets).results
    assert "only a `given`" in first.error.detail and "only one" in second.error.detail


def test_few_paths_are_warned_of_and_an_event_gets_more(cpu_engine):
    scanner = Scanner(dice(given={"rare": {"of": "level", "min": 6}}), engine=cpu_engine)
    assert "effective paths are left" in scanner.ranking().warnings[0]
    more = scanner.apply({"paths": 2**14})
    wanted = Scanner(scanner.board(), engine=cpu_engine).ranking()
    assert (more.paths, more.warnings, more.hash) == (2**14, [], wanted.hash)
    with pytest.raises(BadInput, match="longer table"):
        Scanner(board_of("table", "a mask"), engine=cpu_engine).apply({"paths": 5})


def test_a_cascade_and_its_movers_follow_what_is_given(cpu_engine):
    scanner = Scanner(dice(given={"g": "bob_3"}), engine=cpu_engine)
    for followup in scanner.cascade(movers=2).followups:
        event = {"inputs": dict.fromkeys(followup.out, "out")}
        if "bob" in followup.out:
            assert not followup.results and "no path is left" in followup.warnings[-1]
        else:
            wanted = scanner.what_if(event, movers=2)
            assert (followup.hash, followup.movers) == (wanted.hash, wanted.movers)


@pytest.mark.parametrize("case", ["a mask", "a tail with ties", "log, given", "ratio"])
def test_a_deeper_ticket_is_that_of_a_larger_board(cpu_engine, case):
    board = board_of("moves", case)
    asked = [
        {"legs": ["up", "ann_3"], "given": [{"of": "cat.n", "beyond": 0.6}]},
        {"legs": ["ann_3"]},
    ]
    for ticket in asked:
        [deep] = Scanner(board, engine=cpu_engine).tickets([ticket], precision=0.03).results
        larger = Scanner(board | {"paths": deep.paths["board"]}, engine=cpu_engine)
        [wanted] = larger.tickets([ticket]).results
        assert deep.paths["board"] > 700
        assert (deep.price, deep.standard_error) == pytest.approx(
            (wanted.price, wanted.standard_error)
        )


def test_anchoring_meets_a_market_under_what_is_given(cpu_engine):
    board = dice(paths=20_000, given={"g": {"of": "level", "min": 4}})
    scanner = Scanner(board, engine=cpu_engine)
    [target] = scanner.anchor([{"leg": "ann_3", "probability": 0.6}]).market
    assert target.met and scanner.query([["ann_3"]]).results[0].probability == pytest.approx(
        target.after
    )


def test_a_download_carries_the_mass(cpu_engine):
    board = board_of("moves", "a tail with ties") | {"inputs": dice()["inputs"]}
    scanner = Scanner(board, engine=cpu_engine)
    again = {"samples": scanner.samples(), "weight": {"relative": "weight"}} | RULES
    chances = (
        [each.probability for each in one.query([["up"], ["ann_3", "bob_3"]]).results]
        for one in (scanner, Scanner(again, engine=cpu_engine))
    )
    assert next(chances) == pytest.approx(next(chances))


def test_the_parts_of_a_shortfall_add_up(cpu_engine):
    losses = np.random.default_rng(0).poisson(2, (3, 1234))
    table = {f"loan.{n}": loss for n, loss in enumerate(losses)} | {"w": losses[0] + 0.5}
    for weight in (None, {"relative": "w"}, {"ratio": "w"}):
        conditions = [{"id": "c", "of": "loan.0", "min": 1}]
        scanner = Scanner(
            {"samples": table, "weight": weight, "conditions": conditions}, engine=cpu_engine
        )
        names = list(table)[:3]
        [whole] = scanner.distributions(of=[names], quantiles=[0.95]).distributions
        scanner.apply({"given": {"bad": {"of": names, "beyond": 0.95}}})
        parts = [each.mean for each in scanner.distributions(measures=names).distributions]
        assert sum(parts) == pytest.approx(whole.quantiles[0].shortfall)
