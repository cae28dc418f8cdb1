"""Open the store that the settings name."""

from importlib.util import find_spec
from pathlib import Path

from jointrank.errors import StoreError
from jointrank.service.settings import NatsSettings, Settings
from jointrank.service.store.base import Portable
from jointrank.service.store.sqlite import SqliteStore


async def open_store(
    data: Path,
    nats: NatsSettings | None,
    *,
    sync: bool = Settings.sync,
    retain: int = Settings.retain,
    read_only: bool = False,
) -> Portable:
    """Open JetStream if `nats` is given, and otherwise SQLite in the folder `data`."""
    if nats is None:
        return SqliteStore(data, sync=sync, retain=retain, read_only=read_only)
    if not find_spec("nats") or (nats.credentials and not find_spec("nkeys")):
        raise StoreError(
            "--nats needs jointrank's nats extra; in its source folder, run: pip install '.[nats]'"
        )
    from jointrank.service.store.jetstream import JetStreamStore

    return await JetStreamStore.open(nats, retain=retain, create=not read_only)
