"""Turn a CSV column's cells into numbers, and decide what its points and commas mean.

Plain numbers take one call to Arrow. Other cells are sorted by their *shape*, which is the cell
with its digits made alike, as `$1,111.11`. A column has few shapes, so Python reads each once.
"""

import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import compute

from jointrank.amounts import Amount, read_amount

Floats = NDArray[np.float64]

SHEET_ERROR = r"#(?:N/A|NA|DIV/0!|VALUE!|REF!|NUM!|NAME\?|NULL!)"

_MISSING = re.compile(rf"|[-.?\u2013\u2014]|na|n/a|<na>|null|none|\\n|{SHEET_ERROR}", re.IGNORECASE)
_WORDS = dict.fromkeys(("true", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"), 1.0)
_WORDS |= dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), 0.0)
_NOT_FINITE = re.compile(r"[-+]?(inf|infinity|nan)", re.IGNORECASE)
_PLAIN = re.compile(r"\s*[-+]?[0-9]*[.,]?[0-9]*([eE][-+]?[0-9]+)?\s*", re.ASCII)
_LONGEST_NUMBER = 400  # a double has 309 digits when it is written out in full


@dataclass
class Habits:
    """What a column's cells have shown of how they are written."""

    decimal_marks: set[str] = field(default_factory=set)  # those that some cell proves
    doubtful_marks: set[str] = field(default_factory=set)  # those of cells such as `1.250`
    currencies: set[str] = field(default_factory=set)
    has_percent: bool = False
    has_other_than_percent: bool = False  # 0 does not count
    has_bare_integer: bool = False  # such as `980`
    has_padded_doubt: bool = False  # such as `1.250`, which as a decimal would need no last 0

    def note(self, amount: Amount, shape: str) -> None:
        self.decimal_marks.update(amount.shown_mark)
        self.doubtful_marks.update(mark for mark in ".," if amount.is_doubtful and mark in shape)
        self.currencies.update([amount.currency] if amount.currency else ())
        self.has_percent |= amount.is_percent
        self.has_other_than_percent |= not amount.is_percent and "1" in shape
        self.has_bare_integer |= "." not in shape and "," not in shape

    def marks_thousands(self, delimiter: str, marks_in_file: set[str]) -> bool | None:
        """Say whether the mark in cells such as `1.250` is for thousands, or None if unclear.

        The column's own cells decide, then the file's other columns, and then its delimiter.
        """
        if len(self.doubtful_marks) != 1:
            return None if self.doubtful_marks else False
        (mark,) = self.doubtful_marks
        if self.decimal_marks:
            return mark not in self.decimal_marks
        # No program writes the decimals 1.250 and 980 side by side: it pads both or neither.
        looks_grouped = self.has_bare_integer and self.has_padded_doubt
        if mark == "." and delimiter == "," and "," not in marks_in_file:
            return False
        if marks_in_file == {mark}:
            return None if looks_grouped else False
        if mark == "," and delimiter != ";" and "," not in marks_in_file:
            return True if marks_in_file or looks_grouped or self.currencies else None
        if len(marks_in_file) == 1 and delimiter != ",":
            return True
        is_usual = mark == ("," if delimiter == ";" else ".")
        return False if is_usual and not looks_grouped else None


class Numbers(NamedTuple):
    """Some cells of a column as numbers. NaN is an empty cell."""

    values: Floats
    as_thousands: Floats | None = None  # the other reading, if any cell is doubtful


def numbers_of(cells: Any, habits: Habits) -> Numbers | int:
    """Return the numbers in an Arrow array of bytes, or the place of its first cell of text.

    What the cells show is added to `habits`.
    """
    if habits.decimal_marks == {","} and b"." not in cell_bytes(cells):
        values = _plain_numbers(compute.replace_substring(cells, ",", "."))
        return _by_shapes(cells, habits, None) if values is None else Numbers(values)
    if (values := _plain_numbers(cells)) is None:
        return _by_shapes(cells, habits, None)
    habits.has_other_than_percent = habits.has_other_than_percent or bool(values.any())
    if "." not in habits.decimal_marks:
        first = read_amount(text_of(cells[0].as_py()))
        if first and first.shown_mark:  # one proof is enough, and spares a wide table much work
            habits.decimal_marks.add(".")
        elif b"." in cell_bytes(cells):
            return _by_shapes(cells, habits, values)
        else:
            habits.has_bare_integer = True
    return Numbers(values)


def _plain_numbers(cells: Any) -> Floats | None:
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def is_number(cell: str) -> bool:
    """Say whether a cell would be read as a number or a boolean."""
    return read_amount(cell) is not None or cell.strip().lower() in _WORDS


def is_gap(cell: str) -> bool:
    """Say whether a cell stands for a number that is missing or not finite."""
    return bool(_MISSING.fullmatch(cell.strip()) or _NOT_FINITE.fullmatch(cell.strip()))


def cell_bytes(cells: Any) -> bytes:
    """Return the cells of an Arrow array of bytes, end to end."""
    ends = _ends(cells)
    return bytes(memoryview(cells.buffers()[2] or b"")[ends[0] : ends[-1]])


def text_of(cell: bytes) -> str:
    return cell.decode(errors="replace")


def _ends(cells: Any) -> NDArray[np.int32]:
    return np.frombuffer(cells.buffers()[1], np.int32, len(cells) + 1, 4 * cells.offset)


def _by_shapes(cells: Any, habits: Habits, values: Floats | None) -> Numbers | int:
    """Read cells by their shapes. `values` are their numbers, if Arrow could read them."""
    coded = _shapes_of(cells).dictionary_encode()
    codes, shapes = np.asarray(coded.indices), list[_Shape]()
    for code, cell in enumerate(coded.dictionary):
        if (shape := _read_shape(text_of(cell.as_py()), habits)) is None:
            return int(np.argmax(codes == code))
        shapes.append(shape)
    values = _values(cells, shapes, codes) if values is None else values
    is_doubtful = np.array([shape.is_doubtful for shape in shapes], np.bool_)[codes]
    if not is_doubtful.any():
        return Numbers(values)
    thousands = np.rint(np.where(is_doubtful, values, 0) * 10**5) / 100  # exact for percents too
    habits.has_padded_doubt |= bool((thousands[is_doubtful] % 10 == 0).any())
    return Numbers(values, np.where(is_doubtful, thousands, values))


def _shapes_of(cells: Any) -> Any:
    """Make every digit a 1, except a 0 that begins a number: `0.250` is never in doubt."""
    held, ends = np.frombuffer(cell_bytes(cells), np.uint8), _ends(cells)
    ends = ends - ends[0]
    is_digit = held - np.uint8(ord("0")) < 10
    is_inside = np.zeros(len(held) + 1, np.bool_)
    is_inside[1:] = is_digit | (held == ord(".")) | (held == ord(","))
    is_inside[ends] = False
    changes = is_digit & (is_inside[:-1] | (held != ord("0")))
    shaped = held - changes * (held - np.uint8(ord("1")))
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(shaped)]
    return pa.Array.from_buffers(pa.binary(), len(cells), buffers)


class _Shape(NamedTuple):
    """How to get the number from any cell of one shape."""

    constant: float | None = None  # for a word, which has the same value in every cell
    power: int | None = None  # of ten, by which to multiply the digits; None for a plain number
    is_negative: bool = False
    is_doubtful: bool = False


def _read_shape(shape: str, habits: Habits) -> _Shape | None:
    word = shape.strip()
    if _MISSING.fullmatch(word):
        return _Shape(math.nan)
    if word.lower() in _WORDS or _NOT_FINITE.fullmatch(word):
        return _Shape(_WORDS[word.lower()] if word.lower() in _WORDS else float(word))
    if len(word) > _LONGEST_NUMBER or (amount := read_amount(word)) is None:
        return None
    habits.note(amount, word.replace("kr.", ""))
    value = min(amount.by_mark.values(), key=abs)  # a doubtful mark counts as decimal for now
    if not re.search("[0-9]", word):
        return _Shape(float(value), is_doubtful=amount.is_doubtful)
    if _PLAIN.fullmatch(shape):
        return _Shape(is_doubtful=amount.is_doubtful)
    if re.search(r"[^\D0-9]", word):  # digits of two alphabets
        return None
    exponent = re.search("[0-9.,][eE]([-+\u2212]?[0-9]+)", word)
    if exponent and _PLAIN.fullmatch(shape.replace("\u2212", "-")):
        return _Shape()
    power = int(value.as_tuple().exponent)
    return None if exponent else _Shape(None, power, value.is_signed(), amount.is_doubtful)


def _values(cells: Any, shapes: list[_Shape], codes: NDArray[Any]) -> Floats:
    """Return the cells' numbers. Arrow reads each from text, so that it is rounded only once."""
    values: Floats = np.array([shape.constant or 0.0 for shape in shapes])[codes]
    is_word = np.array([shape.constant is not None for shape in shapes], np.bool_)[codes]
    is_dressed = np.array([shape.power is not None for shape in shapes], np.bool_)[codes]
    if (is_plain := ~(is_word | is_dressed)).any():
        text = compute.ascii_trim_whitespace(cells.filter(is_plain).cast(pa.string()))
        for written, plain in ((",", "."), ("\u2212", "-")):
            text = compute.replace_substring(text, written, plain)
        values[is_plain] = text.cast(pa.float64())
    if is_dressed.any():
        chosen = codes[is_dressed]
        signs = pa.array([b"-" * shape.is_negative for shape in shapes]).take(chosen)
        powers = pa.array([b"e%d" % (shape.power or 0) for shape in shapes]).take(chosen)
        digits = compute.replace_substring_regex(cells.filter(is_dressed), "[^0-9]+", "")
        values[is_dressed] = compute.binary_join_element_wise(signs, digits, powers, b"").cast(
            pa.float64()
        )
    return values
