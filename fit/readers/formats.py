"""Tell what a file holds by its content, and open it as a grid."""

import codecs
import contextlib
import io
import json
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jointrank.charsets import WINDOWS, charset_of
from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import MOST_BYTES, Column, Fault, Grid, check_size
from jointrank.fit.readers.delimited import Delimited
from jointrank.fit.readers.foreign import odds_api_table, worksheets
from jointrank.fit.readers.records import Records, json_events, xes_events
from jointrank.fit.tally import some
from jointrank.packing import Damaged, open_stored, unpacked

Watch = Callable[[Iterable[Any]], Iterable[Any]]
"""Passes rows on, and may count them."""

_ZIP = b"PK\x03\x04"
_ZIP_ERRORS = (EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
_TABLE_SUFFIXES = (".csv", ".tsv", ".xes", ".parquet")
_WORKBOOK = "this kind of workbook is not read; save the sheet as .xlsx or CSV"
_UNREAD = {
    "an Arrow or Feather file": rb"ARROW1\0\0|FEA1",
    "an Avro file": rb"Obj\x01",
    "an ORC file": rb"ORC[\x00-\x08\x11\x12]",
    "an SQLite database": rb"SQLite format 3\0",
    "an HDF5 file": rb"\x89HDF",
    "a pickle": rb"\x80[\x02-\x05]",
    "a NumPy array": rb"\x93NUMPY",
    "R's own data file": rb"(RD[AX][23]\n)?X\n\0\0\0",
    "a PDF file": rb"%PDF-",
    "an archive other than zip": rb"(?s)7z\xbc\xaf|Rar!\x1a|.{257}ustar[\0 ]",
    "a web page": rb"(?i)\W*<(!doctype html|html|table)\b",
}


def open_grid(
    source: Path | bytes,
    columns: Sequence[Column],
    encoding: str | None,
    takes_odds_api: bool,
    notes: list[str],
    fault: Fault,
    watch: Watch,
    most_bytes: int,
) -> Grid:
    _check_encoding(encoding)
    with opened(source, most_bytes) as stream:
        head = stream.peek(4096)
        for kind, pattern in _UNREAD.items():
            if re.match(pattern, head):
                raise BadInput(f"it is {kind}, which is not read; export it as CSV or Parquet")
        start = first_characters(head)
        if re.match(rb"<(\?xml|!--|!DOCTYPE|log[\s>])", start):
            if takes_odds_api:
                raise BadInput("it is XML, which is not read as lines; export it as CSV")
            return Records(watch(xes_events(stream)), columns, is_in_order=True)
        if re.match(rb'\{\s*"', start) and not takes_odds_api:
            events = json_events(stream, encoding or json.detect_encoding(head), fault)
            return Records(watch(events), columns)
        data = _read_whole(stream, most_bytes)
    if re.match(rb"PAR1[\x00-\x08\x15\x19]|PARE.*PARE\Z", data, re.S):
        from jointrank.fit.readers.arrow import parquet_grid

        return parquet_grid(data, most_bytes)
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise BadInput(_WORKBOOK)
    if data.startswith(_ZIP):
        return _worksheet_with(columns, worksheets(data, most_bytes))
    text = _decode(data, encoding, notes)
    if re.match(r"\s*(\[\s*[{\]]|\{\s*\")", text):
        if not takes_odds_api:
            raise BadInput("it is a JSON array, which is not read; write one event a line")
        text = odds_api_table(text, most_bytes)
    return Delimited(text, columns)


def first_characters(head: bytes) -> bytes:
    """How ASCII text begins, whichever form of Unicode it is in."""
    return head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")


@contextlib.contextmanager
def opened(source: Path | bytes, most_bytes: int = MOST_BYTES) -> Iterator[io.BufferedReader]:
    """What a file holds once it is unpacked. A workbook stays zipped."""
    try:
        with open_stored(source) if isinstance(source, Path) else _in_memory(source) as file:
            stream: Any = unpacked(file)
            if stream.peek(4).startswith(_ZIP):
                stream = _in_zip(_read_whole(stream, most_bytes))
            yield stream
    except OSError as error:
        raise BadInput(error.strerror or f"cannot unpack it: {error}") from None
    except (Damaged, *_ZIP_ERRORS) as error:
        raise BadInput(f"cannot unpack it: {error}") from None


def _read_whole(stream: io.BufferedReader, most_bytes: int) -> bytes:
    data = stream.read(most_bytes + 1)
    check_size(len(data), most_bytes)
    return data


def _in_memory(data: bytes) -> io.BufferedReader:
    return io.BufferedReader(io.BytesIO(data))


def _in_zip(data: bytes) -> Any:
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = archive.namelist()
    if "xl/workbook.xml" in members:
        return _in_memory(data)
    if {"[Content_Types].xml", "content.xml"} & set(members):
        raise BadInput(_WORKBOOK)
    files = [name for name in members if not name.startswith("__MACOSX/") and name[-1:] != "/"]
    tables = [name for name in files if name.lower().endswith(_TABLE_SUFFIXES)] or files
    if len(tables) != 1:
        raise BadInput(f"the archive holds {some(tables) or 'no file'}; unpack the one to read")
    return unpacked(archive.open(tables[0]))


def _worksheet_with(columns: Sequence[Column], sheets: dict[str, str]) -> Delimited:
    """The one that has the columns, or else the first, for its error."""
    fitting = {}
    for title, text in sheets.items():
        with contextlib.suppress(BadInput):
            fitting[title] = Delimited(text, columns)
    if len(fitting) > 1:
        raise BadInput(f"the worksheets {some(fitting)} could each be meant; keep or show only one")
    return fitting.popitem()[1] if fitting else Delimited(next(iter(sheets.values()), ""), columns)


def _check_encoding(encoding: str | None) -> None:
    try:
        if encoding:
            "x".encode(codecs.lookup(encoding).name)
    except (LookupError, ValueError):
        raise BadInput(f"--encoding: {show(encoding)} is unknown; try utf-8 or cp1252") from None


def _decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    if encoding:
        try:
            return data.decode(encoding).lstrip("\ufeff")
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise BadInput(
                f"line {line} is not {encoding} text; give the right --encoding"
            ) from None
    if (found := charset_of(data)) is None:
        raise BadInput("this is neither Unicode nor Windows-1252 text; give its --encoding")
    if found == WINDOWS:
        notes.append(
            "The file is not Unicode, so it was read as Windows-1252. "
            "If names look wrong, give --encoding."
        )
    return data.decode(found).lstrip("\ufeff")
