"""The host's parser of one JSON line. It defines the format, and words every error."""

import codecs
import datetime
import functools
import json
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import orjson

from jointrank.board.fields import NAME, TIME, Rule
from jointrank.board.models import Input, Move
from jointrank.errors import BadInput, show, suggest
from jointrank.fit.totals import LoggedMove, TotalsBuilder
from jointrank.units import M

_MOVE_FIELDS = ("phase", "by", "shift", "credit", "next", "retire")
_OPTIONAL = ("by", "time", "shift", "credit", "retire")
_KNOWN = frozenset((*_MOVE_FIELDS, "run", "time", "input", "value", "at"))
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MICROSECOND = datetime.timedelta(microseconds=1)


class LineParser:
    """Checks lines and adds them to `builder`."""

    def __init__(self, builder: TotalsBuilder) -> None:
        self._builder = builder
        self._moves: dict[bytes, LoggedMove] = {}

    def add_lines(self, lines: Iterable[tuple[int, bytes]]) -> None:
        for number, text in lines:
            try:
                self._add(number, text.removeprefix(codecs.BOM_UTF8).rstrip(b" \t\r"))
            except BadInput as error:
                raise BadInput(f"line {number}: {error}") from None
            except (orjson.JSONEncodeError, RecursionError):
                raise BadInput(f"line {number}: the JSON is nested too deeply") from None

    def _add(self, number: int, text: bytes) -> None:
        if not text:
            return
        line = _read_object(text)
        if "input" in line:
            self._builder.add_status(number, *_status(line))
            return
        _check_move_keys(tuple(line))
        spelling = orjson.dumps(list(map(line.get, _MOVE_FIELDS)))  # tells true from 1
        move = self._moves.get(spelling) or self._moves.setdefault(spelling, _move(line))
        time = line.get("time")
        time_milli = 0 if time is None else _checked("time", TIME, time) * 1e3
        self._builder.add(number, _run(line["run"]), move, time_milli)


def _read_object(text: bytes) -> dict[str, Any]:
    try:
        line = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise BadInput(_why_not_json(text, error)) from None
    if not isinstance(line, dict):
        raise BadInput(f"each line is one JSON object, but this is {show(line)}")
    # orjson keeps the last of two equal keys. That loses a colon, and only an escape adds one.
    if b"\\u003" in text or text.count(b":") != orjson.dumps(line).count(b":"):
        members = json.loads(text, object_pairs_hook=tuple, parse_int=float)
        _refuse_repeats(key for key, _ in members if key in _KNOWN)
        if isinstance(credit := dict(members).get("credit"), tuple):
            _refuse_repeats(key for key, _ in credit)
    return line


def _why_not_json(text: bytes, error: orjson.JSONDecodeError) -> str:
    try:
        near = show(text.decode()[max(error.pos - 10, 0) : error.pos + 20])
    except UnicodeDecodeError as problem:
        return f"byte {problem.start + 1} is not UTF-8 text; save the file as UTF-8"
    return (
        f"not JSON at column {error.pos + 1}, near {near}: {error.msg}; "
        "write one whole JSON object on each line"
    )


def _refuse_repeats(keys: Iterable[str]) -> None:
    seen = set()
    for key in keys:
        if key in seen:
            raise BadInput(f"the key {show(key)} appears twice in one object; remove one")
        seen.add(key)


def _checked(field: str, rule: Rule, value: object) -> Any:
    try:
        return rule.check(value)
    except ValueError as error:
        raise BadInput(f"{field}: {error} (got {show(value)})") from None


def _is_misspelt(key: str, field: str) -> bool:
    """Whether it differs by case and one slip at most. `by` is too short to allow a slip."""
    typed, meant = key.encode().lower(), field.encode()
    if field == "by":
        return typed in (b"by", b"by ", b" by")
    while typed[:1] == meant[:1] != b"":
        typed, meant = typed[1:], meant[1:]
    swapped = typed[1:2] + typed[:1] + typed[2:]
    return meant in (typed[1:], swapped) or meant[1:] in (typed, typed[1:])


def _require(keys: tuple[str, ...], fields: tuple[str, ...], shape: str) -> None:
    for field in fields:
        if field not in keys:
            slips = [key for key in keys if key not in _KNOWN and _is_misspelt(key, field)]
            hint = f"; instead of {show(slips[0])}, {suggest(field, fields)}" if slips else ""
            raise BadInput(f"{field}: missing; {shape}{hint}")


@functools.lru_cache(maxsize=1024)
def _check_move_keys(keys: tuple[str, ...]) -> None:
    shape = "a move has run, phase and next (null ends the run), and a status input, value and at"
    _require(keys, ("run", "phase", "next"), shape)
    if "weight" in keys:
        raise BadInput("weight: a line is one observed move, and has no weight; remove the field")
    for field in _OPTIONAL:
        for key in () if field in keys else keys:
            if _is_misspelt(key, field):
                raise BadInput(
                    f"{show(key)}: unknown field; did you mean {show(field)}? "
                    f"If not, rename it or give {show(field)} as well"
                )


def _run(run: object) -> str:
    if type(run) is int:
        return str(run)
    if not isinstance(run, str):
        raise BadInput(f"run: must be text or a whole number of up to 64 bits (got {show(run)})")
    return str(_checked("run", NAME, run))


def _move(line: dict[str, Any]) -> LoggedMove:
    given = {field: line[field] for field in _MOVE_FIELDS if line.get(field) is not None}
    move = Move.check({**given, "phase": line["phase"], "next": line["next"], "weight": 0})
    if move.retire and move.by is None:
        raise BadInput("retire: needs a by, the input that retires")
    credit = tuple(sorted(move.credit.items()))
    return LoggedMove(move.phase, move.by, move.shift, credit, move.next, move.retire)


def _status(line: dict[str, Any]) -> tuple[str, Any, int]:
    if "phase" in line:
        raise BadInput("it has both input and phase; a move names its input in by")
    _require(tuple(line), ("value", "at"), "a status has input, value and at")
    name = _checked("input", NAME, line["input"])
    return name, Input.check({"id": name, "value": line["value"]}).value, _micros(line["at"])


def _micros(at: Any) -> int:
    """Microseconds since 1970; a number counts seconds, and a time without a zone is UTC."""
    if type(at) in (int, float):
        return round(Fraction(repr(at)) * M)
    try:
        moment = datetime.datetime.fromisoformat(at)
    except (TypeError, ValueError):
        raise BadInput(
            f'at: must be a number or ISO 8601 text such as "2024-03-02T19:30:00Z" (got {show(at)})'
        ) from None
    return (moment.replace(tzinfo=moment.tzinfo or datetime.UTC) - _EPOCH) // _MICROSECOND
