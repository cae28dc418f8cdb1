"""Choose what a case's phase remembers besides its last activity.

Each phase is split by the question on the case's past that best predicts the rest of the case, on
cases that were held out of the counts. The best split of all goes first, until none helps or the
board is full. Cases that say no stay in the shorter context, so rare ones share a phase.

What is predicted is all that is still to come, and not only the next event. So a phase keeps what
matters only several events later, and hands it on.
"""

import dataclasses
import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiler import MAX_PHASES
from jointrank.fit.events import NOBODY, Events, distinct_rows, shortened
from jointrank.fit.history import Question, commonest, futures, questions
from jointrank.fit.merging import MAX_MOVES
from jointrank.fit.tally import Flags, Floats
from jointrank.fit.totals import CARRIED, Integers

_FOLDS = 5
_MOST_EVENTS = 2**16
_FEWEST_RUNS = 100
_FINALISTS = 8
_ROOM_FOR_MOVES = MAX_MOVES * 3 // 4  # the rest is for time bins
_LONGEST_PHASE = 128


class _Split(NamedTuple):
    """The cases of `phase` that say yes go to a new phase, which takes the next number."""

    phase: int
    question: Question


def remember(events: Events, recency: Floats, of_resources: bool = True) -> Events:
    """`events` with finer phases. `recency` weighs its runs."""
    used, base = np.unique(np.where(events.is_last, -1, events.phase), return_inverse=True)
    room = MAX_PHASES - len(used)  # no case is left in -1, which so stands for the start
    if len(used) < 2 or room <= 0:
        return events
    names = [events.phases[phase] for phase in used[1:].tolist()]
    events = dataclasses.replace(events, phases=names, phase=base - 1)
    splits = _grow(events.only(_sample(events, recency)), room, of_resources)
    return _within_moves(events, splits) if splits else events


def _sample(events: Events, recency: Floats) -> Flags:
    """Seeded. A run's weight is its chance to be drawn, and a long log is thinned further."""
    keys = np.random.default_rng(0).random(len(recency)) / recency
    order = np.argsort(keys, kind="stable")
    count = np.searchsorted(np.cumsum(np.bincount(events.run)[order]), _MOST_EVENTS, "right")
    sampled = np.zeros(len(recency), np.bool_)
    sampled[order[: max(int(count), _FEWEST_RUNS)]] = True
    return sampled & (keys < 1)


def _grow(events: Events, room: int, of_resources: bool) -> list[_Split]:
    rows = np.flatnonzero(~events.is_last)
    if not len(rows):
        return []
    if len(rows) > _MOST_EVENTS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_EVENTS, replace=False))
    asked = questions(events, of_resources)
    answers = np.column_stack([question.ask(events)[rows] for question in asked])
    future = np.column_stack([column[rows] for column in futures(events, of_resources)])
    fold = events.run[rows] % _FOLDS
    queue: list[tuple[float, int, int, Integers]] = []

    def offer(phase: int, members: Integers) -> None:
        gain, best = _best_question(answers[members], future[members], fold[members])
        if gain > 0:
            heapq.heappush(queue, (-gain, phase, best, members))

    for phase in range(len(events.phases)):
        offer(phase, np.flatnonzero(events.phase[rows] == phase))
    splits: list[_Split] = []
    while queue and len(splits) < room:
        _, phase, best, members = heapq.heappop(queue)
        offer(len(events.phases) + len(splits), members[answers[members, best]])
        offer(phase, members[~answers[members, best]])
        splits.append(_Split(phase, asked[best]))
    return splits


def _best_question(answers: Flags, future: Flags, fold: Integers) -> tuple[float, int]:
    """Its evidence on held-out folds, and its place. Only the best-fitting few are tried so."""
    open_questions = np.flatnonzero(answers.any(axis=0) & ~answers.all(axis=0))
    future = future[:, future.any(axis=0) & ~future.all(axis=0)]
    folds = [fold == number for number in np.unique(fold)]
    if not (len(open_questions) and future.size and len(folds) > 1):
        return 0, 0
    # A last column of ones on each side gives the totals: [fold, question, future].
    ones = np.ones((len(fold), 1), np.bool_)
    said, came = np.hstack([answers[:, open_questions], ones]), np.hstack([future, ones])
    counts = np.array([_together(said[rows], came[rows]) for rows in folds], np.float64)
    whole, yes = counts[:, -1:], counts[:, :-1]

    pooled = yes.sum(axis=0, keepdims=True), whole.sum(axis=0, keepdims=True)
    fitted = _evidence(*pooled, held_out=False)
    finalists = np.argsort(-fitted, kind="stable")[:_FINALISTS]
    # The best of many questions looks good by luck alone.
    evidence = _evidence(yes[:, finalists], whole, held_out=True) - np.log(len(open_questions))
    return float(evidence.max()), int(open_questions[finalists[evidence.argmax()]])


def _together(left: Flags, right: Flags) -> NDArray[np.int32]:
    """`left.T @ right`, 64 rows a word. BLAS is as fast alone, but its threads crawl under load."""

    def words(flags: Flags) -> NDArray[np.uint64]:
        padded = np.zeros((flags.shape[1], -(-len(flags) // 64) * 64), np.bool_)
        padded[:, : len(flags)] = flags.T
        return np.ascontiguousarray(np.packbits(padded, axis=1).view(np.uint64).T)

    counts = np.zeros((left.shape[1], right.shape[1]), np.int32)
    for ours, theirs in zip(words(left), words(right), strict=True):
        counts += np.bitwise_count(ours[:, None] & theirs)
    return counts


def _evidence(yes: Floats, whole: Floats, held_out: bool) -> Floats:
    """Per question, the log of the likelihood ratio for asking it.

    A question bears on few of the futures, so each is given even odds of being affected.
    """

    def known(counts: Floats) -> Floats:
        return counts.sum(axis=0) - counts if held_out else counts

    shared = _chances(known(whole), 0.5)
    split = sum(_log_likelihood(part, _chances(known(part), shared)) for part in (yes, whole - yes))
    gains = (split - _log_likelihood(whole, shared)).sum(axis=0)
    evidence: Floats = (np.logaddexp(0, gains) - np.log(2)).sum(axis=-1).round(6)
    return evidence


def _chances(counts: Floats, prior: Floats | float) -> Floats:
    """The prior counts as one more event."""
    return ((counts[..., :-1] + prior) / (counts[..., -1:] + 1)).clip(1e-9, 1 - 1e-9)


def _log_likelihood(counts: Floats, chances: Floats) -> Floats:
    hits, misses = counts[..., :-1], counts[..., -1:] - counts[..., :-1]
    return hits * np.log(chances) + misses * np.log1p(-chances)


def _within_moves(events: Events, splits: list[_Split]) -> Events:
    """With as many of the splits as leave room for the moves that they make."""
    phase, bases = events.phase.copy(), len(events.phases)
    words = [{"": name} for name in events.phases]
    for new, (old, question) in enumerate(splits, bases):
        phase[(phase == old) & question.ask(events)] = new
        words.append(words[old] | {question.topic: question.words})
    names = [_name(*parts.values()) for parts in words]
    inputs = np.where(np.isin(events.resource, commonest(events.resource)), events.resource, NOBODY)
    columns = dataclasses.replace(events, phase=phase, resource=inputs).move_columns()
    firsts, _ = distinct_rows(*columns)
    before, after, *rest = (column[firsts] for column in columns)
    merged = np.append(np.arange(len(names)), -1)
    for new in reversed(range(bases, len(names))):
        if len(distinct_rows(merged[before], merged[after], *rest)[0]) <= _ROOM_FOR_MOVES:
            break
        merged[merged == new] = splits[new - bases].phase
    return dataclasses.replace(events, phases=names, phase=merged[phase])


def _name(base: str, *words: str) -> str:
    ordered = sorted(words, key=lambda part: not part.startswith(CARRIED))
    return shortened(base + "".join(ordered), _LONGEST_PHASE)
