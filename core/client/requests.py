"""Each route of the service as a description of its request. Both clients take their methods here.

Boards, events and queries are checked before they leave, with the errors that the server gives.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Generic, TypedDict, TypeVar, Unpack
from urllib.parse import quote

import orjson

from jointrank.answers import (
    AnchorAnswer,
    Answer,
    BoardList,
    Cascade,
    DistributionsAnswer,
    ExposureAnswer,
    History,
    Outline,
    Precompute,
    QueryAnswer,
    Readiness,
    ReferenceAnswer,
    Retained,
    Samples,
    SelfTest,
    SheetReading,
    TicketsAnswer,
)
from jointrank.board.exposure_models import ExposureOptions, exposure_document
from jointrank.board.market_models import Devig, anchor_request
from jointrank.board.models import Board, By, Event, EventLike, Model, Query, check_name
from jointrank.board.reading import read_board_file
from jointrank.board.sources import check_board
from jointrank.board.ticket_models import (
    TailOptions,
    TicketOptions,
    distributions_request,
    tickets_document,
)
from jointrank.errors import BadInput
from jointrank.samples.sources import has_source, log_warnings, upload_of
from jointrank.units import Encoder

T = TypeVar("T")

_ENCODER = Encoder(ensure_ascii=False, separators=(",", ":"))


class RankOptions(TypedDict, total=False):
    """Overrides of the board's `rank`, for one call."""

    by: By | None
    top: int | None
    caution: float | None


class AnswerOptions(RankOptions, total=False):
    masks: bool


class ChangeOptions(AnswerOptions, total=False):
    movers: int | None


class ApplyOptions(ChangeOptions, total=False):
    age_s: float | None
    """If you send an event again yourself: the seconds since its first attempt."""


class CascadeOptions(RankOptions, total=False):
    depth: int
    movers: int | None


class TableOptions(TailOptions, total=False):
    """Chooses distributions: those of `inputs` and `measures`, or of `of`, or else all."""

    inputs: Sequence[str]
    measures: Sequence[str]
    thresholds: int


class SheetOptions(TypedDict, total=False):
    """The options of `jointrank lines`. `where` and `alias` hold texts such as `book=A`."""

    replace: bool
    keep: bool
    name: str
    market: str
    side: str
    line: str
    odds: str
    odds_format: str
    where: Sequence[str]
    alias: Sequence[str]
    encoding: str
    skip_bad_lines: bool


@dataclass(slots=True)
class Call(Generic[T]):
    """A request, and how to read its reply."""

    method: str
    path: str
    read: Callable[[bytes], "T | Call[T]"]  # if it returns a call, that is made next
    parameters: Mapping[str, Any] = field(default_factory=dict)
    body: bytes = b""
    repeatable: bool = True  # sending it twice does no more than sending it once
    reports: bool = False  # a 503 may carry the usual reply
    event_id: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)
    tagged: bool = False  # `read` gets the reply's `ETag` and a space ahead of its body


def boards() -> Call[dict[str, int]]:
    """Return every stored board's name and latest version."""

    def read(reply: bytes) -> dict[str, int]:
        return {board.name: board.version for board in BoardList.model_validate_json(reply).boards}

    return Call("GET", "/v1/boards", read)


def put(
    name: str,
    board: str | PathLike[str] | Mapping[str, Any] | Board,
    *,
    if_version: int | None = None,
    **options: Unpack[AnswerOptions],
) -> Call[Answer]:
    """Create or replace a board from a file, an example's name, a dict or a `Board`.

    With `if_version`, raise `PreconditionFailed` unless it is at that version; 0 is no board.
    `samples` that are a file, an array or a data frame are uploaded first.
    """
    document: Any = read_board_file(board) if isinstance(board, str | PathLike) else board
    path, guard, read = _path(name), _guard(if_version), Answer.model_validate_json

    def store(whole: Any) -> Call[Answer]:
        body = _encode(check_board(dict(whole) if isinstance(whole, Mapping) else whole).written())
        # A second PUT would wipe out any event that came between the two.
        return Call("PUT", path, read, options, body, repeatable=False, headers=guard)

    def store_with_table(reply: bytes) -> Call[Answer]:
        uploaded = Samples.model_validate_json(reply)
        log_warnings(uploaded.warnings)
        return store({**document, "samples": uploaded.id})

    if not has_source(document):
        return store(document)
    return Call("POST", "/v1/samples", store_with_table, body=upload_of(document["samples"]))


def upload(table: Any) -> Call[Samples]:
    """Store a table for boards of samples: a file, its bytes, an array or a data frame."""
    return Call("POST", "/v1/samples", Samples.model_validate_json, body=upload_of(table))


def uploaded(table_id: str) -> Call[Samples]:
    """Return a stored table's size and columns."""
    path = f"/v1/samples/{quote(table_id, safe='')}"
    return Call("GET", path, Samples.model_validate_json)


def samples(name: str, measures: Sequence[str] = ()) -> Call[Any]:
    """Return the board's paths as a PyArrow table."""

    def read(reply: bytes) -> Any:
        from pyarrow import BufferReader, parquet

        return parquet.read_table(BufferReader(reply))

    return Call("GET", _path(name, "samples"), read, {"measure": measures})


def board(name: str) -> Call[dict[str, Any]]:
    """Return the board as it now stands, fit to `put` again."""
    return Call("GET", _path(name), orjson.loads)


def board_and_version(name: str) -> Call[tuple[dict[str, Any], int]]:
    """Return the board, and the version to give as `if_version` when you put it back."""

    def read(reply: bytes) -> tuple[dict[str, Any], int]:
        tag, _, body = reply.partition(b" ")
        return orjson.loads(body), int(tag.strip(b'W/"'))

    return Call("GET", _path(name), read, tagged=True)


def delete(name: str, *, if_version: int | None = None) -> Call[None]:
    """Remove a board and its history. `if_version` is as in `put`."""
    guard = _guard(if_version)
    return Call("DELETE", _path(name), lambda reply: None, repeatable=False, headers=guard)


def apply(name: str, event: EventLike, **options: Unpack[ApplyOptions]) -> Call[Answer]:
    """Apply `event` and give the new answer. One without an `id` gets one, so a retry is safe."""
    document = {"id": os.urandom(16).hex()} | _checked(Event, event)
    path, read = _path(name, "events"), Answer.model_validate_json
    return Call("POST", path, read, options, _encode(document), event_id=document["id"])


def anchor(
    name: str,
    market: Sequence[Mapping[str, Any]],
    *,
    inputs: Mapping[str, Sequence[float]] | None = None,
    devig: Devig | None = None,
    apply: bool = True,
    event: EventLike = None,
    id: str | None = None,
    if_version: int | None = None,
    **options: Unpack[AnswerOptions],
) -> Call[AnchorAnswer]:
    """Find and store the scales under which single legs agree with `market`, after `event`.

    With `inputs`, which maps ids to `[low, high]`, it finds their values in place of scales.
    """
    own = {"inputs": inputs, "devig": devig, "apply": apply, "event": event}
    request = anchor_request(
        market, own | {"id": id or os.urandom(16).hex(), "if_version": if_version}
    )
    path, read, body = _path(name, "anchor"), AnchorAnswer.model_validate_json, request.written()
    return Call("POST", path, read, options, _encode(body), event_id=request.id if apply else None)


def sheet(
    board: str, file: str | PathLike[str] | bytes, **options: Unpack[SheetOptions]
) -> Call[SheetReading]:
    """Read a sheet of lines, from a path or its bytes, as an event and a market. Store nothing."""
    try:
        body = file if isinstance(file, bytes) else Path(file).read_bytes()
    except OSError as error:
        raise BadInput(f"file: {file!s}: {error.strerror}") from None
    return Call("POST", _path(board, "sheet"), SheetReading.model_validate_json, options, body)


def ranking(name: str, **options: Unpack[ChangeOptions]) -> Call[Answer]:
    """Return the current answer. Its `movers` are those of the last event."""
    return Call("GET", _path(name, "ranking"), Answer.model_validate_json, options)


def what_if(name: str, event: EventLike, **options: Unpack[ChangeOptions]) -> Call[Answer]:
    """Return the answer that `event` would give, and store nothing."""
    path = _path(name, "what-if")
    return Call("POST", path, Answer.model_validate_json, options, _json(Event, event))


def reference(
    name: str, event: EventLike = None, **options: Unpack[AnswerOptions]
) -> Call[ReferenceAnswer]:
    """Try `event` on the server's CPU engine, and compare the answer with its GPU's."""
    path = _path(name, "reference")
    return Call("POST", path, ReferenceAnswer.model_validate_json, options, _json(Event, event))


def query(
    name: str,
    combinations: Sequence[Sequence[str]],
    *,
    subsets: bool = False,
    event: EventLike = None,
) -> Call[QueryAnswer]:
    """Price the given combinations; `!id` is a condition's opposite."""
    lists = [names if isinstance(names, str) else list(names) for names in combinations]
    document = {"combinations": lists, "subsets": subsets, "event": _checked(Event, event)}
    body = _json(Query, document)
    return Call("POST", _path(name, "query"), QueryAnswer.model_validate_json, body=body)


def tickets(
    tickets: Sequence[Mapping[str, Any]],
    *,
    board: str | None = None,
    **options: Unpack[TicketOptions],
) -> Call[TicketsAnswer]:
    """Price tickets as venues settle them. `board` is that of the legs that name none."""
    body = _encode_bets("tickets", tickets_document(tickets, board, options))
    return Call("POST", "/v1/tickets", TicketsAnswer.model_validate_json, body=body)


def exposure(
    positions: Sequence[Mapping[str, Any]],
    *,
    board: str | None = None,
    **options: Unpack[ExposureOptions],
) -> Call[ExposureAnswer]:
    """Show what a book stands to lose. `board` is that of the legs that name none."""
    body = _encode_bets("positions", exposure_document(positions, board, options))
    return Call("POST", "/v1/exposure", ExposureAnswer.model_validate_json, body=body)


def _encode_bets(field: str, document: dict[str, Any]) -> bytes:
    try:
        return _encode(document)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{field}: they are not JSON ({error})") from None


def cascade(name: str, event: EventLike = None, **options: Unpack[CascadeOptions]) -> Call[Cascade]:
    """Rank after `event` alone, then with each other input also out, then with each pair."""
    path = _path(name, "cascade")
    return Call("POST", path, Cascade.model_validate_json, options, _json(Event, event))


def distributions(name: str, **options: Unpack[TableOptions]) -> Call[DistributionsAnswer]:
    """Return the distributions of the board's measures, or of sums of them."""
    return _distributions(name, options, DistributionsAnswer.model_validate_json, {})


def distributions_csv(name: str, **options: Unpack[TableOptions]) -> Call[bytes]:
    """Return distributions as the bytes of a CSV file, safe to open in a spreadsheet."""
    return _distributions(name, options, bytes, {"format": "csv"})


def outline(name: str) -> Call[Outline]:
    """List the board's inputs, each with its kind, and its measures."""
    return Call("GET", _path(name, "outline"), Outline.model_validate_json)


def precompute(name: str) -> Call[Precompute]:
    """Say whether the server computes the board's follow-ups ahead, and how far it has got."""
    return Call("GET", _path(name, "precompute"), Precompute.model_validate_json)


def set_precompute(name: str, *, enabled: bool) -> Call[Precompute]:
    """Turn the computing of follow-ups on or off, until the server stops."""
    method = "PUT" if enabled else "DELETE"
    return Call(method, _path(name, "precompute"), Precompute.model_validate_json)


def history(name: str, *, after: int = 0, limit: int = 100) -> Call[History]:
    """Return one page of the retained versions beyond `after`, oldest first."""
    parameters = {"after": after, "limit": limit}
    return Call("GET", _path(name, "history"), History.model_validate_json, parameters)


def drop_history(name: str, *, before: int | None = None) -> Call[Retained]:
    """Drop the versions before `before`, or before the latest, and tables that only they used."""
    path, read = _path(name, "history"), Retained.model_validate_json
    # Without `before`, a second attempt would also drop the versions that came between the two.
    return Call("DELETE", path, read, {"before": before}, repeatable=before is not None)


def stream(name: str, options: AnswerOptions) -> Call[Answer]:
    """Describe the request for a board's stream of answers. Its `read` takes one message."""
    return Call("GET", _path(name, "stream"), Answer.model_validate_json, options)


def selftest() -> Call[SelfTest]:
    """Have the server compare its engines. A failure is a report whose `ok` is false."""
    return Call("GET", "/v1/selftest", SelfTest.model_validate_json, reports=True)


def readiness() -> Call[Readiness]:
    """Say whether the server takes work, and on which engine."""
    return Call("GET", "/readyz", Readiness.model_validate_json, reports=True)


def metrics() -> Call[str]:
    """Return the server's metrics, as Prometheus text."""
    return Call("GET", "/metrics", bytes.decode)


def _path(name: str, *rest: str) -> str:
    check_name(name)
    return "/".join(("/v1/boards", name, *rest))


def _guard(if_version: int | None) -> dict[str, str]:
    if if_version is None:
        return {}
    number = Event.check({"if_version": if_version}).if_version
    return {"if-match": f'"{number}"'} if number else {"if-none-match": "*"}


def _distributions(
    name: str, options: Mapping[str, Any], read: Callable[[bytes], T], form: dict[str, str]
) -> Call[T]:
    path, singular = _path(name, "distributions"), {"inputs": "input", "measures": "measure"}
    if options.keys() & TailOptions.__annotations__:
        return Call("POST", path, read, form, _encode(distributions_request(options).written()))
    return Call("GET", path, read, {singular.get(k, k): v for k, v in options.items()} | form)


def _checked(model: type[Model], value: object) -> dict[str, Any]:
    document = {} if value is None else dict(value) if isinstance(value, Mapping) else value
    return model.check(document).written()


def _encode(document: Mapping[str, Any]) -> bytes:
    return _ENCODER.encode(document).encode()


def _json(model: type[Model], value: object) -> bytes:
    return _encode(_checked(model, value))
