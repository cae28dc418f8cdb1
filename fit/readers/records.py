"""Logs in which each event names its own fields, XES and JSON Lines, as grids."""

import io
import itertools
import json
from array import array
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import IO, Any
from xml.parsers import expat

from jointrank.errors import BadInput, show
from jointrank.fit.readers.clues import may_be_stages, may_be_times
from jointrank.fit.readers.columns import HEAD_ROWS, XES_CASE, Column, Fault, Row, clean
from jointrank.fit.readers.jsonl_file import PIECE_BYTES

Record = tuple[int, dict[str, str]]

_MOST_FIELDS = 4096
_NOT_XES = "it is XML, but not an XES log with events in traces; export it as XES or CSV"


class Records:
    """Reads the stream once, and keeps the fields that could be `columns`, times or stages."""

    unit, delimiter = "line", ","

    def __init__(
        self, records: Iterable[Record], columns: Sequence[Column], is_in_order: bool = False
    ) -> None:
        self.is_in_order = is_in_order
        self.float32_places: Container[int] = ()
        self._lines, self._cells = array("q"), dict[str, list[str]]()
        wanted, shared = set[str](), dict[str, str]()
        for row, (line, record) in enumerate(records):
            if row == HEAD_ROWS:
                wanted |= {key for key, cells in self._cells.items() if _may_matter(key, cells)}
            self._lines.append(line)
            for key, value in record.items():
                if (cells := self._cells.get(key)) is None:
                    if len(self._cells) == _MOST_FIELDS:
                        raise BadInput(f"line {line}: a log has at most {_MOST_FIELDS:,} fields")
                    cells = self._cells[key] = []
                    if any(column.places([clean(key)]) for column in columns) or (
                        row >= HEAD_ROWS and _may_matter(key, [])
                    ):
                        wanted.add(key)
                if key in wanted or row < HEAD_ROWS:
                    cells += [""] * (row - len(cells))
                    cells.append(shared.setdefault(value, value))
        self.header = [clean(key) for key in self._cells]

    def rows(self, places: Sequence[int], fault: Fault) -> Iterator[Row]:
        columns = list(self._cells.values())
        padded = (itertools.chain(map(clean, columns[at]), itertools.repeat("")) for at in places)
        return ((line, cells) for line, *cells in zip(self._lines, *padded, strict=False))


def _may_matter(key: str, head: list[str]) -> bool:
    cells = list(filter(None, map(clean, head)))
    return may_be_times(clean(key), cells) or may_be_stages(cells)


def json_events(stream: IO[bytes], encoding: str, fault: Fault) -> Iterator[Record]:
    """Numbers stay as they were written, and nested values count as empty."""
    decoder = json.JSONDecoder(
        parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple
    )
    file = io.TextIOWrapper(stream, encoding)
    try:
        for line, text in enumerate(iter(lambda: file.readline(PIECE_BYTES), ""), 1):
            if len(text) == PIECE_BYTES:
                raise BadInput(f"line {line} is too long; write one event a line")
            try:
                if text := text.strip().lstrip("\ufeff"):
                    yield line, _fields(decoder.decode(text))
            except json.JSONDecodeError as error:
                fault(line, f"it is not JSON at column {error.colno}; write one event a line")
            except (ValueError, RecursionError) as error:
                fault(line, str(error))
    except UnicodeError:
        raise BadInput(f"it is not {encoding} text; save it as UTF-8, or give --encoding") from None


def _fields(pairs: Any) -> dict[str, str]:
    if not isinstance(pairs, tuple):
        raise ValueError(f"each line is one JSON object, but this is {show(pairs)}")
    fields = {key: _scalar(value) for key, value in pairs}
    if len(fields) < len(pairs):
        raise ValueError("a key appears twice in one object")
    return fields


def _scalar(value: object) -> str:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    return json.dumps(value) if isinstance(value, bool) else ""


def xes_events(stream: IO[bytes]) -> Iterator[Record]:
    """A trace's attributes join each of its events, with `case:` before their keys."""
    reader = _Xes()
    try:
        while True:
            piece = stream.read(2**16)
            reader.parser.Parse(piece, not piece)
            yield from reader.take()
            if not piece:
                break
    except BadInput:
        raise
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise BadInput(f"the XML cannot be read: {error}") from None
    if not reader.cases:
        raise BadInput(_NOT_XES)


class _Xes:
    def __init__(self) -> None:
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.EndElementHandler = self._start, self._end
        self.parser.EntityDeclHandler = self.parser.SkippedEntityHandler = self._refuse_entity
        self.cases: set[str] = set()
        self._open: list[str] = []
        self._trace: dict[str, str] = {}
        self._events: list[Record] = []
        self._done: list[Record] = []

    def take(self) -> list[Record]:
        done, self._done = self._done, []
        return done

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, above = tag.rpartition(":")[2], self._open
        if above == ["log", "trace", "event"]:
            self._events[-1][1][attributes.get("key", "")] = attributes.get("value", "")
        elif above == ["log", "trace"] and tag == "event":
            self._events.append((self.parser.CurrentLineNumber, {}))
        elif above == ["log", "trace"]:
            self._trace[f"case:{attributes.get('key')}"] = attributes.get("value", "")
        elif (above, tag) == (["log"], "event") or (not above and tag != "log"):
            raise BadInput(_NOT_XES)
        above.append(tag)

    def _end(self, _: str) -> None:
        if self._open == ["log", "trace"]:
            name = self._trace.get(XES_CASE, "")
            if not name or name in self.cases:  # a trace is a case, whatever it is called
                name = f"{name} (trace {len(self.cases) + 1})".strip()
            self.cases.add(name)
            trace = self._trace | {XES_CASE: name}
            self._done += [(line, event | trace) for line, event in self._events]
            self._trace, self._events = {}, []
        self._open.pop()

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise BadInput(
            f"line {self.parser.CurrentLineNumber}: the XML entity {show(name)} is not read; "
            "write its text in its place"
        )
