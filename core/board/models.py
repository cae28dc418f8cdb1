"""What users send: boards, events and queries.

These models check each field alone. `compiler` and `state` check the references between them.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import ErrorDetails

from jointrank.board import fields
from jointrank.board.fields import (
    FACTOR,
    FINITE,
    NAME,
    NOT_NULL,
    ODDS,
    SCALE,
    TIME,
    Amounts,
    AnyInputValue,
    InputValue,
    Level,
    Name,
    Names,
    Odds,
    OddsOrNull,
    Rule,
    SpanOrNull,
    Subject,
    Text,
    Time,
    Weight,
    integer,
    number,
)
from jointrank.errors import BadInput, show, suggest
from jointrank.model.typed import MOST_INPUTS
from jointrank.units import M, milli, ppm

MAX_TOP = 10_000
MAX_RESULTS = 10_000
MAX_COMBINATION = 16
MAX_CONDITIONS = 256
MAX_GIVEN = 256
MAX_PATHS = 2**23
MAX_THRESHOLDS = 2048
_NAME_CHARACTERS, _LONGEST_NAME = "A-Za-z0-9_-", 64
NAME_PATTERN = f"[{_NAME_CHARACTERS}]{{1,{_LONGEST_NAME}}}"
"""What a board's name must match."""
_is_board_name = re.compile(NAME_PATTERN).fullmatch

By = Literal["lift", "edge", "probability"]
Push = Literal["lose", "drop"]


def sized(least: int, most: int) -> Any:
    return Field(min_length=least, max_length=most, fail_fast=True)


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _absent_is_not_null(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Remove `null` from a schema, since `None` only marks an absent field in Python."""
    for name, field in model.model_fields.items():
        described = schema["properties"][field.alias or name]
        if NOT_NULL in field.metadata:
            described.update(described.pop("anyOf")[0])
        if (default := described.pop("default", None)) is not None:
            described["default"] = _without_nulls(default)


class Model(BaseModel):
    """A strict model whose errors are `BadInput`."""

    model_config = ConfigDict(
        extra="forbid", strict=True, frozen=True, json_schema_extra=_absent_is_not_null
    )
    noun: ClassVar[str] = "the body"

    @classmethod
    def check(cls, document: object) -> Self:
        """Validate parsed JSON."""
        try:
            model: Self = cls.__pydantic_validator__.validate_python(document)
        except ValidationError as error:
            problems = error.errors(include_url=False)
            # A misspelt field also shows as a missing one; the misspelling is the cause.
            misspelt = (problem for problem in problems if problem["type"] == "extra_forbidden")
            raise BadInput(_explain(cls, next(misspelt, problems[0]))) from None
        return model

    def written(self) -> dict[str, Any]:
        """Return the fields that were given, as JSON values."""
        write = self.__pydantic_serializer__.to_python
        fields: dict[str, Any] = write(self, by_alias=True, exclude_unset=True, warnings=False)
        return fields


class Start(Model):
    """Where every path begins."""

    phase: Name
    clock: Time = 0
    level: Level = 0
    counters: Amounts = {}
    horizon: Annotated[float | None, TIME] = None


class Input(Model):
    """Something whose value multiplies the weight of its moves."""

    id: Name
    value: InputValue = 1
    was: Annotated[InputValue, Field(description="While it is out, the value that it had")] = 1
    spread: Annotated[float, number(0, 0.75, ppm)] = 0


class Effect(Model):
    """While `without` is 0 or out, the value of `input` is multiplied by `factor`."""

    without: Name
    input: Name
    factor: Annotated[float, FACTOR]


class Regime(Model):
    """A range of clock and level in which moves take other weights."""

    name: Name
    clock: SpanOrNull = None
    level: SpanOrNull = None


class Move(Model):
    """One thing that can happen in a phase."""

    phase: Name
    weight: Weight
    next: Annotated[str | None, NAME.or_null()]
    by: Annotated[str | None, NAME] = None
    time: Time = 0
    shift: Annotated[int, integer(-10_000, 10_000)] = 0
    credit: Annotated[dict[Name, Annotated[int, integer(0, M)]], Field(max_length=8)] = {}
    retire: bool = False


class Bounded(Protocol):
    """A condition, or a leg that is written like one."""

    @property
    def of(self) -> Any: ...
    @property
    def min(self) -> float | None: ...
    @property
    def max(self) -> float | None: ...
    @property
    def over(self) -> float | None: ...
    @property
    def under(self) -> float | None: ...


class Condition(Model):
    """A statement about how a path ends."""

    id: Name
    of: Subject
    min: Annotated[float | None, FINITE] = None
    max: Annotated[float | None, FINITE] = None
    over: Annotated[float | None, FINITE] = None
    under: Annotated[float | None, FINITE] = None
    odds: Annotated[float | str | None, ODDS] = None
    needs: Annotated[Names | None, NOT_NULL] = None
    push: Annotated[Push | None, NOT_NULL] = None

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.id.startswith("!"):
            raise ValueError('an id cannot start with "!", which marks an opposite in a query')
        if self.min is None and self.max is None and self.over is None and self.under is None:
            raise ValueError("give at least one of min, max, over and under")
        return self


class Family(Model):
    """All combinations of one size."""

    size: Annotated[int, integer(1, 4)]
    from_: Annotated[Names | None, NOT_NULL, Field(alias="from")] = None


class Quote(Model):
    """The price offered for exactly one set of conditions."""

    conditions: Annotated[list[Name], sized(1, MAX_COMBINATION), AfterValidator(fields.distinct)]
    odds: Odds


class RankSettings(Model):
    """How combinations are ordered, and how many are returned."""

    by: Annotated[By, Field(description="What to rank by")] = "lift"
    top: Annotated[int, integer(1, MAX_TOP), Field(description="How many results")] = 10
    caution: Annotated[
        float | None, number(0, 10, milli), Field(description="Standard errors taken off")
    ] = None


class PathWeight(Model):
    """The measure that weighs each path, and how it does."""

    relative: Annotated[str | None, NAME] = None
    log: Annotated[str | None, NAME] = None
    ratio: Annotated[str | None, NAME] = None

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("give exactly one of relative, log and ratio, or write null")
        return self


class Extras(Model):
    """What a call may ask for beside its ranking."""

    movers: Annotated[
        int, integer(1, MAX_CONDITIONS), Field(description="Add the conditions that moved most")
    ] = 0
    depth: Annotated[int, integer(1, 2), Field(description="The most other inputs out at once")] = 2


Conditions = Annotated[list[Condition], sized(1, MAX_CONDITIONS)]
Families = Annotated[list[Family], sized(0, 4)]
Exclusions = Annotated[list[Names], sized(0, 1024)]
Quotes = Annotated[list[Quote], sized(0, 10_000)]
Payout = Literal["quotes", "product"]

_GIVEN_LEG = WithJsonSchema(
    {"type": ["string", "object", "null"], "description": "As a ticket's leg"}
)
GivenLegs = Annotated[dict[Name, Annotated[Any, _GIVEN_LEG]], Field(max_length=2 * MAX_GIVEN)]
"""Each leg is checked when it is settled on the board. An event may remove as many as it adds."""

EVERY_FAMILY = [Family(size=size) for size in (2, 3, 4)]


class Board(Model):
    """A process as a table of moves, and the conditions to combine."""

    noun: ClassVar[str] = "the board"

    format: Annotated[int, integer(1, 1)] = 1
    description: Text = ""
    seed: Annotated[int, integer(0, 2**53 - 1)] = 0
    paths: Annotated[int, integer(1, MAX_PATHS)] = 10_000
    steps: Annotated[int, integer(1, 65_536)]
    horizon: Annotated[float | None, TIME] = None
    overtime: Time = 0
    start: Start
    inputs: Annotated[list[Input], sized(1, 64)]
    effects: Annotated[list[Effect], sized(0, 4096)] = []
    regimes: Annotated[list[Regime], sized(0, 8)] = []
    moves: Annotated[list[Move], sized(1, 16_384)]
    scales: Annotated[dict[Name, Annotated[float, SCALE]], Field(max_length=1025)] = {}
    conditions: Conditions
    combinations: Families = EVERY_FAMILY
    exclude: Exclusions = []
    quotes: Quotes = []
    payout: Payout = "quotes"
    rank: RankSettings = RankSettings()
    given: GivenLegs = {}
    weight: PathWeight | None = None


class StartChange(Model):
    """A change that is merged into `start` key by key; `horizon: null` drops the override."""

    phase: Annotated[str | None, NAME] = None
    clock: Annotated[float | None, TIME] = None
    level: Annotated[int | None, integer(-(10**9), 10**9)] = None
    counters: Amounts = {}
    horizon: Annotated[float | None, TIME.or_null()] = None


_InputValues = Annotated[dict[Name, AnyInputValue], Field(max_length=MOST_INPUTS)]


class Event(Model):
    """A change to a board. It applies whole or not at all."""

    noun: ClassVar[str] = "the event"

    inputs: Annotated[_InputValues | None, NOT_NULL] = None
    odds: Annotated[dict[Name, OddsOrNull] | None, Field(max_length=256), NOT_NULL] = None
    quotes: Annotated[Quotes | None, NOT_NULL] = None
    start: Annotated[StartChange | None, NOT_NULL] = None
    scales: Annotated[
        dict[Name, Annotated[float | None, SCALE.or_null()]] | None,
        Field(max_length=1025),
        NOT_NULL,
    ] = None
    remove: Annotated[Names | None, NOT_NULL] = None
    conditions: Annotated[Annotated[list[Condition], sized(0, MAX_CONDITIONS)] | None, NOT_NULL] = (
        None
    )
    given: Annotated[GivenLegs | None, NOT_NULL] = None
    paths: Annotated[int | None, integer(1, MAX_PATHS)] = None
    anchor: Annotated[str | None, NAME, Field(description="Marks what an anchoring asked")] = None
    id: Annotated[str | None, NAME] = None
    if_version: Annotated[int | None, integer(0, 2**53 - 1)] = None
    if_inputs: Annotated[_InputValues | None, NOT_NULL] = None

    @property
    def edits_board(self) -> bool:
        """Say whether it changes the conditions or the number of paths, and not only the state."""
        return bool(self.conditions or self.remove or self.paths)


EventLike = Event | Mapping[str, Any] | None


class Query(Model):
    """Combinations to price; `!id` is a condition's opposite."""

    noun: ClassVar[str] = "the query"

    combinations: Annotated[
        list[Annotated[list[Text], sized(1, MAX_COMBINATION)]], sized(0, MAX_RESULTS)
    ]
    subsets: bool = False
    event: Event = Event()


def board_name_from(stem: str) -> str:
    """Turn a file's stem into a name by which a leg or a what-if can refer to its board."""
    return re.sub(f"[^{_NAME_CHARACTERS}]", "_", stem)[:_LONGEST_NAME]


def _board_name(name: Any) -> str:
    if not isinstance(name, str) or not _is_board_name(name):
        raise ValueError("a board's name is 1 to 64 of A-Z a-z 0-9 _ -")
    return name


BOARD_NAME = Rule(_board_name, {"type": "string", "pattern": f"^{NAME_PATTERN}$"})


def check_name(name: object) -> None:
    try:
        _board_name(name)
    except ValueError:
        raise BadInput(
            f"name: {show(name)} cannot name a board; use 1 to 64 of A-Z a-z 0-9 _ -"
        ) from None


def path_of(location: tuple[int | str, ...]) -> str:
    """Write the location of a validation error as a field's path, such as `moves[3].next`."""
    text = ""
    for part in location:
        if isinstance(part, int):
            text += f"[{part}]"
        elif part.isidentifier() and len(part) <= 128:
            text += f".{part}"
        elif part != "[key]":
            text += f"[{show(part)}]"
    return text.removeprefix(".")


def _model_in(annotation: Any) -> type[Model] | None:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _fields_at(model: type[Model], location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        if part in model.model_fields:
            model = _model_in(model.model_fields[str(part)].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _explain(model: type[Model], problem: ErrorDetails) -> str:
    """Word one of pydantic's errors as the field, the reason and the value."""
    location, kind = problem["loc"], problem["type"]
    field = path_of(location) or model.noun
    if kind == "extra_forbidden":
        remedy = suggest(str(location[-1]), _fields_at(model, location[:-1]))
        return f"{field}: unknown field; {remedy}"
    if kind == "missing":
        return f"{field}: missing; this field is required"
    if kind in ("model_type", "dict_type"):
        reason = "must be an object"
    elif kind in fields.TEXT_FAULTS:
        reason = fields.TEXT_FAULTS[kind]
    else:
        reason = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
        reason = re.sub(r"^\w+ should have", "must have", reason).replace(" after validation", "")
    return f"{field}: {reason} (got {show(problem['input'])})"
