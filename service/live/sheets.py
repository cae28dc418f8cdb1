"""Read a sheet of lines against a served board, within bounds on its size."""

from collections.abc import Iterable, Iterator
from typing import Any

from jointrank.answers import SheetReading
from jointrank.board.state import board_document
from jointrank.engine.stopping import stop_point
from jointrank.errors import BadInput, TooLarge, show
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.memory import Claim
from jointrank.service.live.options import Options
from jointrank.service.live.version import ServedVersion
from jointrank.service.settings import MIB

OF_A_SHEET = (
    *("replace", "keep", "name", "market", "side", "line", "odds", "odds_format"),
    *("where", "alias", "encoding", "skip_bad_lines"),
)

_MOST_BYTES = 8 * MIB  # once it is unpacked
_MOST_ROWS = 50_000
_CLAIM_BYTES = 32 * _MOST_BYTES  # each cell becomes a Python object


async def read_sheet(live: LiveBoard, sheet: bytes, options: Options) -> SheetReading:
    """Say what `jointrank lines` would make of the sheet on the board's latest version."""
    if options.keep and options.replace:
        raise BadInput("give keep or replace, not both")
    version, memory = await live.version(), live.runtime.memory
    with live.queues.tables as queue, Claim(memory) as claim:
        await claim.grow_to(min(_CLAIM_BYTES, memory.most_claim_bytes))
        return await queue.run(_read, version, sheet, options)


def _read(version: ServedVersion, sheet: bytes, options: Options) -> SheetReading:
    # These take too long to import for the event loop, or for the server's start.
    from jointrank.fit.keywords import chosen
    from jointrank.fit.lines import add_lines
    from jointrank.fit.readers.offer_columns import LineFormat
    from jointrank.fit.readers.offers import read_lines

    given = {name: getattr(options, name) or None for name in OF_A_SHEET}
    given |= {name: _pairs(name, getattr(options, name)) for name in ("where", "alias")}
    notes: list[str] = []
    offers = read_lines(sheet, chosen(LineFormat, given), notes, _bounded, _MOST_BYTES)
    document, table = board_document(version.board, version.state), version.board.source.table
    added = add_lines(document, offers, notes, options.replace, options.keep, table)
    return SheetReading(
        board=version.named.name,
        version=version.number,
        event=added.event,
        market=added.market,
        notes=notes,
        unmatched=added.unmatched,
    )


def _pairs(name: str, texts: Iterable[str]) -> list[tuple[str, str]]:
    pairs = []
    for text in texts:
        left, sign, right = text.partition("=")
        if not sign:
            raise BadInput(f"{name}: write two names with = between them (got {show(text)})")
        pairs.append((left.strip(), right.strip()))
    return pairs


def _bounded(rows: Iterable[Any]) -> Iterator[Any]:
    """Pass on a sheet's rows, until they are too many or the caller has gone."""
    size = 0
    for count, row in enumerate(rows, 1):
        stop_point()
        size += sum(len(cell) + 1 for cell in row[1])
        if count > _MOST_ROWS or size > _MOST_BYTES:
            raise TooLarge(
                f"a server reads at most {_MOST_ROWS:,} rows or {_MOST_BYTES // MIB} MiB of a "
                "sheet; leave some rows out, or use `jointrank lines --url`"
            )
        yield row
