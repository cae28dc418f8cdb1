"""Read a table as people and spreadsheets save it."""

import contextlib
import csv
import io
import json
import lzma
import math
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from charset_normalizer import from_bytes

from jointrank.errors import BadInput, show, suggest
from jointrank.fit.readers.foreign import odds_api_table, worksheets
from jointrank.fit.tally import some
from jointrank.packing import Damaged, unpacked

_MAX_BYTES = 2**31
_MAX_TITLE_LINES = 100
_FAULTS_SHOWN = 10
_BLANK = " \t\x00\x1a\xa0`"  # with the fence that ends a table pasted from Markdown
_DELIMITERS = ",;\t|"
_ZIP_ERRORS = (EOFError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)
# Judging by how the text looks would take some short UTF-8 files for Windows-1252.
_FIRST_THAT_DECODES: dict[str, Any] = {
    "steps": 1,
    "chunk_size": 1,
    "threshold": 100,
    "preemptive_behaviour": False,
}
_WORKBOOK = "this kind of workbook is not read; save the sheet as .xlsx or CSV"
_ZIP = b"PK\x03\x04"
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_COMMA_OR_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_DASHES = dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2014, 0x2212), "-")


class Column(NamedTuple):
    """A column to find: by the name that the user gave with `flag`, or else by its usual names."""

    flag: str
    given: str | None
    usual: Sequence[str] = ()
    required: bool = True

    def places(self, header: Sequence[str]) -> list[int]:
        if self.given in header:
            return [place for place, name in enumerate(header) if name == self.given]
        keys = [plain(name) for name in header]
        wanted = map(plain, self.usual if self.given is None else [self.given])
        found = next((key for key in wanted if key and key in keys), None)
        return [place for place, key in enumerate(keys) if key == found]

    def is_missing(self, header: Sequence[str]) -> bool:
        return (self.required or self.given is not None) and not self.places(header)


def plain(text: str) -> str:
    """Letters and digits only, in one case."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def plain_digits(text: str) -> str:
    """With full-width digits, typographic minus signs and odd spaces as in ASCII."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_DASHES)


class Sheet:
    """The wanted columns of a table. Report bad rows to `fault`, then call `finish`."""

    def __init__(
        self,
        path: Path,
        columns: Sequence[Column],
        notes: list[str],
        encoding: str | None = None,
        *,
        takes_odds_api: bool = False,
    ) -> None:
        self.path, self._notes = path, notes
        self._faults: dict[int, str] = {}
        try:
            data = _unpack(path)
            if data.startswith(_ZIP):
                text = self._worksheet_with(columns, worksheets(data))
            else:
                text = _decode(data, encoding, notes)
                if takes_odds_api and re.match(r"\s*(\[\s*[{\]]|\{\s*\")", text):
                    text = odds_api_table(text)
            self._text = io.StringIO(text, newline="")
            self._header_line, self._delimiter, self.header = self._find_header(self._text, columns)
            self.places = [self._place(column) for column in columns]
        except BadInput as error:
            raise BadInput(f"{path}: {error}") from None
        self.names = [None if place is None else self.header[place] for place in self.places]

    def rows(self, *, whole: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number, and its cells: all, or those wanted with "" for an absent one."""
        reader = csv.reader(
            self._text, delimiter=self._delimiter, skipinitialspace=True, strict=True
        )
        line, width = self._header_line + 1, len(self.header)
        try:
            for row in reader:
                if any(cell.strip() for cell in row[width:]):
                    self.fault(line, f"has {len(row)} cells under {width} column names; "
                               f"quote any cell that holds {show(self._delimiter)}")  # fmt: skip
                elif "".join(row).strip(_BLANK):
                    row += [""] * (width - len(row))
                    cells = ["" if place is None else _clean(row[place]) for place in self.places]
                    if cells != [name or "" for name in self.names]:  # joined files repeat it
                        yield line, list(map(_clean, row[:width])) if whole else cells
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise BadInput(
                f"{self.path}: line {line}: {error}; look there for a quotation mark left open"
            ) from None

    def number(self, cell: str) -> float:
        """A finite number, with a decimal point or comma."""
        text = plain_digits(cell)
        if self._delimiter == "," and _COMMA_OR_THOUSANDS.fullmatch(text):
            raise ValueError("the comma may mark decimals or thousands; use a point, or neither")
        if _NUMBER.fullmatch(text := text.replace(",", ".")) and math.isfinite(float(text)):
            return float(text)
        raise ValueError("it is not a number")

    def fault(self, line: int, reason: str) -> None:
        self._faults.setdefault(line, reason)

    def finish(self, skip_bad_lines: bool) -> None:
        """Raise an error that lists the bad lines, or note them if they are to be skipped."""
        if not self._faults:
            return
        lines = sorted(self._faults)
        listed = "; ".join(f"line {line}: {self._faults[line]}" for line in lines[:_FAULTS_SHOWN])
        if len(lines) > _FAULTS_SHOWN:
            rest = lines[_FAULTS_SHOWN:]
            listed += f"; and {len(rest):,} more, from line {rest[0]} to line {rest[-1]}"
        if not skip_bad_lines:
            raise BadInput(f"{self.path}: {listed}. Correct the file, or pass --skip-bad-lines")
        self._notes.append(f"Bad lines skipped: {len(lines):,} ({listed}).")

    def _worksheet_with(self, columns: Sequence[Column], sheets: dict[str, str]) -> str:
        """The one that has the columns, or else the first, for its error."""
        fitting = []
        for title, text in sheets.items():
            with contextlib.suppress(BadInput):
                self._find_header(io.StringIO(text, newline=""), columns)
                fitting.append(title)
        if len(fitting) > 1:
            raise BadInput(
                f"the worksheets {some(fitting)} could each be meant; keep or show only one"
            )
        return sheets[fitting[0]] if fitting else next(iter(sheets.values()), "")

    @staticmethod
    def _find_header(file: io.StringIO, columns: Sequence[Column]) -> tuple[int, str, list[str]]:
        """The first line that names every needed column, under any delimiter."""
        candidates = []
        for line in range(1, _MAX_TITLE_LINES + 1):
            text = file.readline()[: csv.field_size_limit()]
            for delimiter in _DELIMITERS if text.strip() else ():
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                header = [_clean(cell) for cell in cells]
                missing = [column for column in columns if column.is_missing(header)]
                if not missing:
                    return line, delimiter, header
                candidates.append((len(missing), -sum(map(bool, header)), line, header, missing))
        if not candidates:
            raise BadInput("the file is empty")
        _, _, line, header, missing = min(candidates, key=lambda candidate: candidate[:3])
        if wrong := next((column for column in missing if column.given is not None), None):
            remedy = suggest(str(wrong.given), header)
            raise BadInput(f"{wrong.flag}: line {line} has no column {show(wrong.given)}; {remedy}")
        raise BadInput(
            f"say which column is which with {', '.join(column.flag for column in missing)}; "
            f"line {line} has {some(header, 40)}"
        )

    def _place(self, column: Column) -> int | None:
        places = column.places(self.header)
        if len(places) > 1:
            name = show(self.header[places[0]])
            raise BadInput(f"{len(places)} columns are called {name}; rename all but one")
        return places[0] if places else None


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip("\x00\ufeff\u200b").strip())


def _unpack(path: Path) -> bytes:
    try:
        data = path.read_bytes()
        if data.startswith(b"\xd0\xcf\x11\xe0"):
            raise BadInput(_WORKBOOK)
        if data.startswith(_ZIP):
            archive = zipfile.ZipFile(io.BytesIO(data))
            if "xl/workbook.xml" in archive.namelist():
                if sum(member.file_size for member in archive.infolist()) > _MAX_BYTES:
                    raise BadInput("a workbook holds at most 2 GiB; keep fewer columns or rows")
                return data
            data = archive.open(_only_table(archive.namelist())).read(_MAX_BYTES + 1)
        data = unpacked(io.BytesIO(data)).read(_MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(error.strerror or f"cannot unpack it: {error}") from None
    except (Damaged, *_ZIP_ERRORS) as error:
        raise BadInput(f"cannot unpack it: {error}") from None
    if len(data) > _MAX_BYTES:
        raise BadInput("a CSV file holds at most 2 GiB; keep fewer columns or rows")
    return data


def _only_table(members: list[str]) -> str:
    if {"[Content_Types].xml", "content.xml"} & set(members):
        raise BadInput(_WORKBOOK)
    files = [name for name in members if not name.startswith("__MACOSX/") and name[-1:] != "/"]
    tables = [name for name in files if name.lower().endswith((".csv", ".tsv"))] or files
    if len(tables) != 1:
        raise BadInput(f"the archive holds {some(tables) or 'no file'}; unpack the one to read")
    return tables[0]


def _decode(data: bytes, encoding: str | None, notes: list[str]) -> str:
    if encoding:
        return _decode_as(data, encoding)
    unicode = json.detect_encoding(data).removesuffix("-sig")
    found = from_bytes(data, cp_isolation=[unicode, "cp1252"], **_FIRST_THAT_DECODES).best()
    if found is None:
        raise BadInput("this is neither Unicode nor Windows-1252 text; give its --encoding")
    if found.encoding == "cp1252":
        notes.append(
            "The file is not Unicode, so it was read as Windows-1252. "
            "If names look wrong, give --encoding."
        )
    return str(found).lstrip("\ufeff")


def _decode_as(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding).lstrip("\ufeff")
    except LookupError:
        raise BadInput(f"--encoding: {show(encoding)} is unknown; try utf-8 or cp1252") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise BadInput(f"line {line} is not {encoding} text; give the right --encoding") from None
