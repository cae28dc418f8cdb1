"""Check the references within a board's moves, and turn them into arrays."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from jointrank.board.clock import bound_in_ticks, in_ticks, misread_times, ticks_per_unit
from jointrank.board.compiled import CLOCK, NONE, OPEN, Ints, Numbering, ints
from jointrank.board.models import Board, Move
from jointrank.board.names import defined_once, look_up
from jointrank.board.sources.misspellings import misspelt_phases
from jointrank.board.sources.moves import Moves
from jointrank.errors import BadInput, show
from jointrank.units import M, ppm

MAX_PHASES = 256
MAX_COUNTERS = 1024
MAX_CREDITS = 8

_BUILT_IN = ("level", "clock")


def compile_moves(spec: Board) -> Moves:
    inputs = defined_once("inputs", [item.id for item in spec.inputs])
    phases = _in_order("phases", (move.phase for move in spec.moves), MAX_PHASES)
    counters = _in_order("counters", (n for move in spec.moves for n in move.credit), MAX_COUNTERS)
    regimes = Numbering(list(dict.fromkeys(["normal", *(row.name for row in spec.regimes)])))
    ticks = ticks_per_unit(spec)
    return Moves(
        spec=spec,
        inputs=inputs,
        measures=Numbering([*_BUILT_IN, *counters.names]),
        seed=spec.seed,
        paths=spec.paths,
        steps=spec.steps,
        clock=CLOCK,
        ticks=ticks,
        time_faults=tuple(misread_times(spec, ticks)),
        warnings=misspelt_phases(spec, phases.names),
        spread=ints([ppm(item.spread) for item in spec.inputs]),
        phases=phases,
        regimes=regimes,
        counters=counters,
        effects=_effects(spec, inputs),
        effect_factors=np.array([max(each.factor, 0) for each in spec.effects], np.float64),
        regime_rows=_regime_rows(spec, regimes, ticks),
        **_move_arrays(spec, inputs, phases, regimes, counters, ticks),
    )


def _in_order(kind: str, names: Iterable[str], limit: int) -> Numbering:
    numbering = Numbering(list(dict.fromkeys(names)))
    if len(numbering) > limit:
        raise BadInput(f"moves: there are {len(numbering):,} {kind}; use at most {limit:,}")
    return numbering


def _effects(spec: Board, inputs: Numbering) -> Ints:
    rows = []
    for place, effect in enumerate(spec.effects):
        without = look_up(inputs, effect.without, f"effects[{place}].without", "input")
        target = look_up(inputs, effect.input, f"effects[{place}].input", "input")
        if without == target:
            raise BadInput(
                f"effects[{place}].input: {show(effect.input)} is also `without`; name another"
            )
        rows.append((without, target))
    return ints(rows, 2)


def _regime_rows(spec: Board, regimes: Numbering, ticks: int) -> Ints:
    rows = []
    for row in spec.regimes:
        clock = [None if end is None else bound_in_ticks(end, ticks) for end in row.clock or ()]
        rows.append((regimes.numbers[row.name], *_span(clock), *_span(row.level)))
    return ints(rows, 5)


def _span(ends: Sequence[float | Fraction | None] | None) -> tuple[int, int]:
    """Return the least and the greatest whole number within two ends, which may be open."""
    low, high = (
        None if end is None else min(max(end, -M * M), M * M) for end in ends or [None] * 2
    )
    return -OPEN if low is None else math.ceil(low), OPEN if high is None else math.floor(high)


def _weights(move: Move, field: str, regimes: Numbering) -> list[float]:
    if not isinstance(move.weight, dict):
        return [move.weight] * len(regimes)
    for name in move.weight:
        look_up(regimes, name, f"{field}.weight", "regime")
    normal = move.weight.get("normal", 0)
    return [move.weight.get(name, normal) for name in regimes.names]


def _move_arrays(
    spec: Board,
    inputs: Numbering,
    phases: Numbering,
    regimes: Numbering,
    counters: Numbering,
    ticks: int,
) -> dict[str, Any]:
    """Return the fields of `Moves` that have a row for each move, sorted by phase."""
    rows, weights = [], []
    credits = np.zeros((2, len(spec.moves), MAX_CREDITS), dtype=np.int64)
    credits[0] = NONE
    for place, move in enumerate(spec.moves):
        field = f"moves[{place}]"
        by = NONE if move.by is None else look_up(inputs, move.by, f"{field}.by", "input")
        after = NONE if move.next is None else look_up(phases, move.next, f"{field}.next", "phase")
        if move.retire and by == NONE:
            raise BadInput(f"{field}.retire: true needs a `by`, the input that retires")
        for column, (name, amount) in enumerate(move.credit.items()):
            if name in _BUILT_IN:
                raise BadInput(f"{field}.credit: a counter cannot be called {show(name)}")
            credits[:, place, column] = counters.numbers[name], amount
        phase = phases.numbers[move.phase]
        rows.append((phase, by, in_ticks(move.time, ticks), move.shift, after, move.retire))
        weights.append(_weights(move, field, regimes))
    table = ints(rows, 6)
    order = np.argsort(table[:, 0], kind="stable")
    phase_of, by_of, time_of, shift_of, next_of, retire_of = table[order].T.copy()
    phase_start = np.searchsorted(phase_of, np.arange(len(phases) + 1)).astype(np.int64)
    return {
        "phase_start": phase_start,
        "move_weights": np.array(weights, np.float64)[order].clip(0).T.copy(),
        "move_by": by_of,
        "move_time": time_of,
        "move_shift": shift_of,
        "move_next": next_of,
        "move_retire": retire_of,
        "credit_counter": credits[0][order],
        "credit_amount": credits[1][order],
    }
