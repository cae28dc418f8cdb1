"""Compile a board: its source of paths, its conditions and its families of combinations."""

import dataclasses
import math
from collections.abc import Mapping
from statistics import NormalDist
from typing import Any

import numpy as np

from jointrank.board.compiled import EXACT, CompiledBoard, Ints, Numbering, Rank, State, Sum, ints
from jointrank.board.given import weighting_of
from jointrank.board.models import RankSettings
from jointrank.board.names import defined_once, look_up
from jointrank.board.sources import AnyBoard, check_board, source_of
from jointrank.board.state import initial_state
from jointrank.board.sums import needs_of, sum_of
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput
from jointrank.units import milli

MAX_SLOTS = 2**22

_LEAST_CAUTION = 3
_LUCKY_RANKINGS = 1 / 40  # half of what is promised, since a count is only roughly normal


def compile_board(
    document: object, table: SampleTable | None = None, most_steps: int | None = None
) -> tuple[CompiledBoard, State]:
    """Validate a board, as parsed JSON or a model, and compile it with its first state.

    `table` is the one that the board's `samples` names. `most_steps` is the budget of one scan,
    which a model can only be held to as it runs.
    """
    spec = check_board(document)
    source = source_of(spec, table, most_steps)
    board = CompiledBoard(
        spec=spec,
        source=source,
        paths=source.paths,
        product_payout=spec.payout == "product",
        rank=Rank(spec.rank.by, spec.rank.top, 0),  # its caution depends on the conditions
    )
    board = with_conditions(dataclasses.replace(board, weighting=weighting_of(board)), spec, {})
    return board, initial_state(board)


def with_conditions(
    board: CompiledBoard, spec: AnyBoard, places: Mapping[str, int]
) -> CompiledBoard:
    """Return `board` with the conditions and families of `spec`.

    `places` gives a condition's place in the event that brought it, for error messages.
    """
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
    """Return `rank` with the given settings replaced, after checking them."""
    asked = {"by": by, "top": top, "caution": caution}
    given = {key: value for key, value in asked.items() if value is not None}
    return overridden(rank, RankSettings.check(given)) if given else rank


def overridden(rank: Rank, settings: RankSettings) -> Rank:
    """Return `rank` with those of the settings that were given."""
    given = settings.model_fields_set
    return Rank(
        settings.by if "by" in given else rank.by,
        settings.top if "top" in given else rank.top,
        rank.caution_milli if settings.caution is None else milli(settings.caution),
    )


def _conditions(board: CompiledBoard, spec: AnyBoard, places: Mapping[str, int]) -> dict[str, Any]:
    """Compile the conditions and the families, as fields for a `CompiledBoard`."""
    conditions = defined_once("conditions", [item.id for item in spec.conditions])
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
        "term_start": ints([0, *np.cumsum([len(total.terms) for total in sums])]),
        "terms": ints([measure for total in sums for measure, _ in total.terms]),
        "term_factors": np.concatenate(list(map(_factor_words, sums))),
        "sum_kinds": ints([total.kind for total in sums]),
        "needs": np.array(needs, dtype=np.uint64),
        "clash": clash,
    }


def _factor_words(total: Sum) -> Ints:
    """Return a sum's factors as 64-bit words: integers if it is exact, or else doubles' bits."""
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
