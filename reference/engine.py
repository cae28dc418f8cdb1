"""The Numba engine: it serves when there is no GPU, and checks the GPU when there is one."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import CompiledBoard, Ints, Rank, State
from jointrank.board.state import with_out
from jointrank.engine.protocol import (
    MEMBERS,
    PRICE_COLUMNS,
    RANKED_COLUMNS,
    SCORE,
    SLOT,
    Distributions,
    Prices,
    Questions,
    Ranking,
    Resident,
)
from jointrank.engine.questions import followups
from jointrank.errors import BadInput, show
from jointrank.reference import pricing, slots
from jointrank.reference.distributions import tabulate
from jointrank.reference.pricing import UNRANKED, Bits, Literals, PricingContext
from jointrank.reference.simulation import Block, Simulation, Spread, cut, part
from jointrank.reference.walk import Ends, Walker
from jointrank.reference.workers import Workers, usable_cores

_BY = {"probability": pricing.BY_PROBABILITY, "lift": pricing.BY_LIFT, "edge": pricing.BY_EDGE}
_PIECE_WORDS = 2**21
_PIECE_PRICES = 2**14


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
    def __init__(self, board: CompiledBoard, spread: Spread) -> None:
        self.board = board
        self._spread = spread
        self._walker = Walker(board)
        self._quotes: Mapping[tuple[int, ...], int] | None = None
        self._quoted = np.empty(0, np.int32)

    @functools.cached_property
    def _candidates(self) -> slots.Candidates:
        return slots.list_candidates(self.board)

    def scan(self, state: State, rank: Rank, masks: bool = False) -> Ranking:
        numbers, literals = self._candidates
        quoted, simulation = self._quoted_odds(state), self._simulation(state)
        kept: list[bytes] | None = [] if masks else None
        context, tallies = _count(simulation, state, literals, kept)

        def rows_at(places: slice | NDArray[np.intp]) -> Ints:
            return _price(context, literals[places], quoted[places], tallies[places], rank)

        def score(places: range) -> None:
            scores[part(places)] = rows_at(part(places))[:, SCORE]

        scores = np.empty(len(literals), np.int64)
        self._spread(score, cut(range(len(scores)), _PIECE_PRICES // len(context.weights)))
        ranked = int(np.count_nonzero(scores != UNRANKED))
        best = slots.best_first(scores, min(rank.top, ranked))
        rows = rows_at(best)
        rows[:, SLOT], rows[:, MEMBERS:] = numbers[best], literals[best]
        joined = None if kept is None else b"".join(kept)
        return Ranking(rows, len(context.weights), ranked, simulation.cut_short, joined)

    def query(self, state: State, questions: Questions) -> Prices:
        simulation = self._simulation(state)
        literals, quoted = questions.literals.copy(), questions.quoted.copy()
        context, tallies = _count(simulation, state, literals)
        rows = _price(context, literals, quoted, tallies, self.board.rank)[:, :PRICE_COLUMNS].copy()
        rows[:, SCORE] = 0
        return Prices(rows, len(context.weights), simulation.cut_short)

    def cascade(self, state: State, rank: Rank, others: Sequence[int]) -> list[Ranking]:
        return [self.scan(with_out(self.board, state, out), rank) for out in followups(others)]

    def distributions(self, state: State, thresholds: int) -> Distributions:
        return tabulate(self._simulation(state), thresholds)

    def _simulation(self, state: State) -> Simulation:
        return Simulation(self.board, self._walker, state, self._spread)

    def _quoted_odds(self, state: State) -> NDArray[np.int32]:
        if state.quotes is not self._quotes:
            self._quoted = slots.quoted_odds(self.board, self._candidates, state.quotes)
            self._quotes = state.quotes
        return self._quoted


def _count(
    simulation: Simulation, state: State, literals: Literals, masks: list[bytes] | None = None
) -> tuple[PricingContext, Ints]:
    """Simulate, and tally the combinations. `masks` gets each scenario's truth bits."""
    board, (weights, _, out) = simulation.board, simulation.scenarios
    held = np.zeros((len(weights), len(board.conditions)), np.int64)
    odds = np.array(state.odds, np.int64)
    context = PricingContext(
        board.paths, board.product_payout, board.needs, odds, weights, out, held
    )
    tallies = np.zeros((len(literals), pricing.TALLY_COLUMNS), np.int64)
    scenario_planes: list[Bits] = []
    for batch in simulation.batches(len(board.conditions)):
        blocks = list(zip(batch, _planes(simulation, batch), strict=True))
        _tally(simulation.spread, context, blocks, literals, tallies)
        for (scenario, paths), planes in blocks:
            held[scenario] += np.bitwise_count(planes).sum(axis=1, dtype=np.int64)
            if masks is not None:
                scenario_planes.append(planes)
                if paths.stop == board.paths:
                    whole = np.hstack(scenario_planes).astype("<u8", copy=False).view(np.uint8)
                    masks.append(whole[:, : (board.paths + 7) // 8].tobytes())
                    scenario_planes.clear()
    return context, tallies


def _planes(simulation: Simulation, batch: list[Block]) -> list[Bits]:
    """For each block, a row of truth bits per condition."""
    board = simulation.board

    def empty(paths: range) -> Bits:
        return np.empty((len(board.conditions), (len(paths) + 63) // 64), np.uint64)

    def keep(place: int, within: range, ends: Ends) -> None:
        some, first = empty(within), within.start // 64
        pricing.evaluate(ends, board.term_start, board.terms, board.low, board.high, some)
        planes[place][:, first : first + some.shape[1]] = some

    planes = [empty(paths) for _, paths in batch]
    simulation.run(batch, keep)
    return planes


def _tally(
    spread: Spread,
    context: PricingContext,
    blocks: list[tuple[Block, Bits]],
    literals: Literals,
    tallies: Ints,
) -> None:
    def add(rows: range) -> None:
        some, totals = literals[part(rows)], tallies[part(rows)]
        for (block, planes), bits in zip(blocks, real, strict=True):
            pricing.tally(planes, bits, context, block.scenario, some, totals)

    real = [_first_bits(len(block.paths)) for block, _ in blocks]
    cost = sum(len(bits) + 64 for bits in real)
    spread(add, cut(range(len(literals)), max(64, _PIECE_WORDS // cost)))


def _first_bits(count: int) -> Bits:
    bits = np.full((count + 63) // 64, 2**64 - 1, np.uint64)
    bits[-1] >>= np.uint64(-count % 64)
    return bits


def _price(
    context: PricingContext,
    literals: Literals,
    quoted: NDArray[np.int32],
    tallies: Ints,
    rank: Rank,
) -> Ints:
    rows = np.zeros((len(literals), RANKED_COLUMNS), np.int64)
    pricing.price(context, literals, quoted, tallies, _BY[rank.by], rank.caution_milli, rows)
    return rows
