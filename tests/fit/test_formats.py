"""Every format of a log of cases gives the board that CSV gives."""

import gzip
import io
import json
import pickle
import zipfile
from datetime import datetime, timedelta
from xml.sax.saxutils import quoteattr

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

from jointrank import BadInput
from jointrank.fit.api import fit_log

NAMES = ("case", "activity", "resource", "timestamp", "cost")
EVENTS = [
    (1, "Open <&>", "José", datetime(2024, 3, 1, 9), 5),
    (1, "Close", "Ann", datetime(2024, 3, 14, 13, 30), None),
    (2, "Open <&>", "Ann", datetime(2024, 3, 2, 9), 2),
    (2, "Close", None, datetime(2024, 3, 2, 21), 1),
]
TABLE = pa.Table.from_pylist([dict(zip(NAMES, event, strict=True)) for event in EVENTS])
CSV = TABLE.to_pandas().to_csv(index=False).encode()


def written(write):
    write(data := io.BytesIO())
    return data.getvalue()


def xes(prolog='<?xml version="1.0" encoding="UTF-8"?>'):
    keys = ("concept:name", "org:resource", "time:timestamp", "cost")

    def event(values):
        nested = '<list key="x"><string key="concept:name" value="nested"/></list>'
        fields = (
            f'<string key="{key}" value={quoteattr(str(value))}/>'
            for key, value in zip(keys, values, strict=True)
            if value
        )
        return f"<event>{''.join(fields)}{nested}</event>\n"

    traces = (
        "<trace>" + "".join(event(e[1:]) for e in EVENTS if e[0] == case) +
        f'<string key="concept:name" value="{case}"/></trace>'
        for case in (1, 2)
    )  # fmt: skip
    defaults = '<global scope="event"><string key="org:resource" value="UNKNOWN"/></global>'
    return f'{prolog}\n<log xmlns="http://www.xes-standard.org/">{defaults}{"".join(traces)}</log>'


def json_lines():
    rows = ({k: v for k, v in row.items() if v} | {"more": [{}]} for row in TABLE.to_pylist())
    return "".join(json.dumps(row, default=str) + "\n" for row in rows)


def workbook(names=NAMES, rows=EVENTS):
    book = openpyxl.Workbook()
    for row in (["A title"], names, *rows):
        book.active.append(row)
    return written(book.save)


def zipped(name, data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, data)
        archive.writestr("README", "about this log")
    return file.getvalue()


@pytest.fixture
def fit(tmp_path):
    def fit(log, name="log", **options):
        if isinstance(log, bytes):
            (tmp_path / name).write_bytes(log)
            log = tmp_path / name
        return fit_log(log, sum="cost", check=False, engine="cpu", **options)

    return fit


FILES = {
    "log.xes": xes().encode(),
    "log.xes.gz": gzip.compress(xes().encode()),
    "xes.zip": zipped("log.xes", xes()),
    "latin.xes": xes('<?xml version="1.0" encoding="ISO-8859-1"?>').encode("latin-1"),
    "log.parquet": written(lambda file: parquet.write_table(TABLE, file, row_group_size=3)),
    "log.xlsx": workbook(),
    "apart.xlsx": workbook(
        (*NAMES[:3], "date", "time", "cost"),
        [(*event[:3], event[3].date(), event[3].time(), event[4]) for event in EVENTS],
    ),
    "log.jsonl": json_lines().encode(),
    "log.jsonl.gz": gzip.compress(json_lines().encode("utf-16")),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_is_known_by_its_content(fit, name):
    assert fit(FILES[name], name) == fit(FILES[name]) == fit(CSV)


def frames():
    pandas, polars = TABLE.to_pandas(), pl.from_arrow(TABLE)
    return {
        "arrow": TABLE,
        "pandas": pandas,
        "pandas, with categories": pandas.astype({"activity": "category", "case": float}),
        "pandas, indexed": pandas.set_index("case"),
        "pandas, mixed": pandas.assign(cost=[5, None, "2", 1.0], other=[{}, 1, "a", None]),
        "pandas, in a zone": pandas.assign(timestamp=pandas.timestamp.dt.tz_localize("Asia/Tokyo")),
        "pandas, durations": pandas.assign(timestamp=pandas.timestamp - pandas.timestamp[0]),
        "polars": polars.with_columns(other=pl.concat_list("cost")),
        "polars, with categories": polars.cast({"resource": pl.Categorical}),
    }


@pytest.mark.parametrize("name", frames())
def test_a_data_frame(fit, name):
    assert fit(frames()[name]) == fit(CSV)


def test_a_zoned_frame_knows_when_the_clocks_change(fit):
    times = pd.to_datetime(["2024-03-30 12:00", "2024-03-31 12:00"]).tz_localize("Europe/Paris")
    board = fit(pd.DataFrame({"case": 1, "activity": ["a", "b"], "timestamp": times, "cost": 0}))
    assert times[1] - times[0] == timedelta(hours=board["moves"][1]["time"]) == timedelta(hours=23)


def test_traces_are_cases_whatever_they_are_called(fit):
    assert fit(xes().replace('value="2"/></trace>', 'value="1"/></trace>').encode()).runs == 2


@pytest.mark.parametrize("entity", ['SYSTEM "{}"', '"Ann"'])
def test_xml_entities_are_refused(fit, tmp_path, entity):
    (tmp_path / "name.txt").write_text("Ann")
    prolog = f"<!DOCTYPE log [<!ENTITY who {entity.format((tmp_path / 'name.txt').as_uri())}>]>"
    with pytest.raises(BadInput, match="line 1: the XML entity 'who' is not read"):
        fit(xes(prolog).replace("Ann", "&who;").encode())


BAD = {
    "an Arrow or Feather file, which": written(lambda file: feather.write_feather(TABLE, file)),
    "a pickle, which is not read": pickle.dumps(EVENTS),
    "an SQLite database": b"SQLite format 3\0" + bytes(100),
    "a PDF file": b"%PDF-1.7\n",
    "a web page": b"<!DOCTYPE html><html></html>",
    "this kind of workbook is not read": b"\xd0\xcf\x11\xe0" + bytes(100),
    "a JSON array": json.dumps(TABLE.to_pylist(), default=str).encode(),
    "XML, but not an XES log": b'<?xml version="1.0"?><WorkflowLog/>',
    "the XML cannot be read: .*line 5": xes().encode()[:-90],
    "the table cannot be read": FILES["log.parquet"][:-20],
    "line 3: the timestamp is 'soon'": xes().replace("2024-03-14 13:30:00", "soon").encode(),
    "row 2: the activity is empty": TABLE.to_pandas().assign(activity=["a", None, "b", "c"]),
    "line 5: it is not JSON": json_lines().encode() + b'{"case": 3,\n',
    "line 5: a key appears twice": json_lines().encode() + b'{"case": 3, "case": 4}\n',
    "with --case; it has 'id'": json_lines().replace('"case"', '"id"').encode(),
    "give a path or a data frame, not 'list'": EVENTS,
}


@pytest.mark.parametrize("message", BAD)
def test_what_cannot_be_read_is_named(fit, message):
    with pytest.raises(BadInput, match=message):
        fit(BAD[message])
