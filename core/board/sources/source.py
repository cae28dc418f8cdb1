"""The one interface between a board and whatever makes its paths."""

import copy
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import NONE, Floats, Ints, Numbering, Options, Process, Setup, no_rows
from jointrank.board.fields import CERTAIN, MAX_FACTOR, is_out
from jointrank.board.models import Event, path_of
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput, show
from jointrank.units import OUT

InputKind = Literal["factor", "presence", "float", "int", "bool"]

_NARROW = np.dtype("<i4")


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(ABC):
    """Says what a board's paths end with, and which events change them.

    Each engine has an adapter that makes the paths. No other code asks which source a board has.
    """

    paths: int
    inputs: Numbering
    measures: Numbering
    seed: int = 0
    steps: int = 0  # the most that one path takes
    clock: int = NONE  # the measure that counts ticks
    table: SampleTable | None = None  # an uploaded one that it reads, which a store must keep
    warnings: tuple[str, ...] = ()  # for every answer

    effects: Ints = no_rows(2)  # [effect] -> without, input
    effect_factors: Floats = no_rows()  # [effect]

    is_fixed: ClassVar[bool] = False
    """Whether its paths are given, so that all scenarios share them and no more can be made."""
    can_refuse: ClassVar[bool] = False
    """Whether a path can fail, so that an event must be scanned before it is stored."""
    is_tabulated_by_engines: ClassVar[bool] = False
    """Whether `Resident.distributions` takes its measures. The host can tabulate any."""
    has_further_planes: ClassVar[bool] = False
    """Whether `Resident.fetch_planes` takes a run of further paths, as many as the board's own."""
    cell_bytes: ClassVar[int] = 4
    """The most that one simulated cell takes."""
    measure_noun: ClassVar[str] = "measure"

    @functools.cached_property
    def voidable(self) -> int:
        """Count the inputs that can be out. They come first, and each has a bit in a mask."""
        return len(self.inputs)

    @functools.cached_property
    def owners(self) -> list[int]:
        """List each measure's input, as `ann` is that of `ann.points`, or NONE."""
        numbers = self.inputs.numbers
        return [numbers.get(name.rpartition(".")[0], NONE) for name in self.measures.names]

    @property
    def summable(self) -> Mapping[str, int]:
        """Map the measures that a list in `of` may name to their numbers."""
        return self.measures.numbers

    @abstractmethod
    def cells(self, measure: int) -> tuple[Fraction | int | None, float]:
        """Return what a measure's cells hold where the user sees 1, and the greatest size of one.

        The first is None for a measure of doubles.
        """

    def fixed_values(self, measures: Sequence[int], scenarios: int) -> dict[int, NDArray[Any]]:
        """Return each measure's [scenario, path]. Only a source that `is_fixed` has them."""
        raise NotImplementedError

    def cell_type(self, measure: int) -> np.dtype[Any]:
        """Return the type in which an engine gives a measure's cells, unless they are fixed."""
        return _NARROW

    def input_kind(self, number: int) -> InputKind:
        """Say which values an input takes."""
        return "factor"

    def first_values(self, spec: Any) -> list[Any]:
        """List the value that the board gives each input, as it is written."""
        return [item.value for item in spec.inputs]

    def options_of(self, name: str, value: Any) -> Options:
        """Read the value of the input `name`, which may be a list of uncertain ones."""
        if type(value) is not list:
            return ((self.value_of(name, value), 1.0),)
        whole = math.fsum(each["chance"] for each in value)
        return tuple((self.value_of(name, each["value"]), each["chance"] / whole) for each in value)

    def value_of(self, name: str, value: Any) -> float:
        """Read one value of an input, or refuse it."""
        if type(value) is float and 0 < value <= MAX_FACTOR:  # nearly every event
            return value
        try:
            return OUT if CERTAIN.check(value) == "out" else float(value) if value > 0 else 0.0
        except ValueError as error:
            raise BadInput(f"{path_of(('inputs', name))}: {error} (got {show(value)})") from None

    def first_setup(self) -> Setup:
        return Setup()

    def setup_after(self, setup: Setup, event: Event) -> Setup:
        """Apply an event's `start` and `scales`, or refuse them."""
        raise self.lacks_moves("scales" if event.start is None else "start")

    def walks_like(self, other: "Source") -> bool:
        """Say whether another source has the same rules, as this one has once it is reloaded."""
        return other is self

    def check_not_left_out(self, name: str, field: str) -> None:  # noqa: B027
        """Refuse, with the cause, a name that would be a measure were it not for a flaw."""

    def lacks_moves(self, field: str) -> BadInput:
        """Return the error for a field that only a board of moves takes."""
        return BadInput(f"{field}: this needs moves, and the board has none")

    def faults(self, setup: Setup) -> Iterable[str]:
        """List what a write is refused for, though a stored board that has it still opens."""
        return ()

    def write(self, process: Process, document: dict[str, Any]) -> None:
        """Bring the board's document up to date with what events have made of its process.

        The caller may edit the document, so it gets copies.
        """
        for item in document.get("inputs", ()):
            if (name := item["id"]) in process.written:
                first, kept = item.get("value", 1), item.pop("was", 1)
                was = process.former.get(name, kept if is_out(first) else first)
                item["value"] = copy.deepcopy(process.written[name])
                if is_out(item["value"]) and was != 1:
                    item["was"] = copy.deepcopy(was)

    def stand_in(self) -> dict[str, Any]:
        """Return the process of a board of moves that costs the host as much, for rehearsals."""
        return {
            "steps": 1,
            "start": {"phase": "only"},
            "inputs": [{"id": "input"}],
            "moves": [{"phase": "only", "weight": 1, "next": None, "by": "input"}],
        }
