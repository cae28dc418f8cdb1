"""Anchor a board: choose what can be met, search, and report on the board that results."""

import itertools
import math
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import orjson

from jointrank.board.compiled import CLOCK, CompiledBoard, Floats, State
from jointrank.board.legs import SettledLeg, read_leg, settle
from jointrank.board.market_models import Anchor
from jointrank.board.models import Event
from jointrank.engine.protocol import Resident
from jointrank.engine.sample import values_bytes
from jointrank.questions.anchoring.dials import Dials
from jointrank.questions.anchoring.gauge import Gauge, Reading
from jointrank.questions.anchoring.inputs import Inputs
from jointrank.questions.anchoring.market import (
    Target,
    overlaps,
    read_market,
    worths,
)
from jointrank.questions.anchoring.scales import Scales
from jointrank.questions.anchoring.search import ROUND_PATHS, Search
from jointrank.questions.needs import SCRATCH_MEASURES, Job, Steps, Work, mass_bytes, what_if
from jointrank.questions.ranking import Outcome
from jointrank.version import Version

_DRIFT = 0.05
_EXTREME, _FAR_SIGMAS = 0.005, 1.5  # a target this near 0 or 1, and this far away, is not chased
_OFTEN = 0.05  # of the paths, on which several of a row's outcomes hold
_SLOPE_PATHS = 100_000  # what the slopes read for a leg whose chance is `_EXTREME`
_MOST_RESTARTS, _MOST_NUDGES = 3, 2

_VOID = "it is void: an input that it needs is out"
_SETTLED = "it is settled: it has the same outcome on every path"
_CONFLICT = "it conflicts with other rows, which share the miss, or is out of reach"


def anchor(latest: Version[Any], request: Anchor) -> Steps["Anchoring"]:
    """Search for the scales or inputs under which legs agree with a market. Nothing is stored."""
    yield Work(is_long=True)
    anchoring = Anchoring((yield from what_if(latest, request.event)), request)
    yield Work(is_long=True, is_bulk=True, memory_bytes=anchoring.memory_bytes)
    anchoring.settings = yield from Job(anchoring.version, anchoring.search, is_bulk=True)
    return anchoring


def with_report(outcome: Outcome[Any], request: Anchor, found: "Anchoring | None") -> Steps[bytes]:
    """Add to an answer how near each leg came to its target. `found` is None for a retry."""
    version = outcome.version
    if found is None or not found.reads_as(version):
        yield Work(is_long=True)
        found = Anchoring(version, request)
    report = yield from Job(version, partial(found.report, state=version.state), is_bulk=True)
    document = orjson.loads(outcome.answer)
    return orjson.dumps(document | report | {"warnings": document["warnings"] + report["warnings"]})


class _Seen(NamedTuple):
    """What the board's own paths show at one state."""

    chances: Floats  # of each leg
    overlaps: dict[int, float]
    worths: Floats  # of each target's chance, in equal paths
    paths: float  # that the search's angles are worth


class Anchoring:
    """A market as one version reads it, with the search for its settings and the report on them.

    That version has had the request's `event` applied.
    """

    def __init__(self, version: Version[Any], request: Anchor) -> None:
        self.version, named, board, state = version, version.named, version.board, version.state
        self.dials: Dials = (
            Inputs(board, state, request.inputs) if request.inputs else Scales(board, state)
        )
        self._request, self._targets = request, read_market(board, state, request)
        self._totals = _other_totals(board, state, self._targets)
        self._legs = [target.leg for target in self._targets] + list(self._totals.values())
        self._gauge = Gauge.of(version, self._legs, may_count=not self.dials.reads_values)
        self._has_sets = len({target.row for target in self._targets}) < len(self._targets)
        self._round_paths = board.paths
        while self._round_paths < ROUND_PATHS and not board.source.table:
            self._round_paths *= 4
        named.budgets.check(board, state, scans=self._round_paths // board.paths)
        named.budgets.check_table(board, state)
        self._known: dict[object, _Seen] = {}  # by engine, number of paths and state
        self.settings: dict[str, float] = {}

    @property
    def memory_bytes(self) -> int:
        """Estimate the memory of a search: two rounds of values, and two arrays for the slopes."""
        board, room_bytes = self.version.board, self.version.sample.room_bytes
        per_path = values_bytes(board, self.version.state, 1) // board.paths
        each, held = per_path * self._round_paths, len(self._gauge.measures) + SCRATCH_MEASURES
        slopes_bytes = per_path * min(self._round_paths, _SLOPE_PATHS) * len(self._targets)
        round_bytes = max(each * held, min(each * len(board.measures), room_bytes))
        making_mass = mass_bytes(self.version) * self._round_paths // board.paths
        return 2 * (round_bytes + slopes_bytes) + making_mass

    def search(self, resident: Resident) -> dict[str, float]:
        """Return the settings of the dials that come nearest to the market."""
        board, dials = resident.board, self.dials
        state = dials.turned(self.version.state, {})
        starts = itertools.count(board.paths, self._round_paths)

        def simulate(gauge: Gauge, state: State) -> Reading:
            first = next(starts)  # a table's rows are all the paths that there are
            further = None if board.source.table else range(first, first + self._round_paths)
            return gauge.read(resident, state, further)

        reading = self._read(resident, state)
        seen = self._seen(resident, state, reading)
        wanted, flaws = self._wanted(seen.chances), self._flaws(seen)
        if board.paths < self._round_paths:
            reading = simulate(self._gauge, state)
        paths, before = reading
        live = [
            n
            for n, chance in enumerate(wanted.tolist())
            if not flaws[n] and self._is_worth_trying(before[n], chance)
        ]
        for _ in range(1 + _MOST_RESTARTS):
            if not live:
                break
            targets, gauge = [self._targets[n] for n in live], self._gauge.among(live)
            search = Search(dials, state, targets, wanted[live], partial(simulate, gauge))
            search.run(Reading(paths, before[live]), partial(self._repeat, resident, gauge))
            spoilers = dials.spoilers(search.position, search.gaps, paths.effective_paths)
            if not spoilers:
                return dials.settings(self._polished(resident, search, live, wanted))
            live = [n for place, n in enumerate(live) if place not in spoilers]
        return {}

    def event(self, state: State) -> Event:
        """Return the event to store, on a board that now stands at `state`."""
        request, field = self._request, self.dials.field
        event = request.event.written()
        event[field] = event.get(field, {}) | self.dials.changes(state, self.settings)
        marks = request.model_dump(include={"id", "if_version"}, exclude_none=True)
        marks |= {"anchor": request.digest()} if request.id else {}
        return Event.check(event | marks)

    def suits(self, board: CompiledBoard) -> bool:
        """Say whether a board, perhaps stored since, makes and weighs its paths as this one did."""
        own = self.version.board
        return own.weighting == board.weighting and own.source.walks_like(board.source)

    def would_undo(self, state: State) -> bool:
        """Say whether another event has since set an input that the search would write over."""
        request, numbers = self._request, self.version.board.inputs.numbers
        now, then = state.process.options, self.version.state.process.options
        names = set(request.inputs or ()).difference(request.event.inputs or ())
        return any(now[numbers[name]] != then[numbers[name]] for name in names)

    def reads_as(self, version: Version[Any]) -> bool:
        """Say whether another version has the same conditions, so that all legs mean the same."""
        return bool(version.state.lines.conditions == self.version.state.lines.conditions)

    def holds_for(self, version: Version[Any]) -> bool:
        """Say whether the market asks the same of a version that other events have made since."""
        if self.reads_as(version):
            return True
        targets = read_market(version.board, version.state, self._request)
        return [each.question for each in targets] == [each.question for each in self._targets]

    def report(self, resident: Resident, state: State) -> dict[str, Any]:
        """Return the reply's own fields, for the state that the event made."""
        dials = self.dials
        seen = self._seen(resident, unturned := dials.turned(state, {}))
        after, _, paths, _ = self._seen(resident, state)
        wanted, flaws = self._wanted(before := seen.chances), self._flaws(seen)
        count = len(self._targets)
        unexplained = _CONFLICT if count > 1 else dials.out_of_reach
        is_sound = [flaw is None for flaw in flaws]
        met, rows = (_met(after[:count], wanted, paths) & is_sound).tolist(), []
        for place, (target, was, now) in enumerate(
            zip(wanted.tolist(), before.tolist(), after.tolist(), strict=False)
        ):
            rows.append({"target": target, "before": was, "after": now, "met": met[place]})
            if not met[place]:
                hopeless = self._why_hopeless(now if dials.can_unsettle else was, target)
                rows[-1]["reason"] = flaws[place] or hopeless or unexplained
        warnings = []
        if missed := count - sum(met):
            warnings.append(f"{missed} of {count} targets are not met; `market` gives each reason.")
        for name, was, now in zip(self._totals, before[count:], after[count:], strict=True):
            if abs(now - was) > _DRIFT:
                row = orjson.dumps({"leg": name}).decode()
                warnings.append(
                    f"A total that was not anchored has drifted from {was:.1%} to {now:.1%}. "
                    f"To hold it, add {row} to the market."
                )
        if _paths_key(unturned) != _paths_key(dials.turned(self.version.state, {})):
            warnings.append("Another event came during the search, and has moved these chances.")
        return {"warnings": warnings, dials.field: dials.read(state), "market": rows}

    def _seen(self, resident: Resident, state: State, reading: Reading | None = None) -> _Seen:
        key = resident.engine_name, resident.board.paths, _paths_key(state)
        if key not in self._known:
            values, found = reading or self._read(resident, state)
            own = self._legs[: len(self._targets)]
            self._known[key] = _Seen(
                found,
                overlaps(values, self._targets),
                worths(values, own, found[: len(own)]),
                self.dials.paths_worth(values, own) or max(values.effective_paths, 1),
            )
        return self._known[key]

    def _read(self, resident: Resident, state: State) -> Reading:
        """Read every leg on the board's own paths. Only values show where outcomes overlap."""
        return self._gauge.read(resident, state, with_values=self._has_sets)

    def _repeat(self, resident: Resident, gauge: Gauge, state: State) -> Reading:
        own = resident.board.paths
        further = range(own, own + self._round_paths) if own < self._round_paths else None
        return gauge.read(resident, state, further)

    def _is_worth_trying(self, chance: float, wanted: float) -> bool:
        reason = self._why_hopeless(chance, wanted)
        return reason is None or (self.dials.can_unsettle and reason != _VOID)

    def _why_hopeless(self, chance: float, wanted: float) -> str | None:
        """Return why a leg that has this chance is not likely to reach its target, if it is not."""
        if math.isnan(chance):
            return _VOID
        if chance in (0, 1):
            return _SETTLED
        if _EXTREME <= wanted <= 1 - _EXTREME:
            return None
        here, there = (NormalDist().inv_cdf(min(max(p, 1e-9), 1 - 1e-9)) for p in (chance, wanted))
        return self.dials.out_of_reach if abs(here - there) > _FAR_SIGMAS else None

    def _flaws(self, seen: _Seen) -> list[str | None]:
        """Give each target the reason, if there is one, why its row is no market to agree with."""
        several = {
            row: f"`outcomes` must exclude one another, but several hold on {share:.0%} of the "
            "paths; give each a row of its own"
            for row, share in seen.overlaps.items()
            if share > _OFTEN
        }
        return [several.get(target.row, target.flaw) for target in self._targets]

    def _wanted(self, before: Floats) -> Floats:
        """Return each target's chance. A leg that is only held keeps the one it had `before`."""
        given = (target.chance for target in self._targets)
        return np.array([before[n] if chance is None else chance for n, chance in enumerate(given)])

    def _polished(
        self, resident: Resident, search: Search, live: list[int], wanted: Floats
    ) -> Floats:
        """Nudge the dials if the board's own paths, as one more sample, miss a target by luck."""
        position, best = search.position, (math.inf, search.position)
        for _ in range(1 + _MOST_NUDGES):
            seen = self._seen(resident, search.state(position))
            found, paths = np.nan_to_num(seen.chances[live], nan=0.5), seen.paths
            missed = int(np.count_nonzero(~_met(found, wanted[live], seen.worths[live])))
            best = (missed, position) if missed < best[0] else best
            search.position = position
            if not missed:
                break
            if np.array_equal(position := search.nudged(found, paths), search.position):
                break
        return best[1]


def _paths_key(state: State) -> object:
    """Return what decides a state's paths, in a form that can be hashed and compared."""
    setup = state.process.setup
    return state.process.options, setup.origin, frozenset(setup.scales.items()), _known(state)


def _known(state: State) -> frozenset[object]:
    return frozenset(
        (each.leg.wins, each.leg.needs, each.leg.beyond) for each in state.given.values()
    )


def _met(found: Floats, wanted: Floats, paths: Floats) -> Any:
    """Say which chances are within three standard errors of their targets. NaN is not."""
    return np.abs(found - wanted) <= 3 * np.sqrt(wanted * (1 - wanted) / paths)


def _other_totals(
    board: CompiledBoard, state: State, targets: list[Target]
) -> dict[str, SettledLeg]:
    """Find the conditions that are about no one input, on sums that the market does not read."""
    anchored, totals = {target.leg.measures for target in targets}, {}
    for name, needs in zip(board.conditions.names, board.needs.tolist(), strict=True):
        if needs.bit_count() != 1:
            leg = settle(board, state, read_leg(name, name), None)
            if leg.measures not in anchored and CLOCK not in leg.measures:
                totals[name] = leg
    return totals
