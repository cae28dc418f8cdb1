"""The scan as a Python object, with no server."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import orjson

from jointrank.answers import (
    AnchorAnswer,
    Answer,
    Cascade,
    DistributionsAnswer,
    QueryAnswer,
    TicketsAnswer,
)
from jointrank.board.budgets import Budgets
from jointrank.board.compiled import Rank
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.market_models import Devig, anchor_request
from jointrank.board.models import Board, By, Event, EventLike, Extras, Query
from jointrank.board.reading import read_board_file, read_json
from jointrank.board.state import board_document, check_faults
from jointrank.board.ticket_models import (
    TailOptions,
    TicketOptions,
    distributions_request,
    tickets_document,
)
from jointrank.engine.choice import Preference, choose_engine
from jointrank.engine.protocol import DEFAULT_THRESHOLDS, Engine, Resident
from jointrank.engine.sample import Sample
from jointrank.errors import BadInput, JointrankError, NotFound, unknown
from jointrank.samples.sources import with_table

# Operations load Numba, which a client does not need, so methods import them.
if TYPE_CHECKING:
    from jointrank.version import NamedBoard, Operation, Version

R = TypeVar("R")


class Scanner:
    """One board, resident on an engine. Use it from one thread at a time.

    `board` is a JSON or YAML file, the name of an example board, a dict or a `Board`. Its `samples`
    may be a file, an array or a data frame.
    An event's `id`, `if_version` and `if_inputs` matter only to a server.
    """

    def __init__(
        self,
        board: str | PathLike[str] | Mapping[str, Any] | Board,
        *,
        engine: Preference | Engine = "auto",
        name: str | None = None,
        budgets: Budgets | None = None,
    ) -> None:
        from jointrank.version import NamedBoard, Version

        if isinstance(board, str | PathLike):
            name, board = name or Path(board).stem, read_board_file(board)
        compiled, state = compile_board(*with_table(_plain(board)))
        budgets = budgets or Budgets()
        budgets.check(compiled, state)
        check_faults(compiled, state)
        self.engine = choose_engine(engine).engine if isinstance(engine, str) else engine
        self.name = (name or "board").encode(errors="replace").decode()  # a file's may be any bytes
        self._current = Version(NamedBoard(self.name, compiled, budgets), 1, state, Sample())
        self._resident = self.engine.load(compiled)
        first_input = dict.fromkeys(compiled.inputs.names[:1], 1.0)
        self._rehearsed_event = orjson.dumps({"inputs": first_input})

    @property
    def version(self) -> int:
        """It starts at 1, and rises with each event."""
        return self._current.number

    @version.setter
    def version(self, number: int) -> None:
        self._current = self._current._replace(number=number)

    @property
    def measures(self) -> tuple[str, ...]:
        """The level, the clock and the counters; or the columns of a board of samples."""
        return self._current.named.board.measures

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
        movers: int | None = None,
    ) -> Answer:
        """The answer that `event` would give, and perhaps the conditions that it moves most."""
        version = self._after(event)
        rank = rank_with(version.named.board.rank, by, top, caution)
        return self._answer(version, rank, masks, movers)

    def apply(
        self,
        event: EventLike,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
        movers: int | None = None,
    ) -> Answer:
        """Apply `event` and give the new answer."""
        version = self._after(event, 1)
        rank = rank_with(version.named.board.rank, by, top, caution)
        return self._answer(version, rank, masks, movers, keep=True)

    def apply_json(self, event: bytes) -> bytes:
        """`apply` from event bytes to JSON bytes: the fastest way to scan."""
        version = self._current.after(Event.check(read_json(event)), 1)
        return self._scan(version, version.named.board.rank, False, True)

    def anchor(
        self,
        market: Sequence[Mapping[str, Any]],
        *,
        devig: Devig | None = None,
        apply: bool = True,
        event: EventLike = None,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
    ) -> AnchorAnswer:
        """Find and apply the scales under which single legs agree with `market`, after `event`."""
        from jointrank.questions.anchoring.operation import Anchoring, with_report

        request = anchor_request(market, {"devig": devig, "apply": apply, "event": event})
        anchoring = Anchoring(self._after(request.event), request)
        rank = rank_with(anchoring.version.named.board.rank, by, top, caution)
        with self._resident_for(anchoring.version) as resident:
            anchoring.search(resident)
            version = self._after(anchoring.event(self._current.state), int(apply))
            report = anchoring.report(resident, version.state)
        answer = self._scan(version, rank, masks, keep=apply)
        return AnchorAnswer.model_validate_json(with_report(answer, report))

    def rehearse(self) -> None:
        """Go through an event that changes nothing, so that the next real one finds the host warm.

        Call it about every half millisecond while you wait. It does nothing on the CPU engine.
        """
        named, number, state, sample = current = self._current
        rank = named.board.rank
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
        from jointrank.version import QueryOperation

        lists = [names if isinstance(names, str) else list(names) for names in combinations]
        query = Query.check({"combinations": lists, "subsets": subsets})
        reply = self._perform(QueryOperation(self._after(event), query))
        return QueryAnswer.model_validate_json(reply)

    def tickets(
        self,
        tickets: Sequence[Mapping[str, Any]],
        *,
        others: Sequence["Scanner"] = (),
        **options: Unpack[TicketOptions],
    ) -> TicketsAnswer:
        """Price tickets as venues settle them. A leg's `board` may name one of the `others`."""
        from jointrank.questions.tickets.operation import TicketsOperation
        from jointrank.questions.tickets.paths import Need, resume
        from jointrank.questions.tickets.reading import TicketRequest

        request = TicketRequest(tickets_document(tickets, None, options), self.name)
        scanners, events = {each.name: each for each in (*others, self)}, request.rules.events or {}
        if len(scanners) < len({*others, self}):
            raise BadInput("others: two of these boards have one name; give each its own `name`")
        versions: dict[str, Version[Any] | JointrankError] = {}
        for name in request.boards:
            if name in scanners:
                versions[name] = scanners[name]._after(events.get(name))
            elif name in events:
                raise unknown("events", "board", name, scanners)
            else:
                versions[name] = NotFound(str(unknown("board", "board", name, scanners)))
        steps = TicketsOperation(request, versions, self.engine.name).steps()
        step = resume(steps, None)
        while isinstance(step, Need):
            version, sample, measures = step
            with scanners[version.named.name]._resident_for(version) as resident:
                step = resume(steps, sample.values(resident, version.state, measures))
        return TicketsAnswer.model_validate_json(step)

    def cascade(
        self,
        event: EventLike = None,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        depth: int = 2,
        movers: int | None = None,
    ) -> Cascade:
        """`event` alone, then with each other input also out, then at `depth` 2 with each pair."""
        from jointrank.questions.cascade import CascadeOperation

        change, extras = _event(event), _extras(depth=depth, movers=movers)
        version = self._after(change)
        rank = rank_with(version.named.board.rank, by, top, caution)
        operation = CascadeOperation(version, change, rank, extras.depth)
        if extras.movers:
            operation.add_movers(self._chances(self._current), extras.movers)
        return Cascade.model_validate_json(self._perform(operation))

    def distributions(
        self,
        *,
        inputs: Sequence[str] = (),
        measures: Sequence[str] = (),
        thresholds: int = DEFAULT_THRESHOLDS,
        **tails: Unpack[TailOptions],
    ) -> DistributionsAnswer:
        """How the counters of `inputs` and the named `measures` end; with neither, all of them.

        `of` names any sums instead, and may come with `given`, an `event` and `quantiles`.
        """
        from jointrank.questions.distributions import DistributionsOperation

        inputs, measures = ([n] if isinstance(n, str) else list(n) for n in (inputs, measures))
        if tails:
            chosen = {"inputs": inputs, "measures": measures, "thresholds": thresholds}
            request = distributions_request({**chosen, **tails})
            operation = DistributionsOperation.requested(self._after(request.event), request)
        else:
            operation = DistributionsOperation.of_measures(
                self._current, inputs, measures, thresholds
            )
        return DistributionsAnswer.model_validate_json(self._perform(operation))

    def samples(self, measures: Sequence[str] = ()) -> Any:
        """The paths as a PyArrow table, with a column for each of `measures`, or for every one."""
        from jointrank.samples.writing import SamplesOperation

        names = [measures] if isinstance(measures, str) else list(measures)
        return self._perform(SamplesOperation(self._current, names))

    def board(self) -> dict[str, Any]:
        """The board as it now stands."""
        return board_document(self._current.named.board, self._current.state)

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

    def _answer(
        self,
        version: "Version[NamedBoard]",
        rank: Rank,
        masks: bool,
        count: int | None,
        keep: bool = False,
    ) -> Answer:
        if count is None:
            return Answer.model_validate_json(self._scan(version, rank, masks, keep))
        from jointrank.questions.movers import movers
        from jointrank.render.describe import with_fields

        count = _extras(movers=count).movers
        moved = movers(self._chances(self._current), self._chances(version), count)
        answer = self._scan(version, rank, masks, keep)
        return Answer.model_validate_json(with_fields(answer, movers=moved))

    def _chances(self, version: "Version[NamedBoard]") -> Mapping[str, float]:
        from jointrank.questions.movers import ChancesOperation

        return self._perform(ChancesOperation(version))

    def _scan(
        self, version: "Version[NamedBoard]", rank: Rank, masks: bool, keep: bool = False
    ) -> bytes:
        named, number, state, sample = version
        if named is self._current.named:
            ranking = self._resident.scan(state, rank, masks, sample)
        else:
            with self._resident_for(version, keep=keep) as resident:
                ranking = resident.scan(state, rank, masks, sample)
        if keep:
            self._current = version
        return named.describer.answer(ranking, rank, state, number, self.engine.name)

    def _perform(self, operation: "Operation[Any, R]") -> R:
        with self._resident_for(operation.version) as resident:
            return operation.describe(operation.run(resident), self.engine.name)

    @contextlib.contextmanager
    def _resident_for(self, version: "Version[Any]", *, keep: bool = False) -> Iterator[Resident]:
        """Other conditions need their own. With `keep`, that takes over if all goes well."""
        if version.named is self._current.named:
            yield self._resident
            return
        resident = self.engine.load(version.named.board)
        try:
            resident.hurry()
            yield resident
            if keep:
                resident, self._resident = self._resident, resident
        finally:
            resident.close()


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else value


def _event(event: EventLike) -> Event:
    return Event() if event is None else Event.check(_plain(event))


def _extras(**given: object) -> Extras:
    return Extras.check({name: value for name, value in given.items() if value is not None})
