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

from jointrank.board.sources.move_compiler import MAX_PHASES
from jointrank.fit.events import NOBODY, Block, Events, distinct_rows, shortened
from jointrank.fit.history import Question, commonest, futures, questions
from jointrank.fit.merging import MAX_MOVES
from jointrank.fit.ordering import can_be_tried, miss, parallel_blocks
from jointrank.fit.tally import Flags, Floats, some
from jointrank.fit.totals import CARRIED, Integers

_FOLDS = 5
_MOST_EVENTS = 2**16
_FEWEST_RUNS = 100
_FINALISTS = 8
_ROOM_FOR_MOVES = MAX_MOVES * 3 // 4  # the rest is for time bins
_LONGEST_PHASE = 128
_CLOSE_ENOUGH = 0.01
_CLEARLY_CLOSER = 0.75


class _Split(NamedTuple):
    """The cases of `phase` that say yes go to a new phase, which takes the next number."""

    phase: int
    question: Question


class _Plan(NamedTuple):
    """The blocks to put in one order, and then the splits to make."""

    blocks: list[Block]
    splits: list[_Split]
    is_full: bool  # more splits would have helped


def remember(
    events: Events,
    recency: Floats,
    of_resources: bool = True,
    *,
    may_reorder: bool = False,
    notes: list[str] | None = None,
) -> Events:
    """`events` with finer phases, and perhaps in another order. `recency` weighs its runs."""
    notes = [] if notes is None else notes
    left_in = np.unique(events.phase[~events.is_last])
    if not 0 < len(left_in) < MAX_PHASES - 1:
        return events
    sample = events.only(_sample(events, recency))

    def planned(blocks: list[Block]) -> _Plan:
        moved = np.isin(events.activity, [code for block in blocks for code in block])
        room = MAX_PHASES - 1 - len(np.union1d(left_in, events.phase[moved]))  # one is the start
        return _Plan(blocks, *_grow(sample.in_one_order(blocks), room, of_resources))

    plan = planned([])
    if may_reorder and can_be_tried(sample) and (blocks := parallel_blocks(sample)):
        as_logged = miss(_applied(sample, plan)[0])
        if as_logged > _CLOSE_ENOUGH:
            other = planned(blocks)
            if miss(_applied(sample, other)[0]) < _CLEARLY_CLOSER * as_logged:
                plan = other
    events, is_crowded = _applied(events, plan)
    notes += [
        f"{some(events.activities[code] for code in block)} come in any order, so the board takes "
        "them in one order. That keeps a path's totals, but not what it has done part way."
        for block in plan.blocks
    ]
    if plan.is_full or is_crowded:
        limit = f"{MAX_MOVES:,} moves" if is_crowded else f"{MAX_PHASES} phases"
        notes.append(f"The board ran out of its {limit}, so it remembers less than would help.")
    return events


def _applied(events: Events, plan: _Plan) -> tuple[Events, bool]:
    """Also, whether splits were given up."""
    events = events.in_one_order(plan.blocks)
    return _within_moves(events, plan.splits) if plan.splits else (events, False)


def _sample(events: Events, recency: Floats) -> Flags:
    """Seeded. A run's weight is its chance to be drawn, and a long log is thinned further."""
    keys = np.random.default_rng(0).random(len(recency)) / recency
    order = np.argsort(keys, kind="stable")
    count = np.searchsorted(np.cumsum(np.bincount(events.run)[order]), _MOST_EVENTS, "right")
    sampled = np.zeros(len(recency), np.bool_)
    sampled[order[: max(int(count), _FEWEST_RUNS)]] = True
    return sampled & (keys < 1)


def _grow(events: Events, room: int, of_resources: bool) -> tuple[list[_Split], bool]:
    """Also, whether any that would help found no room."""
    rows = np.flatnonzero(~events.is_last)
    if not len(rows):
        return [], False
    if len(rows) > _MOST_EVENTS:
        rows = np.sort(np.random.default_rng(0).choice(rows, _MOST_EVENTS, replace=False))
    asked = questions(events, of_resources)
    answers = np.column_stack([question.ask(events)[rows] for question in asked])
    future = np.column_stack([column[rows] for column in futures(events, of_resources)])
    # Shuffled, or clerks who take cases in turn could each fall in one fold.
    fold = np.random.default_rng(0).permutation(len(events.runs))[events.run[rows]] % _FOLDS
    queue: list[tuple[float, int, int, Integers]] = []

    def offer(phase: int, members: Integers) -> None:
        gain, best = _best_question(answers[members], future[members], fold[members])
        if gain > 0:
            heapq.heappush(queue, (-gain, phase, best, members))

    for phase in np.unique(events.phase[rows]).tolist():
        offer(phase, np.flatnonzero(events.phase[rows] == phase))
    splits: list[_Split] = []
    while queue and len(splits) < room:
        _, phase, best, members = heapq.heappop(queue)
        offer(len(events.phases) + len(splits), members[answers[members, best]])
        offer(phase, members[~answers[members, best]])
        splits.append(_Split(phase, asked[best]))
    return splits, bool(queue)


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


def _within_moves(events: Events, splits: list[_Split]) -> tuple[Events, bool]:
    """With as many of the splits as leave room for their moves; and whether that is fewer."""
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
    is_crowded = bool(merged[-2] != len(names) - 1)
    return dataclasses.replace(events, phases=names, phase=merged[phase]), is_crowded


def _name(base: str, *words: str) -> str:
    ordered = sorted(words, key=lambda part: not part.startswith(CARRIED))
    return shortened(base + "".join(ordered), _LONGEST_PHASE)
