"""What users send with legs in it: tickets, and requests for distributions.

Each ticket is checked alone, so that one can fail.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypedDict

from pydantic import Field, SkipValidation, model_validator

from jointrank.board.fields import (
    FINITE,
    NOT_NULL,
    ODDS,
    Names,
    Rule,
    Subject,
    SubjectOrAbsent,
    integer,
    number,
)
from jointrank.board.models import BOARD_NAME, MAX_THRESHOLDS, Event, EventLike, Model, Push, sized
from jointrank.errors import BadInput

MAX_TICKETS = 10_000
MAX_TICKET_LEGS = 32
MAX_LEGS = 2**17
MAX_BOARDS = 64

Scratch = Literal["void", "drop"]

_BOUNDS = ("min", "max", "over", "under")
_FORMS = {
    "condition": set(),
    "of": {*_BOUNDS, "needs", "beyond"},
    "legs": {"at_least"},
    "result": set(),
}
_OF_ANY_FORM = {"board", "odds", "push"}


def _share(value: Any) -> Any:
    if not 0 < (value := FINITE.check(value)) < 1:
        raise ValueError("must be a share above 0 and below 1")
    return value


Share = Annotated[
    float, Rule(_share, {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})
]
Legs = list[SkipValidation["str | Leg"]]


class Leg(Model):
    """A `condition` of the board; or `of` with bounds; or a group of `legs`; or a `result`."""

    noun: ClassVar[str] = "the leg"

    condition: Annotated[str | None, NOT_NULL, Field(max_length=129)] = None
    of: SubjectOrAbsent = None
    min: Annotated[float | None, FINITE] = None
    max: Annotated[float | None, FINITE] = None
    over: Annotated[float | None, FINITE] = None
    under: Annotated[float | None, FINITE] = None
    beyond: Annotated[
        Share | None, NOT_NULL, Field(description="In a `given`: keep the tail past this share")
    ] = None
    needs: Annotated[Names | None, NOT_NULL] = None
    legs: Annotated[Annotated[Legs, sized(2, 64)] | None, NOT_NULL] = None
    at_least: Annotated[int | None, integer(1, 64)] = None
    result: Annotated[
        Literal["won", "lost", "void"] | None, NOT_NULL, Field(description="It is settled already")
    ] = None
    board: Annotated[str | None, BOARD_NAME] = None
    odds: Annotated[float | str | None, ODDS] = None
    push: Annotated[Push | None, NOT_NULL] = None

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        given = self.model_fields_set
        if len(forms := given & _FORMS.keys()) != 1:
            raise ValueError("give exactly one of condition, of, legs and result")
        (form,) = forms
        if stray := given - forms - _FORMS[form] - _OF_ANY_FORM:
            raise ValueError(f"`{min(stray)}` does not go with `{form}`")
        if self.beyond is not None and (stray := given.intersection(_BOUNDS)):
            raise ValueError(f"`{min(stray)}` does not go with `beyond`; make it a leg of its own")
        if form == "of" and given.isdisjoint((*_BOUNDS, "beyond")):
            raise ValueError("give at least one of min, max, over and under")
        if self.result == "void" and self.odds is None:
            raise ValueError("a void leg needs its `odds`, which it takes off the ticket's")
        if self.legs and not 1 <= (self.at_least or 0) <= len(self.legs):
            raise ValueError(f"give `at_least`, from 1 to {len(self.legs)}")
        return self


class Ticket(Model):
    """A bet that wins when all its legs do. A leg is an id, `!id` or an object."""

    noun: ClassVar[str] = "the ticket"

    legs: Annotated[Legs, sized(1, MAX_TICKET_LEGS)]
    given: Annotated[Annotated[Legs, sized(0, MAX_TICKET_LEGS)] | None, NOT_NULL] = None
    odds: Annotated[float | str | None, ODDS] = None


class Rules(Model):
    """The part of a request that says where its tickets settle, and how."""

    noun: ClassVar[str] = "the request"

    board: Annotated[str | None, BOARD_NAME] = None
    push: Annotated[Push | None, NOT_NULL] = None
    scratch: Scratch = "void"
    events: Annotated[
        Annotated[dict[Annotated[str, BOARD_NAME], Event], Field(max_length=MAX_BOARDS)] | None,
        NOT_NULL,
    ] = None


class Tickets(Rules):
    """Tickets, and the rules by which they settle."""

    tickets: Annotated[list[SkipValidation[Ticket]], sized(1, MAX_TICKETS)]
    precision: Annotated[float | None, number(0.001, 0.5, float)] = None


class DistributionsRequest(Model):
    """Measures or sums to tabulate, over the paths on which all `given` hold after `event`."""

    noun: ClassVar[str] = "the request"

    of: Annotated[list[Subject], sized(1, 1028)]
    given: Annotated[Legs, sized(0, MAX_TICKET_LEGS)] = []
    event: Event = Event()
    quantiles: Annotated[Annotated[list[Share], sized(0, 32)] | None, NOT_NULL] = None
    thresholds: Annotated[int | None, integer(2, MAX_THRESHOLDS)] = None


class TailOptions(TypedDict, total=False):
    """The keyword arguments of `distributions` that ask for sums and their tails.

    Each of `of` is a measure, a list to add, or names with coefficients.
    """

    of: str | Sequence[str | Sequence[str] | Mapping[str, float]]
    given: Sequence[str | Mapping[str, Any]]
    event: EventLike
    quantiles: Sequence[float] | None


def distributions_request(options: Mapping[str, Any]) -> DistributionsRequest:
    """Build a checked request from Python's arguments. Without `of`, `measures` stands in."""
    document = {key: value for key, value in options.items() if value is not None}
    measures, inputs = (document.pop(key, ()) for key in ("measures", "inputs"))
    if len(inputs) or (len(measures) and "of" in document):
        raise BadInput("of: give it without `inputs` and `measures`, and name each measure in it")
    document.setdefault("of", measures)
    for key in document.keys() & {"of", "given", "quantiles"}:
        is_one = isinstance(document[key], str | Mapping) or not isinstance(document[key], Iterable)
        document[key] = [document[key]] if is_one else list(document[key])
    return DistributionsRequest.check(document)


class RuleOptions(TypedDict, total=False):
    """Python's arguments for `Rules`. `events` maps a board's name to a what-if."""

    push: Push | None
    scratch: Scratch | None
    events: Mapping[str, EventLike] | None


class TicketOptions(RuleOptions, total=False):
    """The keyword arguments of `tickets`. `events` maps a board's name to a what-if."""

    precision: float | None


def tickets_document(
    tickets: Sequence[Mapping[str, Any]], board: str | None, options: TicketOptions
) -> dict[str, Any]:
    """Build a request from Python's arguments, and check all of it but the single tickets."""
    return bets_document(Tickets, {"board": board, **options}, tickets=tickets)


def bets_document(model: type[Rules], options: Mapping[str, Any], **bets: object) -> dict[str, Any]:
    """Make a request from Python's arguments, and check all of it but the bets in its lists."""
    document = {key: value for key, value in options.items() if value is not None}
    if isinstance(events := options.get("events"), Mapping):
        document["events"] = {
            name: event.written() if isinstance(event, Event) else event or {}
            for name, event in events.items()
        }
    for field, some in bets.items():
        document[field] = list(some) if isinstance(some, Sequence) else some
    model.check(document)
    return document
