"""All the boards of a service: finding them by name, and bounding their number."""

import contextlib
import logging
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import orjson

from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.compiler import compile_board
from jointrank.board.models import check_name
from jointrank.board.reading import read_json
from jointrank.board.sources import AnyBoard, check_board, table_id_of
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput, Conflict, NotFound, OverBudget, show
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.cross_check import CrossCheck
from jointrank.service.live.options import PLAIN, Options
from jointrank.service.live.pipeline import Pipeline
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Outcome, document_of, room_to_scan, scan_urgently
from jointrank.service.metrics import PARSE, Stopwatch
from jointrank.service.store.tables import MissingTable

log = logging.getLogger("jointrank")


class Registry:
    """Gives each name one `LiveBoard`, and stores new boards."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._loaded: dict[str, LiveBoard] = {}
        self._in_use = weakref.WeakValueDictionary[
            str, LiveBoard
        ]()  # also those that requests hold
        self._being_put: list[str] = []
        self.cross_check, self.pipeline = CrossCheck(runtime), Pipeline(runtime.store)

    def __getitem__(self, name: str) -> LiveBoard:
        """Return the one object for this name, whether or not such a board exists."""
        live = self._loaded.get(name)
        if live is None:
            check_name(name)
            new = LiveBoard(self._runtime, name, self._loaded, self.cross_check, self.pipeline)
            live = self._in_use.setdefault(name, new)
        return live

    async def put(
        self,
        name: str,
        body: bytes,
        options: Options,
        watch: Stopwatch,
        check: Callable[[int | None], None] | None = None,
    ) -> Outcome:
        """Store the board whose JSON is `body`, and give its answer. See `LiveBoard.put`."""
        live = self[name]
        with live.queues.put as queue:
            spec, text = await queue.run(_read, body)
            board, state = await queue.run(self._compile, spec, await self._table_of(spec))
            watch.lap(PARSE)
            self._being_put.append(name)
            try:
                await self._check_room(name)
                return await live.put(board, state, text, options, watch, check)
            finally:
                self._being_put.remove(name)

    async def start_with(self, files: Mapping[str, Any], *, examples: bool) -> None:
        """Store the boards named on the command line, except over stored ones.

        In each document, `samples` may be the table itself instead of its id.
        """
        for name, document in files.items():
            live, table = self[name], document.get("samples")
            if isinstance(table, SampleTable):
                await self._runtime.tables.add(table)
                document = document | {"samples": table.id}
            try:
                stored = await live.version()
            except NotFound:
                stored = None
            if examples and live.journal.last_number:
                continue
            if stored is None or self._runtime.settings.replace:
                check = None if self._runtime.settings.replace else _unchanged(live)
                with contextlib.suppress(Conflict):
                    await self.put(name, orjson.dumps(document), PLAIN, Stopwatch(), check)
            elif orjson.loads(document_of(stored)) != document:
                log.warning(
                    "%s is stored at version %d and differs from its file. The stored board is "
                    "served; start with --replace, or PUT the file, to change that.",
                    name,
                    stored.number,
                )

    async def warm(self) -> None:
        """Load stored boards, as many as fit. With replicas, each loads what it is asked for."""
        runtime = self._runtime
        for name in () if runtime.store.shared else await runtime.store.boards():
            if runtime.memory.exceeded:
                break
            try:
                version = await self[name].version()
                version.check_budget()
                asked = (version, version.board.rank, False, Stopwatch())
                async with version.named.urgent.lock, room_to_scan(version):
                    self.cross_check.offer(await runtime.queues.load.run(scan_urgently, *asked))
                runtime.memory.note_growth(self[name])
            except (OverBudget, MissingTable) as error:
                log.warning("%s is stored but cannot be scanned: %s", name, error)

    async def _table_of(self, spec: AnyBoard) -> SampleTable | None:
        try:
            table_id = table_id_of(spec)
            return await self._runtime.tables.get(table_id) if table_id else None
        except NotFound as error:
            raise BadInput(str(error)) from None

    def _compile(self, spec: AnyBoard, table: SampleTable | None) -> tuple[CompiledBoard, State]:
        board, state = compile_board(spec, table, self._runtime.budgets.steps)
        self._runtime.budgets.check(board, state)
        return board, state

    async def _check_room(self, name: str) -> None:
        """Refuse a new name that would pass `--max-boards`, counting the PUTs under way."""
        ahead, limit = set(self._being_put), self._runtime.settings.max_boards
        store = self._runtime.store
        if self[name].current or await store.most_boards() + len(ahead) <= limit:
            return
        stored = await store.boards()
        if name not in stored and len(stored.keys() | ahead) > limit:
            raise OverBudget(
                f"name: {show(name)} would be one more than the limit of {limit:,} boards; "
                "delete one, or raise --max-boards"
            )


def _read(body: bytes) -> tuple[AnyBoard, bytes]:
    document = read_json(body)
    return check_board(document), orjson.dumps(document)


def _unchanged(live: LiveBoard) -> Callable[[int | None], None]:
    """Return a check that refuses a PUT if the board has been written since this call."""
    last_number = live.journal.last_number

    def check(_: int | None) -> None:
        if live.journal.last_number != last_number:
            raise Conflict(f"another replica has just stored {live.name}")

    return check
