"""The source whose paths are the rows of an uploaded table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, ClassVar

from numpy.typing import NDArray

from jointrank.board.compiled import Numbering
from jointrank.board.fields import Rule, Text, integer
from jointrank.board.models import (
    EVERY_FAMILY,
    Board,
    Conditions,
    Exclusions,
    Families,
    GivenLegs,
    Input,
    Model,
    PathWeight,
    Payout,
    Quotes,
    RankSettings,
    sized,
)
from jointrank.board.names import defined_once
from jointrank.board.sources.source import InputKind, Source
from jointrank.board.table import ID_PATTERN, SampleTable, is_table_id
from jointrank.errors import BadInput, show


def _table_id(value: Any) -> Any:
    if not is_table_id(value):
        raise ValueError("must be the id that POST /v1/samples gave; a server opens no path")
    return value


TABLE_ID = Rule(_table_id, {"type": "string", "pattern": f"^{ID_PATTERN}$"})


class SampleBoard(Model):
    """An uploaded table in place of moves, and the conditions to combine."""

    noun: ClassVar[str] = "the board"

    format: Annotated[int, integer(1, 1)] = 1
    description: Text = ""
    samples: Annotated[str, TABLE_ID]
    inputs: Annotated[list[Input], sized(0, 64)] = []
    conditions: Conditions
    combinations: Families = EVERY_FAMILY
    exclude: Exclusions = []
    quotes: Quotes = []
    payout: Payout = "quotes"
    rank: RankSettings = RankSettings()
    given: GivenLegs = {}
    weight: PathWeight | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows(Source):
    """A table's rows as paths, with a measure for each column. An input can only be in or out."""

    table: SampleTable

    is_fixed: ClassVar[bool] = True
    measure_noun: ClassVar[str] = "column"

    def cells(self, measure: int) -> tuple[Fraction | int | None, float]:
        column = self.table.columns[measure]
        decimals, largest = column.decimals, column.largest
        if decimals is None:
            return None, largest
        return 10**decimals if decimals >= 0 else Fraction(10) ** decimals, largest

    def fixed_values(self, measures: Sequence[int], scenarios: int) -> dict[int, NDArray[Any]]:
        return self.table.values_of(measures, scenarios)

    def input_kind(self, number: int) -> InputKind:
        return "presence"

    def value_of(self, name: str, value: Any) -> float:
        if value != 1 and value != "out":
            _check_value(f"inputs[{show(name)}]", value)
        return super().value_of(name, value)

    def check_not_left_out(self, name: str, field: str) -> None:
        self.table.check_not_flawed(name, field)

    def lacks_moves(self, field: str) -> BadInput:
        return _needs_moves(field)


def check_table(table_id: str, table: SampleTable | None) -> SampleTable:
    """Return the table that a board names, or refuse the board if this is not it."""
    if table is None or table.id != table_id:
        raise BadInput(
            f"samples: there is no table {table_id} here; upload it, or give its file or frame"
        )
    return table


def rows_of(spec: SampleBoard, table: SampleTable | None) -> Rows:
    inputs = defined_once("inputs", [item.id for item in spec.inputs])
    table = check_table(spec.samples, table)
    return Rows(table=table, paths=table.paths, inputs=inputs, measures=Numbering([*table.names]))


def check_sample_board(document: Mapping[str, Any]) -> SampleBoard:
    """Validate a board of samples, and refuse by name whatever would need moves."""
    for field in Board.model_fields:
        if field in document and field not in SampleBoard.model_fields:
            raise BadInput(
                f"{field}: this belongs to a board of moves, and `samples` stands in for those; "
                "remove one or the other"
            )
    board = SampleBoard.check(document)
    for place, item in enumerate(board.inputs):
        if item.spread:
            raise _needs_moves(f"inputs[{place}].spread")
        _check_value(f"inputs[{place}].value", item.value)
    return board


def _needs_moves(field: str) -> BadInput:
    return BadInput(
        f"{field}: this needs moves, and the paths of a board of samples are fixed; "
        "change your simulator and upload its new table"
    )


def _check_value(field: str, value: Any) -> None:
    for each in [option["value"] for option in value] if isinstance(value, list) else [value]:
        if each not in (1, "out"):
            raise BadInput(
                f'{field}: on a board of samples an input is 1 or "out", since any other value '
                f"needs moves to act on (got {show(each)})"
            )
