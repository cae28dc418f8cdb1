"""The steps of each operation, for `Scanner` and the routes alike.

An operation checks its request when it is made, then runs on a resident, then describes its
result. Its caller chooses where each step runs: in line, or on a queue's thread.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, NamedTuple, Self, TypeVar

from jointrank.board.budgets import Budgets
from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.edits import advanced
from jointrank.board.models import Event, Query
from jointrank.board.state import apply_event, check_faults
from jointrank.engine.protocol import PAYOUT, Prices, Questions, Resident
from jointrank.engine.resolving import (
    resolve_query,
)
from jointrank.engine.sample import (
    MAX_PART_BYTES,
    Planes,
    Sample,
    plane_words,
    planes_bytes,
)
from jointrank.pricing.combinations import price_questions
from jointrank.pricing.refunds import add_refunds
from jointrank.render.describe import Describer

T = TypeVar("T")
R = TypeVar("R")
B = TypeVar("B", bound="NamedBoard")

# About a millisecond's work for the host. The engine takes anything larger, where its paths lie.
_HOST_PLANES_BYTES = 8 * 2**20
_HOST_WORDS = 2**21
_BRIEF_RESULTS, _BRIEF_WORDS = 128, 2**15

_new = tuple.__new__  # in half the time of a named tuple's own constructor


class NamedBoard:
    """What all the versions of one compiled board share."""

    def __init__(self, name: str, board: CompiledBoard, budgets: Budgets) -> None:
        self.name, self.board, self.budgets = name, board, budgets
        self.describer = Describer(board, name)
        self.most_paths = budgets.most_paths(board)
        self.most_choices = self.most_paths // board.paths

    def reshaped(self, board: CompiledBoard) -> Self:
        """The same name for this board, once an event has added or removed conditions."""
        return type(self)(self.name, board, self.budgets)


class Version(NamedTuple, Generic[B]):
    """A board at one moment. Later events do not change it, so any work may take its time."""

    named: B
    number: int
    state: State
    sample: Sample

    def after(self, event: Event, step: int = 0) -> "Version[B]":
        """This version with `event` applied and `step` added to its number, if within budget."""
        named, number, before, sample = self
        if event.conditions or event.remove:
            named, number, state, sample = self.at(number, *advanced(named.board, before, event))
        else:
            state = apply_event(named.board, before, event)
            sample = _inherited(sample, before, state)
        if event.start:
            check_faults(named.board, state, (named.board, before))
        if state.process.choices > named.most_choices:
            named.budgets.check(named.board, state)
        return _new(Version, (named, number + step, state, sample))

    def at(self, number: int, board: CompiledBoard, state: State) -> "Version[B]":
        """Another version. It inherits as much of the sample as still holds."""
        named, _, before, sample = self
        sample = _inherited(sample, before, state)
        if board is not named.board:
            named = named.reshaped(board)
        return _new(Version, (named, number, state, sample))

    def afresh(self) -> "Version[B]":
        """The same, with nothing simulated yet."""
        return self._replace(sample=Sample())


def _inherited(sample: Sample, before: State, after: State) -> Sample:
    """Return as much of the sample of `before` as still holds for `after`."""
    if after.process is not before.process:
        return Sample()
    return sample if after.lines is before.lines else sample.with_other_lines()


class Operation(ABC, Generic[T, R]):
    """A question about one version, with a result `T` and a reply `R`."""

    version: Version[Any]
    reads_planes = False  # of the sample, on the host
    is_brief = False  # recalling and describing it take about a tenth of a millisecond at most
    is_bulk = False  # running it may take many scans

    def recall(self, engine: str) -> Callable[[], T] | None:
        """A call that needs no resident, if the sample has what it takes from this engine."""
        return None

    @abstractmethod
    def run(self, resident: Resident) -> T:
        """The result. It simulates only what neither the sample nor the resident holds."""

    @abstractmethod
    def describe(self, result: T, engine: str) -> R:
        """The reply."""


class PricingOperation(Operation[Prices, R]):
    def __init__(self, version: Version[Any], questions: Questions) -> None:
        named, _, state, _ = self.version = version
        board, count, self._questions = named.board, len(questions.literals), questions
        words = count * state.choices * plane_words(board)
        self.reads_planes = (
            words <= _HOST_WORDS and planes_bytes(board, state) <= _HOST_PLANES_BYTES
        )
        self.is_brief = count <= _BRIEF_RESULTS and words <= _BRIEF_WORDS

    def recall(self, engine: str) -> Callable[[], Prices] | None:
        planes = self.version.sample.held_planes(engine) if self.reads_planes else None
        return planes and partial(self._on_host, planes)

    def run(self, resident: Resident) -> Prices:
        named, _, state, sample = self.version
        if self.reads_planes:
            return self._on_host(sample.planes(resident, state))
        prices = resident.query(state, self._questions, sample)
        if state.lines.refunded and prices.rows[:, PAYOUT].any():
            is_small = planes_bytes(named.board, state) <= MAX_PART_BYTES
            planes = (
                sample.planes(resident, state) if is_small else resident.fetch_planes(state, sample)
            )
            add_refunds(named.board, state, planes, self._questions.literals, prices.rows)
        return prices

    def _on_host(self, planes: Planes) -> Prices:
        board, state = self.version.named.board, self.version.state
        prices = price_questions(board, state, planes, self._questions)
        if state.lines.refunded:
            add_refunds(board, state, planes, self._questions.literals, prices.rows)
        return prices


class QueryOperation(PricingOperation[bytes]):
    def __init__(self, version: Version[Any], query: Query) -> None:
        named, _, state, _ = version
        board, budgets = named.board, named.budgets
        self._query = resolve_query(board, state, query.combinations, query.subsets)
        count = len(self._query.questions.literals)
        budgets.check_part("combinations", state.choices * board.paths, count, budgets.slots)
        super().__init__(version, self._query.questions)

    def describe(self, result: Prices, engine: str) -> bytes:
        named: NamedBoard = self.version.named
        return named.describer.prices(result, self._query, self.version.number)
