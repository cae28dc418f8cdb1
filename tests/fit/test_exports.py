"""Logs as systems export them. Each file of `logs/` stands for a kind."""

import json
from datetime import datetime
from pathlib import Path

import pytest

from jointrank import BadInput
from jointrank.fit.outcomes import Outcomes
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.cases import read_cases

LOGS = Path(__file__).parent / "logs"
HEADER = "case,activity,timestamp\n"


@pytest.fixture
def read(tmp_path):
    def read(text, **form):
        if "\n" in text:
            (tmp_path / "log.csv").write_text(text)
        return read_cases(tmp_path / "log.csv" if "\n" in text else LOGS / text, CaseFormat(**form))

    return read


def hours(log):
    return (Outcomes(log.totals).clock_milli() / 1000).tolist()


def counter(log, name):
    return Outcomes(log.totals).counter(name).tolist()


def activities(log):
    return " ".join(log.events.activities[code] for code in log.events.activity)


def between(first, second):
    return f'{HEADER}1,open,"{first}"\n1,close,"{second}"\n'


@pytest.mark.parametrize(
    ("name", "form", "expected"),
    [
        ("lifecycle.csv", {}, 3),
        ("interval.csv", {}, 9),
        ("date-and-time.csv", {"timestamp": ("date", "time")}, 2.5),
        ("date-and-time.csv", {}, 2.5),
        ("central-time.csv", {"timezone": "America/Chicago"}, 24),
        ("compact-time.csv", {}, 8),
        ("database-time.csv", {}, 8),
        ("activity-id.csv", {}, 0.5),
    ],
)
def test_a_case_takes_the_time_that_it_took(read, name, form, expected):
    assert hours(read(name, **form)) == [expected]


def test_an_activity_counts_once_whatever_its_lifecycle(read):
    assert activities(read("lifecycle.csv")) == "review decide"
    rows = ["work,SCHEDULE", "work,START", "work,suspend", "work,COMPLETE", "call,start"]
    rows += ["queue,Awaiting Assignment", "end,"]
    lines = [f"1,{row},2024-01-01 0{hour}:00" for hour, row in enumerate(rows)]
    text = "\n".join(["case,activity,stage,timestamp", *lines, "2,work,start,2024-01-02"])
    log = read(text, lifecycle="stage")
    assert (activities(log), hours(log)) == ("work call queue end", [6])
    assert log.notes[-1] == "Cases left out, as nothing in them completes: 1."


def test_events_that_overlap_go_by_their_ends(read):
    text = "case,activity,start,end\n1,long,2024-01-01 09:00,2024-01-01 17:00\n"
    log = read(text + "1,short,2024-01-01 10:00,2024-01-01 11:00\n1,instant,,2024-01-01 18:00\n")
    assert activities(log) == "short long instant"
    assert log.events.time_milli.tolist() == [2000, 6000, 1000]
    with pytest.raises(BadInput, match="line 3: the start is '2024-01-03', after the end"):
        read(text + "1,back,2024-01-03,2024-01-02\n")
    with pytest.raises(BadInput, match=r"both hold dates.*--start"):
        read(text, timestamp=("start", "end"))


def test_a_column_called_start_may_hold_something_else(read):
    text = "case,activity,start,timestamp\n1,a,Oslo,2024-01-01\n1,b,Oslo,2024-01-02\n"
    assert hours(read(text)) == [24]
    with pytest.raises(BadInput, match="line 2: the start is 'Oslo'"):
        read(text, start="start")


def test_a_spreadsheets_numbers_for_a_date_and_a_time(read):
    text = "case,activity,date,time\n1,a,45729,0.375\n1,b,45729,17:00\n"
    assert (hours(read(text)), read(text).began.tolist()) == ([8], [1741856400])


def test_one_case_spelt_two_ways_gets_a_note(read):
    log = read(HEADER + "".join(f"{case},a,2024-01-01\n" for case in ("1", "1.0", "1-11", "11-1")))
    assert log.notes[-1].endswith("differs: '1', '1.0'.")


def test_a_date_without_its_time_gets_a_note(read):
    assert "--timestamp twice" in read("date-and-time.csv", timestamp="date").notes[0]


def test_ties_follow_the_direction_of_the_file(read):
    assert activities(read("newest-first.csv")) == "Open Work Close Open Work Close"
    days = HEADER + "2,b,2024-01-02\n2,a,2024-01-02\n1,b,2024-01-01\n1,a,2024-01-01\n"
    assert activities(read(days)) == "a b a b"
    # Only the cases come newest first here.
    cases = HEADER + "2,a,2024-02-01\n2,b,2024-02-02\n2,c,2024-02-02\n1,a,2024-01-01\n"
    assert activities(read(cases)) == "a a b c"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("20250313090000", "20250313170000"),
        ("20250313090000000", "20250313170000000"),
        ("2025031309", "2025031317"),
        ("20250313_0900", "20250313T170000Z"),
        ("13-MAR-25 09.00.00 AM", "13-MAR-2025 05.00.00,000000000 PM"),
        ("13-MAR-25 08.00.00.000000 AM -01:00", "13-MAR-25 06.00.00.000000 PM +01:00"),
        ("2025-03-13-09.00.00.000000", "2025-03-13-17.00.00.000000"),
        ("13MAR2025:09:00:00", "13/Mar/2025:18:00:00 +0100"),
        ("Mar 13 2025  9:00AM", "Mar 13 2025  5:00:00:000PM"),
        ("2025-03-13 09:00:00.0000000", "2025-03-13 18:00:00+01"),
        ("2025-03-13 09:00:00 UTC", "2025-03-13T18:00+01:00[Europe/Paris]"),
        ("2025-03-13 09:00", "2025-03-13 13:00:00 America/New_York"),
    ],
)
def test_compact_and_database_spellings(read, first, second):
    log = read(between(first, second))
    assert (hours(log), log.began.tolist()) == ([8], [1741856400])


@pytest.mark.parametrize(
    ("first", "second", "form", "expected"),
    [
        ("2024-03-09 12:00", "2024-03-10 12:00", {}, 23),
        ("09.03.2024", "11.03.2024", {"date_format": "%d.%m.%Y"}, 47),
        ("45360.5", "45361.5", {}, 23),
        ("2024-03-09 12:00", "2024-03-09 19:00Z", {}, 1),
        ("2024-11-03 01:30 CDT", "2024-11-03 01:30 CST", {}, 1),
        ("2024-03-09 12:00 CST", "2024-03-09 12:00Z", {"timezone": "Asia/Shanghai"}, 8),
    ],
)
def test_a_timezone_places_bare_times_and_zone_names(read, first, second, form, expected):
    form = {"timezone": "America/Chicago"} | form
    assert hours(read(between(first, second), **form)) == [expected]


def test_until_is_in_the_timezone(read):
    text = HEADER + "1,a,2024-01-01 23:00\n2,a,2024-01-02 01:00\n"
    assert read(text, until=datetime(2024, 1, 2), timezone="Asia/Tokyo").totals.runs == ("1",)


@pytest.mark.parametrize(
    "none",
    ["1970-01-01 00:00", "1969-12-31 19:00", "1900-01-01", "0001-01-01", "9999-12-31 23:59:59"],
)
def test_a_placeholder_date_is_a_bad_line(read, none):
    text = (LOGS / "placeholder-date.csv").read_text().replace("1970-01-01 00:00", none)
    with pytest.raises(BadInput, match=f"line 5: the timestamp is '{none}', a placeholder"):
        read(text)
    assert hours(read(text, skip_bad_lines=True)) == [8, 0]


def test_a_log_may_really_begin_in_1970(read):
    assert hours(read(between("1970-01-01", "1970-01-11"))) == [240]
    with pytest.raises(BadInput, match="line 3: the timestamp is '0', but the others are Unix"):
        read(between(1741856400, 0))


def test_a_missing_resource_is_no_team(read):
    log = read("missing-resource.csv")
    assert (log.events.resources, counter(log, "handoffs")) == (["Desk"], [0, 0])
    text = (LOGS / "missing-resource.csv").read_text()
    assert read(text.replace("nan", "Nan").replace("NA", "\\N")).events.resources == ["Desk", "Nan"]


def test_a_case_may_be_called_na_but_not_null(read):
    log = read(HEADER + "MA,a,2024-01-01\nNA,a,2024-01-02\n")
    assert log.totals.runs == ("MA", "NA")
    assert "The case 'NA' is taken as a name" in log.notes[-1]
    with pytest.raises(BadInput, match=r"line 2: the case is missing \('NULL'\)"):
        read(HEADER + "NULL,a,2024-01-01\n")


def test_without_timestamps_the_rows_give_the_order(read):
    form = {"case": "match_id", "activity": "runs_off_bat", "resource": "striker"}
    log = read("no-timestamp.csv", sum=("runs_off_bat",), **form)
    assert (activities(log), hours(log)) == ("0 6", [0])
    assert counter(log, "runs_off_bat") == counter(log, "p1.runs_off_bat") == [6]


@pytest.mark.parametrize(("name", "cell"), [("quand", "13/03/2025"), ("updated_at", 1741856400)])
def test_times_under_an_unusual_name_are_not_lost_in_silence(read, name, cell):
    text = f"case,activity,{name}\n9,b,{cell}\n1,a,{cell}\n"
    with pytest.raises(BadInput, match=f"--timestamp, such as '{name}'; or pass --no-timestamp"):
        read(text)
    assert read(text, no_timestamp=True).totals.runs == ("9", "1")


@pytest.mark.parametrize(
    ("cells", "name", "total"),
    [
        (["3", "", "NA", "4.0"], "cost", 7),
        (["12.50", "0.25"], "cost*100", 1275),
        (["120.25", "80.90"], "cost", 201),
        (["2500000", "40"], "cost/10", 250_004),
        (["true", "False"], "cost", 1),
        (['"$1,098.00"', '"$1,002"', "$5"], "cost", 2105),
        (['"1.098,00 €"', "1.002", '"1 000,0"'], "cost", 3100),
        (["1.125", "2"], "cost*1000", 3125),
    ],
)
def test_a_sum_is_counted_in_whole_units(read, cells, name, total):
    log = read("case,activity,cost\n" + "".join(f"1,a,{cell}\n" for cell in cells), sum=("cost",))
    assert counter(log, name) == [total]
    noted = any(note.endswith((f"counted as {name!r}.", "is rounded.")) for note in log.notes)
    assert noted == (name != "cost" or "120.25" in cells)


@pytest.mark.parametrize(
    ("text", "form", "message"),
    [
        ("central-time.csv", {}, "the zone 'CST' is unknown or ambiguous; give the --timezone"),
        ("central-time.csv", {"timezone": "Chicago"}, "did you mean 'America/Chicago'"),
        ("case,activity,cost\n1,a,-2\n", {"sum": ("cost",)}, "line 2: .* numbers from 0"),
        ("case,activity,cost\n1,a,lots\n", {"sum": ("cost",)}, "line 2: .* not a number"),
        ("case;activity;cost\n1;a;1.098\n", {"sum": ("cost",)}, "decimals or thousands"),
        ('case,activity,cost\n1,a,"1,098"\n', {"sum": ("cost",)}, "decimals or thousands"),
        ("case,activity,cost\n1,a,$1\n1,b,£1\n", {"sum": ("cost",)}, "one currency"),
        ("case,activity,events\n1,a,2\n", {"sum": ("events",)}, "own use for the name 'events'"),
        ("case,activity\n1,a\n", {"sum": tuple("abcde")}, "at most 4 columns"),
        ("case,activity\n1,a\n", {"carry_age": (1,)}, "need times"),
        ("interval.csv", {"timestamp": tuple("abc")}, "give one column, or a date's and a time's"),
    ],
)
def test_an_error_names_its_cause(read, text, form, message):
    with pytest.raises(BadInput, match=message):
        read(text, **form)


def test_events_as_json_lines_read_as_in_csv(read):
    events = map(json.loads, (LOGS / "events.jsonl").read_text().splitlines())
    rows = (",".join(cell or "" for cell in event.values()) for event in events)
    same = read("\n".join(["case,activity,resource,timestamp", *rows]))
    assert read("events.jsonl").totals.to_bytes() == same.totals.to_bytes()
