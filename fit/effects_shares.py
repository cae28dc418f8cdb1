"""What each input would do in each run if absences only handed on the proportional share.

That is the board's own rule: within a phase, the moves of those present keep their relative
weights. This prepares the integers that the device and the CPU both test.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.fit.totals import AMOUNTS, BY, COUNTERS, NO_NAME, PHASE, Integers, Totals
from jointrank.reference.effects import ABSENT, MAX_RATE, MAX_RUNS, PRESENT

Floats = NDArray[np.float64]

MAX_INPUTS, MAX_KINDS = 64, 8
RATE_UNIT = 1024

_TELLING_MOVES = 5  # an input due this many misses a run by chance less than once in 100
_LEAST_RUNS = 6  # with the other input, and again without it
_MAX_COLUMNS, _MAX_CELLS = 1024, 2**24
_MAX_SCALINGS, _SETTLED = 100, 1e-3
_TINY = 1e-12


def _busiest(names: Integers, counts: Integers, most: int) -> Integers:
    """The commonest names, commonest first."""
    named = names != NO_NAME
    totals = np.bincount(names[named], counts[named])
    return np.argsort(-totals, kind="stable")[: min(most, np.count_nonzero(totals))]


def _columns(names: Integers, chosen: Integers, name_count: int) -> Integers:
    """Each name's place in `chosen`. All others share the column after those."""
    places = np.full(name_count + 1, len(chosen))
    places[chosen] = np.arange(len(chosen))
    return places[names]


def _table(rows: Integers, columns: Integers, amounts: Any, shape: tuple[int, int]) -> Floats:
    cells = np.bincount(rows * shape[1] + columns, amounts, shape[0] * shape[1])
    return cells.reshape(shape).astype(np.float64)


class ActorShares:
    """An actor is any input, or in the last column none. The first actors are `inputs`."""

    def __init__(self, totals: Totals) -> None:
        rows, name_count = totals.move_rows, len(totals.names)
        uses = np.bincount(totals.move, totals.count, len(rows)).astype(np.int64)
        actors = _busiest(rows[:, BY], uses, _MAX_COLUMNS)
        phases = _busiest(rows[:, PHASE], uses, _MAX_COLUMNS)
        self.inputs = [totals.names[name] for name in actors[:MAX_INPUTS]]
        self.factors: dict[tuple[int, int], float] = {}

        lengths = np.bincount(totals.run, totals.count, len(totals.runs))
        most_runs = min(MAX_RUNS, _MAX_CELLS // (max(len(actors), len(phases)) + 1))
        runs = np.flatnonzero(lengths >= _TELLING_MOVES)[-most_runs:]
        run = _columns(totals.run, runs, len(totals.runs))
        kept = run < len(runs)
        run, move, count = run[kept], totals.move[kept], totals.count[kept]
        actor = _columns(rows[:, BY], actors, name_count)[move]
        phase = _columns(rows[:, PHASE], phases, name_count)[move]
        by_run, by_phase = (len(runs), len(actors) + 1), (len(actors) + 1, len(phases) + 1)

        self._visits = _table(run, phase, count, (len(runs), len(phases) + 1))
        self._made = _table(run, actor, count, by_run)
        self._moves = _table(actor, phase, count, by_phase)
        self._weights = self._moves / np.maximum(self._moves.sum(axis=0), 1)
        self._values = (self._made > 0).astype(np.float64)
        self._values[:, -1] = 1
        self._scale()

        credits = _credits_by_kind(totals, uses)
        self.kinds: list[str | None] = [None, *credits]
        amounts = [count, *(count * credit[move] for credit in credits.values())]
        own = slice(len(self.inputs))
        self._amounts = [_table(run, actor, each, by_run)[:, own].copy() for each in amounts]
        self._yields = [
            _table(actor, phase, each, by_phase)[own] / np.maximum(self._moves[own], 1)
            for each in amounts
        ]
        telling = self._draws() @ self._weights[own].T >= _TELLING_MOVES
        states = np.where(self._made[:, own] > 0, PRESENT, ABSENT) * telling
        self.states = np.ascontiguousarray(states.T, np.uint8)

    def run_counts(self) -> tuple[Integers, Integers]:
        """By `without` and `input`: the input's runs that the other missed, and did not."""
        absent, present = ((self.states == state).astype(np.float64) for state in (ABSENT, PRESENT))
        return (absent @ present.T).astype(np.int64), (present @ present.T).astype(np.int64)

    def tests(self) -> NDArray[np.uint32]:
        """Rows of `without`, `input` and `kind` for which there is enough to go on.

        Inputs that seldom meet are strangers: one is not absent from the other's runs.
        """
        apart, together = self.run_counts()
        pairs = (np.minimum(apart, together) >= _LEAST_RUNS) & (2 * together >= apart)
        present = self.states.T == PRESENT
        common = [(each * present).sum(axis=0) >= present.sum(axis=0) for each in self._amounts]
        return np.argwhere(pairs[:, :, None] & np.transpose(common)).astype(np.uint32)

    def rates(self) -> NDArray[np.uint16]:
        """By kind, input and run: what happened over what was due, in `RATE_UNIT`s."""
        own, draws = slice(len(self.inputs)), self._draws()
        rates = np.empty((len(self.kinds), *self.states.shape), np.uint16)
        for rate, amounts, yields in zip(rates, self._amounts, self._yields, strict=True):
            due = self._values[:, own] * (draws @ (self._weights[own] * yields).T)
            rate[:] = np.minimum(np.rint(RATE_UNIT * amounts / np.maximum(due, _TINY)), MAX_RATE).T
        return rates

    def allow_for(self, pairs: list[tuple[int, int]]) -> None:
        """Give each pair of `without` and `input` a factor, and fit all of them again."""
        self.factors |= dict.fromkeys(pairs, 1.0)
        self._scale()

    def _draws(self) -> Floats:
        """By run and phase: the moves made per unit of weight."""
        draws: Floats = self._visits / np.maximum(self._values @ self._weights, _TINY)
        return draws

    def _scale(self) -> None:
        """Iterative scaling, toward the weights and factors of greatest likelihood."""
        for _ in range(_MAX_SCALINGS):
            before = self._weights
            self._weights = self._moves / np.maximum(self._values.T @ self._draws(), _TINY)
            change = np.abs(self._weights / np.maximum(before, _TINY) - 1)[self._moves > 0]
            if max(change.max(initial=0), self._scale_factors()) < _SETTLED:
                return

    def _scale_factors(self) -> float:
        if not self.factors:
            return 0.0
        due, change = self._draws() @ self._weights[: len(self.inputs)].T, 0.0
        for (without, subject), factor in self.factors.items():
            runs = self.states[without] == ABSENT
            expected = self._values[runs, subject] @ due[runs, subject]
            scaled = factor * self._made[runs, subject].sum() / max(expected, _TINY)
            self.factors[without, subject] = scaled = min(max(float(scaled), 0.01), 100.0)
            self._values[runs, subject] *= scaled / factor
            change = max(change, abs(scaled / factor - 1))
        return change


def _credits_by_kind(totals: Totals, uses: Integers) -> dict[str, Integers]:
    """For the commonest kinds, the amount that each move credits.

    The kind of an input's own counter `a.points` is `points`. A counter that belongs to no input
    is a kind of its own, and one that belongs to another input is left out.
    """
    rows = totals.move_rows
    inputs = {totals.names[name]: name for name in np.unique(rows[:, BY]) if name != NO_NAME}
    kinds: dict[str, int] = {}
    kind_of, owner_of = np.full((2, len(totals.names) + 1), NO_NAME)
    for counter in np.unique(rows[:, COUNTERS]):
        if counter != NO_NAME:
            owner, _, ending = totals.names[counter].rpartition(".")
            owner_of[counter] = inputs.get(owner, NO_NAME)
            label = ending if owner in inputs else totals.names[counter]
            kind_of[counter] = kinds.setdefault(label, len(kinds))
    owners, by = owner_of[rows[:, COUNTERS]], rows[:, [BY]]
    counts = (by != NO_NAME) & ((owners == by) | (owners == NO_NAME))
    kind = np.where(counts, kind_of[rows[:, COUNTERS]], NO_NAME)
    chosen, labels = _busiest(kind.ravel(), np.repeat(uses, kind.shape[1]), MAX_KINDS), list(kinds)
    return {labels[each]: (rows[:, AMOUNTS] * (kind == each)).sum(axis=1) for each in chosen}
