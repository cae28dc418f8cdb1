"""Refuse rows that stand among the paths but are none: totals, statistics, names or warm-up."""

import itertools
import math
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
_MENTIONS_STATISTIC = re.compile(r"\b(totals?|sum|mean|average|avg|expected)\b", re.IGNORECASE)
_COUNT = re.compile(r"(\D*)([0-9]{1,18})")
_COUNTER_NAMES = ("", "id", "index", "no", "nr", "row")
_WARM_UP_WORDS = ("warmup", "iswarmup", "burnin", "isburnin", "tune", "tuning")
_YEARS = range(1900, 2200)
_LEAST_ADDED_UP = 5  # with fewer rows, the last may equal the others' sum by chance
_TRIED_COLUMNS = 8
_MOST_STATISTICS = 12  # rows of them at the end of a table, where no label shows them
_LEAST_SURE_ROWS = 30
_MOST_DECIMALS = 8
_NO_COINCIDENCE = 1e-5  # the chance below which a path would not equal the means by luck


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
    _check_last_row(source, measures)
    _check_last_rows(source, measures)
    _check_rounded_means(source, measures)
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


def _check_last_row(source: Columns, measures: Sequence[str]) -> None:
    """Refuse a last row that holds the sum, or the mean, of every measure.

    A label that mentions one makes chance unlikely, so a rounded figure then counts as well.
    """
    is_labelled = any(
        _MENTIONS_STATISTIC.search(label.tail[-1]) and label.tail.count(label.tail[-1]) == 1
        for label in source.labels
    )
    least_rows, tolerance = (2, 0.005) if is_labelled else (_LEAST_ADDED_UP, 1e-8)
    found = set[str]()
    for name in measures:
        values = source.read(name)
        above, last = values[:-1], float(values[-1])
        is_counting = len(above) > 2 and (np.diff(above[:TAIL_ROWS].astype(float)) == 1).all()
        if math.isnan(last) or is_counting:
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            total = float(above.sum(dtype=np.float64))
        kinds = {"sum": total, "mean": total / max(len(above), 1)}
        kind = next((k for k, x in kinds.items() if math.isclose(x, last, rel_tol=tolerance)), None)
        if kind is None or not 0 < abs(last) < math.inf or np.count_nonzero(above) < least_rows:
            return
        if kind == "mean" and not is_labelled and (last in above or _is_as_round(last, above)):
            return
        found.add(kind)
    if len(found) == 1:
        raise BadInput(
            f"samples: the last row holds the {found.pop()} of the rows above it, so it is not a "
            "path; remove it"
        )


def _check_last_rows(source: Columns, measures: Sequence[str]) -> None:
    """Refuse a block of unlabelled statistics, as `describe` gives, by the exact mean among them.

    The mean of a long column is next to never one of its cells, unless few values recur in it.
    """
    first = source.rows - _MOST_STATISTICS
    if first < _LEAST_SURE_ROWS:
        return
    # By [start of the block, row]: whether that row holds the mean of all above the block.
    is_mean, is_telling = np.tri(_MOST_STATISTICS, dtype=np.bool_).T, False
    for name in measures:
        values = source.read(name).astype(np.float64, copy=False)
        body, ends = values[:first], values[first:]
        with np.errstate(over="ignore", invalid="ignore"):
            sums = body.sum() + np.r_[0, ends[:-1].cumsum()]
            means = sums / np.arange(first, source.rows)
            is_mean = is_mean & np.isclose(ends, means[:, None], rtol=1e-8, atol=0)
        if not is_mean.any():
            return
        is_telling = is_telling or not (ends[is_mean.any(axis=0)] % 1 == 0).any()
    if is_telling:
        start, row = np.argwhere(is_mean)[0] + first + 1
        if not all(_recurs(source.read(name), row - 1) for name in measures):
            raise BadInput(
                f"samples: row {row:,} holds the mean of the first {start - 1:,} rows, so the rows "
                "after those are statistics and not paths; remove them"
            )


def _check_rounded_means(source: Columns, measures: Sequence[str]) -> None:
    """Refuse an unlabelled last row of rounded means, if a path would next to never equal them."""
    if source.rows < _LEAST_SURE_ROWS or not measures:
        return
    steps, heads = list[float](), list[NDArray[np.float64]]()
    is_alike = np.ones(source.rows - 1, np.bool_)
    for name in measures:
        values = source.read(name)
        above, last = values[:-1], float(values[-1])
        decimals = next((n for n in range(_MOST_DECIMALS) if round(last, n) == last), None)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(above.mean(dtype=np.float64))
        if decimals is None or not abs(mean - last) <= 0.5 * 10.0**-decimals:
            return
        steps.append(10.0**-decimals)
        heads.append(above[:HEAD_ROWS].astype(np.float64))
        is_alike &= abs(above - last) <= steps[-1]
    # A normal law's density at its mean, in units of the last digits, estimates that chance.
    with np.errstate(over="ignore", invalid="ignore"):
        spread = 2 * np.pi * np.cov(np.array(heads) / np.c_[steps]) + np.eye(len(steps))
        is_unlikely = np.linalg.det(spread) > _NO_COINCIDENCE**-2
    if is_unlikely and not is_alike.any():
        raise BadInput(
            "samples: the last row holds the rounded mean of the rows above it, so it is not a "
            "path; remove it"
        )


def _recurs(values: NDArray[Any], place: int) -> bool:
    return bool(np.isclose(values[:place], values[place], rtol=1e-6, atol=0).any())


def _is_as_round(value: float, others: NDArray[Any]) -> bool:
    """Say whether a value is whole among whole numbers, so that it may be their mean by chance."""
    return value.is_integer() and len(others) < 20 and bool((others == np.floor(others)).all())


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
