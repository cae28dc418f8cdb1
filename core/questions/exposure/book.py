"""The exposure of a checked request's book, and what each candidate would do to it.

Means come from the tickets' own settlement, so they are exact across boards. The tail needs the
whole book's profit at once, so it is read from outcomes that join the boards' paths.
"""

import math
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from jointrank.board.compiled import Floats
from jointrank.errors import BadInput
from jointrank.pricing import settlement
from jointrank.pricing.exposure.joining import Part, Picks, count_outcomes, join
from jointrank.pricing.exposure.lookup import add_by_lookup
from jointrank.pricing.exposure.payouts import Room, add_payouts, mean_losses, with_each
from jointrank.pricing.exposure.tails import Tail, beyond, tail_of
from jointrank.questions.exposure.boards import Allowance, Weighed, weighed
from jointrank.questions.exposure.outcomes import Laid, Layout, planes_bytes
from jointrank.questions.exposure.reading import ExposureRequest, legs_with_ids
from jointrank.questions.needs import Steps, Work
from jointrank.questions.tickets.settling import CUT_SHORT, Boards, Settler, after_what_ifs

_FEW_IN_TAIL = 10
_NAMED_IN_WARNING = 5
_LACKS_ODDS = "%s: a leg always drops out, so the payout depends on its odds; give it `odds`"
_NEVER_WINS = "%s on no path, so the risk may be missing from the tail; give the boards more paths."
_TOO_LARGE = "use fewer legs, boards or paths, or a lower `share`"
_THIN_TAIL = (
    "The tail past `share` rests on about %d paths, so its figures are rough; lower `share`, or "
    "give the boards more paths."
)


class _Book(NamedTuple):
    """The positions' total loss on outcomes, in the order in which those were joined."""

    picks: Mapping[str, Picks]
    losses: Floats
    tail: Tail
    part: Part  # the outcomes, as a thing to join with further boards


def exposure(request: ExposureRequest, boards: Boards) -> Steps[bytes]:
    """Measure a book. `boards` has each board's latest version, or else why it is missing."""
    yield Work(is_long=True)
    boards = yield from after_what_ifs(request, boards)
    settler = Settler(request, boards, legs_with_ids(request, boards), keeps_planes=True)
    return (yield from _Exposure(request, settler).steps())


class _Exposure:
    def __init__(self, request: ExposureRequest, settler: Settler) -> None:
        self._request, self._settler, self._errors = request, settler, settler.errors
        self._check_positions()
        self._versions = {name: v for name, v in settler.versions.items() if settler.legs[name]}
        self._allowance = Allowance(self._versions)
        self._boards: dict[str, Weighed] = {}
        self._stakes = np.array(request.stakes, np.float64)
        self._held = np.arange(len(request.positions))
        self._best = np.zeros(len(self._stakes))  # [ticket] -> over 1 if it wins on any outcome
        self._tail_mass = beyond(request.book.share)

    def steps(self) -> Steps[bytes]:
        request, stakes = self._request, self._stakes
        yield (work := self._work(0, 0))
        totals = yield from self._settler.totals()
        flaws, figures = settlement.figures(totals.sums, totals.spreads)
        price, *_, odds, edge, stands = figures.T
        is_void = flaws & settlement.VOID != 0
        for number in np.flatnonzero(np.isnan(edge) & ~is_void).tolist():
            self._errors.setdefault(number, BadInput(_LACKS_ODDS % request.name_of(number)))
        self._check_positions()
        means = np.where(is_void, 0, stakes * edge * stands) + 0.0
        for name, version in self._versions.items():
            self._boards[name] = yield from weighed(name, version, work)

        layout = Layout(self._settler, totals.rates, odds.copy(), stakes)
        good, held = np.delete(np.arange(len(stakes)), list(self._errors)), self._held
        outs = {name: board.outs for name, board in self._boards.items()}
        greatest, payable = layout.extremes(good, outs)
        greatest[is_void], payable[is_void] = 1, 0
        unit = _unit(stakes[held], np.where(price > 0, odds, 1)[held])
        book = yield from self._book(layout, unit)
        # A ticket with a price of 0 can still pay, as when a leg that never wins is refunded.
        if (coarser := _unit(stakes[held], self._best[held])) < unit:
            book = yield from self._book(layout, coarser)
        parts = yield from self._parts(layout, book)
        changes = yield from self._changes(layout, book, good[len(held) :].tolist())

        mean, losses = math.fsum(means[held].tolist()), book.tail.losses
        spread = (book.tail.weights * (losses + mean) ** 2).sum() if losses[0] > losses[-1] else 0
        each = zip(request.ids, means.tolist(), parts.tolist(), strict=False)
        reply = self._settler.opening()
        reply["warnings"] += self._warnings(book.tail, greatest)
        reply |= {
            "mean": mean,
            "standard_deviation": math.sqrt(spread),
            "worst": 0 - float(losses[0]),
            "payable": math.fsum(payable[held].tolist()),
            "value_at_risk": book.tail.value_at_risk,
            "shortfall": book.tail.shortfall,
            "positions": [{"id": name, "mean": m, "shortfall": part} for name, m, part in each],
            "candidates": [
                self._candidate(n, float(means[n]), changes) for n in request.candidates
            ],
        }
        return orjson.dumps(reply)

    def _check_positions(self) -> None:
        """Fail on the first bad position, since a total without it would be wrong."""
        if (first := min(self._errors, default=-1)) in self._request.positions:
            error = self._errors[first]
            named = type(error)(f"{self._request.name_of(first)}: {error}")
            raise error if isinstance(error, BadInput) else named

    def _work(self, outcomes: int, boards: int) -> Work:
        own = self._allowance.memory_bytes(outcomes, boards) + planes_bytes(self._settler, outcomes)
        size = self._settler.work.memory_bytes + own
        return Work(is_long=True, memory_bytes=size, remedy=_TOO_LARGE)

    def _book(self, layout: Layout, unit: float) -> Steps[_Book]:
        """Join the positions' boards, and add up the loss on each outcome."""
        request = self._request
        names = layout.boards_of(self._held)
        parts = [self._boards[name].part for name in names]
        count = count_outcomes(parts, self._tail_mass)
        self._allowance.spend([(count, len(request.positions))])
        yield self._work(count, len(names))
        listed, weights = join(parts, count)
        picks, paid = dict(zip(names, listed, strict=True)), np.zeros(count, np.int64)
        adding = threading.Lock()

        def pay(piece: Laid) -> None:
            own = np.zeros(count, np.int64)
            left = add_by_lookup(*piece, unit, own, self._best)
            add_payouts(piece.planes, piece.bets, left, Room.of(count), unit, own, self._best)
            with adding:
                np.add(paid, own, out=paid)

        for batch in layout.batches(self._held, count):
            (yield from layout.laid(batch, picks, count)).in_pieces(pay)
        staked = np.rint(self._stakes[self._held] * unit).astype(np.int64).sum()
        losses, only = (staked - paid) / unit, names[0] if len(names) == 1 else None
        tail = tail_of(losses, self._boards[only].masses if only else weights, request.book.share)
        return _Book(picks, losses, tail, Part.of(only, np.arange(count), weights))

    def _parts(self, layout: Layout, book: _Book) -> Steps[Floats]:
        """Return each position's mean loss over the book's tail."""
        shares, parts = book.tail.shares, np.zeros(len(self._request.positions))
        picks = _picked(book.picks, book.tail.order[: len(shares)])

        def average(piece: Laid) -> None:
            parts[piece.tickets] = mean_losses(*piece, Room.of(len(shares)), shares)

        for batch in layout.batches(self._held, len(shares)):
            (yield from layout.laid(batch, picks, len(shares))).in_pieces(average)
        return parts + 0.0

    def _changes(self, layout: Layout, book: _Book, candidates: Sequence[int]) -> Steps[Floats]:
        """Return each candidate's change of the shortfall and its greatest multiple, by ticket.

        A candidate on boards that no position has gets outcomes that join those to the book's. It
        is compared with the book on the same outcomes, so no candidate changes any other figure.
        """
        request, groups = self._request, defaultdict[tuple[str, ...], list[int]](list)
        unjoined = self._versions.keys() - book.picks.keys()
        for number in candidates:
            added = unjoined and unjoined.intersection(request.boards_of([number]))
            groups[tuple(sorted(added))].append(number)
        parts = {names: [book.part, *(self._boards[n].part for n in names)] for names in groups}
        counts = {names: count_outcomes(parts[names], self._tail_mass) for names in groups}
        self._allowance.spend((counts[names], len(groups[names])) for names in groups)
        changes = np.zeros((len(self._stakes), 2))
        for names, group in groups.items():
            picks, tail, count = book.picks, book.tail, counts[names]
            if names:
                yield self._work(len(book.losses) + count, len(picks) + len(names))
                (own, *others), weights = join(parts[names], count)
                picks = _picked(picks, own) | dict(zip(names, others, strict=True))
                tail = tail_of(book.losses[own], weights, request.book.share)
            picks, judge = _picked(picks, tail.order), partial(self._judge, book, tail, changes)
            for batch in layout.batches(np.array(group), count):
                (yield from layout.laid(batch, picks, count)).in_pieces(judge)
        return changes

    def _judge(self, book: _Book, tail: Tail, changes: Floats, piece: Laid) -> None:
        """Fill in the `changes` of some candidates. `tail` is the book's, on their outcomes."""
        limit, before, room = self._request.book.limit, tail.shortfall, Room.of(len(tail.losses))
        limit = math.nan if limit is None else limit + (before - book.tail.shortfall)
        rows = with_each(*piece, room, tail.losses, tail.weights, tail.mass, limit, self._best)
        changes[piece.tickets] = rows - (before, 0)

    def _candidate(self, number: int, mean: float, changes: Floats) -> dict[str, Any]:
        name = self._request.ids[number]
        if error := self._errors.get(number):
            return {"id": name, "error": error.problem()}
        shortfall, most = changes[number].tolist()  # an infinite `most` is written as null
        row = {"id": name, "mean": mean, "shortfall": shortfall}
        return row if self._request.book.limit is None else row | {"most": most}

    def _warnings(self, tail: Tail, greatest: Floats) -> list[str]:
        request = self._request
        warnings = [CUT_SHORT % name for name, _ in sorted(self._settler.cut_short)]
        warnings += (each for board in self._boards.values() for each in board.warnings)
        never = np.flatnonzero((self._best <= 1) & (greatest > 1)).tolist()
        for group in (request.positions, request.candidates):
            if some := [number for number in never if number in group]:
                words = ", ".join(map(request.name_of, some[:_NAMED_IN_WARNING]))
                if more := len(some[_NAMED_IN_WARNING:]):
                    words += f" and {more:,} more"
                warnings.append(_NEVER_WINS % f"{words} {'win' if some[1:] else 'wins'}")
        effective = round(1 / (tail.shares**2).sum())
        if effective < _FEW_IN_TAIL and tail.losses[0] > tail.losses[-1]:
            warnings.append(_THIN_TAIL % effective)
        return warnings


def _picked(picks: Mapping[str, Picks], outcomes: Any) -> dict[str, Picks]:
    return {name: each.take(outcomes) for name, each in picks.items()}


def _unit(stakes: Floats, odds: Floats) -> float:
    """Return how many whole units make one of money, so that sums of them fit in 63 bits.

    It is a power of ten, and keeps 12 digits of the largest stake, so that equal amounts tie.
    """
    largest, whole = np.abs(stakes).max(initial=1e-200), math.fsum((np.abs(stakes) * odds).tolist())
    return float(f"1e{math.floor(math.log10(min(1e13 / largest, 2**61 / max(whole, largest))))}")
