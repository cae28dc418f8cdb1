"""The scan as a Python object, with no server."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self

from jointrank.answers import Answer, Cascade, DistributionsAnswer, QueryAnswer
from jointrank.board.budgets import Budgets
from jointrank.board.compiled import State
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.models import Board, By, Event, EventLike, Query
from jointrank.board.reading import read_board_file, read_json
from jointrank.board.state import apply_event, board_document
from jointrank.engine.choice import Preference, choose_engine
from jointrank.engine.protocol import DEFAULT_THRESHOLDS, Engine
from jointrank.engine.questions import followups, other_inputs, resolve_query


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
        from jointrank.render.describe import Describer  # loads Numba, which a client does not need

        if isinstance(board, str | PathLike):
            name, board = name or Path(board).stem, read_board_file(board)
        self._board, self._state = compile_board(_plain(board))
        self._budgets = budgets or Budgets()
        self._budgets.check(self._board, self._state)
        self.engine = choose_engine(engine).engine if isinstance(engine, str) else engine
        self.name = (name or "board").encode(errors="replace").decode()  # a file's may be any bytes
        self.version = 1
        self._describer = Describer(self._board, self.name)
        self._resident = self.engine.load(self._board)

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
        return self._answer(self._after(_event(event)), self.version, by, top, caution, masks)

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
        state = self._after(_event(event))
        answer = self._answer(state, self.version + 1, by, top, caution, masks)
        self._state, self.version = state, self.version + 1
        return answer

    def apply_json(self, event: bytes) -> bytes:
        """`apply` from event bytes to JSON bytes: the fastest way to scan."""
        state, rank = self._after(Event.check(read_json(event))), self._board.rank
        ranking = self._resident.scan(state, rank)
        self._state, self.version = state, self.version + 1
        return self._describer.answer(ranking, rank, self.version, self.engine.name)

    def query(
        self,
        combinations: Sequence[Sequence[str]],
        *,
        subsets: bool = False,
        event: EventLike = None,
    ) -> QueryAnswer:
        """Price the given combinations; `!id` is a condition's opposite."""
        lists = [names if isinstance(names, str) else list(names) for names in combinations]
        query = Query.check({"combinations": lists, "subsets": subsets})
        state = self._after(_event(event))
        asked = resolve_query(self._board, state, query.combinations, query.subsets)
        prices = self._resident.query(state, asked.questions)
        return QueryAnswer.model_validate_json(self._describer.prices(prices, asked, self.version))

    def cascade(
        self,
        event: EventLike = None,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
    ) -> Cascade:
        """`event` alone, then with each other input also out, then with each pair."""
        change = _event(event)
        state, rank = self._after(change), rank_with(self._board.rank, by, top, caution)
        others = other_inputs(self._board, state, change)
        self._budgets.check(self._board, state, scans=len(followups(others)))
        rankings = self._resident.cascade(state, rank, others)
        reply = self._describer.cascade(rankings, rank, others, self.version)
        return Cascade.model_validate_json(reply)

    def distributions(
        self,
        *,
        inputs: Sequence[str] = (),
        measures: Sequence[str] = (),
        thresholds: int = DEFAULT_THRESHOLDS,
    ) -> DistributionsAnswer:
        """How the counters of `inputs` and the named `measures` end; with neither, all of them."""
        from jointrank.render.table import check_thresholds, choose_measures  # loads Numba

        names = ([given] if isinstance(given, str) else given for given in (inputs, measures))
        chosen = choose_measures(self._board, *names)
        self._budgets.check_table(self._board, self._state)
        found = self._resident.distributions(self._state, check_thresholds(thresholds))
        reply = self._describer.distributions(found, chosen, self.version, self.engine.name)
        return DistributionsAnswer.model_validate_json(reply)

    def board(self) -> dict[str, Any]:
        """The board as it now stands."""
        return board_document(self._board, self._state)

    def close(self) -> None:
        """Give the engine's memory back."""
        self._resident.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _after(self, event: Event) -> State:
        state = apply_event(self._board, self._state, event)
        if state.choices > self._state.choices:
            self._budgets.check(self._board, state)
        return state

    def _answer(
        self,
        state: State,
        version: int,
        by: By | None,
        top: int | None,
        caution: float | None,
        masks: bool,
    ) -> Answer:
        rank = rank_with(self._board.rank, by, top, caution)
        ranking = self._resident.scan(state, rank, masks)
        reply = self._describer.answer(ranking, rank, version, self.engine.name)
        return Answer.model_validate_json(reply)


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else value


def _event(event: EventLike) -> Event:
    return Event() if event is None else Event.check(_plain(event))
