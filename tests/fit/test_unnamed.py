"""Logs whose columns must be known by what they hold, and ids that cannot be trusted."""

import json

import pyarrow as pa
import pytest

from jointrank import BadInput
from jointrank.fit.outcomes import Outcomes
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.cases import read_cases

DAY = "2024-03-04"
STARTS, ENDS = [f"{DAY} 08:00", f"{DAY} 12:00"], [f"{DAY} 11:00", f"{DAY} 13:00"]
DAYS, FROM, TO = [DAY, DAY], ["08:00", "12:00"], ["11:00", "13:00"]


def read(columns, **form):
    """Read one case, of a call and then a repair unless `columns` has its own activities."""
    activities = columns.get("activity", ["call", "repair"])
    table = pa.table({"case": ["1"] * len(activities), "activity": activities} | columns)
    return read_cases(table, CaseFormat(**form))


def hours(log):
    return (Outcomes(log.totals).clock_milli() / 1000).tolist()


def activities(log):
    return " ".join(log.events.activities[code] for code in log.events.activity)


@pytest.mark.parametrize(
    ("columns", "form"),
    [
        ({"Start Date": STARTS, "End Date": ENDS}, {"timestamp": "End Date"}),
        ({"Start Date": STARTS, "End Date": ENDS}, {}),
        ({"Start Date": STARTS, "Von": FROM, "timestamp": ENDS}, {}),
        ({"Beginn": STARTS, "Ende": ENDS}, {"timestamp": "Ende"}),
        ({"picked up": STARTS, "timestamp": ENDS, "due": [f"{DAY} 07:00", f"{DAY} 09:00"]}, {}),
        ({"Start Time": STARTS, "Fertig": ENDS}, {}),
        ({"loading_start": STARTS, "timestamp": ENDS}, {}),
        ({"assigned_at": STARTS, "completed_at": ENDS}, {}),
        ({"timestamp": STARTS, "finished_on": ENDS}, {}),
        ({"start": ["Oslo", "Rome"], "von": STARTS, "timestamp": ENDS}, {}),
        ({"t0": [1709539200, 1709553600], "timestamp": [1709550000, 1709557200]}, {}),
        ({"begin": [0, 4], "timestamp": [3, 5]}, {}),
        ({"date": DAYS, "start time": FROM, "end time": TO}, {}),
        ({"Start Date": DAYS, "End Date": DAYS, "Start Time": FROM, "End Time": TO}, {}),
        ({"Tag": DAYS, "Von": FROM, "Bis": TO}, {"timestamp": ("Tag", "Bis")}),
    ],
)
def test_a_case_runs_from_its_first_start_to_its_last_end(columns, form):
    assert hours(read(columns, **form)) == [5]


@pytest.mark.parametrize(
    "other",
    [
        {"opened": [f"{DAY} 01:00"] * 2},
        {"case:startdate": [f"{DAY} 01:00"] * 2},
        {"End Date": [f"{DAY} 23:00"] * 2},
        {"planned start": STARTS},
        {"timestamp_utc": [f"{DAY} 10:00", f"{DAY} 12:00"]},
        {"seen": [f"{DAY} 11:05", f"{DAY} 13:05"]},
        {"either": [f"{DAY} 10:00", f"{DAY} 14:00"]},
        {"day": ["2024-03-03", DAY]},
        {"hired": ["2019-01-01 09:00", "2020-01-01 09:00"]},
        {"Dauer": ["03:00", "01:00"]},
        {"Uhr": TO},
        {"Lisbon": ["10:00", "12:00"]},
        {"Rückruf": ["11:30", "15:00"]},
        {"phone": [4712345678, 4787654321]},
    ],
)
def test_other_times_are_no_events_start_or_end(other):
    assert hours(read({"timestamp": ENDS} | other)) == [2]


def test_two_possible_starts_are_refused():
    columns = {"queued": [f"{DAY} 07:00", f"{DAY} 11:00"], "taken": STARTS, "timestamp": ENDS}
    with pytest.raises(BadInput, match=r"'queued', 'taken' could each be.*--start"):
        read(columns)
    assert [hours(read(columns, start=name)) for name in columns] == [[6], [5], [2]]


@pytest.mark.parametrize(
    "stages",
    [
        {"Status": ["start", "complete"] * 2},
        {"Art": ["Anfang", "Ende"] * 2},
        {"state": ["in progress", "done"] * 2},
        {"lifecycle": ["activity_started", "activity_completed"] * 2},
        {"Phase": ["BEGIN", "END"] * 2, "event type": ["user"] * 4},
    ],
)
def test_an_activity_that_starts_and_completes_counts_once(stages):
    rows = {"activity": ["call", "call", "repair", "repair"], "timestamp": sorted(STARTS + ENDS)}
    log = read(rows | stages)
    assert (activities(log), hours(log)) == ("call repair", [5])


def test_two_words_that_come_in_either_order_are_no_lifecycle():
    rows = {"activity": ["call", "call", "repair", "repair"], "timestamp": sorted(STARTS + ENDS)}
    assert activities(read(rows | {"shift": ["day", "night", "night", "day"]})).count("call") == 2


def test_a_later_time_that_may_be_the_end_is_refused():
    columns = {"timestamp": STARTS, "Ende": ENDS}
    with pytest.raises(BadInput, match=r"'timestamp' or the later 'Ende'.*--timestamp"):
        read(columns)
    assert [hours(read(columns, timestamp=name)) for name in columns] == [[4], [5]]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("heading", ["Start", "Von"])
def test_a_start_without_its_date_is_refused(heading, zone):
    columns = {heading: FROM, "timestamp": ENDS}
    with pytest.raises(BadInput, match=f"'{heading}' has times of day, but no dates"):
        read(columns, timezone=zone)
    assert hours(read(columns, start="timestamp")) == [2]


def test_a_cases_own_status_is_no_lifecycle():
    status = ["Started", "Started", "Started", "Completed"]
    rows = {"activity": ["open", "call", "repair", "call"], "status": status}
    assert activities(read(rows)) == "open call repair call"


def test_records_keep_such_columns_past_their_first_rows(tmp_path):
    events = (
        {"case": case, "activity": "a", "kind": kind, "von": start, "timestamp": end}
        for case in range(150)
        for kind, start, end in zip(("start", "complete"), STARTS, ENDS, strict=True)
    )
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, events)))
    log = read_cases(tmp_path / "log.jsonl")
    assert (hours(log), len(log.events.run)) == ([5] * 150, 150)


def with_ids(*ids):
    return read_cases(pa.table({"case": ids, "activity": ["a"] * len(ids)}))


@pytest.mark.parametrize(
    "ids",
    [
        ("4.50012E+15", "4.50013E+15"),
        ("4,50012E+15", "17"),
        ("1.23E+08",),
        ("4,500,123,456,789,010", "4,500,123,456,789,020"),
        ("4.50012345678901e+15",),
        ("1.23457e+06", "1.23458e+06"),
        ("4500123456789010", "4500123456789020"),
        (1.2345678901234567e17,),
    ],
)
def test_rounded_ids_are_refused(ids):
    with pytest.raises(BadInput, match=r"rounded the ids in 'case'.*as text"):
        with_ids(*ids)


@pytest.mark.parametrize(
    "ids",
    [
        ("99999", "1e+05"),
        ("12E34", "1E5"),
        ("4500123456789010", "4500123456789011"),
        (123456789010.0, 123456789011.0),
    ],
)
def test_exact_ids_are_read(ids):
    assert len(with_ids(*ids).totals.runs) == 2


def test_ids_in_short_floats_are_read_only_while_they_are_exact():
    def with_floats(*ids):
        return read_cases(pa.table({"case": pa.array(ids, pa.float32()), "activity": ["a"] * 2}))

    assert len(with_floats(2**24 - 2, 2**24 - 1).totals.runs) == 2
    with pytest.raises(BadInput, match="rounded the ids in 'case'"):
        with_floats(20_000_000.0, 20_000_001.0)


def xes(*traces, **extra):
    """A trace is its events' activities and hours. `extra` attributes are on all of both."""

    def attributes(pairs):
        return "".join(f'<string key="{k}" value="{v}"/>' for k, v in (pairs | extra).items())

    def event(name, hour):
        own = {"concept:name": name, "org:resource": "desk", "time:timestamp": f"{DAY}T{hour}:00"}
        return f"<event>{attributes(own)}</event>"

    body = "".join(
        f"<trace>{attributes({'concept:name': n})}{''.join(event(*e) for e in trace)}</trace>"
        for n, trace in enumerate(traces)
    )
    return f"<log>{body}</log>".encode()


@pytest.mark.parametrize("key", ["case", "id", "activity", "Activity", "resource", "timestamp"])
def test_the_standards_own_attributes_come_first_in_xes(key):
    traces = [[("a", 10), ("b", 12)], [("a", 13), ("c", 14)]]
    plain, extended = read_cases(xes(*traces)), read_cases(xes(*traces, **{key: "x"}))
    assert extended.totals.to_bytes() == plain.totals.to_bytes()
    assert read_cases(xes(*traces, case="x"), CaseFormat(case="case")).totals.runs == ("x",)


def test_equal_times_keep_a_traces_order():
    log = read_cases(xes([("a", 12), ("b", 12)], [("a", 10), ("b", 10)]))
    assert activities(log) == "a b a b"
