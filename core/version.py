"""A board at one moment, which is what events make and questions ask about."""

from typing import Generic, NamedTuple, Self, TypeVar

from jointrank.board.budgets import Budgets
from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.edits import advanced
from jointrank.board.models import Event
from jointrank.board.state import apply_event, check_faults, has_mass
from jointrank.engine.sample import Sample
from jointrank.render.describe import Describer

B = TypeVar("B", bound="NamedBoard")

_new = tuple.__new__  # in half the time of a named tuple's own constructor


class NamedBoard:
    """What all the versions of one compiled board share."""

    def __init__(self, name: str, board: CompiledBoard, budgets: Budgets, engine: str) -> None:
        self.name, self.board, self.budgets, self._engine = name, board, budgets, engine
        self.describer = Describer(board, name)
        self.most_paths = budgets.most_paths(board)
        self.most_choices = self.most_paths // board.paths

    @property
    def engine(self) -> str:
        """Name the engine that answers for the board now."""
        return self._engine

    def reshaped(self, board: CompiledBoard) -> Self:
        """Give the same name to `board`, in which an event has added or removed conditions."""
        return type(self)(self.name, board, self.budgets, self.engine)

    def check_guards(self, version: "Version[Self]", event: Event) -> None:
        """Refuse an event whose `if_version` or `if_inputs` is stale. Only a server does."""


class Version(NamedTuple, Generic[B]):
    """A board at one moment. No event changes it, so work on it may take its time."""

    named: B
    number: int
    state: State
    sample: Sample

    @property
    def board(self) -> CompiledBoard:
        return self.named.board

    def after(self, event: Event, step: int = 0) -> "Version[B]":
        """Return this version with `event` applied and `step` added to its number."""
        named, number, before, sample = self
        if event.if_version is not None or event.if_inputs:
            named.check_guards(self, event)
        if event.edits_board:
            named, number, state, sample = self.at(number, *advanced(named.board, before, event))
        else:
            state = apply_event(named.board, before, event)
            sample = _inherited(sample, before, state)
        if state.process.setup is not before.process.setup:
            check_faults(named.board, state, (named.board, before))
        if state.process.choices > named.most_choices:
            named.budgets.check(named.board, state)
        return _new(Version, (named, number + step, state, sample))

    def at(self, number: int, board: CompiledBoard, state: State) -> "Version[B]":
        """Return another version, which inherits as much of the sample as still holds."""
        named = self.named if board is self.named.board else self.named.reshaped(board)
        return _new(Version, (named, number, state, _inherited(self.sample, self.state, state)))

    @property
    def has_mass(self) -> bool:
        return has_mass(self.board, self.state)

    def may_refuse(self, before: State) -> bool:
        """Say whether a scan may show that this version cannot follow the state `before`."""
        board, state = self.named.board, self.state
        return board.source.can_refuse or (
            has_mass(board, state)
            and (state.given is not before.given or state.process is not before.process)
        )

    def afresh(self) -> "Version[B]":
        """Return this version with nothing simulated yet."""
        return self._replace(sample=Sample(self.sample.room_bytes))

    def check_budget(self) -> None:
        """Refuse a version that is over budget, as a stored one is once the limits are lowered."""
        if self.state.process.choices > self.named.most_choices:
            self.named.budgets.check(self.board, self.state)


def _inherited(sample: Sample, before: State, after: State) -> Sample:
    """Return as much of the sample of `before` as still holds for `after`."""
    if after.process is not before.process:
        return Sample(sample.room_bytes)
    return sample if after.lines is before.lines else sample.with_other_lines()
