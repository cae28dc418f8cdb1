"""Lay the planes of tickets' legs out by outcome, from the paths of each of their boards."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.engine.sample import MOST_ROOM_BYTES, Bits
from jointrank.engine.truths import every_path
from jointrank.engine.workers import Workers, usable_cores
from jointrank.pricing import settlement
from jointrank.pricing.exposure.gathering import gather, place_legs
from jointrank.pricing.exposure.joining import Picks
from jointrank.pricing.exposure.payouts import (
    EVERYWHERE,
    HALVES_BACK,
    LANDS,
    LEG_COLUMNS,
    NOWHERE,
    OUT,
    WINS,
    Bets,
    Room,
    add_payouts,
    mean_losses,
)
from jointrank.pricing.exposure.tiles import LINE, aligned
from jointrank.questions.needs import Steps
from jointrank.questions.tickets.paths import TestedPaths
from jointrank.questions.tickets.resolved import Legs
from jointrank.questions.tickets.settling import Settler
from jointrank.questions.tickets.tables import EVERY_PATH, LegTable, decided_table

_Mask = NDArray[np.bool_]

_TESTS, _OUR_TESTS = slice(settlement.WINS, settlement.LANDS + 1), slice(WINS, LANDS + 1)
_ROWS_PER_LEG, _TRANSPOSED_BYTES, _LEG_BYTES = 3, 12, 1024
_PIECE = 2**27  # tickets times outcomes, which take some tens of milliseconds

_THREADS = min(usable_cores(), 4)
_LEAST_SHARED = 2**22  # tickets times outcomes, which repay the waking of a thread
_PLANES_PER_TICKET = 4  # laying out this many takes about as long as paying one
_THREAD_BYTES = 80  # of scratch memory, which each thread has for each outcome
_MOST_SHARED_OUTCOMES = 2**17  # so that this memory stays small
_workers = Workers(_THREADS)

# Three imagined outcomes bound what a ticket can pay. Every open leg wins on the first, loses on
# the second, and on the third wins unless its input can be out.
_IMAGINED = np.array([[0b000], [0b111], [0b101], [0b100]], np.uint64)
_ALL_LOST = np.array([0.0, 1.0, 0.0])
_OPEN, _MAY_BE_OUT = 2, 3  # rows of those planes


class Laid(NamedTuple):
    """Some tickets, with a bit for each outcome in the planes of their legs."""

    planes: Bits  # [row, word]
    bets: Bets
    tickets: Ints

    def in_pieces(self, work: Callable[["Laid"], None]) -> None:
        """Do some work on a piece of the tickets at a time. Pieces may run side by side."""
        count, outcomes = len(self.tickets), 64 * self.planes.shape[1]
        threads = _threads_for(count, outcomes)
        size = max(min(_PIECE // outcomes, -(-count // threads)), 1)
        cuts = (self.tickets[first : first + size] for first in range(0, count, size))
        _run([partial(work, self._replace(tickets=some)) for some in cuts], threads)


class Layout:
    """Lays out any of a request's tickets on any outcomes."""

    def __init__(self, settler: Settler, rates: Floats, odds: Floats, stakes: Floats) -> None:
        self._settler, self._room_bytes = settler, _room_bytes(settler)
        self._numbers = {name: np.fromiter(legs, np.int64) for name, legs in settler.legs.items()}
        sizes = np.diff(settler.spans[::3], append=len(settler.entries))
        self._owners = np.arange(len(stakes)).repeat(sizes)  # [entry] -> its ticket
        legs = np.zeros((len(settler.request.legs), LEG_COLUMNS), np.int64)
        numbers, columns, _ = decided_table(settler.decided)
        legs[numbers, _OUR_TESTS] = np.where(columns[:, _TESTS] == EVERY_PATH, EVERYWHERE, NOWHERE)
        legs[numbers, HALVES_BACK] = columns[:, settlement.HALVES_BACK]
        voids = settler.request.rules.scratch == "void"
        self._bets = Bets(legs, settler.entries, settler.spans, rates, odds, stakes, voids)

    def batches(self, tickets: Ints, outcomes: int) -> Iterator[Ints]:
        """Halve the tickets until their planes fit in a sample's room, or one is left."""
        used, settler = self._used(tickets), self._settler
        fits = _ROWS_PER_LEG * int(used.sum()) * outcomes // 8 <= self._room_bytes
        to_test = {name: self._among(name, used) for name in settler.legs.keys() - settler.kept}
        if len(tickets) > 1 and not (fits and settler.fit_together(to_test)):
            yield from self.batches(tickets[: len(tickets) // 2], outcomes)
            yield from self.batches(tickets[len(tickets) // 2 :], outcomes)
        elif len(tickets):
            yield tickets

    def laid(self, tickets: Ints, picks: Mapping[str, Picks], outcomes: int) -> Steps[Laid]:
        """Lay out one batch, on outcomes that have these `picks` of each board's paths."""
        used, legs, sources, count = self._used(tickets), self._bets.legs.copy(), [], EVERYWHERE + 1
        for name in picks:
            if not (found := self._settler.kept.get(name)):
                found = yield from self._settler.planes_of(name, self._among(name, used))
            for planes, rows in _renumber(*found, used, legs, count):
                sources.append((partial(gather, planes, rows, picks[name]), count))
                count += len(rows)
        every = every_path(1, outcomes)[0]
        words = len(every) + -len(every) % LINE
        joint = aligned(count * words).reshape(count, words)
        joint[[NOWHERE, EVERYWHERE]], joint[EVERYWHERE, : len(every)] = 0, every
        jobs = [partial(gather_into, joint[first:]) for gather_into, first in sources]
        _run(jobs, _threads_for(count // _PLANES_PER_TICKET, outcomes))
        return Laid(joint, self._bets._replace(legs=legs), tickets)

    def extremes(self, tickets: Ints, outs: Mapping[str, Bits]) -> tuple[Floats, Floats]:
        """Return the greatest payout and loss by ticket, whether or not any path gives them.

        `outs` has the inputs that are out in each of a board's scenarios.
        """
        legs, settled = self._bets.legs.copy(), self._settler.legs
        for name, out in outs.items():
            legs[self._numbers[name], WINS] = _OPEN
            if out.any():
                needs = np.array([leg.settled.needs for leg in settled[name].values()], np.uint64)
                is_out = needs[:, None] & out != 0
                when = [is_out.all(axis=1), is_out.any(axis=1)]
                legs[self._numbers[name], OUT] = np.select(when, [EVERYWHERE, _MAY_BE_OUT], NOWHERE)
        stakes, room = self._bets.stakes, Room.of(len(_ALL_LOST))
        bets, greatest = self._bets._replace(legs=legs), np.zeros(len(stakes))
        unused = np.zeros(len(_ALL_LOST), np.int64)
        add_payouts(_IMAGINED, bets, tickets, room, 0.0, unused, greatest)
        losses, backed = stakes - stakes * greatest, tickets[stakes[tickets] > 0]
        losses[backed] = mean_losses(_IMAGINED, bets, backed, room, _ALL_LOST)
        return greatest, losses

    def boards_of(self, tickets: Ints) -> list[str]:
        """List the boards that these tickets name, in the order of their names."""
        used = self._used(tickets)
        return [name for name, numbers in self._numbers.items() if used[numbers].any()]

    def _among(self, name: str, used: _Mask) -> Legs:
        return {number: leg for number, leg in self._settler.legs[name].items() if used[number]}

    def _used(self, tickets: Ints) -> _Mask:
        """Mark the distinct legs that these tickets have."""
        chosen = np.zeros(len(self._bets.odds), np.bool_)
        used = np.zeros(len(self._bets.legs), np.bool_)
        chosen[tickets] = True
        used[self._bets.entries[chosen[self._owners]]] = True
        return used


def planes_bytes(settler: Settler, outcomes: int) -> int:
    """Estimate the memory of the legs, and of one batch's planes by path and by outcome."""
    longest = max((v.state.choices * v.board.paths for v in settler.versions.values()), default=0)
    bits = _ROWS_PER_LEG * len(settler.request.legs) * (longest + outcomes)
    scratch = _TRANSPOSED_BYTES * (longest + outcomes) + _LEG_BYTES * settler.request.size
    scratch += (_THREADS - 1) * _THREAD_BYTES * min(outcomes, _MOST_SHARED_OUTCOMES)
    return min(bits // 8, 3 * _room_bytes(settler)) + scratch


def _threads_for(tickets: int, outcomes: int) -> int:
    """Return how many threads should share the work on this many tickets."""
    repays = tickets * outcomes >= _LEAST_SHARED
    return _THREADS if repays and outcomes <= _MOST_SHARED_OUTCOMES else 1


def _run(jobs: Sequence[Callable[[], None]], threads: int) -> None:
    """Do some jobs, side by side if there are several threads. The work can stop between jobs."""
    for together in [jobs] if threads > 1 else ([job] for job in jobs):
        _workers.map(operator.call, together, urgent=False)


def _room_bytes(settler: Settler) -> int:
    return min((v.sample.room_bytes for v in settler.versions.values()), default=MOST_ROOM_BYTES)


def _renumber(
    found: LegTable, paths: TestedPaths, used: _Mask, legs: Ints, first: int
) -> list[tuple[Bits, Ints]]:
    """Fill in one board's used `legs`, with rows from `first` on, and return those rows' planes."""
    planes, outs = paths.planes, paths.values.out
    rows = place_legs(found.numbers, found.columns, len(planes), used, legs, first)
    sources = [(planes.reshape(len(planes), -1), rows)]
    if outs.any() and (is_used := used[found.numbers]).any():
        numbers, table = found.numbers[is_used], found.columns[is_used]
        needs = table[:, settlement.NEEDS].view(np.uint64) & np.bitwise_or.reduce(outs)
        kinds, kind_of = np.unique(needs, return_inverse=True)
        legs[numbers, OUT] = np.where(needs, first + len(rows) + kind_of, NOWHERE)
        voided = np.where((kinds[:, None] & outs != 0)[:, :, None], planes[0], np.uint64(0))
        sources.append((voided.reshape(len(kinds), -1), np.arange(len(kinds))))
    return sources
