import gzip
import io
import zipfile
from datetime import datetime

import pytest

from jointrank import BadInput
from jointrank.fit.readers.case_format import CaseFormat
from jointrank.fit.readers.cases import read_cases
from jointrank.fit.totals import LoggedMove

EVENTS = [
    ("A", "Open", "José", datetime(2024, 3, 1, 9)),
    ("A", "Close", "Ann", datetime(2024, 3, 14, 13, 30)),
    ("B", "Open", "Ann", datetime(2024, 3, 2, 9)),
    ("B", "Close", "?", datetime(2024, 3, 2, 21)),
]
HEADER = "case,activity,resource,timestamp\n"


def table(spell=str, separator=","):
    rows = [HEADER.strip().split(","), *((*event[:3], spell(event[3])) for event in EVENTS)]
    return "".join(separator.join(row) + "\n" for row in rows)


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return data.getvalue()


def serial(moment):
    return f"{(moment - datetime(1899, 12, 30)).total_seconds() / 86400:.6f}"


def epoch(moment):
    return int((moment - datetime(1970, 1, 1)).total_seconds())


@pytest.fixture
def read(tmp_path):
    def read(content, **form):
        path = tmp_path / "log.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_cases(path, CaseFormat(**form))

    return read


def test_events_become_moves(read):
    totals = read(table()).totals
    seen = {
        (totals.runs[run], totals.moves[move], time)
        for run, move, time in zip(totals.run, totals.move, totals.time_milli, strict=True)
    }
    opened, closed, event = ("activity.Open", 1), ("activity.Close", 1), ("events", 1)
    assert seen == {
        ("A", LoggedMove("(start)", "José", 0, (("José.events", 1), opened, event), "Open"), 0),
        (
            "A",
            LoggedMove("Open", "Ann", 0, (("Ann.events", 1), closed, event, ("handoffs", 1))),
            316_500,
        ),
        ("B", LoggedMove("(start)", "Ann", 0, (("Ann.events", 1), opened, event), "Open"), 0),
        ("B", LoggedMove("Open", None, 0, (closed, event)), 12_000),
    }


def test_the_phase_can_carry_the_resource(read):
    phases = {move.phase for move in read(table(), carry_resource=True).totals.moves}
    assert phases == {"(start)", "Open @ José", "Open @ Ann"}


def test_the_phase_can_carry_the_age(read):
    text = table() + "A,Wait,Ann,2024-03-01 17:00\nA,Work,Ann,2024-03-02 09:01\n"
    phases = {move.phase for move in read(text, carry_age=(24, 1)).totals.moves}
    assert phases == {"(start)", "Open (age to 1)", "Wait (age to 24)", "Work"}


def test_runs_are_ordered_by_start_or_end(read):
    assert read(table()).totals.runs == ("A", "B")
    assert read(table(), order="end").totals.runs == ("B", "A")


def test_until_keeps_the_cases_that_had_ended(read):
    assert read(table(), until=datetime(2024, 3, 10)).totals.runs == ("B",)


SAME = {
    "semicolons": table(separator=";"),
    "tabs": table(separator="\t"),
    "spaces": table(separator=", "),
    "title rows": 'Tickets, "March\n\nexported;today\n' + table(separator=";"),
    "blank rows": table().replace("B,Open", ",,,\n  \nB,Open"),
    "pasted": f"```csv\n{table()}```\n",
    "carriage returns": table().replace("\n", "\r"),
    "newest first": HEADER + "".join(reversed(table().splitlines(keepends=True)[1:])),
    "joined files": table().replace("B,Open", HEADER + "B,Open"),
    "other headings": table().replace(
        HEADER, "Case ID,concept:name,RESOURCE ,Complete Timestamp\n"
    ),
    "separate accents": table().replace("é", "e\u0301"),
    "windows": table().encode("cp1252"),
    "utf-8 with a mark": table().encode("utf-8-sig"),
    "utf-16": table().encode("utf-16"),
    "gzip": gzip.compress(table().encode()),
    "zip": zipped(log=table()),
    "day first": table(lambda t: f"{t.day}/{t.month}/{t.year} {t.hour}:{t:%M}"),
    "month first": table(lambda t: f"{t:%m/%d/%Y %I:%M %p}"),
    "dots": table(lambda t: f"{t:%d.%m.%Y %H.%M}"),
    "time first": table(lambda t: f"{t:%H:%M %d-%m-%Y}"),
    "weekday": table(lambda t: f"{t:%a %d/%m/%Y %H:%M}"),
    "year first": table(lambda t: f"{t:%Y/%m/%d %H:%M}"),
    "month names": table(lambda t: f"{t:%d-%b-%y %H:%M}"),
    "compact": table(lambda t: f"{t:%Y%m%d%H%M%S}"),
    "offsets": table().replace("09:00:00", "10:00:00+01:00").replace("21:00:00", "23:00 GMT+0200"),
    "zone names": table().replace("09:00:00", "04:00:00 EST"),
    "day numbers with a decimal comma": table(lambda t: serial(t).replace(".", ","), ";"),
    "unix seconds": table(lambda t: str(epoch(t))),
    "unix milliseconds": table(lambda t: str(epoch(t) * 1000)),
    "plain hours": table(lambda t: str((epoch(t) - epoch(EVENTS[0][3])) / 3600)),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, name):
    assert read(SAME[name]).totals.to_bytes() == read(table()).totals.to_bytes()


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("Иван", "utf-8"),
        ("✓€", "utf-8"),
        ("ºИванº", "utf-8"),
        ("±É±", "cp1252"),
        ("Björn", "cp1252"),
        ("À", "cp1252"),
        ("À", "utf-16-le"),
        ("محمد", "utf-16-be"),
        ("Νίκος", "utf-32-le"),
    ],
)
def test_a_short_file_keeps_its_names(read, name, encoding):
    log = read(f"{HEADER}A,Open,{name},2024-03-01\nA,Close,{name},2024-03-02\n".encode(encoding))
    assert {move.by for move in log.totals.moves} == {name}
    assert any("Windows-1252" in note for note in log.notes) == (encoding == "cp1252")


def test_flags_name_columns_encoding_and_format(read):
    text = table(lambda t: f"{t:%Hh%M le %d/%m/%Y}").replace(HEADER, "n°,état,qui,quand\n")
    names = {"case": "n°", "activity": "État", "resource": "qui", "timestamp": "quand"}
    log = read(text.encode("cp850"), encoding="cp850", date_format="%Hh%M le %d/%m/%Y", **names)
    assert log.totals.to_bytes() == read(table()).totals.to_bytes()


def test_an_ambiguous_date_order_is_an_error_until_a_flag_settles_it(read):
    text = HEADER + "A,Open,Ann,01/02/2024\nA,Close,Ann,01/03/2024\n"
    with pytest.raises(BadInput, match=r"ambiguous: on line 2.*01 February.*--date-order dmy"):
        read(text)
    for order, days in (("dmy", 29), ("mdy", 1)):
        assert read(text, date_order=order, time_unit="days").totals.time_milli.sum() == days * 1000


def test_two_digit_years_may_come_first(read):
    with pytest.raises(BadInput, match="--date-order ymd"):
        read(HEADER + "A,Open,Ann,24-03-01\nA,Close,Ann,24-03-02\n")


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("C,Open,Ann,soon", "the timestamp is 'soon'"),
        ("C,Open,Ann,09:30", "not a whole date"),
        ("C,Open,Ann,March 2024", "not a whole date"),
        ("C,Open,Ann,2024-13-01", "not a whole date"),
        ("C,Open,Ann,31/02/2024", "no such date"),
        ("C,Open,Ann,2024-03-01 09:00 XYZ", "the zone 'XYZ' is unknown"),
        ("C,Open,Ann", "the timestamp is empty"),
        (",Open,Ann,2024-03-01", "the case is empty"),
        ("C,Open,Lee, Ann,2024-03-01", "has 5 cells"),
    ],
)
def test_a_bad_line_is_reported_by_number_even_when_skipped(read, row, reason):
    text = f"A title\n{table()}{row}\n"
    with pytest.raises(BadInput, match=f"line 7: .*{reason}"):
        read(text)
    log = read(text, skip_bad_lines=True)
    assert log.totals.runs == ("A", "B")
    assert "line 7" in log.notes[-1]


@pytest.mark.parametrize(
    ("content", "form", "message"),
    [
        ("", {}, "the file is empty"),
        (HEADER, {}, "no events"),
        (table().replace("case", "ticket"), {}, "with --case; line 1 has 'ticket', 'activity'"),
        (table(), {"resource": "resorce"}, "--resource: .*did you mean 'resource'"),
        (table().replace("resource", "Case").replace("case", "CASE"), {}, "2 columns are called"),
        (table().replace("B,Open", 'B,"Open'), {}, "line 4: .*quotation mark"),
        (
            table().replace("2024-03-14", "2024-04-14"),
            {"time_unit": "seconds"},
            "longer --time-unit",
        ),
        (table(), {"encoding": "klingon"}, "'klingon' is unknown"),
        (zipped(a=table(), b=table()), {}, "holds 'a.csv', 'b.csv'"),
        (gzip.compress(table().encode())[:-9], {}, "cannot unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_an_unreadable_file_names_the_cause(read, content, form, message):
    with pytest.raises(BadInput, match=message):
        read(content, **form)


def test_lookalike_names_are_pointed_out(read):
    assert "'Open', 'open'" in read(table().replace("B,Open", "B,open")).notes[0]
