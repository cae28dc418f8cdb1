"""Settle a list of tickets on their boards, a board at a time, for prices and for exposure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Floats, Ints
from jointrank.board.legs import inside
from jointrank.engine.mass import Mass, sums_of
from jointrank.engine.sample import Bits, Sample
from jointrank.engine.stopping import stop_point
from jointrank.engine.weights import OWN, SQUARED
from jointrank.errors import BadInput, JointrankError
from jointrank.pricing import settlement
from jointrank.pricing.settlement import Totals
from jointrank.questions.needs import (
    SCRATCH_MEASURES,
    WEIGHED_PATH_BYTES,
    Steps,
    Work,
    weighing_bytes,
    what_if,
)
from jointrank.questions.tickets.legs import DECIDED
from jointrank.questions.tickets.paths import TestedPaths, tested, tested_with_mass
from jointrank.questions.tickets.reading import TicketList
from jointrank.questions.tickets.resolved import Legs, TestKey, count_measures, resolve
from jointrank.questions.tickets.tables import (
    DECIDED_PLANES,
    LegTable,
    decided_table,
    table_of,
)
from jointrank.version import Version

CUT_SHORT = "Paths of %s were cut short, so totals may be too low; raise its `steps`."

_TOO_DEEP = "ask for a coarser `precision`, as this one takes %s paths of %s"
_RESULTS_PER_LEG = 4  # settling a leg takes about as long as writing this many
_ROOMS_KEPT = 3  # two for what the samples keep, and one for the run that is being tested

Boards = Mapping[str, Version[Any] | JointrankError]
"""The latest version of each board that a request names, or else why it is missing."""
_Group = tuple[Ints, NDArray[Any], Floats | None, settlement.Weights | None]
"""Some tickets, with the weights of the scenarios and of the paths that they are settled on."""


def after_what_ifs(request: TicketList, boards: Boards) -> Steps[Boards]:
    """Return the boards with the request's `events` tried on them."""
    yield Work(results=_RESULTS_PER_LEG * request.size)
    for name, event in sorted(request.rules.events.items()) if request.rules.events else ():
        if isinstance(latest := boards[name], JointrankError):
            raise latest
        try:
            boards = {**boards, name: (yield from what_if(latest, event))}
        except BadInput as error:
            raise inside(f"events.{name}", error) from None
    return boards


class Settler:
    """Resolves a request's legs, and adds up what its tickets pay on each board.

    `refused` has errors for legs that the caller will not take, by their numbers. With `is_deep`,
    the caller may go on to further paths. With `keeps_planes`, those that fit stay in `kept`.
    """

    def __init__(
        self,
        request: TicketList,
        boards: Boards,
        refused: Mapping[int, JointrankError] | None = None,
        *,
        is_deep: bool = False,
        keeps_planes: bool = False,
    ) -> None:
        self.request, self._is_deep = request, is_deep
        self.versions = {k: v for k, v in boards.items() if not isinstance(v, JointrankError)}
        self.legs: dict[str, Legs] = {name: {} for name in request.boards}
        self.decided = {n: read.leg for n, read in request.by_board.get(DECIDED, {}).items()}
        self.cut_short: set[tuple[str, int]] = set()  # each a board and a depth
        self.model_work: dict[str, int] = {}  # of each board's own paths
        self.kept: dict[str, tuple[LegTable, TestedPaths]] = {}
        self.entries = np.fromiter(request.entries, np.int64, len(request.entries))
        self.spans = np.fromiter(request.spans, np.int64, len(request.spans))
        self.errors = dict(self._errors(self._resolve(boards, refused or {})))
        self.good = np.arange(len(request.odds))
        if self.errors:
            self.good = np.delete(self.good, list(self.errors))
        has_given = request.spans[1::3] != request.spans[2::3]
        self._has_tails = has_given and any(
            leg.settled.beyond for legs in self.legs.values() for leg in legs.values()
        )
        self._measures = {name: count_measures(legs) for name, legs in self.legs.items()}
        self.work, self.measures = self._check_work()
        self._keeps_planes = keeps_planes and self.fit_together(self.legs)

    def opening(self) -> dict[str, Any]:
        """Return the fields that begin a reply."""
        versions = self.versions.items()
        return {
            "versions": {name: version.number for name, version in versions},
            "warnings": [f"{name}: {w}" for name, v in versions for w in v.board.source.warnings],
        }

    def totals(self) -> Steps[Totals]:
        """Settle every good ticket on its boards' own paths.

        Boards go in the order of their names, so that no ticket's figures depend on another.
        """
        totals = self.begin(self.good)
        for name, legs in self.legs.items():
            if legs:
                yield from self.add(name, 0, self.good, legs, totals)
        return totals

    def begin(self, tickets: Ints) -> Totals:
        """Begin the totals of these tickets with the legs that have their results already."""
        totals = Totals.of(np.array(self.request.odds, np.float64), len(self.entries))
        if self.decided:
            group = (tickets, np.ones(1, np.int64), None, None)
            nobody = np.zeros(1, np.uint64)
            self._add_group(decided_table(self.decided), DECIDED_PLANES, nobody, group, totals)
            totals.sums[:, settlement.VARIANCE] = 0  # that one path is no sample
        return totals

    def add(self, name: str, depth: int, tickets: Ints, legs: Legs, totals: Totals) -> Steps[None]:
        """Add one board's paths up to a depth to the totals of tickets, whose `legs` these are."""
        stop_point()
        version, work = self.versions[name], self.work
        if len(tickets) > 1 and self._bytes_of(name, legs, depth) > version.sample.room_bytes:
            for half in (tickets[: len(tickets) // 2], tickets[len(tickets) // 2 :]):
                yield from self.add(name, depth, half, self.legs_of(name, half.tolist()), totals)
            return
        table, tests = table_of(legs, version.state)
        if depth:
            more = weighing_bytes(version, (leg.settled for leg in legs.values())) << 2 * depth
            more += 2 * self._bytes_of(name, legs, depth)
            remedy = _TOO_DEEP % (f"{version.board.paths << 2 * depth:,}", name)
            yield work._replace(memory_bytes=work.memory_bytes + more, remedy=remedy)
        asked = (version, list(tests), depth, work, self._tidy)
        if self._has_tails or version.has_mass:
            tails = sums_of(version.board, (leg.settled for leg in legs.values()))
            tails = tails[bool(version.board.weighting) :]
            paths, mass = yield from tested_with_mass(*asked, tails)
            groups: Iterable[_Group] = self._by_tail(tickets, legs, tests, paths, mass)
        else:
            paths = yield from tested(*asked)
            groups = [(tickets, paths.values.weights.copy(), None, None)]
        self.model_work[name] = paths.values.work
        if paths.values.cut_short:
            self.cut_short.add((name, depth))
        for group in groups:
            self._add_group(table, paths.planes, paths.values.out, group, totals)
        if self._keeps_planes and legs is self.legs[name]:
            self.kept[name] = table, _without_values(paths)

    def planes_of(self, name: str, legs: Legs) -> Steps[tuple[LegTable, TestedPaths]]:
        """Test some legs on their board's own paths."""
        version = self.versions[name]
        table, tests = table_of(legs, version.state)
        paths = yield from tested(version, list(tests), 0, self.work, self._tidy)
        return table, _without_values(paths)

    def fit_together(self, legs: Mapping[str, Legs]) -> bool:
        """Say whether each board's values fit in a sample's room, and all their planes in one."""
        planes_bytes = 0
        for name, some in legs.items():
            if some:
                version = self.versions[name]
                planes_bytes += len(some) * version.state.choices * version.board.paths // 4
                if max(planes_bytes, self._bytes_of(name, some, 0)) > version.sample.room_bytes:
                    return False
        return True

    def legs_of(self, name: str, tickets: Iterable[int]) -> Legs:
        legs, entries_of = self.legs[name], self.request.entries_of
        return {n: legs[n] for ticket in tickets for n in entries_of(ticket) if n in legs}

    def is_lost(self, ticket: int) -> bool:
        """Say whether one of a ticket's legs has been lost already."""
        legs = self.request.legs
        return any(legs[number].leg.result == "lost" for number in self.request.entries_of(ticket))

    def _resolve(
        self, boards: Boards, refused: Mapping[int, JointrankError]
    ) -> dict[int, JointrankError]:
        """Resolve each distinct leg on its board, and return the errors of those that fail."""
        request, failures = self.request, dict(refused)
        for name in request.boards:
            legs = request.by_board.get(name, {})
            if (version := self.versions.get(name)) is None:
                failures |= dict.fromkeys(legs, cast(JointrankError, boards[name]))
                continue
            if refused:
                legs = {number: leg for number, leg in legs.items() if number not in refused}
            self.legs[name] = resolve(version, legs, request.rules.push, failures)
        return failures

    def _errors(self, failures: dict[int, JointrankError]) -> Iterator[tuple[int, JointrankError]]:
        """Give each bad ticket its own error, or else that of its first bad leg."""
        request = self.request
        yield from request.errors.items()
        for number in range(len(request.odds) if failures else 0):
            first, given, end = request.spans[3 * number : 3 * number + 3]
            for at in range(first, end):
                if error := failures.get(request.entries[at]):
                    field = f"legs[{at - first}]" if at < given else f"given[{at - given}]"
                    whole = f"{request.name_of(number)}.{field}"
                    yield number, inside(whole, error) if isinstance(error, BadInput) else error
                    break

    def _check_work(self) -> tuple[Work, int]:
        """Refuse legs that read too much. Return the size of settling them, and their measures."""
        measures = values = memory_bytes = words = 0
        is_deep = self._is_deep
        for name, legs in self.legs.items():
            if legs:
                named, _, state, sample = self.versions[name]
                terms = sum([leg.terms for leg in legs.values()])
                paths, budgets = state.process.choices * named.board.paths, named.budgets
                budgets.check_table(named.board, state)
                budgets.check_part("terms of legs", paths, terms, budgets.conditions)
                measures, values = measures + self._measures[name], values + paths * terms
                kept, each = _ROOMS_KEPT * sample.room_bytes, paths * named.board.source.cell_bytes
                if not is_deep:
                    kept = min(kept, each * len(named.board.measures) * len(self.legs))
                memory_bytes = max(memory_bytes, kept + each * SCRATCH_MEASURES)
                if self._has_tails or named.board.weighting or state.given:
                    memory_bytes += WEIGHED_PATH_BYTES * paths
                    words += paths * len(self.entries)
        results = _RESULTS_PER_LEG * self.request.size
        return Work(0, results, words, values, 0, is_deep, is_deep, memory_bytes), measures

    def _bytes_of(self, name: str, legs: Legs, depth: int) -> int:
        """Return the size of the legs' values on the board's own paths, and of their planes."""
        version = self.versions[name]
        measures = self._measures[name] if legs is self.legs[name] else count_measures(legs)
        bits = 8 * version.board.source.cell_bytes * measures + (2 * len(legs) << 2 * depth)
        return bits * version.state.choices * version.board.paths // 8

    def _add_group(
        self, table: LegTable, planes: Bits, outs: Bits, group: _Group, totals: Totals
    ) -> None:
        settlement.add_board(
            planes,
            *group[1:],
            outs.astype(np.int64),
            len(self.request.legs),
            table.numbers,
            table.columns,
            table.odds,
            self.entries,
            self.spans,
            group[0],
            self.request.rules.scratch == "void",
            *totals,
        )

    def _by_tail(
        self,
        tickets: Ints,
        legs: Legs,
        tests: dict[TestKey, int],
        paths: TestedPaths,
        mass: Mass,
    ) -> Iterator[_Group]:
        """Group tickets that have one mass, and put its mask in row 0 of the planes for each.

        A `given` with a tail has a mass of its own. Any other is only one more plane.
        """
        groups = defaultdict[tuple[int, ...], list[int]](list)
        for ticket in tickets.tolist():
            given = tuple(number for number in self.request.given_of(ticket) if number in legs)
            groups[given if any(legs[number].settled.beyond for number in given) else ()].append(
                ticket
            )
        for given, some in groups.items():
            stop_point()
            planes = [paths.planes[tests[legs[number].wins]] for number in given]
            own = mass.narrowed([legs[n].settled for n in given], planes, paths.columns.__getitem__)
            if not own.effective_paths:
                own = mass  # the given legs then show why none is left
            paths.planes[0] = own.mask
            if own.each is None or own.totals is None:
                yield np.array(some), own.weights.copy(), None, None
            else:
                ratio_paths = own.paths * own.is_ratio
                weights = settlement.Weights(
                    own.each[..., SQUARED], own.totals, ratio_paths, own.effective_paths
                )
                yield np.array(some), np.ones(len(own.weights)), own.each[..., OWN], weights

    def _tidy(self) -> None:
        """Keep what all the request's samples hold within the memory that it has asked for."""
        if self._is_deep or len(self.versions) > 1:
            samples = [version.sample for version in self.versions.values()]
            Sample.shrink(samples, (_ROOMS_KEPT - 1) * samples[0].room_bytes)


def _without_values(paths: TestedPaths) -> TestedPaths:
    """Let go of the measures, so that their sample alone decides how long they stay."""
    return TestedPaths(paths.planes, paths.values._replace(measures={}))
