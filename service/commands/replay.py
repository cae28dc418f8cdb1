"""`jointrank replay`: recompute stored versions on the CPU and check their hashes."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path

import click

from jointrank.board.compiled import CompiledBoard, State
from jointrank.engine.choice import choose_engine
from jointrank.engine.protocol import ARITHMETIC
from jointrank.errors import NotFound, unknown
from jointrank.service.commands.nats_options import nats_options
from jointrank.service.commands.options import data_option
from jointrank.service.live.replay import advance, rebuild
from jointrank.service.settings import NatsSettings
from jointrank.service.store import Entry, Store
from jointrank.service.store.base import read_hash
from jointrank.service.store.opening import open_store
from jointrank.service.store.tables import Tables

_PAGE = 1000
_DIFFERS = "DIFFERS"


@click.command()
@click.argument("board")
@click.argument("version", type=click.IntRange(1, 2**53), required=False)
@click.option("--all", "every", is_flag=True, help="Every retained version, up to VERSION.")
@click.option("--json", "as_json", is_flag=True, help="Print each answer as a line of JSON.")
@data_option
@nats_options
def replay(
    board: str,
    version: int | None,
    every: bool,
    as_json: bool,
    data: Path,
    nats: NatsSettings | None,
) -> None:
    """Recompute a stored VERSION of BOARD, by default the latest, and check its hash.

    It needs no GPU, changes nothing, and may run beside the server. A mismatch exits with 1.
    """
    if mismatches := asyncio.run(_replay(data, nats, board, version, every, as_json)):
        raise click.ClickException(f"{mismatches:,} recomputed hashes differ from the stored ones")


async def _replay(
    data: Path, nats: NatsSettings | None, name: str, last: int | None, every: bool, as_json: bool
) -> int:
    """Print a verdict on each version, and return the number whose hashes differ."""
    from jointrank.render.describe import (  # Numba must first know the data folder
        Describer,
        ranking_hash,
    )

    mismatches, resident = 0, None
    async with await open_store(data, nats, read_only=True) as store:
        stored = await store.boards()
        if name not in stored:
            raise unknown("BOARD", "board", name, stored)
        last = last or stored[name]
        if not await store.read_version(name, last):
            raise _not_retained(name, last)
        engine = choose_engine("cpu").engine
        async for entry, board, state in _versions(store, name, 1 if every else last, last):
            if resident is None or resident.board is not board:
                resident, describer = engine.load(board), Describer(board, name)
            rank = entry.rank or board.rank
            ranking = resident.scan(state, rank)
            digest = ranking_hash(ranking)
            verdict = _verdict(entry, digest)
            mismatches += verdict.startswith(_DIFFERS)
            if as_json:
                click.echo(
                    describer.answer(ranking, rank, state, entry.version, engine.name, digest)
                )
            click.echo(f"{name} {entry.version} {digest} {verdict}", err=as_json)
    return mismatches


async def _versions(
    store: Store, name: str, first: int, last: int
) -> AsyncIterator[tuple[Entry, CompiledBoard, State]]:
    """Yield each retained version from `first` to `last`, with its board and state."""
    reached, built, tables = first - 1, None, Tables(store)
    while reached < last and (
        page := await store.history(name, reached, min(_PAGE, last - reached))
    ):
        for entry in page:
            if entry.version > last:
                return
            if built and entry.kind == "event" and entry.version == reached + 1:
                built = advance(name, *built, [entry])
            elif (found := await store.read_version(name, entry.version)) and found.snapshot:
                table = await tables.needed_by(name, found.snapshot)
                built = rebuild(name, found.snapshot, table, found.events)
            else:
                raise _not_retained(name, entry.version)
            reached = entry.version
            yield entry, *built


def _verdict(entry: Entry, digest: str) -> str:
    if entry.hash is None:
        return "has no stored hash to check"
    arithmetic, stored = read_hash(entry.hash)
    if arithmetic != ARITHMETIC:
        age = "an older" if arithmetic < ARITHMETIC else "a newer"
        return f"cannot be compared with the stored {stored}, which {age} arithmetic made"
    return "matches" if stored == digest else f"{_DIFFERS} from the stored {stored}"


def _not_retained(name: str, version: int) -> NotFound:
    return NotFound(f"VERSION: {name} has no retained version {version}; its history lists them")
