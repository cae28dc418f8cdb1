"""What can be asked of a case's past, and what is then still to come."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from jointrank.fit.events import Events
from jointrank.fit.merging import MAX_INPUTS
from jointrank.fit.tally import Flags, Floats
from jointrank.fit.totals import CARRIED, Integers

_CUTS = np.arange(1, 8) / 8


class Question(NamedTuple):
    """`words` join the name of a phase whose cases say yes, in place of any on the same `topic`."""

    topic: str
    words: str
    ask: Callable[[Events], Flags]


def questions(events: Events, of_resources: bool) -> list[Question]:
    """On the commonest names of `events`, though they can be put to any part of the same log."""
    resources = {n: events.resources[n] for n in commonest(events.resource) if of_resources}
    activities = {n: events.activities[n] for n in commonest(events.activity)}
    kinds: list[tuple[str, str, Callable[..., Flags], Mapping[Any, object]]] = [
        ("holder", CARRIED + "{}", _is_with, resources),
        ("done {}", ", after {}", _has_done, activities),
        ("met {}", ", seen by {}", _has_met, resources),
        ("length", ", past event {:g}", _is_past, {n: n for n in cuts(_position(events))}),
        ("handoffs", ", past handoff {:g}", _was_handed, {n: n for n in cuts(_handoffs(events))}),
        ("age", ", older than {:g}", _is_older, {age: age for age in cuts(events.age)}),
    ]
    return [
        Question(topic.format(name), words.format(name), functools.partial(ask, subject))
        for topic, words, ask, subjects in kinds
        for subject, name in subjects.items()
    ]


def futures(events: Events, of_resources: bool) -> Iterator[Flags]:
    """Whether each common activity and resource comes next, and at all; and how much is left."""
    for column in (events.activity, events.resource)[: 1 + of_resources]:
        for code in commonest(column):
            yield np.roll(column == code, -1)
            yield events.to_come(column == code) > 0
    ones = np.ones(len(events.run), np.int64)
    for amounts in (ones, events.is_handoff, events.time_nano, *events.amounts.values()):
        left = events.to_come(amounts)
        yield from (left > cut for cut in cuts(left[~events.is_last]))


def commonest(column: Integers) -> list[int]:
    codes, counts = np.unique(column[column >= 0], return_counts=True)
    common: list[int] = codes[np.argsort(-counts, kind="stable")[:MAX_INPUTS]].tolist()
    return common


def cuts(values: Floats | Integers) -> list[float]:
    eighths = np.quantile(values, _CUTS, method="inverted_cdf")
    return sorted({float(f"{value:.2g}") for value in eighths})


def _position(events: Events) -> Integers:
    return events.so_far(np.ones(len(events.run), np.int64))


def _is_with(resource: int, events: Events) -> Flags:
    answers: Flags = events.holder == resource
    return answers


def _has_done(activity: int, events: Events) -> Flags:
    """Before this event, so that it also tells a repeat."""
    return events.so_far(events.previous(events.activity) == activity) > 0


def _has_met(resource: int, events: Events) -> Flags:
    return events.so_far(events.resource == resource) > 0


def _is_past(count: float, events: Events) -> Flags:
    return _position(events) > count


def _is_older(age: float, events: Events) -> Flags:
    return events.age > age


def _handoffs(events: Events) -> Integers:
    return events.so_far(events.is_handoff)


def _was_handed(count: float, events: Events) -> Flags:
    return _handoffs(events) > count
