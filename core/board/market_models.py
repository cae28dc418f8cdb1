"""What users send to anchor a board to a market."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, SkipValidation, model_validator

from jointrank.board.fields import (
    FINITE,
    NAME,
    NOT_NULL,
    ODDS,
    Odds,
    Rule,
    SubjectOrAbsent,
    Text,
    integer,
    number,
)
from jointrank.board.models import Event, Model, sized
from jointrank.board.ticket_models import Leg
from jointrank.units import dumps

MAX_ROWS, MAX_MOVED_INPUTS = 512, 256

Devig = Literal["proportional", "power", "shin"]

_NOT_OF_ITS_EVENT = {"scales", "anchor", "id", "if_version", "if_inputs"}
_FORMS = ({"of", "line", "over", "under"}, {"outcomes"}, {"leg", "probability"}, {"leg"})


def _range(value: Any) -> list[float]:
    if not isinstance(value, list | tuple) or len(value) != 2:
        raise ValueError("must be [low, high]")
    low, high = map(FINITE.check, value)
    if not 0 <= float(high) - float(low) < math.inf:
        raise ValueError("must be [low, high], with the lower first and a finite distance between")
    return [low, high]


_RANGE = Rule(_range, {"type": "array", "items": FINITE.schema, "minItems": 2, "maxItems": 2})
_Ranges = dict[Text, Annotated[list[float], _RANGE]]


class MarketRow(Model):
    """A line with both its odds; `outcomes` with theirs; or a `leg`, to set or to hold still."""

    of: SubjectOrAbsent = None
    line: Annotated[float | None, FINITE] = None
    over: Annotated[float | str | None, ODDS] = None
    under: Annotated[float | str | None, ODDS] = None
    outcomes: Annotated[
        Annotated[dict[Text, Odds], Field(min_length=2, max_length=256)] | None, NOT_NULL
    ] = None
    leg: Annotated[SkipValidation[str | Leg] | None, NOT_NULL] = None
    probability: Annotated[float | None, number(0, 1, float)] = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.model_fields_set not in _FORMS:
            raise ValueError(
                "give {of, line, over, under}, or {outcomes}, or {leg} and perhaps a probability"
            )
        return self


class Anchor(Model):
    """A whole market, for the board's single legs to agree with."""

    noun: ClassVar[str] = "the request"

    market: Annotated[list[MarketRow], sized(1, MAX_ROWS)]
    inputs: Annotated[
        Annotated[_Ranges, Field(min_length=1, max_length=MAX_MOVED_INPUTS)] | None,
        NOT_NULL,
        Field(description="The inputs to move in place of scales, each with its [low, high]"),
    ] = None
    devig: Devig = "proportional"
    apply: bool = True
    event: Event = Event()
    id: Annotated[str | None, NAME] = None
    if_version: Annotated[int | None, integer(0, 2**53 - 1)] = None

    @model_validator(mode="after")
    def _has_a_plain_event(self) -> Self:
        refused = _NOT_OF_ITS_EVENT - {"scales"} if self.inputs else _NOT_OF_ITS_EVENT
        if stray := self.event.model_fields_set & refused:
            remedy = "the market sets them" if "scales" in stray else "give it beside `market`"
            remedy = "give `if_version` beside `market`" if max(stray) == "if_inputs" else remedy
            raise ValueError(f"its `event` cannot have `{max(stray)}`; {remedy}")
        return self

    def digest(self) -> str:
        """Hash what the request asks, so that a retry with the same `id` can be recognised."""
        asked = [self.written()["market"], self.devig, self.event.written()]
        asked += [self.inputs] if self.inputs else []
        return hashlib.sha256(dumps(asked, sort_keys=True).encode()).hexdigest()


def anchor_request(market: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> Anchor:
    """Build a checked request from Python's arguments, leaving out those that are None."""
    given = {key: value for key, value in options.items() if value is not None}
    return Anchor.check(
        {"market": list(market) if isinstance(market, Sequence) else market, **given}
    )
