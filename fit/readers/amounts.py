"""Read a column to add up, such as costs. The whole column decides what its marks mean."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from jointrank.errors import BadInput, show
from jointrank.fit.events import COUNTED, LONGEST_NAME, shortened
from jointrank.fit.readers.cells import Cells
from jointrank.fit.readers.columns import plain_digits
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.tally import Floats, some
from jointrank.fit.totals import Integers
from jointrank.units import M

_ROUNDING = 0.01  # of the total
_CURRENCY = re.compile("[$€£¥₹]")
_GAP = re.compile(r"(?<=[0-9])[ '\u2019](?=[0-9]{3}(?![0-9]))")
_EITHER = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
# By the decimal mark, with the other one between thousands.
_FORMS = {
    mark: re.compile(rf"([0-9]*|[1-9][0-9]{{0,2}}([{other}][0-9]{{3}})+)([{mark}][0-9]*)?")
    for mark, other in (".,", ",.")
}


def read_amounts(cells: Cells, place: int, notes: list[str]) -> tuple[str, Integers]:
    """A counter's name and credits. Those are whole and at most a million, so some are scaled."""
    title, column = cells.sheet.header[place], cells.column(place)
    if title in (*COUNTED, "level", "clock") or title.startswith("activity.") or not title:
        raise BadInput(f"--sum: a board has its own use for the name {show(title)}; rename it")
    if len(signs := sorted(set(_CURRENCY.findall("".join(column.cells))))) > 1:
        raise BadInput(f"--sum: {show(title)} mixes {some(signs)}; convert them to one currency")
    read = _reader(cells.sheet, column.cells)
    values = np.nan_to_num(cells.numbers(column, show(title), read)) * cells.good
    decimals, name = _decimals(values), shortened(title, LONGEST_NAME)
    if decimals:
        name += f"*{10**decimals}" if decimals > 0 else f"/{10**-decimals}"
    if decimals or (values % 1).any():
        how = f"counted as {show(name)}" if decimals else "rounded"
        notes.append(f"A move credits whole numbers up to {M:,}, so {show(title)} is {how}.")
    return name, np.rint(values * 10.0**decimals).astype(np.int64)


def _decimals(values: Floats) -> int:
    """0, if rounding costs little. Otherwise as many as lose nothing, or else as many as fit."""
    fitting = [n for n in range(-6, 7) if values.max(initial=0) * 10.0**n <= M]
    if 0 in fitting and np.abs(values - values.round()).sum() <= _ROUNDING * values.sum():
        return 0
    exact = (n for n in fitting if n >= 0 and np.allclose(values, values.round(n), 1e-9, 0))
    return next(exact, fitting[-1])


def _bare(cell: str) -> str:
    return _GAP.sub("", _CURRENCY.sub("", plain_digits(cell)).strip())


def _reader(sheet: Sheet, column: Sequence[str]) -> Callable[[str], float]:
    def marks_of(text: str) -> list[str]:
        return [mark for mark, form in _FORMS.items() if form.fullmatch(text)]

    shown = {marks[0] for marks in map(marks_of, map(_bare, column)) if len(marks) == 1}
    usual = shown or ({"."} if sheet.delimiter != ";" else set())

    def read(cell: str) -> float:
        text = {"true": "1", "false": "0"}.get(cell.lower()) or _bare(cell)
        either = _EITHER.fullmatch(text)
        if either and (len(usual) != 1 or (not shown and either[1] == ",")):
            raise ValueError("its mark may be for decimals or thousands; write 1234 or 1.2340")
        if marks := list(usual) if either else marks_of(text):
            text = text.replace("," if marks[0] == "." else ".", "").replace(",", ".")
        if not 0 <= (number := sheet.number(text)) <= 1e12:
            raise ValueError("a counter adds numbers from 0 to 10^12")
        return number

    return read
