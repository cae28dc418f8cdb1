"""Refuse the last rows of a table when their numbers are the sum or mean of the rows above."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.errors import BadInput
from jointrank.samples.columns import HEAD_ROWS, TAIL_ROWS, Columns

_MENTIONS_STATISTIC = re.compile(r"\b(totals?|sum|mean|average|avg|expected)\b", re.IGNORECASE)
_LEAST_ADDED_UP = 5  # with fewer rows, the last may equal the others' sum by chance
_MOST_STATISTICS = 12  # rows of them at the end of a table, where no label shows them
_LEAST_SURE_ROWS = 30
_MOST_DECIMALS = 8
_NO_COINCIDENCE = 1e-5  # a row that equals the means against such odds is not a path


def check_summary_rows(source: Columns, measures: Sequence[str]) -> None:
    """Refuse a table that ends in such rows, judging by the columns named in `measures`."""
    _check_last_row(source, measures)
    _check_last_rows(source, measures)
    _check_rounded_means(source, measures)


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
        raise _last_row_holds(found.pop())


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
    # The chance that a path rounds to the means is estimated as a normal law's density at its
    # mean, in units of the last digits. That density is 1 / sqrt(det(spread)).
    with np.errstate(over="ignore", invalid="ignore"):
        spread = 2 * np.pi * np.cov(np.array(heads) / np.c_[steps]) + np.eye(len(steps))
        is_unlikely = np.linalg.det(spread) > _NO_COINCIDENCE**-2
    if is_unlikely and not is_alike.any():
        raise _last_row_holds("rounded mean")


def _recurs(values: NDArray[Any], place: int) -> bool:
    return bool(np.isclose(values[:place], values[place], rtol=1e-6, atol=0).any())


def _is_as_round(value: float, others: NDArray[Any]) -> bool:
    """Say whether a value is whole among whole numbers, so that it may be their mean by chance."""
    return value.is_integer() and len(others) < 20 and bool((others == np.floor(others)).all())


def _last_row_holds(summary: str) -> BadInput:
    return BadInput(
        f"samples: the last row holds the {summary} of the rows above it, so it is not a path; "
        "remove it"
    )
