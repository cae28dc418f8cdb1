"""What a JSON Lines log means. Every test reads it on the host and on a device."""

import gzip
import json
import re

import pytest

from jointrank.errors import BadInput
from jointrank.fit.jsonl import read_jsonl
from jointrank.fit.readers.jsonl_file import PIECE_BYTES
from jointrank.fit.times import kept_time
from jointrank.fit.totals import LoggedMove

MOVE = '{"run":"r","phase":"p","next":null%s}'
CLEAN = """\
{"run":"late","phase":"up","by":"Zoë","time":1.5,"credit":{"Zoë.b":2,"Zoë.a":1},"next":"up"}
{"input":"Zoë","value":"out","at":"2024-03-02T19:30:00Z"}
{"run":7,"phase":"up","shift":-3,"next":null,"note":{"any":[1,"thing"]}}
{"next":"up","credit":{"Zo\\u00eb.a":1,"Zoë.b":2.0},"time":1.53,"by":"Zoë","phase":"up","run":"late"}
{"run":"7","phase":"up","by":null,"time":null,"shift":-3,"credit":null,"retire":false,"next":null}
{"input":"Zoë","value":0.5,"at":"2024-03-02T20:00:00+01:00"}
"""


@pytest.fixture
def read(device, tmp_path):
    def on_both(data):
        path = tmp_path / "log.jsonl"
        path.write_bytes(data if isinstance(data, bytes) else data.encode())
        try:
            totals = read_jsonl(path)
        except BadInput as error:
            with pytest.raises(BadInput, match=f"^{re.escape(str(error))}$"):
                read_jsonl(path, device)
            raise
        assert read_jsonl(path, device).to_bytes() == totals.to_bytes()
        return totals

    return on_both


def test_a_small_log_comes_to_known_totals(read):
    totals = read(CLEAN)
    assert totals.runs == ("late", "7")
    assert totals.moves == (
        LoggedMove("up", shift=-3),
        LoggedMove("up", "Zoë", 0, (("Zoë.a", 1), ("Zoë.b", 2)), "up"),
    )
    columns = (totals.run, totals.move, totals.count, totals.time_milli, totals.first_line)
    assert [column.tolist() for column in columns] == [[0, 1], [1, 0], [2, 2], [3030, 0], [1, 3]]
    assert totals.bucket.tolist() == [kept_time(1500)[0], 0]
    assert totals.statuses == {"Zoë": "out"}


SAVINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no last newline": lambda text: text[:-1],
    "blank lines": lambda text: text + "\n \t\r\n\n",
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzipped utf-16": lambda text: gzip.compress(text.encode("utf-16")),
    "joined": lambda text: b"".join(
        gzip.compress(line.encode("utf-8-sig")) for line in text.splitlines(keepends=True)
    ),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, saving):
    assert read(SAVINGS[saving](CLEAN)).to_bytes() == read(CLEAN).to_bytes()


@pytest.mark.parametrize("text", ["", "\n", " "])
def test_an_empty_log_has_nothing(read, text):
    assert (read(text).runs, read(text).moves) == ((), ())


BAD_LINES = [
    (MOVE % "" + ",", "not JSON at column"),
    (MOVE % ',"x":NaN', "not JSON"),
    (MOVE % ',"x":1e999', "not JSON"),
    (MOVE % ',"x":"\\ud800"', "not JSON"),
    (MOVE.encode() % b',"x":"caf\xe9"', "not UTF-8"),
    ("[1]", "one JSON object"),
    (MOVE % (',"x":' + "[" * 600 + "]" * 600), "nested too deeply"),
    ('{"run":"r","phase":"p"}', "next: missing"),
    ('{"run":"r","Phase":"p","next":null}', "instead of 'Phase', did you mean 'phase'"),
    ('{"run":"r","phase":null,"next":null}', "phase: must be text"),
    ('{"run":1.5,"phase":"p","next":null}', "run: must be text or a whole number"),
    (MOVE % ',"weight":1', "weight: a line is one observed move"),
    (MOVE % ',"credits":{"a":1}', "did you mean 'credit'"),
    (MOVE % ',"tiem":1', "did you mean 'time'"),
    (MOVE % ',"By":"a"', "did you mean 'by'"),
    (MOVE % ',"by":""', "by: a name has 1 to 128"),
    (MOVE % ',"time":-1', "time: must be a number from 0"),
    (MOVE % ',"time":1000000.001', "time: must be a number from 0"),
    (MOVE % ',"shift":true', "shift: must be a whole number"),
    (MOVE % ',"shift":10001', "shift: must be a whole number"),
    (MOVE % ',"credit":{"a":0.5}', "credit.a: must be a whole number"),
    (MOVE % f',"credit":{json.dumps(dict.fromkeys("abcdefghi", 1))}', "at most 8"),
    (MOVE % ',"retire":true', "retire: needs a by"),
    (MOVE % ',"phase":"q"', "'phase' appears twice"),
    (MOVE % ',"ph\\u0061se":"q"', "'phase' appears twice"),
    (MOVE % ',"credit":{"a":1,"a":1}', "'a' appears twice"),
    (MOVE % ',"credit":{"a":1,"\\u0061":1}', "'a' appears twice"),
    (MOVE % ',"input":"a","value":1,"at":1', "both input and phase"),
    ('{"input":"a","value":1}', "at: missing"),
    ('{"input":"a","value":101,"at":1}', "value: must be a number from 0 to 100"),
    ('{"input":"a","value":1,"at":"2023-02-29"}', "at: must be a number or ISO 8601"),
]


@pytest.mark.parametrize(("line", "message"), BAD_LINES, ids=lambda value: repr(value)[-30:])
def test_the_first_bad_line_is_named(read, line, message):
    line = line if isinstance(line, bytes) else line.encode()
    with pytest.raises(BadInput, match=rf"log.jsonl: line 8: .*{re.escape(message)}"):
        read(CLEAN.encode() + b"\n" + line + b"\nalso bad\n")


def test_a_lookalike_field_is_ignored_beside_the_real_one(read):
    totals = read(MOVE % ',"text":"a","tile":3,"time":2,"bx":1,"value":[],"x":1,"x":2')
    assert totals.time_milli.tolist() == [2000]


def test_the_latest_status_wins_and_then_the_later_line(read):
    options = [{"value": 1, "chance": 0.5}, {"value": "out", "chance": 0.5}]
    statuses = [
        ("a", 1, 1709407800.000001),
        ("a", 2, "2024-03-02T19:30:00"),
        ("b", 1, 5),
        ("b", 2, 5.0),
        ("b", 3, -5),
        ("c", 1, "2024-03-02"),
        ("c", options, "2024-03-02T00:00Z"),
        ("d", options, 0),
        ("d", 0, 0),
    ]
    lines = (json.dumps({"input": name, "value": value, "at": at}) for name, value, at in statuses)
    assert read("\n".join(lines)).statuses == {"a": 1, "b": 2, "c": options, "d": 0}


def test_damaged_files_say_so(read, tmp_path):
    with pytest.raises(BadInput, match="compressed data is damaged"):
        read(gzip.compress(CLEAN.encode())[:-12])
    with pytest.raises(BadInput, match="text is damaged"):
        read(CLEAN.encode("utf-16")[:-1])
    with pytest.raises(BadInput, match="line 7: it is longer than"):
        read(CLEAN + "x" * PIECE_BYTES)
    with pytest.raises(BadInput, match="No such file"):
        read_jsonl(tmp_path / "absent.jsonl")


def test_progress_adds_up_to_the_stored_size(tmp_path):
    path, steps = tmp_path / "log.gz", []
    path.write_bytes(gzip.compress(CLEAN.encode()))
    read_jsonl(path, None, steps.append)
    assert sum(steps) == path.stat().st_size
