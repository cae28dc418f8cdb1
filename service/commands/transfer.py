"""`jointrank export` and `jointrank import`: backups, and moves between the two stores."""

import asyncio
import contextlib
import gzip
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import click

from jointrank.errors import BadInput, unknown
from jointrank.packing import Damaged, open_stored, unpacked
from jointrank.service.commands.nats_options import nats_options
from jointrank.service.commands.options import data_option
from jointrank.service.settings import NatsSettings
from jointrank.service.store import archive
from jointrank.service.store.base import Piece, name_taken
from jointrank.service.store.disk import open_private, sync_names
from jointrank.service.store.opening import open_store
from jointrank.service.store.table_sweeps import table_named_in
from jointrank.service.store.tables import Tables

_board_option = click.option(
    "--board", "names", multiple=True, metavar="NAME", help="Only this board. Repeat it for more."
)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@_board_option
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@data_option
@nats_options
def export(
    file: Path, names: tuple[str, ...], force: bool, data: Path, nats: NatsSettings | None
) -> None:
    """Write the stored boards, with their history, event ids and tables, to FILE.

    It changes no board, and may run beside the servers. A FILE that ends in .gz is compressed.
    """
    if file.exists() and not file.is_file():
        raise BadInput(f"FILE: {file} is not a plain file; name one")
    if file.exists() and not force:
        raise BadInput(f"FILE: {file} exists; choose another name, or use --force")
    draft = file.with_name(f".{file.name}.{os.getpid()}")  # so that FILE is whole or absent
    try:
        heads = asyncio.run(_export(draft, file.suffix == ".gz", names, data, nats))
        draft.replace(file)
        sync_names(file.parent)
    except OSError as error:
        raise BadInput(
            f"FILE: cannot write {file} ({error.strerror}); check the folder and its free space"
        ) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
    for name, (version, exists) in sorted(heads.items()):
        click.echo(_report("exported", name, version, deleted=not exists))
    if not heads:
        click.echo("The store has no boards.", err=True)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_board_option
@click.option("--skip-existing", is_flag=True, help="Leave out names that the store has used.")
@data_option
@nats_options
def import_(
    file: Path, names: tuple[str, ...], skip_existing: bool, data: Path, nats: NatsSettings | None
) -> None:
    """Read the boards of an export FILE into a store.

    The whole file is checked first. Each board arrives whole or not at all, and none is ever
    overwritten. A server that uses --data must be stopped; servers that use --nats may run.
    """
    if not file.is_file():
        raise BadInput(f"FILE: {file} is read twice, so it cannot be a pipe; save it first")
    found = {heading.board: _table_uses(pieces) for heading, pieces in _read(file)}
    chosen = {name: found[name] for name in _chosen(names, found)}
    asyncio.run(_import(file, chosen, skip_existing, data, nats))


async def _export(
    path: Path, compress: bool, names: Collection[str], data: Path, nats: NatsSettings | None
) -> dict[str, tuple[int, bool]]:
    async with await open_store(data, nats, read_only=True) as store:
        heads = await store.heads()
        heads = {name: heads[name] for name in _chosen(names, heads)}
        with open(path, "wb", opener=open_private) as raw:
            packed = gzip.GzipFile("", "wb", 6, raw) if compress else contextlib.nullcontext(raw)
            with packed as output:
                async for line in archive.write(store, heads):
                    output.write(line)
            raw.flush()
            os.fsync(raw.fileno())
    return heads


def _table_uses(pieces: Iterable[Piece]) -> list[tuple[str, int]]:
    """List each table of a board, with the version at which it came into use."""
    named = ((table_named_in(s), s.version) for _, s in pieces if s)
    runs = itertools.groupby(named, key=lambda use: use[0])
    return [(table_id, next(run)[1]) for table_id, run in runs if table_id]


async def _import(
    file: Path,
    uses: Mapping[str, list[tuple[str, int]]],
    skip_existing: bool,
    data: Path,
    nats: NatsSettings | None,
) -> None:
    async with await open_store(data, nats) as store:
        taken, tables = uses.keys() & (await store.heads()).keys(), Tables(store)
        if taken and not skip_existing:
            raise name_taken(min(taken))
        wanted = {table_id for name in uses.keys() - taken for table_id, _ in uses[name]}
        for table in (reader := _read(file)).tables():
            if table.id in wanted:
                await tables.add(table)
        for heading, pieces in reader:
            if (name := heading.board) in taken:
                click.echo(f"skipped {name}: the store has used that name")
            elif name in uses:
                for table_id, version in uses[name]:
                    await tables.use(table_id, name, version)
                await store.restore(name, heading.version, pieces)
                click.echo(_report("imported", name, heading.version, deleted=heading.deleted))


def _read(file: Path) -> archive.ArchiveReader:
    def lines() -> Iterator[bytes]:
        try:
            with open_stored(file) as stored:
                yield from unpacked(stored)
        except (OSError, Damaged) as error:
            raise BadInput(f"FILE: cannot read {file} ({error}); export again") from None

    return archive.ArchiveReader(lines(), str(file))


def _chosen(names: Collection[str], known: Collection[str]) -> set[str]:
    for name in names:
        if name not in known:
            raise unknown("--board", "board", name, known)
    return set(names or known)


def _report(verb: str, name: str, version: int, *, deleted: bool) -> str:
    return f"{verb} {name}: {'deleted after' if deleted else 'up to'} version {version}"
