"""Reading a sheet of lines over HTTP."""

import gzip
import io
import json
import zipfile

import pyarrow as pa
import pytest
from pyarrow import parquet
from support.small_board import small_board

from jointrank.fit.api import add_lines

pytestmark = pytest.mark.slow

PATH = "/v1/boards/lined"
SHEET = b"""book,player,market,line,under,over
A,Annie,wins,2.5,+130,-150
B,Annie,wins,2.5,+120,-140
A,Cy,wins,1.5,-110,-110
"""


@pytest.fixture
def read(server):
    server.put(PATH, json=small_board()).raise_for_status()
    return lambda sheet, **options: server.post(f"{PATH}/sheet", content=sheet, params=options)


def test_it_gives_what_the_command_would_send_and_stores_nothing(server, read):
    before = server.get(PATH)
    reply = read(gzip.compress(SHEET), where="book=A", alias="Annie=ann").json()
    lined = add_lines(small_board(), SHEET, where={"book": "A"}, alias={"Annie": "ann"})
    assert lined.market == [{"of": "ann.wins", "line": 2.5, "over": "-150", "under": "+130"}]
    for field in ("event", "market", "notes", "unmatched"):
        assert reply[field] == getattr(lined, field)
    assert len(reply["unmatched"]) == 1
    assert server.get(PATH).headers["etag"] == before.headers["etag"]
    server.post(f"{PATH}/events", json=reply["event"]).raise_for_status()
    assert server.get(PATH).json()["conditions"] == lined["conditions"]


def test_it_reads_against_a_table_and_a_model(server):
    table = server.post("/v1/samples", content="ann.wins\n1\n4\n").json()["id"]
    model = 'def path(random):\n    return {"wins": {"ann": random.poisson(3)}}'
    conditions = [{"id": "any", "of": "ann.wins", "min": 1}]
    for source in ({"samples": table}, {"model": model, "paths": 64}):
        server.put(PATH, json=source | {"conditions": conditions}).raise_for_status()
        reply = server.post(f"{PATH}/sheet?alias=Annie=ann&where=book=B", content=SHEET).json()
        assert [each["odds"] for each in reply["event"]["conditions"]] == ["-140", "+120"]


@pytest.mark.parametrize(
    ("sheet", "options", "words"),
    [
        (b"", {}, "the file"),
        (b"a,b\n1,2\n", {}, "--line"),
        (b"<?xml version='1.0'?><log/>", {}, "it is XML"),
        (SHEET, {"where": "book"}, "where: write two names with ="),
        (SHEET, {"odds_format": "roman"}, "odds_format: "),
        (SHEET, {"keep": True, "replace": True}, "not both"),
        (SHEET, {"anchor": True}, "anchor"),
    ],
)
def test_bad_input_is_named(read, sheet, options, words):
    reply = read(sheet, **options)
    assert reply.status_code == 422 and words in reply.json()["detail"]


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_a_small_file_that_unpacks_to_a_large_sheet_is_refused(read):
    large = SHEET + b" " * 2**24
    outcomes = [{"name": "Over", "point": 1, "price": 2}] * 1000
    game = {"id": "x" * 10**5, "bookmakers": [{"markets": [{"outcomes": outcomes}]}]}
    repeated = pa.table({"market": ["x" * 10**5] * 200, "line": [1] * 200})
    parquet.write_table(repeated, columns := io.BytesIO())
    for sheet in (
        gzip.compress(large),
        zipped("sheet.csv", large),
        zipped("sheet.csv", zipped("xl/workbook.xml", large)),
        json.dumps([game]).encode(),
        columns.getvalue(),
        SHEET + b"A,Ann,wins,1,2,2\n" * 50_000,
    ):
        reply = read(sheet)
        assert reply.status_code in (413, 422) and "8 MiB" in reply.json()["detail"]
