"""A table keeps its values as they were uploaded, at any size."""

import io
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.outcomes import assert_same

from jointrank import Scanner
from jointrank.board.compiler import compile_board
from jointrank.board.table import SampleTable
from jointrank.samples.reading import read_table, table_of
from jointrank.samples.sources import with_table

# Written by the first release with wide cells. Never regenerate it.
TABLE_2 = Path(__file__).with_name("table-2.table")
MIXED = {
    "count": [1, 2, 3],
    "third": [1 / 3, -0.0, 2e-300],
    "tiny": [2.05e-9, 2.11e-9, -2.14e-9],
    "money": [0.01, 400.1, 3e12],
    "id": [2**53 + 1, -5, 2**62 - 1],
}


def hits(engine, table, *bets):
    """How many rows each bet holds on, as a condition and as a leg alike."""
    conditions = [{"id": f"c{n}", **bet} for n, bet in enumerate(bets)]
    board = {"samples": table, "conditions": conditions, "combinations": []}
    with Scanner(board, engine=engine) as scanner:
        found = [each.hits for each in scanner.query([[c["id"]] for c in conditions]).results]
        tickets = scanner.tickets([{"legs": [bet]} for bet in bets], push="lose").results
    assert [round(each.price * each.paths["board"]) for each in tickets] == found
    return found


def test_format_2_stays_as_it_was_released(cpu_engine):
    stored = SampleTable(np.fromfile(TABLE_2, np.uint8))
    assert stored.id == table_of(MIXED).table.id
    assert [each.cell for each in stored.columns] == ["i4", "f8", "i4", "i8", "i8"]
    board = {"samples": MIXED, "conditions": [{"id": "c", "of": "count", "min": 1}]}
    assert Scanner(board, engine=cpu_engine).samples().to_pydict() == MIXED


def test_tiny_huge_and_long_values_compare_as_they_are(compiled_engine):
    bets = [
        {"of": "tiny", "over": 2.1e-9},
        {"of": "money", "over": 0},
        {"of": "money", "min": 3e12},
        {"of": "third", "over": 0},
        {"of": "third", "min": 1 / 3},
        {"of": "third", "min": 0, "max": 0},
        {"of": "id", "over": 2**53},
        {"of": "count", "under": 1e300, "over": -1e300},
    ]
    assert hits(compiled_engine, MIXED, *bets) == [1, 3, 1, 2, 1, 1, 2, 3]


@pytest.mark.parametrize("kind", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("other", [0.5, 0.00001, 1 / 3, 6e4])
def test_short_decimals_add_up_exactly_beside_any_others(compiled_engine, kind, other):
    table = {"a": np.array([0.1, 100.1, -other], kind), "b": np.array([0.2, -99.8, -other], kind)}
    bets = [{"of": ["a", "b"], key: 0.3} for key in ("over", "min")]
    bets += [{"of": {"a": 3}, "min": 0.3, "max": 0.3}, {"of": "a", "min": 100.1, "max": 100.1}]
    assert hits(compiled_engine, table, *bets) == [0, 2, 1, 1]


def test_singles_are_the_decimals_that_they_print_as():
    singles = np.random.default_rng(0).normal(size=500).astype(np.float32) ** 5
    text = "\n".join(["x", *map(str, singles)]).encode()
    assert table_of({"x": singles}).table.id == read_table(io.BytesIO(text)).table.id


def test_a_captains_multiplier_and_a_thousand_weights(compiled_engine):
    engine = compiled_engine
    team = {"ana": [20.1, 8.4, 15, 30], "bo": [11.3, 22.2, 15, 2], "cy": [5, 7, 15.5, 10]}
    lineup = {"ana": 1.5, "bo": 1, "cy": 1}
    assert hits(engine, team, {"of": lineup, "over": 46.45}, {"of": lineup, "min": 46.45}) == [2, 3]
    board = {"samples": team, "conditions": [{"id": "c", "of": lineup, "min": 0}]}
    assert Scanner(board, engine=engine).distributions(of=[lineup]).distributions[0].mean == 49.5625

    draw = np.random.default_rng(0)
    cells, weights = draw.normal(size=(200, 1024)), draw.normal(size=1024)
    portfolio = {"of": {f"{n}": weight for n, weight in enumerate(weights)}, "over": 3}
    assert hits(engine, cells, portfolio) == [(cells @ weights > 3).sum()]


@pytest.mark.parametrize("size", [2e-300, 2.12e-9, 1, 3e12, 1e300])
@pytest.mark.parametrize("digits", [3, 17])
def test_a_distribution_is_right_at_any_size(cpu_engine, size, digits):
    unit = np.random.default_rng(0).normal(0.3, 1, 1000)
    values = np.array([float(f"{each * size:.{digits - 1}e}") for each in unit])
    board = {"samples": {"x": values}, "conditions": [{"id": "c", "of": "x", "min": 0}]}
    with Scanner(board, engine=cpu_engine) as scanner:
        (found,) = scanner.distributions(of="x", quantiles=[0.99], thresholds=40).distributions
    rising, (tail,) = np.sort(values), found.quantiles
    assert (found.min, found.max, tail.value) == (rising[0], rising[-1], rising[989])
    wanted = [np.mean(values / size), np.std(values / size), np.mean(rising[990:] / size)]
    got = [found.mean / size, found.standard_deviation / size, tail.shortfall / size]
    assert got == pytest.approx(wanted, rel=1e-12)
    assert 16 <= len(found.thresholds) <= 40
    for cut in found.thresholds:
        assert cut.probability == (values >= cut.at_least).mean()
        assert cut.at_least == float(f"{cut.at_least:.1e}")


@pytest.mark.slow
def test_both_engines_give_the_same_bytes_on_every_kind_of_sum(device, cpu_engine):
    from jointrank.gpu import GpuEngine

    @settings(max_examples=25)
    @given(st.integers(0, 2**32))
    def check(seed):
        draw = np.random.default_rng(seed)
        table = {
            "whole": draw.poisson(3, 301),
            "cents": draw.normal(size=301).round(2),
            "wide": draw.poisson(2, 301) * 10**12,
            "double": np.where(draw.random(301) < 0.5, 0.1, draw.normal(size=301)),
            "tiny": draw.normal(size=301) * 10.0 ** draw.integers(-30, 0),
        }
        conditions = []
        for number in range(9):
            names = draw.permutation(list(table))[: draw.integers(1, 4)].tolist()
            of = {name: draw.choice([1, 1, -0.1, 1 / 3, 1e-12, 7e9]) for name in names}
            line = float(f"{sum(times * table[name][0] for name, times in of.items()):.13g}")
            side = draw.choice(["over", "under", "min"]).item()
            conditions.append({"id": f"c{number}", "of": of, side: line, "odds": 1.9})
        document = {"samples": table, "conditions": conditions, "payout": "product"}
        board, state = compile_board(*with_table(document))
        rank = board.rank._replace(by="edge", top=300)
        ours, theirs = (each.load(board) for each in (GpuEngine(device), cpu_engine))
        assert_same(ours.scan(state, rank, True), theirs.scan(state, rank, True))

    check()
