"""The prices of a checked request's tickets."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, Floats
from jointrank.board.legs import HOLDS_OR_NOT, SettledLeg, Test, inside, remembered
from jointrank.engine.mass import Mass, sums_of
from jointrank.engine.sample import Sample
from jointrank.engine.stopping import stop_point
from jointrank.engine.weights import OWN, SQUARED
from jointrank.errors import BadInput, JointrankError, OverBudget
from jointrank.pricing import settlement
from jointrank.pricing.settlement import NEVER_GIVEN, PRICED, VOID, Totals
from jointrank.questions.needs import SCRATCH_MEASURES, WEIGHED_PATH_BYTES, Steps, Work, what_if
from jointrank.questions.tickets.paths import TestedPaths, deepest, tested, tested_with_mass
from jointrank.questions.tickets.reading import TicketRequest
from jointrank.version import Version

MAX_MEASURES = 1024

_RESULTS_PER_LEG = 4  # settling a leg takes about as long as writing this many
_ROOMS_KEPT = 3  # two for what the samples keep, and one for the run that is being tested
_VALUE_BYTES = 4
_ELSEWHERE = (NONE,) * settlement.LEG_COLUMNS
_NIL = "No path won, so the price of 0 may only mean that it is rare; ask for a `precision`."
_IMPRECISE = "`precision` was not reached within the limits on paths."
_CUT_SHORT = "Paths of %s were cut short, so totals may be too low; raise its `steps`."
_LACKS_ODDS = "`edge` needs the odds of a leg that always drops out; give that leg `odds`."

Boards = Mapping[str, Version[Any] | JointrankError]
Depths = dict[str, int]
_Group = tuple[list[int], NDArray[Any], Floats | None, settlement.Weights | None]
"""Some tickets, with the weights of the scenarios and of the paths that they are settled on."""


def tickets(request: TicketRequest, boards: Boards) -> Steps[bytes]:
    """Price tickets. `boards` has each board's latest version, or else why it is missing."""
    yield Work(results=_RESULTS_PER_LEG * request.size)
    for name, event in sorted(request.rules.events.items()) if request.rules.events else ():
        if isinstance(latest := boards[name], JointrankError):
            raise latest
        try:
            boards = {**boards, name: (yield from what_if(latest, event))}
        except BadInput as error:
            raise inside(f"events.{name}", error) from None
    return (yield from _Pricing(request, boards).steps())


class _Pricing:
    def __init__(self, request: TicketRequest, versions: Boards) -> None:
        self._request = request
        self._versions = {k: v for k, v in versions.items() if not isinstance(v, JointrankError)}
        self._legs: dict[str, dict[int, SettledLeg]] = {name: {} for name in request.boards}
        self._cut_short: set[tuple[str, int]] = set()
        self._results: list[Any] = [None] * len(request.rules.tickets)
        self._entries, self._spans = np.array(request.entries, np.int64), np.array(request.spans)
        self._odds = np.array(request.odds)
        self._has_tails = False
        if (failures := self._settle(versions)) or request.errors:
            for number, error in self._errors(failures):
                self._results[number] = {"error": error.problem()}
        self._work = self._check_work()

    def steps(self) -> Steps[bytes]:
        """Price every ticket, and then again on more paths those that lack their `precision`.

        Boards go in the order of their names, so that no ticket's figures depend on another.
        """
        yield self._work
        good = [number for number, result in enumerate(self._results) if result is None]
        totals = Totals.of(self._odds)
        for name, legs in self._legs.items():
            for tickets, used in self._batches(name, 0, good, legs) if legs else ():
                yield from self._add(name, 0, tickets, used, totals)
        waiting = self._finish(totals, good, {})
        while waiting:
            groups = defaultdict[tuple[str, int], list[int]](list)
            for number, depths in waiting.items():
                for place in depths.items():
                    groups[place].append(number)
            totals = Totals.of(self._odds)
            for (name, depth), some in sorted(groups.items()):
                for tickets, used in self._batches(name, depth, some, self._legs_of(name, some)):
                    yield from self._add(name, depth, tickets, used, totals)
            waiting = self._finish(totals, list(waiting), waiting)
        versions = self._versions.items()
        reply = {
            "versions": {name: version.number for name, version in versions},
            "warnings": [f"{name}: {w}" for name, v in versions for w in v.board.source.warnings],
            "results": self._results,
        }
        return orjson.dumps(reply)

    def _settle(self, versions: Boards) -> dict[int, JointrankError]:
        """Settle each distinct leg on its board, and return the errors of those that fail."""
        failures, rule = {}, self._request.rules.push
        for number, (name, leg, key, is_given) in enumerate(self._request.legs):
            version, push = versions[name], HOLDS_OR_NOT if is_given else rule
            if isinstance(version, JointrankError):
                failures[number] = version
                continue
            try:
                settled = remembered(version.board, version.state, leg, key, push)
            except BadInput as error:
                failures[number] = error
                continue
            self._legs[name][number] = settled
            self._has_tails |= settled.beyond is not None
        return failures

    def _errors(self, failures: dict[int, JointrankError]) -> Iterator[tuple[int, JointrankError]]:
        request = self._request
        yield from request.errors.items()
        for number in range(len(self._results) if failures else 0):
            first, given, end = request.spans[3 * number : 3 * number + 3]
            for at in range(first, end):
                if error := failures.get(request.entries[at]):
                    field = f"legs[{at - first}]" if at < given else f"given[{at - given}]"
                    whole = f"tickets[{number}].{field}"
                    yield number, inside(whole, error) if isinstance(error, BadInput) else error
                    break

    def _check_work(self) -> Work:
        """Refuse legs that read too much, and return the size of testing and settling them."""
        measures = values = memory_bytes = words = 0
        is_deep = bool(self._request.rules.precision)
        for name, legs in self._legs.items():
            if legs:
                named, _, state, sample = self._versions[name]
                read = [measure for leg in legs.values() for measure in leg.measures]
                paths, budgets = state.process.choices * named.board.paths, named.budgets
                budgets.check_table(named.board, state)
                budgets.check_part("terms of legs", paths, len(read), budgets.conditions)
                measures, values = measures + len(set(read)), values + paths * len(read)
                kept = _ROOMS_KEPT * sample.room_bytes
                if not is_deep:
                    kept = min(
                        kept, _VALUE_BYTES * paths * len(named.board.measures) * len(self._legs)
                    )
                memory_bytes = max(memory_bytes, kept + _VALUE_BYTES * paths * SCRATCH_MEASURES)
                if self._has_tails or named.board.weighting or state.given:
                    memory_bytes += WEIGHED_PATH_BYTES * paths
                    words += paths * len(self._request.entries)
        if measures > MAX_MEASURES:
            raise OverBudget(
                f"tickets: they read {measures:,} distinct measures and the limit is "
                f"{MAX_MEASURES:,}; split the request"
            )
        results = _RESULTS_PER_LEG * self._request.size
        return Work(0, results, words, values, 0, is_deep, is_deep, memory_bytes)

    def _legs_of(self, name: str, tickets: Iterable[int]) -> dict[int, SettledLeg]:
        legs, entries_of = self._legs[name], self._request.entries_of
        return {n: legs[n] for ticket in tickets for n in entries_of(ticket) if n in legs}

    def _batches(
        self, name: str, depth: int, tickets: list[int], legs: dict[int, SettledLeg]
    ) -> Iterator[tuple[list[int], dict[int, SettledLeg]]]:
        """Halve the tickets until their legs' planes and values fit in memory, or one is left."""
        version = self._versions[name]
        if len(tickets) <= 1 or _bytes_of(version, legs, depth) <= version.sample.room_bytes:
            yield tickets, legs
            return
        for half in (tickets[: len(tickets) // 2], tickets[len(tickets) // 2 :]):
            yield from self._batches(name, depth, half, self._legs_of(name, half))

    def _add(
        self, name: str, depth: int, tickets: list[int], legs: dict[int, SettledLeg], totals: Totals
    ) -> Steps[None]:
        """Add what one board says at one depth to the totals of these tickets."""
        stop_point()
        version, work = self._versions[name], self._work
        offered = version.state.prices.odds
        tests: dict[Test, int] = {}
        table: list[int] = []
        odds = [0.0] * len(self._request.legs)
        for number in range(len(odds)):
            if (leg := legs.get(number)) is None:
                table += _ELSEWHERE
                continue
            wins, needs, _, own_odds, condition, lands, halves_won, halves_back, _ = leg
            table += (
                tests.setdefault(wins, len(tests) + 1),
                tests.setdefault(lands, len(tests) + 1) if lands else NONE,
                halves_won,
                halves_back,
                needs - (needs >> 63 << 64),  # as a signed word
            )
            odds[number] = own_odds or (0.0 if condition == NONE else offered[condition])
        has_mass = self._has_tails or version.has_mass
        if depth:
            more = (
                has_mass * WEIGHED_PATH_BYTES * version.state.choices * version.board.paths
                << 2 * depth
            )
            yield work._replace(
                memory_bytes=work.memory_bytes + more + 2 * _bytes_of(version, legs, depth)
            )
        asked = (version, list(tests), depth, work, self._tidy)
        if has_mass:
            tails = sums_of(version.board, legs.values())[bool(version.board.weighting) :]
            paths, mass = yield from tested_with_mass(*asked, tails)
            groups: Iterable[_Group] = self._by_tail(tickets, legs, tests, paths, mass)
        else:
            paths = yield from tested(*asked)
            groups = [(tickets, paths.values.weights.copy(), None, None)]
        if paths.values.cut_short:
            self._cut_short.add((name, depth))
        for some, scenario_weights, each, weights in groups:
            settlement.add_board(
                paths.planes,
                scenario_weights,
                each,
                weights,
                paths.values.out.astype(np.int64),
                np.array(table),
                np.array(odds, np.float64),
                self._entries,
                self._spans,
                np.array(some, np.int64),
                self._request.rules.scratch == "void",
                *totals,
            )

    def _by_tail(
        self,
        tickets: list[int],
        legs: dict[int, SettledLeg],
        tests: dict[Test, int],
        paths: TestedPaths,
        mass: Mass,
    ) -> Iterator[_Group]:
        """Group tickets that have one mass, and put its mask in row 0 of the planes for each.

        A `given` with a tail has a mass of its own. Any other is only one more plane.
        """
        groups = defaultdict[tuple[int, ...], list[int]](list)
        for ticket in tickets:
            given = tuple(number for number in self._request.given_of(ticket) if number in legs)
            groups[given if any(legs[number].beyond for number in given) else ()].append(ticket)
        for given, some in groups.items():
            stop_point()
            planes = [paths.planes[tests[legs[number].wins]] for number in given]
            own = mass.narrowed([legs[n] for n in given], planes, paths.columns.__getitem__)
            if not own.effective_paths:
                own = mass  # the given legs then show why none is left
            paths.planes[0] = own.mask
            if own.each is None or own.totals is None:
                yield some, own.weights.copy(), None, None
            else:
                ratio_paths = own.paths * own.is_ratio
                weights = settlement.Weights(
                    own.each[..., SQUARED], own.totals, ratio_paths, own.effective_paths
                )
                yield some, np.ones(len(own.weights)), own.each[..., OWN], weights

    def _tidy(self) -> None:
        """Keep what all the request's samples hold within the memory that it has asked for."""
        if self._request.rules.precision or len(self._versions) > 1:
            samples = [version.sample for version in self._versions.values()]
            Sample.shrink(samples, (_ROOMS_KEPT - 1) * samples[0].room_bytes)

    def _finish(
        self, totals: Totals, tickets: Sequence[int], depths: Mapping[int, Depths]
    ) -> dict[int, Depths]:
        """Write the results, and return the tickets that need more paths, with their depths."""
        request, precision, deeper = self._request, self._request.rules.precision, {}
        rows = settlement.figures(*totals).tolist()
        only = dict.fromkeys(request.boards, 0) if len(request.boards) == 1 else None
        only_paths = only and self._versions and self._paths(only)
        for number in tickets:
            status, price, fair, error, won, independent, lift, odds, edge, stands = rows[number]
            at = depths.get(number) or only or self._boards_of(number)
            is_rough = precision and not (status == PRICED and error <= precision * price)
            if status == VOID:
                self._results[number] = {"void": True}
            elif is_rough and (next_depths := self._deepened(number, at)) != at:
                deeper[number] = next_depths
            elif status == NEVER_GIVEN:
                remedy = "loosen it" if precision else "loosen it, or ask for a `precision`"
                never = BadInput(f"tickets[{number}].given: it holds on no path; {remedy}")
                self._results[number] = {"error": never.problem()}
            else:
                warnings = [] if price else [_NIL]
                if is_rough:
                    warnings.append(_IMPRECISE)
                if self._cut_short:
                    warnings += (_CUT_SHORT % p[0] for p in at.items() if p in self._cut_short)
                if edge != edge and odds == odds:  # NaN stands for null, and is written so
                    warnings.append(_LACKS_ODDS)
                self._results[number] = {
                    "void": False,
                    "price": price,
                    "fair_odds": fair,
                    "standard_error": error,
                    "probability": won,
                    "independent": independent,
                    "lift": lift,
                    "odds": odds,
                    "edge": edge,
                    "stands": stands,
                    "paths": only_paths if at is only else self._paths(at),
                    "warnings": warnings,
                }
        return deeper

    def _boards_of(self, ticket: int) -> Depths:
        return {self._request.legs[n].board: 0 for n in self._request.entries_of(ticket)}

    def _paths(self, depths: Depths) -> dict[str, int]:
        return {name: self._versions[name].board.paths << 2 * at for name, at in depths.items()}

    def _deepened(self, ticket: int, depths: Depths) -> Depths:
        def step(name: str, depth: int) -> int:
            legs = self._legs_of(name, [ticket])
            return min(
                depth + 1, deepest(self._versions[name], len(_measures(legs)), 2 * len(legs))
            )

        return {name: step(name, depth) for name, depth in depths.items()}


def _bytes_of(version: Version[Any], legs: dict[int, SettledLeg], depth: int) -> int:
    """Return the size of the legs' values on the board's own paths, and of their planes."""
    bits = 32 * len(_measures(legs)) + (2 * len(legs) << 2 * depth)
    return bits * version.state.choices * version.board.paths // 8


def _measures(legs: dict[int, SettledLeg]) -> set[int]:
    return {measure for leg in legs.values() for measure in leg.measures}
