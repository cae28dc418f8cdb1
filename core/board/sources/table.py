"""A board whose paths are the rows of a table, and what it refuses for lack of moves."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from jointrank.board.fields import Rule, Text, integer
from jointrank.board.models import (
    EVERY_FAMILY,
    Board,
    Conditions,
    Event,
    Exclusions,
    Families,
    Input,
    Model,
    Payout,
    Quotes,
    RankSettings,
    sized,
)
from jointrank.board.table import ID_PATTERN, is_table_id
from jointrank.errors import BadInput, show


def _table_id(value: Any) -> Any:
    if not is_table_id(value):
        raise ValueError("must be the id that POST /v1/samples gave; a server opens no path")
    return value


_TABLE_ID = Rule(_table_id, {"type": "string", "pattern": f"^{ID_PATTERN}$"})


class SampleBoard(Model):
    """An uploaded table in place of moves, and the conditions to combine."""

    noun: ClassVar[str] = "the board"

    format: Annotated[int, integer(1, 1)] = 1
    description: Text = ""
    samples: Annotated[str, _TABLE_ID]
    inputs: Annotated[list[Input], sized(0, 64)] = []
    conditions: Conditions
    combinations: Families = EVERY_FAMILY
    exclude: Exclusions = []
    quotes: Quotes = []
    payout: Payout = "quotes"
    rank: RankSettings = RankSettings()


AnyBoard = Board | SampleBoard


def needs_moves(field: str) -> BadInput:
    return BadInput(
        f"{field}: this needs moves, and the paths of a board of samples are fixed; "
        "change your simulator and upload its new table"
    )


def check_board(document: object) -> AnyBoard:
    """Validate parsed JSON as the kind of board that it is."""
    if isinstance(document, Board | SampleBoard):
        return document
    if not (isinstance(document, Mapping) and "samples" in document):
        return Board.check(document)
    for field in Board.model_fields:
        if field in document and field not in SampleBoard.model_fields:
            raise BadInput(
                f"{field}: this belongs to a board of moves, and `samples` stands in for those; "
                "remove one or the other"
            )
    board = SampleBoard.check(document)
    for place, item in enumerate(board.inputs):
        if item.spread:
            raise needs_moves(f"inputs[{place}].spread")
        _check_value(f"inputs[{place}].value", item.value)
    return board


def check_event_on_samples(event: Event) -> None:
    for field in ("start", "scales"):
        if getattr(event, field):
            raise needs_moves(field)
    for name, value in (event.inputs or {}).items():
        _check_value(f"inputs[{show(name)}]", value)


def _check_value(field: str, value: Any) -> None:
    for each in [option["value"] for option in value] if isinstance(value, list) else [value]:
        if each not in (1, "out"):
            raise BadInput(
                f'{field}: on a board of samples an input is 1 or "out", since any other value '
                f"needs moves to act on (got {show(each)})"
            )
