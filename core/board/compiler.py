"""Check a board's references and turn it into arrays."""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from statistics import NormalDist
from typing import Any

import numpy as np

from jointrank.board.clock import bound_in_ticks, in_ticks, ticks_per_unit
from jointrank.board.compiled import (
    EXACT,
    NONE,
    OPEN,
    CompiledBoard,
    Ints,
    Numbering,
    Rank,
    State,
    Sum,
)
from jointrank.board.models import Board, Move, RankSettings
from jointrank.board.sources.misspellings import misspelt_phases
from jointrank.board.sources.table import AnyBoard, SampleBoard, check_board
from jointrank.board.state import initial_state, look_up
from jointrank.board.sums import BUILT_IN, needs_of, sum_of
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput, show
from jointrank.units import M, milli, ppm

MAX_PHASES = 256
MAX_COUNTERS = 1024
MAX_CREDITS = 8
MAX_SLOTS = 2**22

_LEAST_CAUTION = 3
_LUCKY_RANKINGS = 1 / 40  # half of what is promised, since a count is only roughly normal


def compile_board(
    document: object, table: SampleTable | None = None
) -> tuple[CompiledBoard, State]:
    """Validate a board, as parsed JSON or a model, and compile it with its first state.

    `table` is the one that a board of samples names.
    """
    spec = check_board(document)
    inputs = _defined_once("inputs", [item.id for item in spec.inputs])
    board = CompiledBoard(
        spec=spec,
        product_payout=spec.payout == "product",
        rank=Rank(spec.rank.by, spec.rank.top, 0),  # its caution depends on the conditions
        inputs=inputs,
        spread=_ints([ppm(item.spread) for item in spec.inputs]),
        **(_process(spec, inputs) if isinstance(spec, Board) else _rows(spec, table)),
    )
    board = with_conditions(board, spec, {})
    return board, initial_state(board)


def with_conditions(
    board: CompiledBoard, spec: AnyBoard, places: Mapping[str, int]
) -> CompiledBoard:
    """`board` with the conditions and families of `spec`. Errors call a condition by `places`."""
    parts, stated = _conditions(board, spec, places), spec.rank.caution
    caution_milli = _default_caution_milli(parts["slots"]) if stated is None else milli(stated)
    rank = board.rank._replace(caution_milli=caution_milli)
    return dataclasses.replace(board, spec=spec, rank=rank, **parts)


def _default_caution_milli(slots: int) -> int:
    """Return the standard errors by which luck alone seldom lifts any of this many estimates."""
    errors = -NormalDist().inv_cdf(_LUCKY_RANKINGS / max(slots, 1))
    return math.ceil(1000 * max(errors, _LEAST_CAUTION))


def rank_with(
    rank: Rank, by: str | None = None, top: int | None = None, caution: float | None = None
) -> Rank:
    """`rank` with the given settings replaced, after checking them."""
    asked = {"by": by, "top": top, "caution": caution}
    given = RankSettings.check({key: value for key, value in asked.items() if value is not None})
    return Rank(
        rank.by if by is None else given.by,
        rank.top if top is None else given.top,
        rank.caution_milli if given.caution is None else milli(given.caution),
    )


def _ints(values: Any, *columns: int) -> Ints:
    return np.array(values, dtype=np.int64).reshape(len(values), *columns)


def _defined_once(field: str, ids: list[str]) -> Numbering:
    numbering = Numbering(ids)
    for place, name in enumerate(ids):
        if (other := numbering.numbers[name]) != place:
            raise BadInput(f"{field}[{other}].id: {show(name)} is defined twice; rename one")
    return numbering


def _in_order(kind: str, names: Iterable[str], limit: int) -> Numbering:
    numbering = Numbering(list(dict.fromkeys(names)))
    if len(numbering) > limit:
        raise BadInput(f"moves: there are {len(numbering):,} {kind}; use at most {limit:,}")
    return numbering


def _rows(spec: SampleBoard, table: SampleTable | None) -> dict[str, Any]:
    if table is None or table.id != spec.samples:
        raise BadInput(
            f"samples: there is no table {spec.samples} here; upload it, or give its file or frame"
        )
    return {"table": table, "paths": table.paths, "counters": Numbering(list(table.names))}


def _process(spec: Board, inputs: Numbering) -> dict[str, Any]:
    phases = _in_order("phases", (move.phase for move in spec.moves), MAX_PHASES)
    counters = _in_order("counters", (n for move in spec.moves for n in move.credit), MAX_COUNTERS)
    regimes = Numbering(list(dict.fromkeys(["normal", *(row.name for row in spec.regimes)])))
    ticks = ticks_per_unit(spec)
    return {
        "seed": spec.seed,
        "paths": spec.paths,
        "steps": spec.steps,
        "ticks": ticks,
        "warnings": misspelt_phases(spec, phases.names),
        "phases": phases,
        "regimes": regimes,
        "counters": counters,
        "effects": _effects(spec, inputs),
        "effect_factors": np.array([max(each.factor, 0) for each in spec.effects], np.float64),
        "regime_rows": _regime_rows(spec, regimes, ticks),
        **_moves(spec, inputs, phases, regimes, counters, ticks),
    }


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
    return _ints(rows, 2)


def _regime_rows(spec: Board, regimes: Numbering, ticks: int) -> Ints:
    rows = []
    for row in spec.regimes:
        clock = [None if end is None else bound_in_ticks(end, ticks) for end in row.clock or ()]
        rows.append((regimes.numbers[row.name], *_span(clock), *_span(row.level)))
    return _ints(rows, 5)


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


def _moves(
    spec: Board,
    inputs: Numbering,
    phases: Numbering,
    regimes: Numbering,
    counters: Numbering,
    ticks: int,
) -> dict[str, Any]:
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
            if name in BUILT_IN:
                raise BadInput(f"{field}.credit: a counter cannot be called {show(name)}")
            credits[:, place, column] = counters.numbers[name], amount
        phase = phases.numbers[move.phase]
        rows.append((phase, by, in_ticks(move.time, ticks), move.shift, after, move.retire))
        weights.append(_weights(move, field, regimes))
    table = _ints(rows, 6)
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


def _conditions(board: CompiledBoard, spec: AnyBoard, places: Mapping[str, int]) -> dict[str, Any]:
    conditions = _defined_once("conditions", [item.id for item in spec.conditions])
    sums, needs = [], []
    for place, item in enumerate(spec.conditions):
        field = f"conditions[{places.get(item.id, place)}]"
        sums.append(sum_of(board, item.of, f"{field}.of"))
        needs.append(needs_of(board, sums[-1].measures, item.needs, f"{field}.needs"))

    subjects: dict[Sum, int] = {}
    subject = np.array([subjects.setdefault(total, len(subjects)) for total in sums])
    clash = subject[:, None] == subject[None, :]
    for place, names in enumerate(spec.exclude):
        members = [look_up(conditions, name, f"exclude[{place}]", "condition") for name in names]
        clash[np.ix_(members, members)] = True

    families = _families(spec, conditions)
    return {
        "conditions": conditions,
        "families": families,
        "slots": _count_slots(families),
        "sums": tuple(sums),
        "term_start": _ints([0, *np.cumsum([len(total.terms) for total in sums])]),
        "terms": _ints([measure for total in sums for measure, _ in total.terms]),
        "term_factors": np.concatenate(list(map(_factor_words, sums))),
        "sum_kinds": _ints([total.kind for total in sums]),
        "needs": np.array(needs, dtype=np.uint64),
        "clash": clash,
    }


def _factor_words(total: Sum) -> Ints:
    factors = [factor for _, factor in total.terms]
    return np.array(factors, np.int64 if total.kind == EXACT else np.float64).view(np.int64)


def _families(spec: AnyBoard, conditions: Numbering) -> tuple[tuple[int, tuple[int, ...]], ...]:
    by_size: dict[int, tuple[int, ...]] = {}
    for place, family in enumerate(spec.combinations):
        field = f"combinations[{place}]"
        if family.size in by_size:
            raise BadInput(f"{field}.size: {family.size} has a family already; merge the two")
        names = conditions.names if family.from_ is None else family.from_
        members = (look_up(conditions, name, f"{field}.from", "condition") for name in names)
        by_size[family.size] = tuple(sorted(members))
    return tuple(sorted(by_size.items()))


def _count_slots(families: tuple[tuple[int, tuple[int, ...]], ...]) -> int:
    slots = sum(math.comb(len(members), size) for size, members in families)
    if slots > MAX_SLOTS:
        raise BadInput(
            f"combinations: these make {slots:,} slots and the limit is {MAX_SLOTS:,}; "
            "drop the largest size or narrow it with `from`"
        )
    return slots
