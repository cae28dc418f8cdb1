"""Rebuild a board and its state from a stored log."""

from collections.abc import Iterable

from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.compiler import compile_board
from jointrank.board.edits import advanced
from jointrank.board.models import Event
from jointrank.board.reading import read_json
from jointrank.board.table import SampleTable
from jointrank.errors import BadInput, StoreError
from jointrank.service.store import Entry, Snapshot


def stored_event(entry: Entry) -> Event:
    return Event.check(read_json(entry.body))


def rebuild(
    name: str,
    snapshot: Snapshot,
    table: SampleTable | None,
    events: Iterable[Entry],
    most_steps: int | None = None,
) -> tuple[CompiledBoard, State]:
    """Compile a snapshot, and apply the stored events that follow it."""
    try:
        board, state = compile_board(read_json(snapshot.document), table, most_steps)
    except BadInput as error:
        raise _unreadable(name, snapshot.version, error) from error
    return advance(name, board, state, events)


def advance(
    name: str, board: CompiledBoard, state: State, events: Iterable[Entry]
) -> tuple[CompiledBoard, State]:
    """Apply stored events. One that is refused now counts as a fault of the store."""
    for entry in events:
        try:
            board, state = advanced(board, state, stored_event(entry))
        except BadInput as error:
            raise _unreadable(name, entry.version, error) from error
    return board, state


def _unreadable(name: str, version: int, error: BadInput) -> StoreError:
    return StoreError(
        f"version {version} of {name} is stored but cannot be read ({error}); "
        "use the release that wrote it, or restore the store from a backup"
    )
