"""A table whose rows are not all paths is refused in every format, and an ordinary one never is."""

import io

import numpy as np
import pandas as pd
import pytest

from jointrank import BadInput
from jointrank.samples.reading import read_table, table_of

COSTS = [310, 120, 470, 250, 930, 180]
TRIALS = [1, 2, 3, 4, 5, 6]


def from_csv(frame):
    has_index = any(frame.index.names) or frame.index.dtype != np.int64
    return read_table(io.BytesIO(frame.to_csv(index=has_index).encode()))


def from_parquet(frame):
    return read_table(io.BytesIO(frame.to_parquet()))


@pytest.fixture(params=[from_csv, from_parquet, table_of])
def read(request):
    return request.param


def grid(**keys):
    frame = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    return frame.assign(value=np.random.default_rng(0).normal(size=len(frame)).round(2))


def costs(**more):
    return pd.DataFrame(more | {"Cost": COSTS})


def with_rows(label, labels, **more):
    return pd.DataFrame({label: [*map(str, labels), *more], "Cost": [*COSTS, *more.values()]})


LONG = grid(sim=range(1, 5), team=["OWL", "FOX"])
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)).round(2), columns=["a", "b"])
AMOUNTS = (WIDE * 3000 + 9000).round()
SHORT = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 12)).round(2)).rename(columns=str)
NOT_PATHS = [
    (pd.concat([AMOUNTS, AMOUNTS.agg(["mean"]).round()], ignore_index=True), "rounded mean"),
    (SHORT.add_prefix("sim_"), "'sim_0' to 'sim_11'.*transpose"),
    (SHORT.set_axis(["loss", "cost", "delay"]), "'0' to '11'.*transpose"),
    (WIDE.melt(), "'variable' says what each row measures"),
    (WIDE.melt(value_name="loss", ignore_index=False), "'variable' says"),
    (WIDE.melt(var_name="name"), "'name' says"),
    (grid(Var2=[1, 2], Var1=range(9))[["Var1", "Var2", "value"]], "'Var2' says"),
    (WIDE.stack().to_frame("loss"), "the index repeats"),
    (pd.concat([WIDE, WIDE.describe()], ignore_index=True), "row 62 holds the mean.* first 60"),
    (pd.concat([WIDE, WIDE.agg(["mean", "std"])], ignore_index=True), "row 61 holds the mean"),
    (pd.DataFrame({"Year": [1, 3, 4, 6, 8, 9], "Loss": COSTS}), "'Year' skips"),
    (LONG, "'sim' repeats"),
    (LONG.sample(frac=1, random_state=0).reset_index(drop=True), "'sim' repeats"),
    (LONG.set_index("sim"), "'sim' repeats"),
    (LONG.assign(sim=[f"s{n}" for n in LONG.sim]), "'sim' repeats"),
    (LONG.rename(columns={"sim": "Match"}), "'Match' repeats"),
    (grid(variable=list("ab"), id=range(5))[["id", "variable", "value"]], "'id' repeats"),
    (grid(run=range(3), day=range(30)), "'run' repeats"),
    (grid(asset=list("abc"), scenario=range(20)), "'scenario' repeats"),
    (grid(**{".chain": [1, 2], ".draw": range(5), ".variable": list("ab")}), "'.draw' repeats"),
    (pd.DataFrame({"Year": [1, 1, 2, 4, 4, 7], "Loss": COSTS}), "'Year' repeats"),
    (pd.DataFrame({"Year": [1, 3, 4, 6, 8, 9], "EventID": COSTS, "Loss": COSTS}), "is an event"),
    (pd.DataFrame({"event_id": TRIALS, "rate": 0.01, "mean_loss": COSTS}), "is an event"),
    (with_rows("Trial", TRIALS, Mean=376.7, Maximum=930, Count=6), "row 7 has 'Mean'"),
    (with_rows("Trial", TRIALS, Yhteensä=2), "row 7 has 'Yhteensä'"),
    (with_rows("Name", "abcdef", Total=2260), "row 7 has 'Total'"),
    (with_rows("Name", "abcdef", Min=120, Max=930), "row 7 has 'Min'"),
    (with_rows("Name", "abcdef", Total=2260).set_index("Name"), "'Total'"),
    (pd.DataFrame({"Trial": ["Minimum", "Mean", *"123"], "Cost": COSTS[:5]}), "'Minimum'"),
    (with_rows("Name", [f"Trial {n}" for n in TRIALS], P90=900), "row 7 has 'P90'"),
    (with_rows("Name", "abcdef", **{"Expected cost": 376.7}), "holds the mean"),
    (
        with_rows("Name", "abcdef", Total=9).assign(Region="N")[["Region", "Name", "Cost"]],
        "'Total'",
    ),
    (grid(sim=[0, 1], day=range(3)), "'sim' repeats"),
    (grid(id=range(3), day=range(9)), "'id' repeats"),
    (pd.DataFrame({"a": [2024, 1.5, 3], "b": [2025, 2, 4.5]}), "second row of names"),
    (costs(phase=["warmup"] * 2 + ["sampling"] * 4), "warm-up"),
    (costs().describe(), "not a path"),
    (pd.DataFrame({"Trial": [*TRIALS, None], "Cost": [*COSTS, 377]}), "row 7 has no number"),
    (pd.DataFrame({"Cost": [*COSTS, sum(COSTS)]}), "holds the sum"),
    (pd.DataFrame({"Cost": [*COSTS, np.mean(COSTS)]}), "holds the mean"),
    (pd.DataFrame({"a": ["EUR", *"593"], "b": ["days", *"284"]}), "second row of names"),
    (pd.DataFrame({"Trial": ["Year", *"123"], "Cost": [2024, 5, 9, 3]}), "row 1 has"),
    (costs(warmup=[True, True, False, False, False, False]), "warm-up"),
    (costs(stepsize__=[2, 0.3, 0.7, 0.9, 0.9, 0.9]), "warm-up"),
]


@pytest.mark.parametrize(("frame", "words"), NOT_PATHS)
def test_rows_that_are_not_paths(read, frame, words):
    with pytest.raises(BadInput, match=words):
        read(frame)


@pytest.mark.parametrize(
    "frame",
    [
        costs(sim=TRIALS, year=[2030, 2030, 2031, 2031, 2032, 2032]),
        costs(sim=1),
        WIDE,
        AMOUNTS,
        SHORT,
        SHORT.set_axis(["p1", "p2", "p3"]),
        SHORT.add_prefix("day"),
        pd.DataFrame(dict.fromkeys("abcdefgh", (*[-90, 90] * 30, 0))),
        pd.DataFrame({"a": [0.5] * 60, "b": [0.25, 0.75, 0.5] * 20}),
        pd.concat([WIDE, WIDE], keys=[0, 1]),
        pd.DataFrame({"name": list("abcdef"), "value": COSTS}),
        pd.DataFrame({"Year": TRIALS, "Loss": COSTS}),
        pd.DataFrame({"Year": [1, 3, 4, 6, 8, 9], "Loss": [0, *COSTS[1:]]}),
        costs(draw=[0, 0, 0, 1, 1, 1], trial=[1, 0, 1, 0, 1, 0]),
        costs(run=[3, 5, 2, 3, 7, 3], runs=[1, 1, 2, 2, 3, 3]),
        costs(winner=["Max", "Ann", "Bob", "Ann", "Bob", "Min"]),
        costs(market=["total", "spread", "total", "spread", "spread", "total"]),
        costs(player=["P1", "P2", "P3", "P4", "P5", "P6"]),
        costs(year=TRIALS, event_id=[7, 9, 7, 4, 2, 1], loss=COSTS),
        costs(event=[0, 1, 1, 0, 1, 0], loss=COSTS),
        costs(seed=[1, 2, 3, 4, 5, None]),
        costs(stepsize__=0.9, warmup=False),
        costs().assign(limit=["5", "10", "20", "5", "10", "max"]),
        costs().assign(seed=["default", *"59372"]),
        pd.DataFrame({"a": [1, 2, 3]}),
        pd.DataFrame({"a": [1, 2, 3, 9, 10, 5]}),
        pd.DataFrame({"run": [3, 3, 5, 5, 3, 1, 5, 0], "won": [0, 1] * 4}),
        pd.concat([costs(model="a"), costs(model="b")]),
        grid(chain=range(4), draw=range(5)),
        grid(chain=range(4), draw=range(5)).set_index(["chain", "draw"]),
        grid(scenario=["base", "stress"], n=range(50)).drop(columns="n"),
        grid(run=[1, 2, 3], n=range(50)).drop(columns="n"),
    ],
)
def test_ordinary_tables(read, frame):
    assert read(frame).table.paths == len(frame)


@pytest.mark.parametrize("read", [from_parquet, table_of])
def test_a_named_index_is_no_measure(read):
    table, [warning] = read(costs(path=[4, 9, 2, 7, 1, 3]).set_index("path"))
    assert table.names == ("Cost",) and "'path' (the frame's index)" in warning


def test_a_subtotal_amid_the_rows_is_refused():
    rows = [f"{n},{n % 7}" for n in range(9000)]
    rows.insert(5000, "Subtotal,9")
    with pytest.raises(BadInput, match="row 5,001 has 'Subtotal'"):
        read_table(io.BytesIO("\n".join(["n,x", *rows]).encode()))


def test_two_rows_of_names_from_pandas_are_refused():
    frame = pd.DataFrame(np.eye(4), columns=pd.MultiIndex.from_product([["a", "b"], [1, 2]]))
    frame.columns = frame.columns.set_levels(["low", "high"], level=1)
    with pytest.raises(BadInput, match="second row of names"):
        read_table(io.BytesIO(frame.to_csv().encode()))
