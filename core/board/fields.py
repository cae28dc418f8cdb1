"""The field types of boards and events, each with its limits and its JSON schema.

They keep a value as the user wrote it. Some round it before they compare it with its limits, so
that a computed 100.00000001 passes for 100. A field typed `... | None` may be absent, but takes
`null` only where its name says so.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema
from typing_extensions import TypedDict

from jointrank.errors import show, suggest
from jointrank.units import MAX, MAX_ODDS, M, decimal_odds, milli, plain_number, ppm

T = TypeVar("T")
Schema = dict[str, Any]

MAX_CHOICES = 128
MAX_TERMS = 1024
TEXT_FAULTS = {
    "string_type": "must be text",
    "string_unicode": "holds a lone surrogate; write whole Unicode characters",
}

MAX_FACTOR = 100


class Rule:
    """A check and the schema that describes it; use it as `Annotated[type, rule]`."""

    def __init__(self, check: Callable[[Any], Any], schema: Schema) -> None:
        self.check, self.schema = check, schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return PlainValidator(self.check).__get_pydantic_core_schema__(Any, handler)

    def __get_pydantic_json_schema__(self, core_schema: Any, handler: Any) -> Any:
        return WithJsonSchema(self.schema).__get_pydantic_json_schema__(core_schema, handler)

    def or_null(self) -> "Rule":
        return Rule(
            lambda value: None if value is None else self.check(value),
            {"anyOf": [self.schema, {"type": "null"}]},
        )

    def part(self, label: str, value: object) -> Any:
        """Check a value that lies inside another, and name it in the error."""
        try:
            return self.check(value)
        except ValueError as error:
            raise ValueError(f"{label} is {show(value)}, but {error}") from None


def number(low: float, high: float, convert: Callable[[float], float]) -> Rule:
    """Return the rule for a number within limits. It is compared after `convert` rounds it."""
    least, most = convert(low), convert(high)

    def check(value: Any) -> Any:
        if (
            (type(value) is float or type(value) is int)
            and -1e15 < value < 1e15
            and least <= convert(value) <= most
        ):
            return value
        if (plain := plain_number(value)) is not value:
            return check(plain)
        raise ValueError(f"must be a number from {low:,} to {high:,}")

    return Rule(check, {"type": "number", "minimum": low, "maximum": high})


def _finite(value: Any) -> Any:
    value = plain_number(value)
    if type(value) not in (int, float) or not abs(value) <= sys.float_info.max:
        raise ValueError("must be a finite number")
    return value


def above_zero(rule: Rule) -> Rule:
    """Narrow a rule for numbers from 0 so that it refuses 0 itself."""

    def check(value: Any) -> Any:
        if (value := rule.check(value)) <= 0:
            raise ValueError("must be above 0")
        return value

    return Rule(check, {"type": "number", "exclusiveMinimum": 0, "maximum": rule.schema["maximum"]})


def integer(low: int, high: int) -> Rule:
    def check(value: Any) -> int:
        whole = type(value) is int or (isinstance(value, float) and value.is_integer())
        if whole and low <= value <= high:
            return int(value)
        if (plain := plain_number(value)) is not value:
            return check(plain)
        allowed = f"a whole number from {low:,} to {high:,}" if low < high else low
        raise ValueError(f"must be {allowed}")

    return Rule(check, {"type": "integer", "minimum": low, "maximum": high})


def _text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(TEXT_FAULTS["string_type"])
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError(TEXT_FAULTS["string_unicode"]) from None
    return value


def _name(value: Any) -> str:
    if type(value) is str and value.isascii() and 1 <= len(value) <= 128:  # nearly every name
        return value
    if not 1 <= len(_text(value)) <= 128:
        raise ValueError("a name has 1 to 128 characters")
    return str(value)


def distinct(names: list[str]) -> list[str]:
    seen = set()
    for name in names:
        if name in seen:
            raise ValueError(f"{show(name)} is listed twice; remove one")
        seen.add(name)
    return names


def _odds(value: Any) -> Any:
    decimal_odds(value := plain_number(value))
    return value


NAME = Rule(_name, {"type": "string", "minLength": 1, "maxLength": 128})
FACTOR = number(0, MAX_FACTOR, ppm)
SCALE = number(0.05, 20, ppm)
TIME = number(0, M, milli)
FINITE = Rule(_finite, {"type": "number"})
ODDS = Rule(
    _odds,
    {
        "anyOf": [
            {"type": "number", "exclusiveMinimum": 1, "maximum": MAX_ODDS},
            {"type": "string", "pattern": r"^([+-][0-9]+|[0-9]+/[0-9]+)$"},
        ]
    },
)
_CHANCE = above_zero(number(0, 1.001, ppm))
_WEIGHT = number(0, M, ppm)
_CERTAIN_SCHEMA = {"anyOf": [FACTOR.schema, {"const": "out"}]}


class Option(TypedDict):
    """One possible value of an uncertain input."""

    value: float | Literal["out"]
    chance: float


def _certain(value: Any) -> Any:
    try:
        return value if isinstance(value, str) and value == "out" else FACTOR.check(value)
    except ValueError as error:
        raise ValueError(f'{error}, or "out"') from None


def _any_certain(value: Any) -> Any:
    value = plain_number(value.item() if isinstance(value, np.bool_) else value)
    try:
        is_word = type(value) is bool or (isinstance(value, str) and value == "out")
        return value if is_word else _finite(value)
    except ValueError:
        raise ValueError('must be a finite number, true, false or "out"') from None


CERTAIN = Rule(_certain, _CERTAIN_SCHEMA)
_ANY_CERTAIN = Rule(_any_certain, {"anyOf": [FINITE.schema, {"type": "boolean"}, {"const": "out"}]})


def _option(certain: Rule, place: int, option: Any) -> Option:
    if not isinstance(option, dict):
        raise ValueError(f"option {place} must be an object with a value and a chance")
    fields = ("value", "chance")
    for key in option:
        if key not in fields:
            remedy = suggest(str(key), fields)
            raise ValueError(f"option {place} has an unknown field {show(key)}; {remedy}")
    if len(option) < len(fields):
        raise ValueError(f"option {place} needs both a value and a chance")
    return Option(
        value=certain.part(f"the value of option {place}", option["value"]),
        chance=_CHANCE.part(f"the chance of option {place}", option["chance"]),
    )


def is_out(value: Any) -> bool:
    """Say whether an input with this value, as it is written, is certain to be out."""
    return all(each["value"] == "out" for each in value) if type(value) is list else value == "out"


def _input_value(certain: Rule) -> Rule:
    """Return the rule for a value that is either `certain`, or a list of such ones with chances."""

    def check(value: Any) -> Any:
        if type(value) is float and 0 <= value <= MAX_FACTOR:  # nearly every event
            return value
        if not isinstance(value, list):
            return certain.check(value)
        if len(value) > MAX_CHOICES:
            raise ValueError(f"an input has at most {MAX_CHOICES} options")
        options = [_option(certain, place, option) for place, option in enumerate(value)]
        total = sum(ppm(option["chance"]) for option in options)
        if abs(total - M) > 1000:
            raise ValueError(f"the chances add up to {total / M}; make them add up to 1")
        return options

    option = {
        "type": "object",
        "properties": {"value": certain.schema, "chance": _CHANCE.schema},
        "required": ["value", "chance"],
        "additionalProperties": False,
    }
    return Rule(check, {"anyOf": [certain.schema, _list_of(option, 1, MAX_CHOICES)]})


def _weight(value: Any) -> Any:
    if not isinstance(value, dict):
        return _WEIGHT.check(value)
    return {
        NAME.part("a regime", regime): _WEIGHT.part(f"the weight in {show(regime)}", weight)
        for regime, weight in value.items()
    }


def _span(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be [low, high], with null for an open end")
    return [None if end is None else FINITE.part("an end", end) for end in value]


def _subject(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return _name(value)
    if not 1 <= len(value) <= MAX_TERMS:
        raise ValueError(f"a sum has 1 to {MAX_TERMS:,} measures")
    if isinstance(value, list):
        return distinct([NAME.part("a counter", name) for name in value])
    return {
        NAME.part("a name", name): FINITE.part(f"the coefficient of {show(name)}", coefficient)
        for name, coefficient in value.items()
    }


def _list_of(item: Schema, least: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": least, "maxItems": most}


def _not_null(value: T | None) -> T:
    if value is None:
        raise ValueError("cannot be null; leave the field out instead")
    return value


_WEIGHT_MAP_SCHEMA = {"type": "object", "additionalProperties": _WEIGHT.schema}

NOT_NULL = AfterValidator(_not_null)
Text = Annotated[str, Field(min_length=0), WithJsonSchema({"type": "string"})]
"""Checked without a call to Python. Taking its length finds a lone surrogate."""
Name = Annotated[str, NAME]
Names = Annotated[list[Name], Field(max_length=256, fail_fast=True), AfterValidator(distinct)]
Time = Annotated[float, TIME]
Level = Annotated[int, integer(-(10**9), 10**9)]
Amounts = Annotated[dict[Name, Annotated[int, integer(0, MAX)]], Field(max_length=1024)]
Odds = Annotated[float | str, ODDS]
OddsOrNull = Annotated[float | str | None, ODDS.or_null()]
InputValue = Annotated[float | Literal["out"] | list[Option], _input_value(CERTAIN)]
AnyInputValue = Annotated[float | Literal["out"] | list[Option], _input_value(_ANY_CERTAIN)]
"""A value that some kind of board takes. The board's own source then checks it."""
Weight = Annotated[
    float | dict[str, float], Rule(_weight, {"anyOf": [_WEIGHT.schema, _WEIGHT_MAP_SCHEMA]})
]
SpanOrNull = Annotated[
    list[float | None] | None, Rule(_span, _list_of(FINITE.or_null().schema, 2, 2)).or_null()
]
_COEFFICIENTS_SCHEMA = {"type": "object", "additionalProperties": FINITE.schema}
SUBJECT = Rule(
    _subject, {"anyOf": [NAME.schema, _list_of(NAME.schema, 1, MAX_TERMS), _COEFFICIENTS_SCHEMA]}
)
Of = str | list[str] | dict[str, float]
"""What is read of a path: a measure, a list to add up, or measures with their coefficients."""
Subject = Annotated[Of, SUBJECT]
SubjectOrAbsent = Annotated[Of | None, SUBJECT]
