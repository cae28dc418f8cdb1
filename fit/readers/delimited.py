"""CSV text as a grid, under any delimiter and below any title."""

import csv
import io
import itertools
from collections.abc import Container, Iterator, Sequence

from jointrank.errors import BadInput, show
from jointrank.fit.readers.columns import Column, Fault, Row, clean, missing_error

_MAX_TITLE_LINES = 100
_BLANK = " \t\x00\x1a\xa0`"  # with the fence that ends a table pasted from Markdown
_DELIMITERS = ",;\t|"


class Delimited:
    """Its header is the first line that names every needed column."""

    unit, is_in_order = "line", False
    float32_places: Container[int] = ()

    def __init__(self, text: str, columns: Sequence[Column]) -> None:
        self._data = text.encode(errors="replace")  # a quarter the size of a `StringIO`
        self._header_line, self.delimiter, self.header = self._find_header(columns)

    def rows(self, places: Sequence[int], fault: Fault) -> Iterator[Row]:
        lines = itertools.islice(self._lines(), self._header_line, None)
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line, width = self._header_line + 1, len(self.header)
        names = [self.header[place] for place in places]
        try:
            for row in reader:
                if len(row) > width and any(cell.strip() for cell in row[width:]):
                    fault(line, f"has {len(row)} cells under {width} column names; "
                          f"quote any cell that holds {show(self.delimiter)}")  # fmt: skip
                elif "".join(row).strip(_BLANK):
                    row += [""] * (width - len(row))
                    cells = [clean(row[place]) for place in places]
                    if cells != names:  # joined files repeat them
                        yield line, cells
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise BadInput(
                f"line {line}: {error}; look there for a quotation mark left open"
            ) from None

    def _lines(self) -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(self._data), "utf-8", newline="")

    def _find_header(self, columns: Sequence[Column]) -> tuple[int, str, list[str]]:
        candidates = []
        for line, text in enumerate(itertools.islice(self._lines(), _MAX_TITLE_LINES), 1):
            start = text[: csv.field_size_limit()]
            for delimiter in _DELIMITERS if text.strip() else ():
                cells = next(csv.reader([start], delimiter=delimiter, skipinitialspace=True))
                header = [clean(cell) for cell in cells]
                missing = [column for column in columns if column.is_missing(header)]
                if not missing:
                    return line, delimiter, header
                candidates.append((len(missing), -sum(map(bool, header)), line, header, missing))
        if not candidates:
            raise BadInput("the file is empty")
        _, _, line, header, missing = min(candidates, key=lambda candidate: candidate[:3])
        raise missing_error(missing, header, f"line {line}")
