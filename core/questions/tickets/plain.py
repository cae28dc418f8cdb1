"""Read bets of the usual shape into structs, far more quickly than their models can.

Nothing here explains a fault. Whatever is not plain raises `NotPlain`, and is then read by
`read_json` and the models, which take all that is taken here and word every refusal.
"""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Generic, TypedDict, TypeVar

import msgspec
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from jointrank.board.exposure_models import MAX_STAKE
from jointrank.board.reading import read_json
from jointrank.board.ticket_models import Rules

L = TypeVar("L")

_MOST_BYTES, _MOST_VALUES = 2**21, 2**17  # decoding keeps the GIL, so it must stay brief

_encode = msgspec.json.Encoder().encode


class NotPlain(ValueError):
    """The request may be wrong or only unusual, and its models must decide which."""


class PlainBet(Struct, Generic[L], forbid_unknown_fields=True, gc=False):
    """A bet whose legs are still unread. They are pieces of JSON, or else Python's values."""

    legs: L


class PlainTicket(PlainBet[L]):
    """The fields of a `Ticket`."""

    given: L | UnsetType = UNSET
    odds: int | float | str | UnsetType = UNSET


class PlainPosition(PlainBet[L]):
    """The fields of a `Position` that has odds of its own."""

    given: ClassVar[UnsetType] = UNSET
    odds: int | float | str
    stake: Annotated[float, Meta(ge=-MAX_STAKE, le=MAX_STAKE)]
    id: Annotated[str, Meta(min_length=1, max_length=128)] | UnsetType = UNSET


class PlainReader:
    """Reads one kind of request, in which the fields `lists` hold bets of the struct `bet`."""

    def __init__(self, request: type[Rules], bet: Any, *lists: str) -> None:
        fields: dict[str, Any] = dict.fromkeys(request.model_fields, str | int | float)
        fields |= {"events": Raw} | dict.fromkeys(lists, list[bet[list[Raw]]])
        self._decode = msgspec.json.Decoder(TypedDict("Body", fields, total=False)).decode  # type: ignore[operator]
        self._bets = list[bet[Any]]

    def document(self, body: bytes) -> object:
        """Parse a body as `read_json` does, but leave its bets as structs."""
        is_long = len(body) > 2 * _MOST_VALUES and body.count(b",") > _MOST_VALUES
        if is_long or len(body) > _MOST_BYTES or b"\\" in body:
            raise NotPlain
        try:
            document = self._decode(body)
        except (ValueError, RecursionError):
            raise NotPlain from None
        # A repeated or unknown key has been dropped with its colon. Only an escape could add one.
        if (again := _encode(document)) != body and again.count(b":") != body.count(b":"):
            raise NotPlain
        if "events" in document:
            document["events"] = read_json(bytes(document["events"]))
        return document

    def bets(self, written: Sequence[object]) -> list[Any]:
        """Turn bets that are Python's values into structs."""
        try:
            return msgspec.convert(written, self._bets)
        except ValueError:
            raise NotPlain from None
