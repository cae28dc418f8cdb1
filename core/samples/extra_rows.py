"""Refuse rows that stand among the paths but are none: totals, statistics, names or warm-up."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from jointrank.amounts import read_amount
from jointrank.errors import BadInput, show
from jointrank.samples.columns import HEAD_ROWS, TAIL_ROWS, Columns, Label
from jointrank.samples.ids import is_path_name, plain_name
from jointrank.samples.stan import saved_warm_up

_TOTAL = r"(grand ?|sub-? ?)?totals?|sum|summe|gesamt(summe|ergebnis)?|totale|totaal|somme|suma"
_STATISTIC = re.compile(
    rf"({_TOTAL}|mean|average|avg|median|mode|min(imum)?|max(imum)?|count|var(iance)?|overall|all"
    r"|sd|std|st(d|andard)?[. _]*(dev(iation)?|err(or)?)\.?|skew(ness)?|kurtosis|range"
    r"|mittelwert|durchschnitt|anzahl|moyenne|promedio|media|.*(percentile|quantile|quartile).*"
    r"|p[0-9]{1,2}(\.[0-9]+)?|[0-9.]+ ?%)( ?\(.*\))? ?:?",
    re.IGNORECASE,
)
# Alone in a column of text, only these words are unlikely to be a name or a category.
_SURE_STATISTIC = re.compile(rf"({_TOTAL}|mean|average|avg|mittelwert|moyenne) ?:?", re.IGNORECASE)
_CODE = re.compile(r"p[0-9]+|[0-9.]+ ?%", re.IGNORECASE)  # also a player's code or a rate
_COUNTERS = ("", "id", "index", "no", "nr", "row")
_WARM_UP_FLAGS = ("warmup", "iswarmup", "burnin", "isburnin", "tune", "tuning")
_LEAST_ADDED_UP = 5  # with fewer rows, the last may equal the others' sum by chance
_TRIED_COLUMNS = 8


def check_extra_rows(source: Columns) -> None:
    """Refuse a table that has such rows, as far as its labels or its numbers show."""
    _check_second_names(source)
    for label in source.labels:
        _check_label(label, source.rows, is_first=label is source.labels[0])
    for name in [name for name in source.names if _is_counter_name(name)][:_TRIED_COLUMNS]:
        values = source.read(name).astype(np.float64)
        head, tail = ([f"{x:.0f}" if x % 1 == 0 else "" for x in np.nan_to_num(end, nan=0.5)]
                      for end in (values[:TAIL_ROWS], values[-TAIL_ROWS:]))  # fmt: skip
        _check_counter(Label(name, 0, head, tail), source.rows)
    _check_last_row(source)
    _check_warm_up(source)


def check_stray_cell(name: str, place: int, row: int, cell: str) -> None:
    """Refuse the text that breaks a column of numbers if it labels a statistic or a comment."""
    holds_labels, word = place == 0 or _is_counter_name(name), cell.strip()
    is_label = (_is_statistic(word) and not _CODE.fullmatch(word)) or word.startswith("#")
    if _SURE_STATISTIC.fullmatch(word) or (holds_labels and is_label):
        raise _not_a_path(row, name, cell)


def _is_counter_name(name: str) -> bool:
    return plain_name(name) in _COUNTERS or is_path_name(name)


def _is_statistic(cell: str) -> bool:
    return _STATISTIC.fullmatch(cell) is not None


def _check_label(label: Label, rows: int, *, is_first: bool) -> None:
    if label.place == 0 or _is_counter_name(label.name):
        _check_counter(label, rows)
    if not is_first:
        return
    # Statistics stand together at one end, and each has a label that no other row has.
    seen = label.head + label.tail[max(len(label.tail) - (rows - HEAD_ROWS), 0) :]
    for cells, is_end in ((label.tail[::-1], True), (label.head, False)):
        run = list(itertools.takewhile(_is_statistic, cells[:TAIL_ROWS]))
        words = [cell for cell in run if not _CODE.fullmatch(cell)]
        is_among_numbers = not label.place and _are_numbers(cells[len(run) : len(run) + 3])
        is_sure = len(words) > 1 or any(map(_SURE_STATISTIC.fullmatch, words))
        if words and (is_sure or is_among_numbers) and all(seen.count(x) == 1 for x in words):
            place = run.index(words[-1] if is_end else words[0])
            raise _not_a_path(rows - place if is_end else place + 1, label.name, cells[place])


def _are_numbers(cells: Sequence[str]) -> bool:
    return bool(cells) and all(map(read_amount, cells))


def _check_counter(label: Label, rows: int) -> None:
    """Refuse the rows before or after those that a column counts as 1, 2, 3."""
    for cells, step in ((label.tail[::-1], -1), (label.head[:TAIL_ROWS], 1)):
        extra = len(list(itertools.takewhile(lambda cell: not cell.isdecimal(), cells)))
        counted = [int(c) for c in itertools.takewhile(str.isdecimal, cells[extra:]) if len(c) < 19]
        if extra and len(counted) > 1 and set(np.diff(counted)) == {step}:
            row, cell = (rows - extra + 1, cells[extra - 1]) if step < 0 else (1, cells[0])
            raise _not_a_path(row, label.name, cell)


def _check_second_names(source: Columns) -> None:
    """Refuse a first row that has text over most of the columns that are otherwise numbers."""
    worded = [
        label
        for label in source.labels
        if label.head[0] and not _are_numbers(label.head[:1]) and _are_numbers(label.tail[1:][-8:])
        if _are_numbers(label.head[1:][3:8] or label.head[-1:])
    ]
    beside = (source.read(name)[0] for name in source.names[:_TRIED_COLUMNS])
    if worded and len(worded) > sum(not np.isnan(value) for value in beside) - (len(worded) > 1):
        raise BadInput(
            f"samples: row 1 has text where the other rows have numbers, such as "
            f"{show(worded[0].head[0])} under {show(worded[0].name)}. It looks like a second row "
            "of names or units, or the names below a title; keep one row of names, at the top"
        )


def _check_last_row(source: Columns) -> None:
    """Refuse a last row without a label that holds the sum or the mean of every measure."""
    found = set[str]()
    for name in [name for name in source.names if not _is_counter_name(name)][:_TRIED_COLUMNS]:
        values = source.read(name).astype(np.float64)
        above, last = values[:-1], float(values[-1])
        if math.isnan(last) or np.array_equal(above, above[:1] + np.arange(len(above))):
            continue
        if np.count_nonzero(above) < _LEAST_ADDED_UP or not np.isfinite(values).all():
            return
        with np.errstate(over="ignore"):
            total = float(above.sum())
        kinds = {"sum": total, "mean": total / len(above)}
        kind = next((k for k, x in kinds.items() if math.isclose(x, last, rel_tol=1e-8)), None)
        if kind is None or last == 0 or (kind == "mean" and last in above):
            return
        found.add(kind)
    if len(found) == 1:
        raise BadInput(
            f"samples: the last row holds the {found.pop()} of the rows above it, so it is not a "
            "path; remove it"
        )


def _check_warm_up(source: Columns) -> None:
    for name in source.names:
        if plain_name(name) in _WARM_UP_FLAGS and set(np.unique(source.read(name))) == {0, 1}:
            raise saved_warm_up(f"{show(name)} marks some rows as warm-up")
    if "stepsize__" in source.names:  # Stan tunes it at every draw of the warm-up, and then stops
        sizes = source.read("stepsize__")
        if len(sizes) > 4 and (sizes[:2] != sizes[1:3]).all() and sizes[-2] == sizes[-1]:
            raise saved_warm_up("'stepsize__' changes from row to row at first, as in a warm-up")


def _not_a_path(row: int, name: str, cell: str) -> BadInput:
    label = f"{show(cell)}" if cell else "no number"
    return BadInput(
        f"samples: row {row:,} has {label} under {show(name) if name else 'the row names'}, so it "
        "is not a path; remove the rows of totals, statistics, notes and further names"
    )
