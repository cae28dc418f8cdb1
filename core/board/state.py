"""Apply events to a board's state, and write the result back as a board."""

import copy
import math
import re
from collections.abc import Mapping
from typing import Any

from jointrank.board.clock import in_ticks
from jointrank.board.compiled import (
    FIRST_COUNTER,
    NONE,
    CompiledBoard,
    Numbering,
    Options,
    Origin,
    State,
    Written,
)
from jointrank.board.fields import MAX_CHOICES
from jointrank.board.lines import lines_of, with_prices
from jointrank.board.models import Board, Condition, Event, Quote, StartChange
from jointrank.board.sources.scales import rescaled, unscaled
from jointrank.board.sources.table import check_event_on_samples
from jointrank.errors import BadInput, show, suggest, unknown
from jointrank.units import OUT, decimal_odds

CERTAINLY_OUT: Options = ((OUT, 1.0),)
OPPOSITE_MARK = re.compile(r"[!~¬^-] ?|not?[ _-]", re.IGNORECASE)
"""How people begin an opposite. Advice must never drop it: that is the other bet."""

_new = tuple.__new__  # in half the time of a named tuple's own constructor


def look_up(numbering: Numbering, name: str, field: str, kind: str) -> int:
    """The number of `name`, or an error that suggests the nearest one."""
    number = numbering.numbers.get(name)
    if number is None:
        if kind == "condition" and (opposite := OPPOSITE_MARK.match(name)):
            raise BadInput(
                f"{field}: unknown condition {show(name)}; an opposite cannot stand here, so give "
                f"the other side of {show(name[opposite.end() :])} a condition of its own"
            )
        raise unknown(field, kind, name, numbering.names)
    return number


def look_up_literal(board: CompiledBoard, name: str, field: str) -> int:
    """The literal of `id` or `!id`."""
    literal = board.literals.get(name)
    if literal is None:
        mark = OPPOSITE_MARK.match(name)
        meant, prefix = (name[mark.end() :], "!") if mark else (name, "")
        remedy = suggest(prefix + meant, (prefix + each for each in board.conditions.names))
        raise BadInput(f"{field}: unknown condition {show(name)}; {remedy}")
    return literal


def odds_of(condition: Condition) -> float:
    return 0.0 if condition.odds is None else decimal_odds(condition.odds)


def members_of(quotes: Mapping[tuple[int, ...], float]) -> frozenset[int]:
    return frozenset[int]().union(*quotes)


def initial_state(board: CompiledBoard) -> State:
    spec = board.spec
    options = tuple(_options(item.value) for item in spec.inputs)
    start, scales = (spec.start.written(), spec.scales) if isinstance(spec, Board) else ({}, {})
    odds, quotes = tuple(map(odds_of, spec.conditions)), _quotes(board, spec.quotes)
    quoted = members_of(quotes)
    return State(
        options,
        _count_choices(options),
        odds,
        quotes,
        quoted,
        _origin(board, start),
        rescaled(board, unscaled(board), scales),
        with_prices(lines_of(board, spec.conditions), odds, quoted),
        Written({}, {}, [quote.written() for quote in spec.quotes], start),
    )


def apply_event(board: CompiledBoard, state: State, event: Event) -> State:
    """The state after `event`, but for its conditions, which `edits.advanced` applies first.

    `state` itself never changes, so an error applies nothing.
    """
    options, choices, odds, quotes, quoted, origin, scaled, lines, written = state
    values, prices, offers, start = written
    if board.table is not None:
        check_event_on_samples(event)
    if changed := event.inputs:
        edited = list(options)
        recount = False
        for name, value in changed.items():
            number = look_up(board.inputs, name, "inputs", "input")
            edited[number] = _options(value)
            recount |= len(edited[number]) != len(options[number])
        options, values = tuple(edited), {**values, **changed}
        if recount:
            choices = _count_choices(options)
    if event.odds:
        repriced = list(odds)
        for name, price in event.odds.items():
            number = look_up(board.conditions, name, "odds", "condition")
            repriced[number] = 0.0 if price is None else decimal_odds(price)
        odds, prices = tuple(repriced), {**prices, **event.odds}
    if event.quotes is not None:
        quotes, offers = _quotes(board, event.quotes), [quote.written() for quote in event.quotes]
        quoted = members_of(quotes)
    if lines.landings and (event.odds or event.quotes is not None):
        lines = with_prices(lines, odds, quoted)
    if event.start is not None:
        start = _merged(start, event.start)
        origin = _origin(board, start)
    if event.scales:
        scaled = rescaled(board, scaled, event.scales)
    written = _new(Written, (values, prices, offers, start))
    return _new(State, (options, choices, odds, quotes, quoted, origin, scaled, lines, written))


def has_value(board: CompiledBoard, state: State, name: str, value: Any) -> bool:
    return state.options[look_up(board.inputs, name, "if_inputs", "input")] == _options(value)


def with_out(board: CompiledBoard, state: State, inputs: tuple[int, ...]) -> State:
    """The state with these inputs out as well."""
    names = board.inputs.names
    return apply_event(board, state, Event(inputs={names[number]: "out" for number in inputs}))


def board_document(board: CompiledBoard, state: State) -> dict[str, Any]:
    """The board as it now stands: compiling it gives the same answers as `state`."""
    document = board.spec.written()
    values, prices, offers, start = copy.deepcopy(state.written)  # the caller may edit it
    for item in document.get("inputs", ()):
        if item["id"] in values:
            item["value"] = values[item["id"]]
    document["conditions"] = [item.written() for item in state.lines.conditions]
    document["scales"] = dict(state.scaled.scales)
    if not document["scales"]:
        del document["scales"]
    for item in document["conditions"]:
        if item["id"] in prices:
            item["odds"] = prices[item["id"]]
            if item["odds"] is None:
                del item["odds"]
    if offers or "quotes" in document:
        document["quotes"] = offers
    if start:
        document["start"] = dict(start)
    return document


def _options(value: Any) -> Options:
    if type(value) is list:
        whole = math.fsum(option["chance"] for option in value)
        return tuple((_options(each["value"])[0][0], each["chance"] / whole) for each in value)
    return CERTAINLY_OUT if value == "out" else ((float(value) if value > 0 else 0.0, 1.0),)


def _count_choices(options: tuple[Options, ...]) -> int:
    choices = math.prod(map(len, options))
    if choices > MAX_CHOICES:
        raise BadInput(
            f"inputs: the uncertain inputs make {choices:,} scenarios and the limit is "
            f"{MAX_CHOICES}; give some of them fewer options"
        )
    return choices


def _quotes(board: CompiledBoard, quotes: list[Quote]) -> dict[tuple[int, ...], float]:
    prices: dict[tuple[int, ...], float] = {}
    for place, quote in enumerate(quotes):
        field = f"quotes[{place}].conditions"
        numbers = (look_up(board.conditions, name, field, "condition") for name in quote.conditions)
        members = tuple(sorted(numbers))
        if members in prices:
            raise BadInput(f"{field}: {show(quote.conditions)} is quoted twice; remove one")
        prices[members] = decimal_odds(quote.odds)
    return prices


def _merged(start: Mapping[str, Any], change: StartChange) -> dict[str, Any]:
    merged = {**start, **change.written()}
    if "counters" in merged:
        merged["counters"] = {**start.get("counters", {}), **change.counters}
    return {key: value for key, value in merged.items() if value is not None}


def _origin(board: CompiledBoard, start: Mapping[str, Any]) -> Origin:
    if not isinstance(board.spec, Board):
        return Origin(0, 0, 0, NONE, 0, 0, ())
    counters, played = [0] * len(board.counters), 0
    for name, amount in start.get("counters", {}).items():
        number = look_up(board.counters, name, "start.counters", "counter")
        counters[number], owner = amount, board.owners[FIRST_COUNTER + number]
        if amount and owner != NONE:
            played |= 1 << owner
    phase = look_up(board.phases, start["phase"], "start.phase", "phase")
    clock = in_ticks(start.get("clock", 0), board.ticks)
    horizon, overtime = _period(board.spec, board.ticks, start.get("horizon"), clock)
    return Origin(phase, clock, start.get("level", 0), horizon, overtime, played, tuple(counters))


def _period(spec: Board, ticks: int, asked: float | None, clock: int) -> tuple[int, int]:
    """Return the horizon that `clock` runs to, and the overtime that follows a tie there."""
    if (end := spec.horizon if asked is None else asked) is None:
        return NONE, 0
    horizon, overtime = in_ticks(end, ticks), in_ticks(spec.overtime, ticks)
    if horizon < in_ticks(spec.horizon or 0, ticks):  # such as half time, when a tie stands
        return horizon, 0
    if overtime and clock > horizon:  # the game is in one of its overtimes already
        horizon = clock + (horizon - clock) % overtime
    return horizon, overtime
