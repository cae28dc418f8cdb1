"""Boards of samples on each engine, against exact arithmetic on the table itself."""

import itertools
import json
import math
import operator
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from support.sample_boards import DOUBTFUL, TOSS_CONDITIONS, TOSSES, columns, table_board
from support.service_rig import anywhere
from support.small_board import small_board

from jointrank import BadInput, Scanner

TESTS = {"min": operator.ge, "max": operator.le, "over": operator.gt, "under": operator.lt}
EXACT = {name: [Fraction(str(x + 0)) for x in v.tolist()] for name, v in columns().items()}


@pytest.fixture
def engine(watched):
    return watched[0]


def sums(of):
    terms = of if isinstance(of, dict) else dict.fromkeys([of] if isinstance(of, str) else of, 1)
    return [sum(k * EXACT[name][row] for name, k in terms.items()) for row in range(333)]


def truth(leg):
    bounds = [(TESTS[key], Fraction(str(leg[key]))) for key in TESTS if key in leg]
    return np.array([all(test(x, bound) for test, bound in bounds) for x in sums(leg["of"])])


def test_hits_are_those_of_the_table(engine):
    board = table_board(inputs=[])
    truths = {item["id"]: truth(item) for item in board["conditions"]}
    answer = Scanner(board, engine=engine).ranking()
    assert (answer.paths, answer.cut_short, len(answer.results)) == (333, 0, 50)
    for result in answer.results:
        assert result.hits == np.all([truths[name] for name in result.conditions], axis=0).sum()


@pytest.mark.parametrize("rows", [1, 127, 4097 + 128])
def test_every_engine_gives_the_same_bytes(engine, cpu_engine, rows):
    board = table_board(columns(rows))
    events = [
        {"conditions": [{"id": "lost", "of": "loss", "min": -0.45, "odds": 3}]},
        {"inputs": {"ann": DOUBTFUL}, "odds": {"up": 1.5}},
        {"remove": ["both"], "conditions": [{"id": "late", "of": "clock", "over": 1.999}]},
        {"inputs": {"bob": "out"}, "quotes": [{"conditions": ["up", "lost"], "odds": 4}]},
    ]
    with Scanner(board, engine=engine) as ours, Scanner(board, engine=cpu_engine) as cpu:
        for event in events:
            for ask in (
                lambda scanner, event=event: scanner.apply(event, masks=True, movers=3),
                lambda scanner: scanner.cascade(),
                lambda scanner: scanner.query([["ann_3", "!lost", "up"]], subsets=True),
                lambda scanner: scanner.distributions(),
                lambda scanner: scanner.tickets([{"legs": ["ann_3", "lost"], "given": ["up"]}]),
            ):
                assert anywhere(ask(ours).model_dump()) == anywhere(ask(cpu).model_dump())
        again = Scanner(json.loads(json.dumps(ours.board())), engine=cpu_engine)
        assert again.ranking().hash == ours.ranking().hash


def test_a_boards_own_paths_rank_as_it_does(engine):
    with Scanner(small_board(), engine=engine) as process:
        wanted, table = process.ranking(masks=True), process.samples()
    assert table.column_names == ["level", "clock", "ann.wins", "bob.wins"]
    board = {"samples": table, "conditions": small_board()["conditions"]}
    found = Scanner(board, engine=engine).ranking(masks=True)
    assert (found.hash, found.masks_hash) == (wanted.hash, wanted.masks_hash)


def test_scenarios_come_with_their_weights(cpu_engine):
    found = Scanner(table_board(), engine=cpu_engine).samples(["debt", "loss"]).to_pandas()
    assert list(found) == ["scenario", "weight", "loss", "debt"]
    assert found.groupby("scenario").weight.agg(["first", "size"]).values.tolist() == [
        [0.7, 333],
        [0.3, 333],
    ]
    assert found[333:].loss.tolist() == columns()["loss"].tolist()
    assert found[333:].debt.tolist() == columns()["debt"].tolist()
    clash = table_board(columns() | {"weight": np.ones(333)}, weight=None)
    with pytest.raises(BadInput, match="'weight' is also"):
        Scanner(clash, engine=cpu_engine).samples()


@pytest.mark.parametrize(
    ("of", "line"),
    [
        *itertools.product(["loss", "clock", {"clock": 1, "loss": -1}], [1, 0.25, 0.75, 0.5, 0.3]),
        ("loss", -0.25),
        ("debt", int(columns()["debt"][0]) + 0.25),
        ("debt", int(columns()["debt"][0]) + 1),
    ],
    ids=str,
)
@pytest.mark.parametrize("side", ["over", "under"])
def test_lines_push_on_any_decimals(cpu_engine, of, line, side):
    exact = Fraction(str(line))
    halves = [exact + step for step in (Fraction(-1, 4), Fraction(1, 4))]
    lines = halves if 4 * exact % 2 == 1 and of == "debt" else [exact]
    won, back = (
        np.array([Fraction(sum(test(x, at) for at in lines), len(lines)) for x in sums(of)])
        for test in (TESTS[side], operator.eq)
    )
    own, up = won.sum() / (333 - back.sum()), truth({"of": "level", "min": 1})
    legs = [{"of": of, side: line}, "up"]
    answer = Scanner(table_board(), engine=cpu_engine).tickets(
        [{"legs": legs[:1]}, {"legs": legs}], push="drop", precision=0.001
    )
    wanted = [own, (won + back * own)[up].sum() / 333]
    assert [result.price for result in answer.results] == pytest.approx(wanted, abs=1e-12)
    assert answer.results[0].paths == {"board": 333}


def test_distributions_are_in_the_users_units(cpu_engine):
    of = ["debt", "clock", {"debt": 1, "loss": -3}]
    found = Scanner(table_board(), engine=cpu_engine).distributions(of=of, thresholds=9)
    for each in found.distributions:
        values = sorted(sums(each.of))
        assert (each.min, each.max) == (float(values[0]), float(values[-1]))
        assert each.mean == pytest.approx(float(sum(values) / 333), rel=1e-12)
        assert each.standard_deviation == pytest.approx(np.std(np.array(values, float)))
        assert [q.value for q in each.quantiles] == [
            float(values[math.ceil(Fraction(str(q.share)) * 333) - 1]) for q in each.quantiles
        ]
        for row in each.thresholds:
            reaching = sum(value >= Fraction(str(row.at_least)) for value in values)
            assert row.probability == pytest.approx(reaching / 333, rel=1e-11)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        *(({field: 1}, f"{field}: this belongs") for field in ("paths", "steps", "seed", "moves")),
        ({"inputs": [{"id": "ann", "value": 0.5}]}, 'is 1 or "out"'),
        ({"inputs": [{"id": "ann", "spread": 0.5}]}, "needs moves"),
        ({"conditions": [{"id": "a", "of": "los", "min": 1}]}, "unknown column 'los'; did you"),
        ({"samples": "nowhere.csv"}, "nowhere.csv: No such file"),
        ({"samples": "a" * 64}, "no table"),
        ({"samples": [1, 2]}, "no table"),
        ({"samples": None}, "no table"),
    ],
)
def test_bad_boards(cpu_engine, changes, words):
    with pytest.raises(BadInput, match=words):
        Scanner(table_board() | changes, engine=cpu_engine)


def test_what_needs_moves_is_refused(cpu_engine):
    scanner = Scanner(table_board(), engine=cpu_engine)
    for event in (
        {"inputs": {"ann": 0}},
        {"inputs": {"ann": [{"value": 2, "chance": 1}]}},
        {"start": {"level": 1}},
        {"scales": {"loss": 2}, "remove": ["up"]},
    ):
        with pytest.raises(BadInput, match="needs moves"):
            scanner.apply(event)
    with pytest.raises(BadInput, match="needs moves"):
        scanner.anchor([{"leg": "up", "probability": 0.5}])
    assert scanner.version == 1


def test_a_sum_that_could_overflow_64_bits_is_added_in_doubles(cpu_engine):
    board = {"samples": {"vast": [2e15, 0], "fine": [1e-6, 1e-6]}}
    board["conditions"] = [{"id": "a", "of": ["vast", "fine"], "min": 0}]
    (found,) = Scanner(board, engine=cpu_engine).distributions(of=[["vast", "fine"]]).distributions
    assert (found.min, found.max) == (1e-6, 2e15)


def test_a_path_starts_from_the_board_files_folder(tmp_path, cpu_engine, caplog):
    (tmp_path / "tosses.csv").write_bytes(TOSSES.replace(b"\n", b",x\n"))
    (tmp_path / "b.json").write_text(
        json.dumps({"samples": "tosses.csv", "conditions": TOSS_CONDITIONS})
    )
    with Scanner(tmp_path / "b.json", engine=cpu_engine) as scanner:
        assert scanner.query([["ann", "small"]]).results[0].probability == 0.5
        assert (
            scanner.samples()
            .to_pandas()
            .equals(
                pd.read_csv(tmp_path / "tosses.csv", dtype={"ann.n": "i4", "bob.n": "i4"}).iloc[
                    :, :3
                ]
            )
        )
    assert "Left out" in caplog.text
