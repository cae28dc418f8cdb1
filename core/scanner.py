"""The scan as a Python object, with no server."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import orjson

from jointrank.answers import Answer, Cascade, DistributionsAnswer, QueryAnswer
from jointrank.board.budgets import Budgets
from jointrank.board.compiled import Rank
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.models import Board, By, Event, EventLike, Query
from jointrank.board.reading import read_board_file, read_json
from jointrank.board.state import board_document
from jointrank.engine.choice import Preference, choose_engine
from jointrank.engine.protocol import DEFAULT_THRESHOLDS, Engine
from jointrank.engine.sample import Sample

# Operations load Numba, which a client does not need, so methods import them.
if TYPE_CHECKING:
    from jointrank.operations import NamedBoard, Operation, Version


class Scanner:
    """One board, resident on an engine. Use it from one thread at a time.

    `board` is a JSON or YAML file, the name of an example board, a dict or a `Board`.
    An event's `id` and `if_version` matter only to a server.
    """

    def __init__(
        self,
        board: str | PathLike[str] | Mapping[str, Any] | Board,
        *,
        engine: Preference | Engine = "auto",
        name: str | None = None,
        budgets: Budgets | None = None,
    ) -> None:
        from jointrank.operations import NamedBoard, Version

        if isinstance(board, str | PathLike):
            name, board = name or Path(board).stem, read_board_file(board)
        self._board, state = compile_board(_plain(board))
        budgets = budgets or Budgets()
        budgets.check(self._board, state)
        self.engine = choose_engine(engine).engine if isinstance(engine, str) else engine
        self.name = (name or "board").encode(errors="replace").decode()  # a file's may be any bytes
        self._current = Version(NamedBoard(self.name, self._board, budgets), 1, state, Sample())
        self._resident = self.engine.load(self._board)
        first_input = dict.fromkeys(self._board.inputs.names[:1], 0.5)
        self._rehearsed_event = orjson.dumps({"inputs": first_input})

    @property
    def version(self) -> int:
        """It starts at 1, and rises with each event."""
        return self._current.number

    @version.setter
    def version(self, number: int) -> None:
        self._current = self._current._replace(number=number)

    def ranking(
        self,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
    ) -> Answer:
        """The current answer."""
        return self.what_if(None, by=by, top=top, caution=caution, masks=masks)

    def what_if(
        self,
        event: EventLike,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
    ) -> Answer:
        """The answer that `event` would give."""
        version, rank = self._after(event), rank_with(self._board.rank, by, top, caution)
        return Answer.model_validate_json(self._scan(version, rank, masks))

    def apply(
        self,
        event: EventLike,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
    ) -> Answer:
        """Apply `event` and give the new answer."""
        version, rank = self._after(event, 1), rank_with(self._board.rank, by, top, caution)
        answer, self._current = self._scan(version, rank, masks), version
        return Answer.model_validate_json(answer)

    def apply_json(self, event: bytes) -> bytes:
        """`apply` from event bytes to JSON bytes: the fastest way to scan."""
        version = self._current.after(Event.check(read_json(event)), 1)
        answer, self._current = self._scan(version, self._board.rank), version
        return answer

    def rehearse(self) -> None:
        """Go through an event that changes nothing, so that the next real one finds the host warm.

        Call it about every half millisecond while you wait. It does nothing on the CPU engine.
        """
        current, rank = self._current, self._board.rank
        named, number, state, sample = current
        current.after(Event.check(read_json(self._rehearsed_event)), 1)
        if ranking := self._resident.rehearse(state, rank, sample):
            named.describer.answer(ranking, rank, state, number, self.engine.name)

    def query(
        self,
        combinations: Sequence[Sequence[str]],
        *,
        subsets: bool = False,
        event: EventLike = None,
    ) -> QueryAnswer:
        """Price the given combinations; `!id` is a condition's opposite."""
        from jointrank.operations import QueryOperation

        lists = [names if isinstance(names, str) else list(names) for names in combinations]
        query = Query.check({"combinations": lists, "subsets": subsets})
        reply = self._perform(QueryOperation(self._after(event), query))
        return QueryAnswer.model_validate_json(reply)

    def cascade(
        self,
        event: EventLike = None,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
    ) -> Cascade:
        """`event` alone, then with each other input also out, then with each pair."""
        from jointrank.operations import CascadeOperation

        change = _event(event)
        version, rank = self._after(change), rank_with(self._board.rank, by, top, caution)
        return Cascade.model_validate_json(self._perform(CascadeOperation(version, change, rank)))

    def distributions(
        self,
        *,
        inputs: Sequence[str] = (),
        measures: Sequence[str] = (),
        thresholds: int = DEFAULT_THRESHOLDS,
    ) -> DistributionsAnswer:
        """How the counters of `inputs` and the named `measures` end; with neither, all of them."""
        from jointrank.operations import DistributionsOperation

        inputs, measures = ([n] if isinstance(n, str) else n for n in (inputs, measures))
        operation = DistributionsOperation(self._current, inputs, measures, thresholds)
        return DistributionsAnswer.model_validate_json(self._perform(operation))

    def board(self) -> dict[str, Any]:
        """The board as it now stands."""
        return board_document(self._board, self._current.state)

    def close(self) -> None:
        """Give the engine's memory back."""
        self._current = self._current.afresh()
        self._resident.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _after(self, event: EventLike, step: int = 0) -> "Version[NamedBoard]":
        return self._current.after(_event(event), step)

    def _scan(self, version: "Version[NamedBoard]", rank: Rank, masks: bool = False) -> bytes:
        named, number, state, sample = version
        ranking = self._resident.scan(state, rank, masks, sample)
        return named.describer.answer(ranking, rank, state, number, self.engine.name)

    def _perform(self, operation: "Operation[Any]") -> bytes:
        return operation.describe(operation.run(self._resident), self.engine.name)


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else value


def _event(event: EventLike) -> Event:
    return Event() if event is None else Event.check(_plain(event))
