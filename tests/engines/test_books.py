"""A book's exposure, against a settlement by brute force."""

import itertools
import json
import random

import numpy as np
import pytest
from support import brute_book
from support.brute_book import Paths
from support.service_rig import dice

from jointrank import BadInput, Budgets, NotFound, OverBudget, Scanner
from jointrank.engine.sample import Sample
from jointrank.pricing.exposure.tails import tail_of
from jointrank.questions.exposure import outcomes

PLAYERS = ("ann.n", "bob.n", "cat.n")
MAYBE_OUT = [{"value": 1, "chance": 0.7}, {"value": "out", "chance": 0.3}]
EXACTLY = {"rel": 1e-9, "abs": 1e-8}


@pytest.fixture
def table(cpu_engine):
    def make(columns, name="a", budgets=None, **fields):
        conditions = [{"id": "some", "of": next(iter(columns)), "over": 1}]
        board = {"samples": columns, "conditions": conditions} | fields
        return Scanner(board, engine=cpu_engine, name=name, budgets=budgets)

    return make


def scores(rows, seed=0):
    draw = np.random.default_rng(seed)
    pace = draw.gamma(4, 0.75, rows)
    return {name: draw.poisson(pace) for name in PLAYERS}


def alike(columns):
    rows = len(next(iter(columns.values())))
    return Paths(columns, np.full(rows, 1 / rows))


def with_ann_maybe_out(paths):
    columns = {name: np.tile(cells, 2).astype(float) for name, cells in paths.columns.items()}
    columns["ann.n"][len(paths.masses) :] = np.nan
    return Paths(columns, np.concatenate([0.7 * paths.masses, 0.3 * paths.masses]))


def bets(count, boards="a", seed=0, measures=PLAYERS):
    draw = random.Random(seed)

    def leg():
        if draw.random() < 0.1:
            return {"result": draw.choice(["won", "won", "void", "lost"]), "odds": 1.7}
        line = {draw.choice(["over", "under"]): draw.randrange(6, 18) / 4}
        odds = {"odds": draw.choice([1.4, 1.9, 4])} if draw.random() < 0.6 else {}
        return {"board": draw.choice(boards), "of": draw.choice(measures)} | line | odds

    return [
        {
            "legs": [leg() for _ in range(draw.randint(1, 4))],
            "odds": draw.choice([1.5, 3.1, 12]),
            "stake": draw.choice([-1, -1, 1]) * draw.randint(1, 999) / 10,
        }
        for _ in range(count)
    ]


def single(stake, odds=2, **leg):
    return {"legs": [{"of": "x"} | leg], "odds": odds, "stake": stake}


def assert_exact(scanners, boards, positions, candidates=(), share=0.9, scratch="void"):
    columns, masses = brute_book.combined(boards)
    each = np.array([brute_book.profit(bet, columns, masses, scratch) for bet in positions])
    total = each.sum(axis=0)
    at_risk, tail = brute_book.tail(-total, masses, share)
    mean, shortfall = masses @ total, -tail @ total
    limit = shortfall + 40
    first, *others = scanners
    rules = {"share": share, "scratch": scratch, "limit": limit}
    answer = first.exposure(positions, candidates=candidates, others=others, **rules)
    assert (answer.mean, answer.standard_deviation, answer.worst) == pytest.approx(
        (mean, np.sqrt(masses @ (total - mean) ** 2), total[masses > 0].min()), **EXACTLY
    )
    assert (answer.value_at_risk, answer.shortfall) == pytest.approx(
        (at_risk, shortfall), **EXACTLY
    )
    assert [p.mean for p in answer.positions] == pytest.approx(each @ masses, **EXACTLY)
    assert [p.shortfall for p in answer.positions] == pytest.approx(-each @ tail, **EXACTLY)
    assert answer.payable >= -answer.worst - 1e-8
    for bet, found in zip(candidates, answer.candidates, strict=True):
        added = brute_book.profit(bet, columns, masses, scratch)

        def with_it(times, added=added):
            return brute_book.shortfall(-total - times * added, masses, share)

        wanted = (masses @ added, with_it(1) - shortfall)
        assert (found.mean, found.shortfall) == pytest.approx(wanted, **EXACTLY)
        if found.most is None:
            assert with_it(1e6) <= limit
        else:
            assert with_it(found.most) == pytest.approx(limit, **EXACTLY)


@pytest.mark.parametrize("share", [0.3, 0.9, 0.99])
@pytest.mark.parametrize("scratch", ["void", "drop"])
def test_a_book_on_one_board_is_exact(table, share, scratch):
    columns = scores(1000)
    board = table(columns, inputs=[{"id": "ann", "value": MAYBE_OUT}])
    paths = {"a": with_ann_maybe_out(alike(columns))}
    assert_exact([board], paths, bets(40), bets(25, seed=1), share, scratch)


@pytest.mark.parametrize("scratch", ["void", "drop"])
def test_small_boards_are_joined_exactly_even_for_a_candidate_elsewhere(table, scratch):
    a, b, c = scores(30), scores(21, 1), scores(17, 2)
    scanners = [table(a, inputs=[{"id": "ann", "value": MAYBE_OUT}]), table(b, "b"), table(c, "c")]
    paths = {"a": with_ann_maybe_out(alike(a)), "b": alike(b), "c": alike(c)}
    assert_exact(scanners, paths, bets(30, "ab"), bets(12, "abc", 1), scratch=scratch)


def test_long_parlays_of_lines_that_can_land_are_exact_beside_short_ones(table):
    columns, some = scores(3000), bets(150, seed=2)
    longer = [a | {"legs": a["legs"] + b["legs"]} for a, b in itertools.pairwise(some)]
    assert_exact([table(columns)], {"a": alike(columns)}, some + longer, longer[:5])


def test_a_board_of_moves_with_scenarios(compiled_engine):
    unsure = [{"value": 0.5, "chance": 0.2}, {"value": 2, "chance": 0.8}]
    with Scanner(dice(paths=300), engine=compiled_engine, name="a") as board:
        board.apply({"inputs": {"bob": unsure}})
        assert_exact([board], {"a": brute_book.paths_of(board)}, bets(20), bets(5, seed=1))


def test_a_model_whose_measures_are_doubles(cpu_engine):
    def path(random, drift=0.0):
        x = random.normal(3 + drift, 1)
        return {"x": x, "y": x + random.normal()}

    unsure = [{"value": -1, "chance": 0.4}, {"value": 0.5, "chance": 0.6}]
    conditions = [{"id": "up", "of": "x", "over": 3}]
    document = {"model": path, "paths": 500, "inputs": {"drift": unsure}, "conditions": conditions}
    book = bets(30, measures=("x", "y"))
    for leg in (leg for bet in book for leg in bet["legs"]):
        leg |= {side: leg[side] + 0.01 for side in leg.keys() & {"over", "under"}}
    with Scanner(document, engine=cpu_engine, name="a") as board:
        assert_exact([board], {"a": brute_book.paths_of(board)}, book[:25], book[25:])


def test_weights_and_what_is_given_decide_the_masses(table):
    a, b = scores(200), scores(90, 1)
    weights = np.random.default_rng(2).lognormal(size=200).round(4)
    first = table(a | {"w": weights}, weight={"relative": "w"})
    second = table(b, "b", inputs=[{"id": "ann", "value": MAYBE_OUT}])
    second.apply({"given": {"busy": {"of": "cat.n", "min": 2}}})
    left = {name: cells[b["cat.n"] >= 2] for name, cells in b.items()}
    paths = {"a": Paths(a, weights / weights.sum()), "b": with_ann_maybe_out(alike(left))}
    assert_exact([first, second], paths, bets(20, "ab"), bets(8, "ab", 1))
    assert_exact([first], {"a": paths["a"]}, bets(20), bets(8, seed=1))


def test_a_given_that_leaves_few_paths_or_none(table):
    board, book = table({"x": np.arange(1000)}), [single(-1, over=970.5)]
    few, none = ({"a": {"given": {"high": {"of": "x", "min": least}}}} for least in (950, 1000))
    answer = board.exposure(book, events=few)
    assert answer.mean == pytest.approx(-0.16) and "a: Only 50 effective" in answer.warnings[0]
    with pytest.raises(BadInput, match="no path is left"):
        board.exposure(book, events=none)


def test_two_boards_with_one_seed_are_independent(cpu_engine):
    early, late = (Scanner("basketball", engine=cpu_engine, name=name) for name in "ab")
    leg = {"of": "level", "over": 0.5}
    chance = early.tickets([{"legs": [leg]}]).results[0].price
    double = {"legs": [leg, leg | {"board": "b"}], "odds": 2, "stake": -1}
    answer = early.exposure([double], others=[late], share=0.5)
    assert (1 - answer.mean) / 2 == pytest.approx(chance**2, rel=1e-12)
    assert (answer.shortfall + 1) / 4 == pytest.approx(chance**2, abs=0.006)


@pytest.mark.parametrize("rows", [10_000, 7000], ids=["as many paths", "fewer"])
def test_a_double_of_0_209_on_sorted_tables(table, rows):
    first = table({"x": np.arange(10_000) < 4570})
    second = table({"x": np.arange(rows) < 0.457 * rows}, "b")
    double = [{"of": "x", "min": 1}, {"of": "x", "min": 1, "board": "b"}]
    answer = first.exposure([{"legs": double, "odds": 2, "stake": -1}], others=[second], share=0.5)
    assert (1 - answer.mean) / 2 == pytest.approx(0.457**2)
    assert (answer.shortfall + 1) / 4 == pytest.approx(0.209, abs=0.006)


def test_a_sampled_book_is_near_the_exact_one(table):
    a, b = scores(500), scores(333, 1)
    weights = np.random.default_rng(2).lognormal(0, 2, 333).round(6)
    first = table(a, inputs=[{"id": "ann", "value": MAYBE_OUT}])
    second = table(b | {"w": weights}, "b", weight={"relative": "w"})
    paths = {"a": with_ann_maybe_out(alike(a)), "b": Paths(b, weights / weights.sum())}
    columns, masses = brute_book.combined(paths)
    book = bets(30, "ab")
    total = sum(brute_book.profit(bet, columns, masses) for bet in book)
    answer = first.exposure(book, others=[second], share=0.95)
    deviation = np.sqrt(masses @ (total - masses @ total) ** 2)
    assert answer.mean == pytest.approx(masses @ total, **EXACTLY)
    assert answer.standard_deviation == pytest.approx(deviation, rel=0.02)
    wanted = brute_book.shortfall(-total, masses, 0.95)
    assert answer.shortfall == pytest.approx(wanted, abs=0.1 * deviation)
    assert sum(each.shortfall for each in answer.positions) == pytest.approx(answer.shortfall)


def shifted(seed):
    """Return normal draws that were sampled around 4, with their likelihood ratios."""
    x = np.random.default_rng(seed).normal(4, 1, 20_000)
    return {"x": x, "ratio": np.exp(8 - 4 * x)}


def test_likelihood_ratios_count_from_the_tail(table):
    columns = shifted(0)
    board, chance = table(columns, weight={"ratio": "ratio"}), 3.167e-5
    found = (columns["ratio"] * (columns["x"] > 4)).mean()
    answer = board.exposure([single(-1, 1001, over=4)], share=0.9999)
    assert found == pytest.approx(chance, rel=0.05) and answer.value_at_risk == -1
    assert (answer.mean, answer.shortfall) == pytest.approx((1 - 1001 * found, 1001e4 * found - 1))


def test_several_importance_sampled_boards_keep_their_gain(table):
    first, *others = (table(shifted(n), f"b{n}", weight={"ratio": "ratio"}) for n in range(4))
    book = [single(-1, 1e6, over=5, board=f"b{n}") for n in range(4)]
    answer = first.exposure(book, others=others, share=0.99)
    assert answer.shortfall == pytest.approx(4 * 2.8665e-7 * 1e6 / 0.01 - 4, rel=0.1)
    assert not answer.warnings


def test_losses_that_differ_only_in_their_last_bits_fall_in_order():
    draw = np.random.default_rng(0)
    losses = draw.choice([-1e6, -1, 0, 1, 1e6], 5000) * (1 + draw.integers(0, 9, 5000) * 2.0**-52)
    order = tail_of(losses, np.full(5000, 1 / 5000), 0.9).order
    assert order.tolist() == np.argsort(-losses, kind="stable").tolist()


def test_no_order_candidate_thread_or_batch_changes_a_figure(table, monkeypatch):
    def ask(positions, candidates):
        maybe = [{"id": "ann", "value": MAYBE_OUT}]
        first, *others = (
            table(scores(900 + n, n), name, inputs=maybe) for n, name in enumerate("abcd")
        )
        answer = first.exposure(positions, candidates=candidates, others=others, limit=3000)
        return answer.model_dump(exclude={"versions", "warnings"})

    book, tried = bets(40, "abc"), bets(9, "abcd", 1)
    wanted = ask(book, tried)
    assert ask(book, []) == wanted | {"candidates": []}
    assert ask(book, tried[4:5])["candidates"] == wanted["candidates"][4:5]
    backwards = {field: wanted[field][::-1] for field in ("positions", "candidates")}
    assert ask(book[::-1], tried[::-1]) == wanted | backwards
    monkeypatch.setattr(outcomes, "_threads_for", lambda *_: 3)
    assert ask(book, tried) == wanted
    monkeypatch.setattr(Sample.__init__, "__defaults__", (40_000,))
    assert ask(book, tried) == wanted


@pytest.mark.parametrize("held", ["a", "ab"])
def test_a_candidate_at_its_most_takes_a_sampled_book_to_the_limit(table, held):
    first, *others = (table(scores(2000, n), name) for n, name in enumerate("abc"))
    book = bets(30, held)
    legs = [{"board": name, "of": "bob.n", "over": 3} for name in ("a", "b")]
    bet = {"legs": legs, "odds": 9, "stake": -10}
    limit = first.exposure(book, others=others).shortfall + 500
    (found,) = first.exposure(book, candidates=[bet], limit=limit, others=others).candidates
    after = first.exposure([*book, bet | {"stake": -10 * found.most}], others=others)
    assert after.shortfall == pytest.approx(limit, rel=1e-9 if held == "ab" else 0.03)


@pytest.mark.parametrize(
    ("candidate", "limit", "change", "most"),
    [
        (single(-10, over=49.5), 150, 10, 5),
        (single(-10, over=49.5), 100, 10, 0),
        (single(-10, over=49.5), 50, 10, 0),
        (single(10, over=49.5), 150, -10, 25),
        (single(10, over=49.5), 50, -10, 15),  # and at least 5
        (single(10, over=49.5), -1, -10, 0),
        (single(10, over=-1), 50, -10, None),
        (single(0, over=49.5), 150, 0, None),
        (single(0, over=49.5), 50, 0, 0),
    ],
)
def test_the_most_of_a_candidate(table, candidate, limit, change, most):
    book = [single(-100, over=49.5)]
    answer = table({"x": np.arange(100)}).exposure(book, candidates=[candidate], limit=limit)
    assert (answer.candidates[0].shortfall, answer.candidates[0].most) == pytest.approx(
        (change, most)
    )


WON, LOST, VOID = {"result": "won"}, {"result": "lost"}, {"result": "void", "odds": 2}
OPEN, ANN = {"of": "bob.n", "over": 2.5}, {"of": "ann.n", "over": 2.5, "odds": 1.5}


@pytest.mark.parametrize(
    ("legs", "ann", "scratch", "taken", "backed"),
    [
        ([OPEN, WON], 1, "void", 50, 10),
        ([OPEN, VOID], 1, "void", 20, 10),
        ([OPEN, LOST], 1, "void", -10, 10),
        ([WON, WON], 1, "void", 50, -50),
        ([VOID], 1, "void", 0, 0),
        ([OPEN, ANN], "out", "void", 0, 0),
        ([OPEN, ANN], "out", "drop", 30, 10),
        ([OPEN, ANN], MAYBE_OUT, "drop", 50, 10),
        ([LOST, ANN], MAYBE_OUT, "void", 0, 10),
    ],
)
def test_what_is_payable(table, legs, ann, scratch, taken, backed):
    board = table(scores(200), inputs=[{"id": "ann", "value": ann}])
    for stake, wanted in ((-10, taken), (10, backed)):
        answer = board.exposure([{"legs": legs, "odds": 6, "stake": stake}], scratch=scratch)
        assert (answer.payable, answer.worst) == pytest.approx((wanted, -wanted))


def test_an_empty_book_still_judges_candidates(table):
    tried = [single(-10, 3, over=49.5)]
    answer = table({"x": np.arange(100)}).exposure([], candidates=tried, limit=50)
    assert (answer.mean, answer.shortfall, answer.payable, answer.warnings) == (0, 0, 0, [])
    (found,) = answer.candidates
    assert (found.mean, found.shortfall, found.most) == pytest.approx((-5, 20, 2.5))


def test_a_long_shot_with_no_price_is_paid_in_full_when_its_hopeless_leg_is_refunded(table):
    legs = [{"of": "x", "over": 99, "odds": 5}, {"of": "x", "over": 50.5}]
    answer = table({"x": np.arange(100)}).exposure([{"legs": legs, "odds": 1e7, "stake": -1}])
    assert (answer.worst, answer.shortfall) == pytest.approx((1 - 2e6, 2e6 - 1))


def test_a_refund_never_raises_the_odds_though_ratios_make_a_chance_pass_1(table):
    scanner = table({"x": [0, 1, 2, 3], "lr": [0.5, 2, 1, 1]}, weight={"ratio": "lr"})
    legs = [{"of": "x", "over": 0, "push": "drop"}, {"of": "x", "under": 9}]
    answer = scanner.exposure([{"legs": legs, "odds": 3, "stake": -1}])
    assert (answer.worst, answer.payable) == (-2, 2)


def test_a_what_if_that_leaves_no_path_is_named(table):
    events = {"a": {"given": {"never": {"of": "x", "over": 500}}}}
    with pytest.raises(BadInput, match=r"^events\.a\.given: no path is left"):
        table({"x": np.arange(100)}).exposure([single(-1, over=5)], events=events)


def test_a_bet_that_never_wins_and_a_thin_tail_are_warned_of(table):
    never, lost = single(-1, 1e15, over=500), {"legs": [LOST], "odds": 2, "stake": -0.001}
    book = [lost, never, single(-1, over=98.5)]
    answer = table({"x": np.arange(100)}).exposure(book, candidates=[never] * 7)
    assert (answer.shortfall, answer.payable) == pytest.approx((-0.001, 1e15))
    own, tried, thin = answer.warnings
    assert own.startswith("positions[1] wins on no path") and "[4] and 2 more win on" in tried
    assert "about 1 " in thin


@pytest.mark.parametrize("name", ["line", "half", "zero", "least", "range"])
@pytest.mark.parametrize("sign", ["", "!"])
def test_an_id_is_refused_with_a_leg_that_settles_the_same(table, name, sign):
    bounds = {
        "line": {"over": 2, "odds": 1.8},
        "half": {"under": 2.25, "push": "lose"},
        "zero": {"over": 0},
        "least": {"min": 2},
        "range": {"over": 1, "max": 3},
    }
    board = table({"x": np.arange(6)}, conditions=[{"id": name, "of": "x"} | bounds[name]])
    with pytest.raises(BadInput, match=r"positions\[0\].legs\[0\]: .* is an id") as refusal:
        board.exposure([{"legs": [sign + name], "odds": 2, "stake": 1}])
    written = json.loads("{" + str(refusal.value).partition("{")[2])
    assert board.exposure([{"legs": [written], "odds": 2, "stake": 1}]).payable == 1
    named, spelt = board.tickets([{"legs": [sign + name]}, {"legs": [written]}]).results
    assert named == spelt


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"stake": None}, ".stake: must be a number"),
        ({"stake": True}, ".stake: must be a number"),
        ({"stake": float("nan")}, ".stake: must be a number"),
        ({"odds": 1}, ".odds: odds must be above 1"),
        ({"id": 7}, ".id: must be text"),
        ({"given": []}, ".given: unknown field"),
        ({"legs": [{"of": "an.n", "over": 1}]}, ".legs[0].of: unknown"),
        ({"legs": [{"legs": [OPEN, "some"], "at_least": 1}]}, ".legs[0].legs[1]: 'some' is an id"),
        ({"legs": [{"result": "void"}]}, ".legs[0]: a void leg needs its `odds`"),
        ({"legs": [OPEN, {"of": "ann.n", "over": 1}]}, ": a leg always drops out"),
        ({"legs": [OPEN | {"board": "b"}]}, "unknown board 'b'"),
    ],
)
def test_a_bad_position_fails_the_request_and_a_bad_candidate_only_itself(table, change, words):
    board = table(scores(50), inputs=[{"id": "ann", "value": "out"}])
    good = {"legs": [OPEN], "odds": 2, "stake": 1}
    with pytest.raises((BadInput, NotFound), match=r"^positions\[1\]") as refusal:
        board.exposure([good, good | change], scratch="drop")
    assert words in str(refusal.value)
    bad, fine = board.exposure([good], candidates=[good | change, good], scratch="drop").candidates
    assert words in bad.error.detail and bad.mean is None
    assert fine.shortfall == pytest.approx(1)


def test_odds_are_needed_but_may_be_on_an_only_leg(table):
    board = table(scores(50))
    assert board.exposure([{"legs": [ANN], "stake": np.float32(-2)}]).payable == 1
    with pytest.raises(BadInput, match=r"positions\[0\].odds: missing"):
        board.exposure([{"legs": [ANN, ANN], "stake": 1}])


@pytest.mark.parametrize("budget", [{"measures": 2**16}, {"conditions": 2**20}])
def test_outcomes_past_a_budget_are_refused(table, budget):
    first, second = (table(scores(1000), name, Budgets(**budget)) for name in "ab")
    assert first.exposure(bets(5)).payable > 0
    with pytest.raises(OverBudget, match="positions: "):
        first.exposure(bets(5, "ab"), others=[second])


def test_others_that_are_no_list_of_scanners_are_refused(table):
    scanner, bet = table({"x": [0, 1]}), {"legs": [{"of": "x", "over": 0.5}], "odds": 2, "stake": 1}
    for others in (scanner, {"a": scanner}, iter([scanner])):
        with pytest.raises(BadInput, match="others: must be a list"):
            scanner.exposure([bet], others=others)
