"""The scan as a Python object, with no server."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

import orjson

from jointrank.answers import (
    AnchorAnswer,
    Answer,
    Cascade,
    DistributionsAnswer,
    ExposureAnswer,
    QueryAnswer,
    TicketsAnswer,
)
from jointrank.board.budgets import Budgets
from jointrank.board.compiled import CompiledBoard, Rank
from jointrank.board.compiler import compile_board, rank_with
from jointrank.board.exposure_models import ExposureOptions, exposure_document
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
from jointrank.errors import BadInput, NotFound, unknown
from jointrank.samples.sources import with_table

# Questions load Numba, which a client does not need, so methods import them.
if TYPE_CHECKING:
    from jointrank.questions.needs import Steps
    from jointrank.questions.tickets.reading import TicketList
    from jointrank.questions.tickets.settling import Boards
    from jointrank.version import NamedBoard, Version

R = TypeVar("R")


class Scanner:
    """One board, resident on an engine. Use it from one thread at a time.

    `board` is a JSON, YAML or Python file, the name of an example board, a dict or a `Board`. Its
    `model` may be a function, and its `samples` a file, an array or a data frame.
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
        budgets = budgets or Budgets()
        compiled, state = compile_board(*with_table(_plain(board)), budgets.steps)
        budgets.check(compiled, state)
        check_faults(compiled, state)
        self.engine = choose_engine(engine).engine if isinstance(engine, str) else engine
        self.name = (name or "board").encode(errors="replace").decode()  # a file's may be any bytes
        named = NamedBoard(self.name, compiled, budgets, self.engine.name)
        self._current = Version(named, 1, state, Sample())
        self._resident = self.engine.load(compiled)
        first_input = dict.fromkeys(compiled.inputs.names[:1], 1.0)
        self._rehearsed_event = orjson.dumps({"inputs": first_input})

    @property
    def version(self) -> int:
        """Return the version's number, which starts at 1 and rises with each event."""
        return self._current.number

    @version.setter
    def version(self, number: int) -> None:
        self._current = self._current._replace(number=number)

    @property
    def measures(self) -> tuple[str, ...]:
        """Name the level, the clock and the counters; a table's columns; or a model's results."""
        return self._current.board.measures

    def ranking(
        self,
        *,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
    ) -> Answer:
        """Return the current answer."""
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
        """Return the answer that `event` would give, with the `movers` that it moves most."""
        version = self._after(event)
        return self._answer(version, rank_with(version.board.rank, by, top, caution), masks, movers)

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
        """Apply `event` and return the new answer."""
        version = self._after(event, 1)
        rank = rank_with(version.board.rank, by, top, caution)
        return self._answer(version, rank, masks, movers, keep=True)

    def apply_json(self, event: bytes) -> bytes:
        """Apply an event given as JSON, and return the answer as JSON. It is the fastest way."""
        version = self._current.after(Event.check(read_json(event)), 1)
        return self._scan(version, version.named.board.rank, False, True)

    def anchor(
        self,
        market: Sequence[Mapping[str, Any]],
        *,
        inputs: Mapping[str, Sequence[float]] | None = None,
        devig: Devig | None = None,
        apply: bool = True,
        event: EventLike = None,
        by: By | None = None,
        top: int | None = None,
        caution: float | None = None,
        masks: bool = False,
    ) -> AnchorAnswer:
        """Find and apply the scales under which single legs agree with `market`, after `event`.

        With `inputs`, which maps ids to `[low, high]`, it finds their values in place of scales.
        """
        from jointrank.questions.anchoring.anchoring import anchor, with_report
        from jointrank.questions.needs import drive
        from jointrank.questions.ranking import ranking

        own = {"inputs": inputs, "devig": devig, "apply": apply, "event": event}
        request = anchor_request(market, own)
        rank_with(self._current.board.rank, by, top, caution)  # refuse bad ones before the search

        def steps() -> "Steps[tuple[Version[NamedBoard], bytes]]":
            found = yield from anchor(self._current, request)
            version = self._after(found.event(self._current.state), int(apply))
            rank = rank_with(version.board.rank, by, top, caution)
            outcome = yield from ranking(version, rank, masks)
            return version, (yield from with_report(outcome, request, found))

        with _Residents([self]) as residents:
            version, answer = drive(steps(), residents.of)
            if apply:
                self._keep(version, residents)
        return AnchorAnswer.model_validate_json(answer)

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
        from jointrank.questions.query import query

        lists = [names if isinstance(names, str) else list(names) for names in combinations]
        request = Query.check({"combinations": lists, "subsets": subsets})
        version = self._current if event is None else self._after(event)
        return QueryAnswer.model_validate_json(self._ask(query(version, request)))

    def tickets(
        self,
        tickets: Sequence[Mapping[str, Any]],
        *,
        others: Sequence["Scanner"] = (),
        **options: Unpack[TicketOptions],
    ) -> TicketsAnswer:
        """Price tickets as venues settle them. A leg's `board` may name one of the `others`."""
        from jointrank.questions.tickets.pricing import tickets as prices_of
        from jointrank.questions.tickets.reading import TicketRequest

        request = TicketRequest(tickets_document(tickets, None, options), self.name)
        steps = prices_of(request, self._boards_of(request, others))
        return TicketsAnswer.model_validate_json(self._ask(steps, others))

    def exposure(
        self,
        positions: Sequence[Mapping[str, Any]],
        *,
        others: Sequence["Scanner"] = (),
        **options: Unpack[ExposureOptions],
    ) -> ExposureAnswer:
        """Show what a book stands to lose. A leg's `board` may name one of the `others`."""
        from jointrank.questions.exposure.book import exposure
        from jointrank.questions.exposure.reading import ExposureRequest

        request = ExposureRequest(exposure_document(positions, None, options), self.name)
        steps = exposure(request, self._boards_of(request, others))
        return ExposureAnswer.model_validate_json(self._ask(steps, others))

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
        """Rank `event` alone, with each other input also out, and at `depth` 2 with each pair."""
        from jointrank.questions.cascade import cascade

        def rank_for(board: CompiledBoard) -> Rank:
            return rank_with(board.rank, by, top, caution)

        steps = cascade(self._current, _event(event), rank_for, _extras(depth=depth, movers=movers))
        return Cascade.model_validate_json(self._ask(steps))

    def distributions(
        self,
        *,
        inputs: Sequence[str] = (),
        measures: Sequence[str] = (),
        thresholds: int = DEFAULT_THRESHOLDS,
        **tails: Unpack[TailOptions],
    ) -> DistributionsAnswer:
        """Tabulate the counters of `inputs` and the named `measures`; with neither, all of them.

        `of` names any sums instead, and may come with `given`, an `event` and `quantiles`.
        """
        from jointrank.questions.distributions import of_measures, of_sums

        inputs, measures = ([n] if isinstance(n, str) else list(n) for n in (inputs, measures))
        if tails:
            chosen = {"inputs": inputs, "measures": measures, "thresholds": thresholds}
            steps = of_sums(self._current, distributions_request({**chosen, **tails}))
        else:
            steps = of_measures(self._current, inputs, measures, thresholds)
        return DistributionsAnswer.model_validate_json(self._ask(steps))

    def samples(self, measures: Sequence[str] = ()) -> Any:
        """Return the paths as a PyArrow table, with a column for each of `measures`, or for all."""
        from jointrank.samples.writing import paths_of

        names = [measures] if isinstance(measures, str) else list(measures)
        return self._ask(paths_of(self._current, names)).to_arrow()

    def board(self) -> dict[str, Any]:
        """Return the board as it now stands."""
        return board_document(self._current.board, self._current.state)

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

        moved = self._ask(movers(self._current, version, _extras(movers=count).movers))
        answer = self._scan(version, rank, masks, keep)
        return Answer.model_validate_json(with_fields(answer, movers=moved))

    def _scan(
        self, version: "Version[NamedBoard]", rank: Rank, masks: bool, keep: bool = False
    ) -> bytes:
        """Return a version's answer. With `keep`, the version becomes the current one."""
        named, number, state, sample = version
        if named is self._current.named:
            ranking = self._resident.scan(state, rank, masks, sample)
            if keep:
                self._current = version
        else:
            with _Residents([self]) as residents:
                ranking = residents.of(version).scan(state, rank, masks, sample)
                if keep:
                    self._keep(version, residents)
        return named.describer.answer(ranking, rank, state, number, self.engine.name)

    def _keep(self, version: "Version[NamedBoard]", residents: "_Residents") -> None:
        """Make a version the current one, taking over its resident if it has other conditions."""
        if version.named is not self._current.named:
            self._resident = residents.exchange(version, self._resident)
        self._current = version

    def _boards_of(self, request: "TicketList", others: Sequence["Scanner"]) -> "Boards":
        """Find the current version of each board that a request names."""
        if not (isinstance(others, Collection) and all(isinstance(e, Scanner) for e in others)):
            raise BadInput("others: must be a list of the Scanners of the other boards")
        scanners = {each.name: each for each in (*others, self)}
        if len(scanners) < len({*others, self}):
            raise BadInput("others: two of these boards have one name; give each its own `name`")
        for name in request.rules.events or ():
            if name not in scanners:
                raise unknown("events", "board", name, scanners)
        return {
            name: scanners[name]._current
            if name in scanners
            else NotFound(str(unknown("board", "board", name, scanners)))
            for name in request.boards
        }

    def _ask(self, steps: "Steps[R]", others: Sequence["Scanner"] = ()) -> R:
        from jointrank.questions.needs import drive

        with _Residents([*others, self]) as residents:
            return drive(steps, residents.of)


class _Residents:
    """Finds the resident for each version during one call.

    A version with other conditions gets a resident of its own, which is closed afterwards.
    """

    def __init__(self, scanners: Sequence[Scanner]) -> None:
        self._scanners = scanners
        self._loaded: dict[NamedBoard, Resident] = {}

    def of(self, version: "Version[NamedBoard]") -> Resident:
        named = version.named
        scanner = next(each for each in self._scanners if each.name == named.name)
        if named is scanner._current.named:
            return scanner._resident
        if named not in self._loaded:
            self._loaded[named] = scanner.engine.load(named.board)
            self._loaded[named].hurry()
        return self._loaded[named]

    def exchange(self, version: "Version[NamedBoard]", old: Resident) -> Resident:
        """Hand over the resident that was loaded for `version`, and close `old` in its place."""
        resident, self._loaded[version.named] = self._loaded[version.named], old
        return resident

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for resident in self._loaded.values():
            resident.close()


def _plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else value


def _event(event: EventLike) -> Event:
    return Event() if event is None else Event.check(_plain(event))


def _extras(**given: object) -> Extras:
    return Extras.check({name: value for name, value in given.items() if value is not None})
