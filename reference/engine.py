"""The Numba engine: it serves when there is no GPU, and checks the GPU when there is one."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Floats, Ints, Rank, State
from jointrank.board.state import has_mass
from jointrank.board.sums import measure_alone, needs_of
from jointrank.engine.mass import fetch_mass
from jointrank.engine.protocol import (
    DEFAULT_QUANTILES,
    GRADE,
    MEMBERS,
    PRICE_COLUMNS,
    RANKED_COLUMNS,
    SLOT,
    SUMMARY_COLUMNS,
    Distributions,
    Prices,
    Questions,
    Ranking,
    Resident,
)
from jointrank.engine.sample import (
    Planes,
    Sample,
    Values,
    frozen,
    masks_of,
    planes_bytes,
    values_bytes,
)
from jointrank.engine.workers import Workers, usable_cores
from jointrank.errors import BadInput, show
from jointrank.pricing import combinations
from jointrank.pricing.combinations import Literals, PricingContext, Run
from jointrank.pricing.distributions import histogram_of, stride_between, summarise
from jointrank.pricing.refunds import add_refunds
from jointrank.pricing.scores import BY
from jointrank.pricing.under_mass import pricer_under
from jointrank.reference import endings, slots
from jointrank.reference.scenarios import expand
from jointrank.reference.simulation import BLOCK_PATHS, Paths, Spread, cut, part
from jointrank.reference.sources import Adapter, adapter_for

_PIECE_WORDS = 2**21
_PIECE_PRICES = 2**14
_NO_ROWS = np.zeros((0, RANKED_COLUMNS), np.int64)

_Places = slice | NDArray[np.intp]
_Counted = tuple[Callable[[_Places, Ints, bool], None], Ranking, int]
"""How to price some candidates, perhaps with refunds; all else of the ranking; a piece's size."""


class CpuEngine:
    """Runs on `threads` threads; by default, on every core that this process may use."""

    name: Literal["cpu"] = "cpu"

    def __init__(self, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise BadInput(f"threads: must be at least 1 (got {show(threads)})")
        threads = threads or usable_cores()
        self.description = f"Numba on {threads} core{'s' if threads > 1 else ''}"
        self._workers = Workers(threads)

    def load(self, board: CompiledBoard, *, urgent: bool = True) -> Resident:
        return _CpuResident(board, functools.partial(self._workers.map, urgent=urgent))


class _CpuResident(Resident):
    """Keeps no paths of its own, so those too many for a sample are simulated each time."""

    engine_name = "cpu"

    def __init__(self, board: CompiledBoard, spread: Spread) -> None:
        self.board = board
        self._spread = spread
        self._quotes: Mapping[tuple[int, ...], float] | None = None
        self._quoted = np.empty(0)

    @functools.cached_property
    def _adapter(self) -> Adapter:
        return adapter_for(self.board.source)

    @functools.cached_property
    def _candidates(self) -> slots.Candidates:
        return slots.list_candidates(self.board)

    def scan(
        self, state: State, rank: Rank, masks: bool = False, sample: Sample | None = None
    ) -> Ranking:
        (numbers, literals), board = self._candidates, self.board
        counting = self._count_under_mass if has_mass(board, state) else self._count_all
        price, found, at_once = counting(state, masks, sample or Sample())
        paths, is_weighted, _ = found.basis or (board.paths, False, False)

        def rows_at(places: _Places, *, refunds: bool) -> Ints:
            rows = np.zeros((len(numbers[places]), RANKED_COLUMNS), np.int64)
            price(places, rows, refunds)
            slots.grade(rows, BY[rank.by], float(paths), is_weighted, rank.caution_milli)
            return rows

        def grade(places: range) -> None:
            grades[part(places)] = rows_at(part(places), refunds=rank.by == "edge")[:, GRADE]

        grades = np.empty(len(literals), np.int64)
        self._spread(grade, cut(range(len(grades)), at_once))
        ranked = int(np.count_nonzero(grades != slots.UNRANKED))
        best = slots.best_first(grades, min(rank.top, ranked))
        rows = rows_at(best, refunds=True)
        rows[:, SLOT], rows[:, MEMBERS:] = numbers[best], literals[best]
        return found._replace(rows=rows, ranked=ranked)

    def _count_all(self, state: State, masks: bool, sample: Sample) -> _Counted:
        literals, quoted = self._candidates.literals, self._quoted_odds(state)
        kept: list[bytes] | None = [] if masks else None
        planes = self._planes(state, sample)
        if state.lines.refunded:  # refunds read the planes again, so they must all be at hand
            planes = planes or sample.planes(self, state)
        context, tallies, cut_short = self._count(state, planes, literals, kept)

        def price(places: _Places, rows: Ints, refunds: bool) -> None:
            combinations.price(context, literals[places], quoted[places], tallies[places], rows)
            if refunds and planes and state.lines.refunded:
                add_refunds(self.board, state, planes, literals[places], rows)

        scenarios, joined = len(context.weights), None if kept is None else b"".join(kept)
        return price, Ranking(_NO_ROWS, scenarios, 0, cut_short, joined), _PIECE_PRICES // scenarios

    def _count_under_mass(self, state: State, masks: bool, sample: Sample) -> _Counted:
        literals, quoted = self._candidates.literals, self._quoted_odds(state)
        mass, planes = fetch_mass(self, state, sample).check_some_left(), sample.planes(self, state)
        pricer = pricer_under(self.board, state, planes, mass)
        joined = masks_of(planes.bits, self.board) if masks else None
        scenarios = int(np.count_nonzero(mass.left))
        return (
            lambda places, rows, _: pricer(literals[places], quoted[places], rows),
            Ranking(_NO_ROWS, scenarios, 0, planes.cut_short, joined, mass.basis),
            max(_PIECE_WORDS // (mass.mask.size * (1 if mass.each is None else 4)), 1),
        )

    def fetch_planes(self, state: State, sample: Sample) -> Planes:
        first = sample.paths.start if sample.paths else 0
        return endings.whole_planes(self._adapter(self.board, state, self._spread, first))

    def fetch_values(self, state: State, measures: Sequence[int], sample: Sample) -> Values:
        if (source := self.board.source).is_fixed:
            weights, _, out = expand(self.board, state)
            return Values(weights, out, 0, source.fixed_values(measures, len(weights)))
        paths, every = sample.paths or range(self.board.paths), range(len(self.board.measures))
        board = dataclasses.replace(self.board, paths=len(paths))
        wanted = every if values_bytes(board, state, len(every)) <= sample.room_bytes else measures
        simulation = self._adapter(board, state, self._spread, paths.start)
        return endings.whole_values(simulation, wanted)

    def query(self, state: State, questions: Questions, sample: Sample | None = None) -> Prices:
        assert not has_mass(self.board, state)
        literals, quoted = questions.literals.copy(), questions.quoted.copy()
        context, tallies, cut_short = self._count(state, self._planes(state, sample), literals)
        rows = np.zeros((len(literals), PRICE_COLUMNS), np.int64)
        combinations.price(context, literals, quoted, tallies, rows)
        return Prices(rows, len(context.weights), cut_short)

    def distributions(
        self, state: State, thresholds: int, sample: Sample | None = None
    ) -> Distributions:
        board, sample = self.board, sample or Sample()
        summary = np.zeros((len(board.measures), SUMMARY_COLUMNS), np.int64)
        table = np.zeros((len(summary), thresholds), np.int64)
        for some in cut(
            range(len(summary)), sample.room_bytes // values_bytes(board, state, 1) or 1
        ):
            weights, out, cut_short, values, _ = sample.values(self, state, some)
            for measure in some:
                kept = out & np.uint64(needs_of(board, [measure], None, "")) == 0
                if histogram := histogram_of(list(values[measure][kept]), weights[kept].tolist()):
                    least, greatest, quantiles, cuts, reaching, mass = summarise(
                        histogram, measure_alone(board, measure), thresholds, DEFAULT_QUANTILES
                    )
                    masses = (int(mass), weights.sum() * board.paths)
                    spacing = (stride_between(least, greatest, thresholds), len(cuts))
                    summary[measure] = (*masses, least, greatest, *spacing, *quantiles)
                    table[measure, : len(cuts)] = reaching
        return Distributions(summary, table, len(weights), cut_short)

    def _planes(self, state: State, sample: Sample | None) -> Planes | None:
        """Return all the planes, unless they are too many for a sample to keep."""
        sample = sample or Sample()
        fits = planes_bytes(self.board, state) <= sample.room_bytes
        return sample.planes(self, state) if fits else None

    def _count(
        self,
        state: State,
        planes: Planes | None,
        literals: Literals,
        masks: list[bytes] | None = None,
    ) -> tuple[PricingContext, Ints, int]:
        """Tally the combinations, and count the paths cut short. `masks` gets the truth bits."""
        board = self.board
        tallies = np.zeros((len(literals), combinations.TALLY_COLUMNS), np.int64)
        if planes:
            weights, out, cut_short, bits, held = planes
            runs = [
                Run(own, paths.start // 64, len(paths), weight, absent)
                for own, weight, absent in zip(bits, weights, out, strict=True)
                for paths in cut(range(board.paths), BLOCK_PATHS)
            ]
            self._tally(runs, literals, tallies)
            if masks is not None:
                masks.append(masks_of(bits, board))
        else:
            simulation = self._simulation(state)
            held = self._tally_in_batches(simulation, literals, tallies, masks)
            (weights, _, out), cut_short = simulation.scenarios, simulation.cut_short
        given = (board.paths, board.product_payout, board.needs, np.array(state.prices.odds))
        context = PricingContext(*given, frozen(weights), frozen(out), frozen(held))
        return context, tallies, cut_short

    def _tally_in_batches(
        self, simulation: Paths, literals: Literals, tallies: Ints, masks: list[bytes] | None
    ) -> Ints:
        """Tally without keeping the planes, and return `held` as `Planes` has it."""
        held = np.zeros(
            (len(simulation.scenarios.weights), len(simulation.state.lines.low)), np.int64
        )
        scenario_planes = []
        for batch in endings.planes_in_batches(simulation):
            self._tally([run for _, run in batch], literals, tallies)
            for (scenario, paths), run in batch:
                held[scenario] += np.bitwise_count(run.planes).sum(axis=1, dtype=np.int64)
                if masks is not None:
                    scenario_planes.append(run.planes)
                    if paths.stop == self.board.paths:
                        masks.append(masks_of(np.hstack(scenario_planes), self.board))
                        scenario_planes.clear()
        return held

    def _tally(self, runs: list[Run], literals: Literals, tallies: Ints) -> None:
        def add(rows: range) -> None:
            some, totals = literals[part(rows)], tallies[part(rows)]
            for run in runs:
                combinations.tally(run, self.board.needs, some, totals)

        cost = sum(run.paths // 64 + 64 for run in runs)
        self._spread(add, cut(range(len(literals)), max(64, _PIECE_WORDS // cost)))

    def _simulation(self, state: State) -> Paths:
        return self._adapter(self.board, state, self._spread, 0)

    def _quoted_odds(self, state: State) -> Floats:
        if state.prices.quotes is not self._quotes:
            self._quoted = slots.quoted_odds(self.board, self._candidates, state.prices.quotes)
            self._quotes = state.prices.quotes
        return self._quoted
