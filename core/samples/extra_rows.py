"""Refuse rows that stand among the paths but are none: totals, statistics, names or warm-up."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.amounts import read_amount
from jointrank.errors import BadInput, show
from jointrank.samples.columns import HEAD_ROWS, TAIL_ROWS, Columns, Label
from jointrank.samples.ids import is_path_name, plain_name
from jointrank.samples.stan import saved_warm_up
from jointrank.samples.summary_rows import check_summary_rows

# These words are unlikely to be a name or a category, even when one stands alone.
_SURE_WORDS = (
    r"(grand ?|sub-? ?)?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|somme|suma|mean"
    r"|average|avg|mittelwert|durchschnitt|moyenne|promedio|median|variance"
    r"|st(d|andard)?[. _]*(dev(iation)?|err(or)?)\.?|.*(percentile|quantile|quartile).*"
)
_OTHER_WORDS = "mode|min(imum)?|max(imum)?|count|var|overall|all|sd|std|skew(ness)?|kurtosis|range"
_CODES = r"p[0-9]{1,2}(\.[0-9]+)?|[0-9.]+ ?%"  # these may also be players' codes, or rates
_SURE_STATISTIC = re.compile(rf"({_SURE_WORDS})( ?\(.*\))? ?:?", re.IGNORECASE)
_STATISTIC = re.compile(rf"({_SURE_WORDS}|{_OTHER_WORDS}|{_CODES})( ?\(.*\))? ?:?", re.IGNORECASE)
_CODE = re.compile(_CODES, re.IGNORECASE)
_COUNT = re.compile(r"(\D*)([0-9]{1,18})")
_COUNTER_NAMES = ("", "id", "index", "no", "nr", "row")
_WARM_UP_WORDS = ("warmup", "iswarmup", "burnin", "isburnin", "tune", "tuning")
_YEARS = range(1900, 2200)
_TRIED_COLUMNS = 8


def check_extra_rows(source: Columns) -> None:
    """Refuse a table that has such rows, as far as its labels or its numbers show."""
    counters = [name for name in source.names if _is_counter_name(name)]
    measures = [name for name in source.names if name not in counters][:_TRIED_COLUMNS]
    _check_row_of_words(source)
    _check_row_of_years(source, measures)
    for label in source.labels:
        if label.place == 0 or _is_counter_name(label.name):
            _check_counter(label, source.rows)
        _check_label(label, source.rows)
    for name in counters[:_TRIED_COLUMNS]:
        values = source.read(name)
        head, tail = map(_as_counts, (values[:TAIL_ROWS], values[-TAIL_ROWS:]))
        _check_counter(Label(name, 0, head, tail), source.rows)
    check_summary_rows(source, measures)
    _check_warm_up(source)


def check_stray_cell(name: str, place: int, row: int, cell: str) -> None:
    """Refuse the text that breaks a column of numbers if it labels a statistic or a comment."""
    holds_labels, word = place == 0 or _is_counter_name(name), cell.strip()
    is_label = (_STATISTIC.fullmatch(word) and not _CODE.fullmatch(word)) or word.startswith("#")
    if _SURE_STATISTIC.fullmatch(word) or (holds_labels and is_label):
        raise _not_a_path(row, name, cell)


def _is_counter_name(name: str) -> bool:
    return plain_name(name) in _COUNTER_NAMES or is_path_name(name)


def _are_numbers(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(read_amount, cells))


def _as_counts(values: NDArray[Any]) -> list[str]:
    """Write whole numbers as a counter's cells, and leave any other cell empty."""
    return [f"{value:.0f}" if value.is_integer() else "" for value in map(float, values)]


def _check_label(label: Label, rows: int) -> None:
    """Refuse statistics by their labels. They stand together at one end, and each occurs once."""
    seen = label.head + label.tail[max(len(label.tail) - (rows - HEAD_ROWS), 0) :]
    for cells, is_end in ((label.tail[::-1], True), (label.head[:TAIL_ROWS], False)):
        run = list(itertools.takewhile(_STATISTIC.fullmatch, cells))
        words = [cell for cell in run if not _CODE.fullmatch(cell)]
        following = cells[len(run) :]
        stands_out = not any(following) or (label.place == 0 and _are_numbers(following[:3]))
        is_sure = len(words) > 1 or any(map(_SURE_STATISTIC.fullmatch, words))
        if (
            words
            and rows > 1
            and (is_sure or stands_out)
            and all(seen.count(x) == 1 for x in words)
        ):
            place = run.index(words[-1] if is_end else words[0])
            raise _not_a_path(rows - place if is_end else place + 1, label.name, cells[place])


def _check_counter(label: Label, rows: int) -> None:
    """Refuse the rows before or after those that a column counts, as `1` or as `Trial 1`."""
    for cells, step in ((label.tail[::-1], -1), (label.head[:TAIL_ROWS], 1)):
        counts = [_COUNT.fullmatch(cell) for cell in cells]
        prefixes = Counter(count[1] for count in reversed(counts) if count)
        usual = max(prefixes, key=prefixes.__getitem__, default="")
        found = [int(count[2]) if count and count[1] == usual else None for count in counts]
        extra = next((place for place, number in enumerate(found) if number is not None), 0)
        numbers = found[extra : [*found, None].index(None, extra)]
        if (
            extra
            and len(numbers) > (2 if usual else 1)
            and set(np.diff(np.array(numbers))) == {step}
        ):
            row, cell = (rows - extra + 1, cells[extra - 1]) if step < 0 else (1, cells[0])
            raise _not_a_path(row, label.name, cell)


def _check_row_of_words(source: Columns) -> None:
    """Refuse a first row that has text over most of the columns that are otherwise numbers."""
    worded = [
        label
        for label in source.labels
        if label.head[0] and not _are_numbers(label.head[:1])
        if _are_numbers(label.head[4:9] or label.head[1:][-1:])
    ]
    beside = (source.read(name)[0] for name in source.names[:_TRIED_COLUMNS])
    if worded and len(worded) + (len(worded) > 1) > sum(not np.isnan(value) for value in beside):
        raise _second_names(f"{show(worded[0].head[0])} under {show(worded[0].name)}")


def _check_row_of_years(source: Columns, measures: Sequence[str]) -> None:
    """Refuse a first row that counts years, over columns whose other cells are nothing like one."""
    years = list[int]()
    for name in measures:
        values = source.read(name)
        if float(values[0]) not in ([years[-1] + 1] if years else _YEARS):
            return
        if source.rows < 3 or np.isin(values[1:], _YEARS).mean() > 0.1:
            return
        years.append(int(values[0]))
    if len(years) > 1:
        raise _second_names(f"{years[0]} under {show(measures[0])}")


def _check_warm_up(source: Columns) -> None:
    for label in source.labels:
        if plain_name(label.head[0]) in _WARM_UP_WORDS and label.tail[-1] != label.head[0]:
            raise saved_warm_up(f"{show(label.name)} marks some rows as warm-up")
    for name in source.names:
        if plain_name(name) in _WARM_UP_WORDS and set(np.unique(source.read(name))) == {0, 1}:
            raise saved_warm_up(f"{show(name)} marks some rows as warm-up")
    if "stepsize__" in source.names:  # Stan tunes it at every draw of the warm-up, and then stops
        sizes = source.read("stepsize__")
        if len(sizes) > 4 and (sizes[:2] != sizes[1:3]).all() and sizes[-2] == sizes[-1]:
            raise saved_warm_up("'stepsize__' changes from row to row at first, as in a warm-up")


def _second_names(example: str) -> BadInput:
    return BadInput(
        f"samples: row 1, with {example}, looks like a second row of names or units, or like the "
        "names below a title; keep one row of names, at the top"
    )


def _not_a_path(row: int, name: str, cell: str) -> BadInput:
    where = f"under {show(name)}" if name else "in a column without a name"
    return BadInput(
        f"samples: row {row:,} has {show(cell) if cell else 'no number'} {where}, so it is not a "
        "path; remove the rows of totals, statistics, notes, warm-up and further names"
    )
