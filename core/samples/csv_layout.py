"""Find the table in a CSV file: its delimiter, its row of names and the first of its paths."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, NamedTuple

from jointrank.amounts import read_amount
from jointrank.errors import BadInput, show
from jointrank.render.table import unguarded
from jointrank.samples.columns import MAX_COLUMNS_OF_ANY_KIND, check_size
from jointrank.samples.csv_numbers import is_gap, is_number
from jointrank.samples.csv_quotes import check_names_closed

ONE_COLUMN = "\x1f"
"""The delimiter of a file that needs none. No table holds this character."""

_DELIMITERS = "\t;|,"  # the first of these that fits is taken
_HEAD_CHARACTERS = 2**20
_HEAD_ROWS = 120
_TYPICAL_ROWS, _TYPICAL_CELLS = 12, 2000
_STATED_DELIMITER = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)


class Layout(NamedTuple):
    delimiter: str
    names: list[str]  # one for each cell of a row; empty where a column has none
    lines_above: int  # the lines up to the end of the row of names
    comments: list[str]  # the comment lines among those
    titles: list[str]  # and the other lines above the names


class _Row(NamedTuple):
    line: int  # where it ends, counted from 1
    cells: list[str]
    starts_quoted: bool


class _Split(NamedTuple):
    """The first rows of a file, as one delimiter splits them."""

    delimiter: str
    rows: list[_Row]
    width: int  # of a typical row of numbers
    numeric: list[int]  # the places at which such rows hold numbers
    filled: list[int]  # the places at which they hold anything

    def is_data(self, cells: Sequence[str]) -> bool:
        """Say whether a row has the width of the paths, and no text where they have numbers."""
        held = [cells[n] for n in self.numeric if len(cells) == self.width and cells[n].strip()]
        return bool(held) and all(is_number(cell) or is_gap(cell) for cell in held)

    def could_name(self, cells: Sequence[str]) -> bool:
        """Say whether a row has a cell over most columns. A column of row names needs none."""
        if len(cells) == self.width - 1 > 0 and self.names_with(cells) != cells:
            return True
        places = [n for n in self.filled if n] or [0]
        named = sum(bool(cells[n].strip()) for n in places if len(cells) == self.width)
        return 2 * named >= len(places)

    def names_with(self, cells: Sequence[str]) -> list[str]:
        """Complete names that are one short: R gives its row names none, and rows may end blank."""
        if len(cells) != self.width - 1:
            return list(cells)
        if self.width - 1 not in self.filled:
            return [*cells, ""]
        rows = [row for row in self.rows if len(row.cells) == self.width]
        are_distinct = len({row.cells[0] for row in rows}) == len(rows) > 1
        # Unless R has quoted them, an extra cell may as well come from a comma in a number.
        are_marked = self.delimiter != "," or all(row.starts_quoted for row in rows)
        return ["", *cells] if are_distinct and are_marked else list(cells)


def find_layout(file: IO[str]) -> Layout:
    """Work the layout out from the start of a file, or refuse the file with the cause."""
    lines = _head(file)
    comments = {number: line for number, line in lines.items() if line.startswith("#")}
    lines = {number: line for number, line in lines.items() if number not in comments}
    if stated := _STATED_DELIMITER.fullmatch(lines.get(1, "")):
        del lines[1]
    split = _split(lines, stated[1]) if stated else _best_split(lines)
    check_size(0, 0, split.width)
    header = _header(split, comments)
    check_size(0, 0, len(header.cells))
    names = [unguarded(name.strip()) for name in split.names_with(header.cells)]
    _check_names(names)
    above = (" ".join(row.cells).strip() for row in split.rows if row.line < header.line)
    remarks = [line for number, line in comments.items() if number < header.line]
    return Layout(split.delimiter, names, header.line, remarks, list(filter(None, above)))


def _head(file: IO[str]) -> dict[int, str]:
    """Return the first lines by their numbers. Comments do not count towards their number."""
    lines, room, rows = dict[int, str](), _HEAD_CHARACTERS, 0
    while rows < _HEAD_ROWS and (room > 0 or rows < 3) and (line := file.readline(2**22)):
        if "\0" in line and not rows:
            raise _not_text()
        lines[len(lines) + 1] = line
        room -= len(line)
        rows += not line.startswith("#") or room < 0
    return lines


def _best_split(lines: dict[int, str]) -> _Split:
    """Choose the delimiter that gives a row of names, and the greatest share of numbers."""

    def merit(split: _Split) -> tuple[bool, float]:
        has_names = any(
            split.could_name(row.cells) and not split.is_data(row.cells) for row in split.rows
        )
        return has_names, len(split.numeric) / max(len(split.filled), 1)

    text = "".join(lines.values())
    splits = [_split(lines, delimiter) for delimiter in _DELIMITERS if delimiter in text]
    best = max((split for split in splits if split.width > 1), key=merit, default=None)
    whole = _split(lines, ONE_COLUMN)
    if whole.numeric:  # each line is one number, perhaps with a comma or spaces in it
        return _one_column_or(best or _split(lines, " "), whole)
    spaced = _split(lines, " ")
    if not (spaced.numeric and spaced.width > 1) or (best and best.numeric):
        return best or whole
    if any("" in row.cells[:-1] for row in spaced.rows[-_TYPICAL_ROWS:]):
        raise BadInput(
            "samples: the columns are lined up with runs of spaces, which cannot show an empty "
            "cell; separate them with commas or tabs"
        )
    return spaced


def _one_column_or(parted: _Split, whole: _Split) -> _Split:
    """Decide whether lines such as `1,5` or `1 250` hold one number or several."""
    filled = [row for row in whole.rows if row.cells]
    first = next((row.line for row in filled if whole.is_data(row.cells)), 0)
    above = [row.cells for row in parted.rows if row.line < first and row.cells]
    firsts = [row.cells[0] for row in parted.rows if row.line >= first and row.cells]
    has_names_to_match = bool(above) and len(above[-1]) == parted.width
    if parted.width == 1:
        return whole
    if parted.delimiter == " ":
        if above and not has_names_to_match:
            return whole
        if not all(whole.is_data(row.cells) for row in filled if row.line >= first):
            return parted
    elif not above or len(above[-1]) > 1:
        return parted
    elif not _count_up(firsts, "1"):  # otherwise they may be row names
        return whole
    raise BadInput(
        f"samples: a line such as {show(filled[-1].cells[0].strip())} may be one number or "
        "several; name every column, separate them with commas, and write numbers as 1250.5"
    )


def _split(lines: dict[int, str], delimiter: str) -> _Split:
    rows = list(_rows(lines, delimiter))
    filled_rows = [row.cells for row in rows if row.cells]
    of_numbers = [cells for cells in filled_rows if any(map(is_number, cells[:8] + cells[-8:]))]
    widths = Counter(map(len, of_numbers or filled_rows))
    width = max(widths, key=widths.__getitem__, default=1)
    typical = [cells for cells in of_numbers or filled_rows if len(cells) == width]
    typical = typical[-min(max(_TYPICAL_CELLS // width, 3), _TYPICAL_ROWS) :]
    allowed = itertools.islice(zip(*typical, strict=True), MAX_COLUMNS_OF_ANY_KIND)
    columns = [[cell for cell in column if cell.strip()] for column in allowed]
    numeric = [n for n, cells in enumerate(columns) if _are_mostly_numbers(cells)]
    return _Split(delimiter, rows, width, numeric, [n for n, cells in enumerate(columns) if cells])


def _are_mostly_numbers(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(cells)


def _rows(lines: dict[int, str], delimiter: str) -> Iterator[_Row]:
    """Yield the rows of these lines. A blank row has no cells."""
    numbers, reader = list(lines), csv.reader(lines.values(), delimiter=delimiter)
    try:
        for cells in reader:
            line = numbers[reader.line_num - 1]
            yield _Row(line, cells if "".join(cells).strip() else [], lines[line].startswith('"'))
    except csv.Error:  # a cell is longer than this reader takes, and the rows so far must do
        return


def _header(split: _Split, comments: dict[int, str]) -> _Row:
    """Return the row of names. Rows above it are titles."""
    rows = split.rows
    data = next((n for n, row in enumerate(rows) if split.is_data(row.cells)), len(rows))
    above = [list(run) for has, run in itertools.groupby(rows[:data], _has_cells) if has]
    for run in reversed(above) if data < len(rows) else above:  # a blank row ends a title
        if named := [row for row in run if split.could_name(row.cells)]:
            return max(named, key=lambda row: (len(row.cells), _count_words(row.cells)))
    if data < len(rows):
        # `numpy.savetxt` writes its names as a comment, and a first name may begin with "#".
        earlier = {n: x.removeprefix("# ") for n, x in comments.items() if n < rows[data].line}
        last = list(_rows(dict(list(earlier.items())[-1:]), split.delimiter))
        if last and split.could_name(last[0].cells):
            return last[0]
        if not above or _are_names(rows[data].cells, split):
            return rows[data]
    if not above:
        raise BadInput("samples: the file has no rows; start it with a row of names")
    return above[-1][-1]


def _count_words(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) and not is_number(cell) for cell in cells)


def _has_cells(row: _Row) -> bool:
    return bool(row.cells)


def _are_names(cells: Sequence[str], split: _Split) -> bool:
    """Say whether the numbers in a row count up by one, as years or pandas' own names do."""
    numbers = [cells[n].strip() for n in split.numeric if cells[n].strip()]
    return _count_up(numbers, numbers[0]) and (numbers[0] == "0" or len(numbers[0]) == 4)


def _count_up(cells: Sequence[str], first: str) -> bool:
    counted: Iterable[int] = itertools.count(int(first)) if first.isdecimal() else ()
    return len(cells) > 1 and list(cells) == list(map(str, itertools.islice(counted, len(cells))))


def _check_names(names: list[str]) -> None:
    if any("\ufffd" in name for name in names):
        raise _not_text()
    check_names_closed(names)
    if all(map(read_amount, names)) and not _count_up(names, "0"):
        raise BadInput(
            f"samples: the first row, {show(names[:3])}, is all numbers; start with a row of names"
        )


def _not_text() -> BadInput:
    return BadInput("samples: this is neither Parquet, .npz nor CSV in UTF-8; save it as one")
