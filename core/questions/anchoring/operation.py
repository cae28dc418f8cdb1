"""The steps of anchoring: choose what can be met, search, and report on the board that results."""

import itertools
import math
from statistics import NormalDist
from typing import Any

import numpy as np
import orjson

from jointrank.board.compiled import CLOCK, CompiledBoard, Floats, State
from jointrank.board.market_models import Anchor
from jointrank.board.models import Event
from jointrank.board.sources.moves import moves_of
from jointrank.engine.protocol import Resident
from jointrank.engine.sample import Sample, Values
from jointrank.engine.stopping import stop_point
from jointrank.pricing.legs import SettledLeg, read_leg, settle
from jointrank.questions.anchoring.market import Target, chances, read_market
from jointrank.questions.anchoring.search import ROUND_PATHS, Search, with_scales
from jointrank.version import Version

_DRIFT = 0.05
_EXTREME, _FAR_SIGMAS = 0.005, 1.5  # a target this near 0 or 1, and this far away, is not chased
_WILD = math.log(5)
_MOST_RESTARTS, _MOST_NUDGES = 3, 2

_VOID = "it is void: an input that it needs is out"
_SETTLED = "it is settled: it has the same outcome on every path"
_OUT_OF_REACH = "it is out of reach of any sensible scale"
_CONFLICT = "it conflicts with other rows, which share the miss, or is out of reach"


class Anchoring:
    """`version` has had the request's `event` applied."""

    def __init__(self, version: Version[Any], request: Anchor) -> None:
        named, _, state, _ = self.version = version
        board: CompiledBoard = named.board
        self.moves = moves_of(board, "market")
        self._request, self._targets = request, read_market(board, state, request)
        self._totals = _other_totals(board, state, self._targets)
        self._legs = [target.leg for target in self._targets] + list(self._totals.values())
        self._measures = sorted({measure for leg in self._legs for measure in leg.measures})
        self._round_paths = board.paths
        while self._round_paths < ROUND_PATHS:
            self._round_paths *= 4
        named.budgets.check(board, state, scans=self._round_paths // board.paths)
        named.budgets.check_table(board, state)
        self._known: dict[object, Floats] = {}  # chances on the board's own paths
        self.scales: dict[str, float] | None = None

    def search(self, resident: Resident) -> None:
        """Set `scales`."""
        board, state = resident.board, _unscaled(resident.board, self.version.state)
        starts = itertools.count(board.paths, self._round_paths)

        def simulate(state: State) -> Values:
            stop_point()
            first = next(starts)
            sample = Sample().beyond(range(first, first + self._round_paths))
            return resident.fetch_values(state, self._measures, sample)

        values = resident.fetch_values(state, self._measures, Sample())
        wanted = self._wanted(before := self._chances(resident, state, values))
        if board.paths < self._round_paths:
            before = chances(values := simulate(state), self._legs)
        live = [n for n, chance in enumerate(wanted.tolist()) if not _hopeless(before[n], chance)]
        self.scales = {}
        for _ in range(1 + _MOST_RESTARTS):
            if not live:
                return
            search = Search(board, state, [self._targets[n] for n in live], wanted[live], simulate)
            search.run(values)
            spoilers = _spoilers(search, [self._targets[n] for n in live], self._round_paths)
            if not spoilers:
                self.scales = search.scales(self._polished(resident, search, live, wanted))
                return
            live = [n for place, n in enumerate(live) if place not in spoilers]

    def event(self, state: State) -> Event:
        """The event to store, on a board that now stands at `state`."""
        request = self._request
        scales = dict.fromkeys(state.process.setup.scales) | (self.scales or {})
        marks = request.model_dump(include={"id", "if_version"}, exclude_none=True)
        marks |= {"anchor": request.digest()} if request.id else {}
        return Event.check(request.event.written() | {"scales": scales} | marks)

    def reads_as(self, version: Version[Any]) -> bool:
        """Whether the market means the same there."""
        return bool(version.state.lines.conditions == self.version.state.lines.conditions)

    def report(self, resident: Resident, state: State) -> dict[str, Any]:
        """The reply's own fields, for the state that the event made."""
        board = resident.board
        before, after = (
            self._chances(resident, _unscaled(board, state)),
            self._chances(resident, state),
        )
        wanted, count = self._wanted(before), len(self._targets)
        unexplained = _CONFLICT if count > 1 else _OUT_OF_REACH
        met, rows = _met(after[:count], wanted, board.paths).tolist(), []
        for place, (target, was, now) in enumerate(
            zip(wanted.tolist(), before.tolist(), after.tolist(), strict=False)
        ):
            rows.append({"target": target, "before": was, "after": now, "met": met[place]})
            if not met[place]:
                rows[-1]["reason"] = _hopeless(was, target) or unexplained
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
        own = self.version.state
        if _key(_unscaled(board, state)) != _key(_unscaled(board, own)):
            warnings.append("Another event came during the search, and has moved these chances.")
        return {"warnings": warnings, "scales": dict(state.process.setup.scales), "market": rows}

    def _chances(self, resident: Resident, state: State, values: Values | None = None) -> Floats:
        key = _key(state)
        if key not in self._known:
            values = values or resident.fetch_values(state, self._measures, Sample())
            self._known[key] = chances(values, self._legs)
        return self._known[key]

    def _wanted(self, before: Floats) -> Floats:
        given = (target.chance for target in self._targets)
        return np.array([before[n] if chance is None else chance for n, chance in enumerate(given)])

    def _polished(
        self, resident: Resident, search: Search, live: list[int], wanted: Floats
    ) -> Floats:
        """The board's own paths are one more sample, which may miss a target by luck."""
        paths, logs, best = resident.board.paths, search.logs, (math.inf, search.logs)
        for _ in range(1 + _MOST_NUDGES):
            found = np.nan_to_num(self._chances(resident, search.state(logs))[live], nan=0.5)
            missed = int(np.count_nonzero(~_met(found, wanted[live], paths)))
            best = (missed, logs) if missed < best[0] else best
            search.logs = logs
            if not missed or np.array_equal(logs := search.nudged(found, paths), search.logs):
                break
        return best[1]


def with_report(answer: bytes, report: dict[str, Any]) -> bytes:
    document = orjson.loads(answer)
    return orjson.dumps(document | report | {"warnings": document["warnings"] + report["warnings"]})


def _unscaled(board: CompiledBoard, state: State) -> State:
    return with_scales(board, state, dict.fromkeys(state.process.setup.scales))


def _key(state: State) -> object:
    options, _, _, setup = state.process
    return options, setup.origin, frozenset(setup.scales.items())


def _met(found: Floats, wanted: Floats, paths: int) -> Any:
    """Within three standard errors. A chance that is NaN is not."""
    return np.abs(found - wanted) <= 3 * np.sqrt(wanted * (1 - wanted) / paths)


def _hopeless(chance: float, wanted: float) -> str | None:
    """Why a target is left out of the search, if it is."""
    if math.isnan(chance):
        return _VOID
    if chance in (0, 1):
        return _SETTLED
    if _EXTREME <= wanted <= 1 - _EXTREME:
        return None
    sigmas = (NormalDist().inv_cdf(min(max(each, 1e-9), 1 - 1e-9)) for each in (chance, wanted))
    return _OUT_OF_REACH if abs(next(sigmas) - next(sigmas)) > _FAR_SIGMAS else None


def _spoilers(search: Search, targets: list[Target], paths: int) -> set[int]:
    """For each wild scale, the target that reads it and is furthest from met, unless all are."""
    gaps, spoilers = np.abs(search.gaps), set()
    for measure, log in zip(search.measures, search.logs, strict=True):
        readers = [n for n, target in enumerate(targets) if measure in target.leg.measures]
        if abs(log) > _WILD and gaps[worst := max(readers, key=gaps.__getitem__)] > 3 / math.sqrt(
            paths
        ):
            spoilers.add(worst)
    return spoilers


def _other_totals(
    board: CompiledBoard, state: State, targets: list[Target]
) -> dict[str, SettledLeg]:
    """The conditions that are about no one input, on sums that the market does not read."""
    anchored, totals = {target.leg.measures for target in targets}, {}
    for name, needs in zip(board.conditions.names, board.needs.tolist(), strict=True):
        if needs.bit_count() != 1:
            leg = settle(board, state, read_leg(name, name), None)
            if leg.measures not in anchored and CLOCK not in leg.measures:
                totals[name] = leg
    return totals
