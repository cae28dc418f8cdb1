"""What is known about a board's paths: the legs that are given, and the paths' weights."""

import copy
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from jointrank.board.compiled import OPPOSITE, CompiledBoard, State, Weighting
from jointrank.board.legs import HOLDS_OR_NOT, SettledLeg, inside, leg_key, read_leg, settle
from jointrank.board.models import MAX_GIVEN, Condition, path_of
from jointrank.board.names import look_up_literal
from jointrank.board.sums import sum_of
from jointrank.board.ticket_models import Leg
from jointrank.errors import BadInput, show
from jointrank.units import dumps

_OTHER_SIDE = {"min": "under", "over": "max", "max": "over", "under": "min"}
_WEIGHT_COLUMN = re.compile(
    r"(log|ln|l|period|path|row|sample|sampling|scenario|importance|is|posterior|probability|prob"
    r"|normali[sz]ed|relative)*(weights?|wts?|wgts?)|(log)?likelihoodratios?|logw"
)


class Given(NamedTuple):
    written: Mapping[str, Any]  # with no id in it, so that a line that moves later does not matter
    leg: SettledLeg


def with_given(
    board: CompiledBoard, state: State, changes: Mapping[str, Any]
) -> Mapping[str, Given]:
    """Merge legs into what is given, name by name. None removes one."""
    given = dict(state.given)
    for name, written in changes.items():
        if written is None:
            given.pop(name, None)
            continue
        try:
            leg = read_leg(written, leg_key(written))
            if stray := leg.model_fields_set & {"board", "odds", "push"}:
                raise BadInput(f"{min(stray)}: what is given is no bet; remove this")
            settled = settle(board, state, leg, HOLDS_OR_NOT)
            given[name] = Given(_written_out(board, state, leg), settled)
        except BadInput as error:
            raise inside(path_of(("given", name)), error) from None
    if len(given) > MAX_GIVEN:
        raise BadInput(f"given: this makes {len(given)} and the limit is {MAX_GIVEN}; remove some")
    check_one_tail(each.leg for each in given.values())
    return given


def check_one_tail(legs: Iterable[SettledLeg | Leg]) -> None:
    if sum(leg.beyond is not None for leg in legs) > 1:
        raise BadInput("given: only one of its legs may have `beyond`; remove the others")


def written_given(state: State) -> dict[str, Any]:
    return {name: copy.deepcopy(each.written) for name, each in state.given.items()}


def weighting_of(board: CompiledBoard) -> Weighting | None:
    if board.spec.weight is None:
        return None
    ((kind, measure),) = board.spec.weight.written().items()
    return Weighting(kind, measure, sum_of(board, measure, f"weight.{kind}"))


def unstated_weights(board: CompiledBoard) -> Iterator[str]:
    """Describe a column that is named like a weight, if the board does not say what it is."""
    if board.source.table is None or "weight" in board.spec.model_fields_set:
        return
    for name in board.source.table.names:
        if _WEIGHT_COLUMN.fullmatch(letters := re.sub("[^a-z]", "", name.lower())):
            kind = "log" if letters.startswith(("log", "ln", "lw")) else "relative"
            kind = "ratio" if letters.startswith("likelihood") else kind
            first = "" if name in board.measures else "make it a measure and "
            yield (
                f"weight: the column {show(name)} may weigh the rows, and the board does not say; "
                f'if it does, {first}give "weight": {dumps({kind: name})}, where the kind is '
                'relative, log or ratio; if the rows weigh alike, give "weight": null'
            )
            return


def _written_out(board: CompiledBoard, state: State, leg: Leg) -> dict[str, Any]:
    if leg.legs:
        members = [side for each in leg.legs for side in _sides(board, state, read_leg(each))]
        written = {"legs": members, "at_least": leg.at_least}
        read_leg(written)  # an opposite may have become two members, and so too many
        return written
    first, *others = _sides(board, state, leg)
    return {"legs": [first, *others], "at_least": 1} if others else first


def _sides(board: CompiledBoard, state: State, leg: Leg) -> list[dict[str, Any]]:
    """Write a leg without its id. The opposite of a range takes two legs, of which one holds."""
    if leg.condition is None:
        return [leg.written()]
    is_opposite, number = divmod(look_up_literal(board, leg.condition, "condition"), OPPOSITE)
    condition: Condition = state.lines.conditions[number]
    subject = {"of": condition.of} | ({} if condition.needs is None else {"needs": condition.needs})
    bounds = {key: bound for key in _OTHER_SIDE if (bound := getattr(condition, key)) is not None}
    if not is_opposite:
        return [subject | bounds]
    low = max(((bounds[key], key) for key in ("min", "over") if key in bounds), default=None)
    high = min(
        ((bounds[key], key == "max", key) for key in ("max", "under") if key in bounds),
        default=None,
    )
    sides = [subject | {_OTHER_SIDE[each[-1]]: each[0]} for each in (low, high) if each]
    if low and high and state.lines.low[number] > state.lines.high[number]:  # it never holds
        sides[1] = subject | {low[-1]: low[0]}
    return sides
