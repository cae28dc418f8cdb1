"""Refuse a table whose ids show that its rows are parts of paths, or events, and not paths."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.errors import BadInput, show
from jointrank.samples.columns import Columns, Label

Keys = Mapping[str, NDArray[Any]]

_NUMBERED = "(id|no|nr|num|number|index|idx)"
_SIMULATION = "(sim|simulation|realisation|realization|replication|isim)"
# These words also name measures and groups: a draw in football, a run of 10,000 paths.
_OTHER_PATH = "(trial|iteration|iter|path|run|draw|sample|replicate|rep|scenario|world)"
_SURELY_PATH = re.compile(f"{_SIMULATION}{_NUMBERED}?|(trial|iteration|path|draw){_NUMBERED}")
_PATH = re.compile(f"({_SIMULATION}|{_OTHER_PATH}){_NUMBERED}?")
# These may number the paths too, but prove nothing when they happen to be unique.
_PERHAPS_PATH = re.compile(f"id|(sim|simulated|trial)?(year|period|season|game){_NUMBERED}?")
_BATCH = re.compile(f"(chain|walker|batch|seed|worker|thread){_NUMBERED}?")
_EVENT = re.compile(f"(event|occurrence){_NUMBERED}?")
_EVENT_RATE = re.compile("(annual|event|occurrence)?(rate|freq|frequency|probability|lambda)")
_LOSS = re.compile("loss|perspvalue")
_YEAR = re.compile(f"(sim|simulated|simulation|trial)?(year|period){_NUMBERED}?")
# What pandas, Polars and R call the column that names each row's measure, beside one of values.
_MEASURE_NAMES = ("variable", "parameter", "name", "key", "ind", "var2")
_NUMBERED_PATH = re.compile(f"({_SIMULATION}|path|iteration|iter)[0-9]+")
_OFTEN_FLAGS = ("draw", "trial", "event")
_LEADING_COLUMNS = 4
_MOST_IDS = 8
_LEAST_TRANSPOSED = 10


def plain_name(name: str) -> str:
    """Return a name's letters and digits in lower case, so that `Sim ID` is `sim_id`."""
    return "".join(filter(str.isalnum, name.casefold()))


def is_id_name(name: str) -> bool:
    """Say whether a column of this name may number paths, years, batches or events."""
    return any(kind.fullmatch(plain_name(name)) for kind in (_PATH, _PERHAPS_PATH, _BATCH, _EVENT))


def is_path_name(name: str) -> bool:
    """Say whether a column of this name may number paths."""
    return _PATH.fullmatch(plain_name(name)) is not None


def check_ids(source: Columns) -> None:
    """Refuse a table that is transposed or in long format, or has a row for each event's loss."""
    keys = {label.name: label.codes for label in source.labels if label.codes is not None}
    for name in [name for name in source.names if is_id_name(name)][:_MOST_IDS]:
        if _could_be_ids(name, values := source.read(name)):
            keys[name] = values
    if source.names[:2] == ["scenario", "weight"]:  # as in a board's own download
        keys.pop("scenario", None)
    counts = {name: _count_distinct(values) for name, values in keys.items()}
    keys = {name: values for name, values in keys.items() if counts[name] > 1}
    _check_events(source, keys, counts)
    has_own_ids = any(counts[name] == source.rows for name in _named(_PATH, keys))
    for name in [*_named(_PATH, keys), *_named(_PERHAPS_PATH, keys)]:
        if counts[name] == source.rows or _is_unique_in_batches(name, keys):
            has_own_ids = has_own_ids or is_path_name(name)
        elif _SURELY_PATH.fullmatch(plain_name(name)) or (
            not has_own_ids and _repeats_as_an_id(source, name, keys[name], counts[name])
        ):
            raise _long_format(name)
    if not has_own_ids:
        _check_first_column(source)
        _check_stacked_index(source)
        _check_melted(source)
        _check_transposed(source)
        _check_missing_years(source, keys)


def _named(kind: re.Pattern[str], names: Keys | Sequence[str]) -> list[str]:
    return [name for name in names if kind.fullmatch(plain_name(name))]


def _count_distinct(values: NDArray[Any]) -> int:
    ordered = np.sort(values)  # `np.unique` is ten times slower for a million ids
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1


def _could_be_ids(name: str, values: NDArray[Any]) -> bool:
    """Say whether a column holds whole numbers, and is not a flag such as a match's `draw`."""
    is_flag = values.dtype.kind == "b" or (plain_name(name) in _OFTEN_FLAGS and values.max() <= 1)
    return not is_flag and bool(values.dtype.kind != "f" or (values == np.floor(values)).all())


def _is_unique_in_batches(name: str, keys: Keys) -> bool:
    """Say whether an id repeats only because each chain or batch counts from the start."""
    for batch in _named(_BATCH, keys):
        order = np.lexsort((keys[name], keys[batch]))
        if ((np.diff(keys[name][order]) != 0) | (np.diff(keys[batch][order]) != 0)).all():
            return True
    return False


def _repeats_as_an_id(source: Columns, name: str, values: NDArray[Any], distinct: int) -> bool:
    """Say whether a column repeats in the orderly way of an id, and not as a measure or group."""
    runs = np.diff(np.flatnonzero(np.r_[True, values[1:] != values[:-1], True]))
    sizes = np.unique(values, return_counts=True)[1]
    is_even = bool(sizes.min() == sizes.max())
    is_sorted = name not in source.names or bool((values[1:] >= values[:-1]).all())
    # A few measures may be in order by chance, but seldom when they start from 1 as well.
    is_grouped = len(runs) == distinct and is_sorted and (source.rows >= 8 or values[0] <= 1)
    is_cycle = is_even and (values[distinct:] == values[:-distinct]).all()
    if distinct**2 >= source.rows and (is_grouped or is_cycle or (is_even and distinct >= 6)):
        return True
    is_in_blocks = runs.min() == runs.max() or len(runs) == distinct
    return is_in_blocks and any(_form_a_grid(values, x) for x in _leading_columns(source, name))


def _leading_columns(source: Columns, besides: str) -> Iterator[Sequence[Any] | NDArray[Any]]:
    yield from (label.head for label in source.labels if label.name not in ("", besides))
    for name in source.names[:_LEADING_COLUMNS]:
        if name != besides and not _BATCH.fullmatch(plain_name(name)):
            yield source.read(name)


def _form_a_grid(slow: Sequence[Any] | NDArray[Any], fast: Sequence[Any] | NDArray[Any]) -> bool:
    """Say whether `fast` goes through the same distinct values for each of two values of `slow`."""
    size = int(np.argmax(np.asarray(slow) != slow[0]))
    if size < 2 or min(len(slow), len(fast)) < 2 * size:
        return False
    first, second = list(fast[:size]), list(fast[size : 2 * size])
    return len(set(slow[size : 2 * size])) == 1 and first == second and len(set(first)) == size


def _check_first_column(source: Columns) -> None:
    """Know long format under any name: the first column counts, crossed with a column of text."""
    texts: list[Label] = [label for label in source.labels if label.name and label.place]
    is_first = source.names and not any(label.name and not label.place for label in source.labels)
    if not (texts and is_first) or _BATCH.fullmatch(plain_name(source.names[0])):
        return
    values = source.read(source.names[0]).astype(np.float64)
    distinct = values.max() - values.min() + 1
    if not 3 <= distinct < source.rows or source.rows % distinct:
        return
    counted, each = values.min() + np.arange(distinct), source.rows // int(distinct)
    for text in texts:
        is_stacked = np.array_equal(values, np.tile(counted, each))
        is_melted = len(set(text.head[: len(counted)])) == 1 and text.head[0] != text.tail[-1]
        is_grouped = np.array_equal(values, counted.repeat(each))
        if (is_stacked and is_melted) or (is_grouped and _form_a_grid(values, text.head)):
            raise _long_format(source.names[0])


def _check_stacked_index(source: Columns) -> None:
    """Know long format by an index that counts, and is crossed with a column of text."""
    counts = [x for x in source.labels if not x.place and all(map(str.isdecimal, x.head))]
    texts = [label for label in source.labels if not label.head[0].isdecimal()]
    if counts and any(_form_a_grid(counts[0].head, text.head) for text in texts):
        raise BadInput(
            "samples: the index repeats, so the rows are not paths; pivot or unstack the table to "
            "one row for each path. If each row is a whole path, remove the index"
        )


def _check_melted(source: Columns) -> None:
    """Know long format that has no id, by the names that a library gave its columns."""
    has_values = plain_name(source.names[-1]) in ("value", "values") if source.names else False
    found = ["Var2"] * (source.names[-3:] == ["Var1", "Var2", "value"])
    for label in source.labels:
        name, cells = plain_name(label.name), [*label.head, label.tail[-1]]
        is_repeating = len(set(cells)) > 1 and label.head.count(cells[0]) > 1
        if is_repeating and (name == "variable" or (has_values and name in _MEASURE_NAMES)):
            found.append(label.name)
    if found:
        raise BadInput(
            f"samples: {show(found[0])} says what each row measures, so the rows are not paths; "
            "pivot the table to a column for each measure. If each row is a whole path, remove "
            "that column"
        )


def _check_transposed(source: Columns) -> None:
    """Refuse a table with a column for each path, by the numbered names of its many columns."""
    numbered = [name for name in source.names if _NUMBERED_PATH.fullmatch(plain_name(name))]
    if not numbered and len(source.names) > source.rows and any(map(_names_rows, source.labels)):
        numbered = [name for name in source.names if name.isdecimal()]
    if len(numbered) >= max(_LEAST_TRANSPOSED, len(source.names) - 1):
        raise BadInput(
            f"samples: the names {show(numbered[0])} to {show(numbered[-1])} suggest that each "
            "column is a path; transpose the table to a row for each path. If each row is a whole "
            "path, name the columns for what they measure"
        )


def _names_rows(label: Label) -> bool:
    """Say whether the first column gives each row a name of its own that is no serial number."""
    words = {cell.rstrip("0123456789") for cell in label.head}
    return not label.place and len(words) == len(label.head)


def _check_missing_years(source: Columns, keys: Keys) -> None:
    """Refuse losses by year in which the years without a loss have no row."""
    losses = [name for name in source.names if _LOSS.search(plain_name(name))]
    for name in _named(_YEAR, keys) if losses else ():
        is_sparse = name in source.names and int(np.ptp(keys[name])) >= source.rows
        if is_sparse and (source.read(losses[0]) > 0).all():
            raise BadInput(
                f"samples: {show(name)} skips some numbers and no {show(losses[0])} is 0, so the "
                "years without a loss seem to be left out; give each of those a row with 0. If "
                f"none is missing, remove {show(name)}"
            )


def _check_events(source: Columns, keys: Keys, counts: Mapping[str, int]) -> None:
    """Refuse losses by event. Years without one are missing there, even if no year repeats."""
    events = _named(_EVENT, keys)
    years = [
        x for x in (*_named(_PATH, keys), *_named(_PERHAPS_PATH, keys)) if plain_name(x) != "id"
    ]
    has_losses = any(_LOSS.search(plain_name(name)) for name in source.names)
    if not (events and has_losses):
        return
    for name in years:
        if counts[name] == source.rows and (name not in source.names or _is_complete(keys[name])):
            return
    is_listed = plain_name(events[0]) != "event" or counts[events[0]] == source.rows
    is_by_year = any((keys[name][1:] >= keys[name][:-1]).all() for name in years)
    if is_by_year or is_listed or _named(_EVENT_RATE, source.names):
        raise BadInput(
            f"samples: {show(events[0])} shows that each row is an event, and not a path; give a "
            "row for each simulated year, with its losses added up and 0 for a year with no event"
        )


def _is_complete(numbers: NDArray[Any]) -> bool:
    return bool(int(numbers.max()) - int(numbers.min()) + 1 == len(numbers))


def _long_format(name: str) -> BadInput:
    return BadInput(
        f"samples: {show(name)} repeats, so the rows are not paths; pivot or add up the table to "
        f"one row for each {show(name)}. If each row is a whole path, remove that column"
    )
