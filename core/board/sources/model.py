"""The source whose paths are made by the user's own Python function."""

import copy
import functools
import math
import threading
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from jointrank.board.compiled import NONE, Numbering, Process
from jointrank.board.fields import NOT_NULL, AnyInputValue, Name, Text, integer
from jointrank.board.models import (
    EVERY_FAMILY,
    MAX_PATHS,
    Board,
    Conditions,
    Exclusions,
    Families,
    GivenLegs,
    Model,
    PathWeight,
    Payout,
    Quotes,
    RankSettings,
    sized,
)
from jointrank.board.names import defined_once, look_up
from jointrank.board.sources.source import InputKind, Source
from jointrank.board.sources.table import TABLE_ID, check_table
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput, OverBudget, show
from jointrank.model.errors import ModelError
from jointrank.model.isolation import compiling
from jointrank.model.typed import (
    DEFAULT_STEPS,
    GREATEST_WHOLE,
    MOST_INPUTS,
    MOST_STEPS,
    STOPPED,
    WORK_PER_STEP,
    Input,
    Kind,
    Program,
    stored_type,
)
from jointrank.units import OUT

_UNLIMITED = 2**62
_DTYPES: dict[str, np.dtype[Any]] = {
    "i32": np.dtype("<i4"),
    "i64": np.dtype("<i8"),
    "f64": np.dtype("<f8"),
}


class ModelInput(Model):
    """Overrides the default of one of the model's inputs."""

    id: Name
    value: Annotated[AnyInputValue | None, NOT_NULL] = None


class ModelBoard(Model):
    """A Python function in place of moves, and the conditions to combine."""

    noun: ClassVar[str] = "the board"

    format: Annotated[int, integer(1, 1)] = 1
    description: Text = ""
    model: Annotated[Text, Field(description="Python source that defines `path`")]
    samples: Annotated[str | None, TABLE_ID] = None
    seed: Annotated[int, integer(0, 2**53 - 1)] = 0
    paths: Annotated[int, integer(1, MAX_PATHS)] = 10_000
    steps: Annotated[int, integer(1, MOST_STEPS)] = DEFAULT_STEPS
    inputs: Annotated[list[ModelInput], sized(0, MOST_INPUTS)] = []
    conditions: Conditions
    combinations: Families = EVERY_FAMILY
    exclude: Exclusions = []
    quotes: Quotes = []
    payout: Payout = "quotes"
    rank: RankSettings = RankSettings()
    given: GivenLegs = {}
    weight: PathWeight | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Simulator(Source):
    """A compiled model as a source of paths.

    The inputs that can be out come first. `steps` is what every path is sure to cost.
    """

    program: Program
    most_steps: int | None  # of one scan, over all its paths and scenarios

    can_refuse: ClassVar[bool] = True
    has_further_planes: ClassVar[bool] = True
    cell_bytes: ClassVar[int] = 8

    @functools.cached_property
    def voidable(self) -> int:
        return sum(each.is_presence for each in self.program.inputs)

    @functools.cached_property
    def owners(self) -> list[int]:
        present = dict(zip(self.inputs.names, range(self.voidable), strict=False))
        return [present.get(each.owner or "", NONE) for each in self.program.measures]

    @functools.cached_property
    def rows(self) -> list[NDArray[Any]]:
        """Return the columns that the model reads, as 64-bit whole numbers or doubles."""
        table, found = self.table, []
        for name in self.program.columns if table else ():
            assert table
            place = table.names.index(name)
            cells, decimals = table.values[place], table.columns[place].decimals
            if decimals:
                found.append(cells / 10.0**decimals if decimals > 0 else cells * 10.0**-decimals)
            else:
                found.append(
                    np.ascontiguousarray(cells, np.float64 if decimals is None else np.int64)
                )
        return found

    def cells(self, measure: int) -> tuple[Fraction | int | None, float]:
        found = self.program.measures[measure]
        return (None, 1) if found.kind == "float" else (1, max(-found.low, found.high))

    def cell_type(self, measure: int) -> np.dtype[Any]:
        return _DTYPES[stored_type(self.program.measures[measure])]

    def input_kind(self, number: int) -> InputKind:
        parameter = self.program.inputs[number]
        return "presence" if parameter.is_presence else parameter.kind

    def first_values(self, spec: Any) -> list[Any]:
        defined_once("inputs", [item.id for item in spec.inputs])
        values = list(map(_default_of, self.program.inputs))
        for place, item in enumerate(spec.inputs):
            number = look_up(self.inputs, item.id, f"inputs[{place}].id", "input")
            values[number] = values[number] if item.value is None else item.value
        return values

    def value_of(self, name: str, value: Any) -> float:
        parameter = self.program.inputs[self.inputs.numbers[name]]
        is_number = type(value) in (int, float)
        if parameter.kind == "float" and is_number:
            return float(value)
        if (
            parameter.kind == "int"
            and is_number
            and abs(value) <= GREATEST_WHOLE
            and value % 1 == 0
        ):
            return float(value)
        if parameter.is_presence and value in (1, "out"):
            return OUT if value == "out" else 1.0
        if parameter.kind == "bool" and not parameter.is_presence and value in (0, 1):
            return float(value)
        if value == "out":
            wanted = "cannot be out; only the keys of the model's dict `present` can"
        elif parameter.is_presence:
            wanted = 'must be 1 or "out", as it is a key of `present`'
        else:
            kinds = {
                "float": "a number",
                "int": "a whole number up to 2^53",
                "bool": "true or false",
            }
            wanted = f"must be {kinds[parameter.kind]}, as its default is {show(parameter.default)}"
            wanted += "; for a fraction, make the default a float" * (parameter.kind == "int")
        raise BadInput(f"inputs[{show(name)}]: {wanted} (got {show(value)})")

    def write(self, process: Process, document: dict[str, Any]) -> None:
        """List every input, so that a reader of the board learns what an event can change."""
        given = {
            item["id"]: item["value"] for item in document.get("inputs", ()) if "value" in item
        }
        given |= copy.deepcopy(dict(process.written))
        document["inputs"] = [
            {"id": each.id, "value": given.get(each.id, _default_of(each))}
            for each in self.program.inputs
        ]

    def lacks_moves(self, field: str) -> BadInput:
        if field == "market":
            return BadInput(
                "market: a model has no scales, so name the inputs to move, as in "
                '"inputs": {"rate": [0.1, 5]}, or --input rate=0.1:5'
            )
        return BadInput(f"{field}: this needs moves; on a board with a model, change its inputs")

    def walks_like(self, other: Source) -> bool:
        return (
            isinstance(other, Simulator)
            and (other.program.text, other.seed) == (self.program.text, self.seed)
            and (other.table and other.table.id) == (self.table and self.table.id)
        )

    def work_left(self, paths: int) -> int:
        """Return the operations that this many paths may report, beyond their certain work."""
        if self.most_steps is None:
            return _UNLIMITED
        spare = self.most_steps * WORK_PER_STEP - paths * self.program.least_work
        return min(max(spare, 0), _UNLIMITED)

    def refusal(self, path: int, code: int) -> BadInput:
        """Return the error for a path that ended with a code."""
        if code == STOPPED:
            return OverBudget(
                f"paths: the model takes more than the budget of {self.most_steps:,} steps over "
                "all its paths and scenarios; use fewer paths or turns, or raise --max-steps"
            )
        line, message = self.program.faults[code - 1]
        return ModelError(message, line, self.program.text, path)


def _default_of(parameter: Input) -> Any:
    return (1 if parameter.default else "out") if parameter.is_presence else parameter.default


_programs = weakref.WeakValueDictionary[object, Program]()
"""A board that is put again, or loaded from the store, shares the program that is in use."""
_latest: list[Program] = []
"""The last few programs stay, so a board that is checked and then put is compiled once."""
_lock = threading.Lock()


def _program_of(text: str, steps: int, kinds: dict[str, Kind] | None) -> Program:
    from jointrank.model.compiler import compile_model  # a client has no need of the compiler

    key = (text, steps, None if kinds is None else tuple(kinds.items()))
    program = _programs.get(key) or compiling(compile_model, text, steps, kinds)
    with _lock:
        program = _programs.setdefault(key, program)
        _latest[:] = [each for each in _latest[-3:] if each is not program] + [program]
    return program


def simulator_of(spec: ModelBoard, table: SampleTable | None, most_steps: int | None) -> Simulator:
    kinds: dict[str, Kind] | None = None
    table = check_table(spec.samples, table) if spec.samples else None
    if table:
        kinds = {each.name: "int" if each.decimals == 0 else "float" for each in table.columns}
    try:
        program = _program_of(spec.model, spec.steps, kinds)
    except ModelError as error:
        for flaw in table.header.flaws if table else ():
            if table and f"no column {show(flaw.column)}" in error.reason:
                table.check_not_flawed(flaw.column, "model")
        raise
    return Simulator(
        program=program,
        most_steps=most_steps,
        table=table,
        paths=table.paths if table else spec.paths,
        seed=spec.seed,
        steps=max(math.ceil(program.least_work / WORK_PER_STEP), 1),
        inputs=Numbering([each.id for each in program.inputs]),
        measures=Numbering([each.id for each in program.measures]),
    )


def check_model_board(document: Mapping[str, Any]) -> ModelBoard:
    """Validate a board with a model, which in Python may be the function itself."""
    for field in Board.model_fields:
        if field in document and field not in ModelBoard.model_fields:
            raise BadInput(
                f"{field}: this belongs to a board of moves, and `model` stands in for those; "
                "remove one or the other"
            )
    if "samples" in document and "paths" in document:
        raise BadInput("paths: with `samples`, each row of the table is one path; remove `paths`")
    written = with_model_text(document)
    if isinstance(given := written.get("inputs"), Mapping):  # as an event writes them
        written["inputs"] = [{"id": name, "value": value} for name, value in given.items()]
    return ModelBoard.check(written)


def with_model_text(document: Mapping[str, Any]) -> dict[str, Any]:
    """Return a board in which a `model` that is a function has become its text."""
    if not callable(document.get("model")):
        return dict(document)
    from jointrank.model.gather import model_text

    return {**document, "model": model_text(document["model"])}
