"""The JetStream stream's format."""

import asyncio
import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from support.nats_cluster import flags, shared_node
from support.old_hashes import replayed_hits
from support.service_rig import DICE, Rig

from jointrank.service.cli import main

# Written by release 0.1.0: the stream's configuration, and then each message. Never regenerate it:
# a later format adds a file of its own.
STREAM_1 = Path(__file__).with_name("stream-1.jsonl")


async def restore(url, name, file):
    """Give every message its old sequence number, since records name each other by it."""
    import nats

    text = file.read_text("utf-8").replace("STREAM", name)
    configuration, *messages = map(json.loads, text.splitlines())
    async with await nats.connect(url) as client:
        await client.request(
            f"$JS.API.STREAM.CREATE.{name}", json.dumps(configuration).encode(), 60
        )
        stream, last = client.jetstream(timeout=60), 0
        for message in messages:
            for missing in range(last + 1, last := message["sequence"]):
                await stream.publish(f"{name}.gap")
                await stream.delete_msg(name, missing)
            stored = await stream.publish(message["subject"], message["data"].encode())
            assert stored.seq == last


@pytest.fixture
def released(request):
    settings = shared_node(request).settings()
    asyncio.run(restore(settings.urls[0], settings.stream, STREAM_1))
    return settings


def test_the_first_format_still_opens(request, released, tmp_path, cpu_engine):
    for name, versions in (("long", 2), ("dice", 9)):
        replay = ["replay", name, "--all", "--json", "--data", str(tmp_path), *flags(released)]
        result = CliRunner().invoke(main, replay)
        assert result.exit_code == 0 and len(replayed_hits(result.output)) == versions
    with Rig(tmp_path, cpu_engine, open_store=shared_node(request).opener(released)) as server:
        boards = server.get("/v1/boards").json()["boards"]
        assert boards == [{"name": "dice", "version": 9}, {"name": "long", "version": 2}]
        assert len(server.get("/v1/boards/long").json()["description"]) == 40_000
        history = server.get(f"{DICE}/history").json()["events"]
        assert all(
            f"stored {e['hash']}," in result.output and e["arithmetic"] == 1 for e in history
        )
        assert f"dice 9 {server.get(f'{DICE}/ranking').json()['hash']} " in result.output
        repeat = server.post(f"{DICE}/events", json=history[1]["event"]).json()
        assert f"dice 2 {repeat['hash']} " in result.output and repeat["version"] == 2
        assert server.post(f"{DICE}/events", json={}).json()["version"] == 10
        again = server.put("/v1/boards/gone", content=server.get(DICE).content)
        assert again.json()["version"] == 2
