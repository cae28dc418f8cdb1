"""How each measure ends, as JSON and as CSV."""

import csv
import io
import threading

import pytest
from support.service_rig import DICE, anywhere, dice, refusal

from jointrank import BadInput, Budgets, OverBudget, Scanner
from jointrank.board import budgets
from jointrank.loadtest.workloads import wide_counters
from jointrank.render import table as distributions

TABLE = f"{DICE}/distributions"
HIGH = [{"id": "high", "of": "level", "min": 1}]
DOUBTFUL = [{"value": 2, "chance": 0.7}, {"value": "out", "chance": 0.3}]


def timed(**changes):
    """`dice` with a clock, a level that falls, an uncertain input and one that is out."""
    inputs = [{"id": "ann"}, {"id": "bob", "value": DOUBTFUL}, {"id": "cat", "value": "out"}]
    falling = {"phase": "roll", "weight": 2, "next": "roll", "shift": -2, "time": 0.125}
    return dice(inputs=inputs, moves=[*dice()["moves"], falling]) | changes


def by_measure(reply):
    return {each["of"]: each for each in reply.raise_for_status().json()["distributions"]}


def csv_rows(reply):
    assert reply.headers["content-type"] == "text/csv; charset=utf-8"
    assert reply.content.startswith(b"\xef\xbb\xbfof,")
    return list(csv.DictReader(io.StringIO(reply.content.decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize("thresholds", [2, 7, 100])
def test_every_threshold_equals_a_query(server, thresholds):
    server.put(DICE, json=timed())
    found = by_measure(server.get(TABLE, params={"thresholds": thresholds}))
    assert [name for name, each in found.items() if not each["thresholds"]] == ["cat.n"]
    assert max(len(each["thresholds"]) for each in found.values()) <= thresholds
    rows = [(each, row) for each in found.values() for row in each["thresholds"]]
    conditions = [
        {"id": str(place), "of": each["of"], "min": row["at_least"]}
        for place, (each, row) in enumerate(rows)
    ]
    server.put(DICE, json=timed(conditions=conditions, combinations=[{"size": 1}]))
    asked = {"combinations": [[condition["id"]] for condition in conditions]}
    prices = server.post(f"{DICE}/query", json=asked).json()["results"]
    assert [(p["probability"], p["fair_odds"], p["stands"]) for p in prices] == [
        (row["probability"], row["fair_odds"], each["stands"]) for each, row in rows
    ]


def test_the_summary_agrees_with_the_thresholds(server):
    server.put(DICE, json=timed())
    found = by_measure(server.get(TABLE, params={"thresholds": 2048}))
    assert found["level"]["min"] < 0 and found["bob.n"]["stands"] == 0.7
    for name, step in (("level", 1), ("ann.n", 1), ("clock", 0.001)):
        each = found[name]
        rows = {row["at_least"]: row["probability"] for row in each["thresholds"]}
        assert (min(rows), max(rows)) == (each["min"], each["max"])
        above = sum(rows.values()) - 1
        assert each["mean"] == pytest.approx(each["min"] + above * step, abs=1e-4)
        for quantile in each["quantiles"]:
            value, share = quantile["value"], quantile["share"]
            assert 1 - rows[value] < share <= 1 - rows.get(round(value + step, 3), 0)
    assert found["cat.n"] == dict.fromkeys(
        ("mean", "min", "max", "standard_deviation", "fair_line")
    ) | {
        "of": "cat.n",
        "input": "cat",
        "void": True,
        "stands": 0,
        "quantiles": [],
        "thresholds": [],
    }


def test_a_chance_below_a_millionth_keeps_its_digits(server):
    rare = [{"value": 0, "chance": 0.999999}, {"value": 1, "chance": 0.000001}]
    server.post(f"{DICE}/events", json={"inputs": {"ann": rare}})
    last = by_measure(server.get(TABLE))["ann.n"]["thresholds"][-1]
    assert (last["probability"], last["fair_odds"]) == (1.5625e-8, 64e6)  # 4 paths of 256
    assert csv_rows(server.get(f"{TABLE}?input=ann&format=csv"))[-1]["probability"] == "1.5625e-8"


def test_filters_add_up_in_board_order(server):
    every = by_measure(server.get(TABLE))
    assert list(every) == ["level", "clock", "ann.n", "bob.n", "cat.n"]
    some = by_measure(server.get(f"{TABLE}?input=cat&input=ann&measure=level&measure=ann.n"))
    assert list(some.items()) == [(name, every[name]) for name in ("level", "ann.n", "cat.n")]


def test_an_input_without_counters_has_no_distributions(server):
    server.put(DICE, json=dice(inputs=[*dice()["inputs"], {"id": "dan"}]))
    assert by_measure(server.get(f"{TABLE}?input=dan")) == {}
    assert csv_rows(server.get(f"{TABLE}?input=dan&format=csv")) == []


def test_the_scanner_gives_the_same(server, cpu_engine):
    server.put(DICE, json=timed(horizon=100))
    served = anywhere(server.get(f"{TABLE}?input=bob&measure=clock&thresholds=9"))
    assert served["cut_short"] == 512 and "cut short" in served["warnings"][0]
    with Scanner(timed(horizon=100), engine=cpu_engine, name="dice") as scanner:
        table = scanner.distributions(inputs="bob", measures=["clock"], thresholds=9)
        assert anywhere(table.model_dump()) == served | {"version": 1}
        with pytest.raises(BadInput, match="thresholds"):
            scanner.distributions(thresholds=1)
    with (
        Scanner(dice(), engine=cpu_engine, budgets=Budgets(measures=9)) as scanner,
        pytest.raises(OverBudget, match="5 measures"),
    ):
        scanner.distributions()


def test_the_csv_holds_the_same_numbers(server):
    server.put(DICE, json=timed())
    wanted = [
        [
            *(each["of"], each["input"] or "", 0),
            *(each[key] for key in ("stands", "mean", "min", "max")),
            *([quantile["value"] for quantile in each["quantiles"]] or [None] * 7),
            *row.values(),
        ]
        for each in by_measure(server.get(TABLE)).values()
        for row in each["thresholds"] or [dict.fromkeys(range(3))]
    ]
    rows = [list(row.values()) for row in csv_rows(server.get(f"{TABLE}?format=csv"))]
    assert [[*row[:2], *(float(c) if c else None for c in row[2:])] for row in rows] == wanted
    assert rows[0][-3].startswith("-")


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        *((name, "'" + name) for name in ("=1+1", "+1", "-1", "@A1", " =1", "\uff1d1", '"=1')),
        ("\t=1", "'\t'=1"),
        ("a;=1", "a;'=1"),
        ("a\n=1", "a\n'=1"),
        *((name, name) for name in ('Dončić, "L"', "a-b=c")),
    ],
)
def test_names_stay_text_in_a_spreadsheet(server, name, cell):
    move = {"phase": "roll", "weight": 1, "next": "roll", "credit": {f"{name}.n": 1}}
    server.put(DICE, json=dice(inputs=[{"id": name}], moves=[move], conditions=HIGH))
    [row] = csv_rows(server.get(TABLE, params={"input": name, "format": "csv"}))
    assert (row["of"], row["input"]) == (f"{cell}.n", cell)
    assert list(by_measure(server.get(TABLE, params={"input": name}))) == [f"{name}.n"]


@pytest.mark.parametrize(
    ("accept", "query", "kind"),
    [
        ("text/csv", "", "text/csv"),
        ("text/csv; charset=utf-8, */*;q=0.1", "", "text/csv"),
        ("application/json;q=0.5, text/csv;q=0.9", "", "text/csv"),
        ("application/json, text/csv", "", "application/json"),
        ("text/csv;q=0", "", "application/json"),
        ("text/csv", "?format=json", "application/json"),
    ],
)
def test_the_format_follows_accept(server, accept, query, kind):
    reply = server.get(TABLE + query, headers={"accept": accept})
    assert reply.headers["content-type"].startswith(kind)
    assert reply.headers["board-version"] == str(server.first)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("input=anne", "did you mean 'ann'"),
        ("measure=levle", "did you mean 'level'"),
        ("inputs=ann", "did you mean 'input'"),
        ("format=xls", "json or csv"),
        ("format=csv&format=json", "twice"),
        *((f"thresholds={bad}", "2 to 2,048") for bad in (1, 2049, 2.5, "many", "")),
    ],
)
def test_refusals(server, query, words):
    refusal(server.get(f"{TABLE}?{query}"), 422, "bad-input", words)


def test_memory_and_the_reply_are_bounded(serve, monkeypatch):
    with serve(max_measures=5 * 256) as server:
        server.put(DICE, json=dice())
        monkeypatch.setattr(budgets, "MAX_REPLY_BYTES", 1500)
        for form in ("json", "csv"):
            refusal(server.get(f"{TABLE}?format={form}"), 422, "over-budget", "fewer `thresholds`")
            assert server.get(f"{TABLE}?format={form}&input=ann").status_code == 200
        server.post(f"{DICE}/events", json={"inputs": {"ann": DOUBTFUL}})
        refusal(server.get(f"{TABLE}?input=ann"), 422, "over-budget", "5 measures")


def test_a_long_table_is_written_a_measure_at_a_time_off_the_event_loop(server, monkeypatch):
    threads, write = [], distributions.threshold_rows

    def noting(*arguments):
        threads.append(threading.current_thread().name)
        return write(*arguments)

    monkeypatch.setattr(distributions, "threshold_rows", noting)
    server.put(DICE, json=wide_counters() | {"paths": 1000})
    found = by_measure(server.get(TABLE, params={"thresholds": 2048}))
    assert sum(len(each["thresholds"]) for each in found.values()) >= 67_200
    assert len(threads) == len(found) and all(name.startswith("side") for name in threads)
