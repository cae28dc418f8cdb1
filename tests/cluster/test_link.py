"""Reaching NATS: credentials, TLS, the stream's settings, and replies that get lost."""

import asyncio
import dataclasses
import random

import pytest
from support.deploy_files import run
from support.nats_cluster import NatsCluster, free_ports, shared_node

from jointrank import StoreError
from jointrank.service.settings import NatsSettings
from jointrank.service.store import Entry, LostRace, Snapshot
from jointrank.service.store.jetstream_records import record_of

pytestmark = [pytest.mark.anyio, pytest.mark.slow]

SECRET = "an-unusual-secret"


def event(version, body=b"{}"):
    return Entry(version, 0, "event", body)


async def put(store):
    return await store.put("b", 0, Entry(1, 0, "put", b""), Snapshot(1, b"{}", []))


async def works(nats, **changes):
    async with await nats.opener(nats.settings(**changes))() as store:
        await put(store)
        assert await store.boards() == {"b": 1}


async def refused(nats, words, **changes):
    with pytest.raises(StoreError, match=words) as caught:
        await nats.opener(nats.settings(timeout_s=1, **changes))()
    assert SECRET not in str(caught.value)


def certificate(folder, name):
    """A self-signed certificate for loopback, and its key."""
    cert, key = str(folder / f"{name}.pem"), str(folder / f"{name}.key")
    kind = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
    names = ("-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1")
    run("openssl", "req", "-x509", *kind, *names, "-out", cert, "-keyout", key)
    return cert, key


async def test_a_user_and_password():
    with NatsCluster(1, f'authorization {{ user: ann, password: "{SECRET}" }}') as nats:
        await works(nats, user="ann", password=SECRET)
        await refused(nats, "Authorization", user="ann", password=f"not-{SECRET}")
        await refused(
            nats, "Authorization", urls=(nats.nodes[0].url.replace("//", f"//{SECRET}@"),)
        )
        await refused(nats, "Authorization")


async def test_a_token():
    with NatsCluster(1, f'authorization {{ token: "{SECRET}" }}') as nats:
        await works(nats, token=SECRET)
        await refused(nats, "Authorization", token=f"not-{SECRET}")


async def test_tls_checks_both_ends(tmp_path):
    (server, server_key), (ours, key) = (certificate(tmp_path, name) for name in ("nats", "us"))
    tls = f'cert_file: "{server}", key_file: "{server_key}", ca_file: "{ours}", verify: true'
    with NatsCluster(1, f"tls {{ {tls} }}") as nats:
        await works(nats, ca_certs=server, certfile=ours, keyfile=key)
        await refused(nats, "CERTIFICATE_VERIFY_FAILED", ca_certs=ours, certfile=ours, keyfile=key)
        await refused(nats, "cannot connect", ca_certs=server)


async def test_tls_never_falls_back_to_plain_text(request, tmp_path):
    nats = shared_node(request)
    await refused(nats, "secure connection", ca_certs=certificate(tmp_path, "nats")[0])
    await refused(nats, "secure connection", urls=(nats.nodes[0].url.replace("nats:", "tls:"),))


async def test_a_credentials_file_that_is_not_one(tmp_path):
    (tmp_path / "empty.creds").write_text("not credentials")
    with NatsCluster(1, f'authorization {{ token: "{SECRET}" }}') as nats:
        await refused(nats, "cannot connect", credentials=str(tmp_path / "empty.creds"))


async def test_nothing_listens(request):
    await refused(shared_node(request), "cannot connect", urls=(f"127.0.0.1:{free_ports(1)[0]}",))


async def test_more_copies_than_nodes(request):
    await refused(shared_node(request), "--nats-replicas", replicas=NatsSettings.replicas)


async def test_a_stream_that_would_drop_boards(request):
    opener = shared_node(request).opener()
    async with await opener() as store:
        config = (await store._link._api("INFO"))["config"]
        await store._link._api("UPDATE", **config | {"max_age": 10**12})
    with pytest.raises(StoreError, match="max_age"):
        await opener()


@pytest.mark.parametrize("fate", ["stored", "dropped", "overtaken"])
async def test_a_write_whose_reply_is_lost_is_stored_at_most_once(request, monkeypatch, fate):
    async def losing(subject, *rest):
        if not subject.endswith(".entry"):
            return await send(subject, *rest)
        monkeypatch.undo()
        if fate == "stored":
            await send(subject, *rest)
        elif fate == "overtaken":
            await other.append("b", position, event(2, b"other"))
        raise TimeoutError

    opener = shared_node(request).opener()
    async with await opener() as store, await opener() as other:
        position, send = await put(store), store._link.send
        monkeypatch.setattr(store._link, "send", losing)
        if fate == "overtaken":
            with pytest.raises(LostRace):
                await store.append("b", position, event(2))
        else:
            assert await store.append("b", position, event(2)) == (await other.read("b")).position
        body = b"other" if fate == "overtaken" else b"{}"
        assert await other.history("b", 1, 10) == [event(2, body)]


async def test_a_write_in_doubt_says_so(request, monkeypatch):
    async def silence(*_):
        raise TimeoutError

    async with await shared_node(request).opener()() as store:
        position, link = await put(store), store._link
        link.settings = dataclasses.replace(link.settings, timeout_s=0.1)
        monkeypatch.setattr(link, "send", silence)
        with pytest.raises(StoreError, match="unknown whether this change was stored"):
            await store.append("b", position, event(2))
        with pytest.raises(StoreError, match="Nothing was changed"):
            await store.append("b", position, event(2))


async def test_three_nodes_store_one_of_several_racing_writes(nats):
    async with await nats.opener()() as store:
        position = await put(store)
        for version in range(2, 30):
            racing = (store.append("b", position, event(version)) for _ in range(4))
            results = await asyncio.gather(*racing, return_exceptions=True)
            [position] = [result for result in results if not isinstance(result, LostRace)]
        assert await store.history("b", 1, 1000) == [event(version) for version in range(2, 30)]


@pytest.mark.parametrize("seed", range(4))
async def test_losers_are_skipped_wherever_they_lie(request, seed):
    async def lose():
        for version in chance.sample(range(len(positions)), chance.randrange(3)):
            loser = record_of(event(version + 1, b"loser"), None)
            loser = loser._replace(previous=positions[version])
            if version < len(positions) - 1:
                await store._link.publish(store._log("b").entries, loser.encode())

    chance, opener = random.Random(seed), shared_node(request).opener()
    async with await opener(retain=8) as store, await opener() as follower:
        positions = [0, await put(store)]
        for version in range(2, 31):
            await lose()
            assert await store.is_current("b", positions[-1])
            positions.append(await store.append("b", positions[-1], event(version)))
            await lose()
            if version % 5 == 0:
                await store.save_snapshot("b", Snapshot(version, b"{}", [("pinned", 7)]))
            if version % 3 == 0:
                found = await follower.read("b", positions[-4])
                assert (found.position, found.events[-1]) == (positions[-1], event(version))
            async with await opener() as new:
                assert await new.boards() == {"b": version}
        kept = [*range(5, 10), *range(20, 31)]
        for after in range(31):
            later = [event(version) for version in kept if version > after]
            assert await follower.history("b", after, 100) == later
            assert bool(await follower.read_version("b", after)) == (after in kept)
