"""Read a column to add up, such as costs. The whole column decides what its marks mean."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np

from jointrank.amounts import Amount, read_amount
from jointrank.errors import BadInput, show
from jointrank.fit.events import COUNTED, LONGEST_NAME, shortened
from jointrank.fit.readers.cells import Cells
from jointrank.fit.readers.sheets import Sheet
from jointrank.fit.tally import Floats, some
from jointrank.fit.totals import Integers
from jointrank.units import M

_ROUNDING = 0.01  # of the total


def read_amounts(cells: Cells, place: int, notes: list[str]) -> tuple[str, Integers]:
    """A counter's name and credits. Those are whole and at most a million, so some are scaled."""
    title, column = cells.sheet.header[place], cells.column(place)
    if title in (*COUNTED, "level", "clock") or title.startswith("activity.") or not title:
        raise BadInput(f"--sum: a board has its own use for the name {show(title)}; rename it")
    amounts = {cell: amount for cell in column.cells if (amount := read_amount(cell))}
    if len(signs := sorted({amount.currency for amount in amounts.values()} - {""})) > 1:
        raise BadInput(f"--sum: {show(title)} mixes {some(signs)}; convert them to one currency")
    read = _reader(cells.sheet, amounts)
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


class Marks:
    """Decides from a column's cells whether the mark in `1,250` is for decimals or thousands."""

    def __init__(self, sheet: Sheet, column: Iterable[Amount | None]) -> None:
        self._shown = {amount.shown_mark for amount in column if amount} - {""}
        self._usual = self._shown or ({"."} if sheet.delimiter != ";" else set())

    def value(self, cell: str, amount: Amount) -> float:
        """Return the value of a cell that reads as `amount`, or refuse it if it stays in doubt."""
        if amount.is_doubtful and (len(self._usual) != 1 or (not self._shown and "," in cell)):
            raise ValueError("its mark may be for decimals or thousands; write 1234 or 1.2340")
        return float(amount.by_mark[min(self._usual if amount.is_doubtful else amount.by_mark)])


def _reader(sheet: Sheet, amounts: Mapping[str, Amount]) -> Callable[[str], float]:
    marks = Marks(sheet, amounts.values())

    def read(cell: str) -> float:
        if (amount := amounts.get(cell)) is None:
            return sheet.number({"true": "1", "false": "0"}.get(cell.lower(), cell))
        number = marks.value(cell, amount)
        if not 0 <= number <= 1e12:
            raise ValueError("a counter adds numbers from 0 to 10^12")
        return number

    return read
