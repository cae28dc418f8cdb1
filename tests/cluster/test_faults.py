"""Three NATS nodes and three replicas, all real processes, with faults under concurrent writers."""

import secrets

import pytest
from support.nats_cluster import paused
from support.replicas import Writers, replicas, until_answered
from support.service_rig import anywhere, dice, eventually, refusal

from jointrank import Scanner
from jointrank.service.live.event_ids import ALWAYS_REMEMBERED

pytestmark = pytest.mark.slow

WRITERS, REPEATS = 6, 30


@pytest.fixture(scope="module")
def settings(nats):
    return nats.settings(timeout_s=3)


@pytest.fixture(scope="module")
def started(tmp_path_factory, settings):
    with replicas(tmp_path_factory.mktemp("data"), settings, 3, "--snapshot-every", 25) as servers:
        yield servers


@pytest.fixture
def servers(nats, started):
    """Whatever the last test left broken is well again."""
    nats.revive()
    for server in started:
        if server.process.poll() is not None:
            server.start()
        ask(server, "GET", "/readyz")
    yield started
    for server in started:  # pytest shows this if the test failed
        print(*server.lines[-15:], sep="")
    for log in sorted(nats.folder.glob("*.log")):
        print(*log.read_text().splitlines()[-25:], "", sep="\n")


@pytest.fixture
def path(servers):
    path = f"/v1/boards/{secrets.token_hex(4)}"
    ask(servers[0], "PUT", path, json=dice())
    return path


def ask(server, method, path, **content):
    with server.client(verify=False) as client:
        return until_answered(lambda _: client.request(method, path, **content)).raise_for_status()


def history(server, path):
    entries, after = [], 0
    while after is not None:
        page = ask(server, "GET", f"{path}/history?after={after}").json()
        entries, after = entries + page["events"], page["next"]
    return [entry for entry in entries if entry["kind"] == "event"]


@pytest.fixture
def check(servers, path, cpu_engine):
    """Every replica holds each acknowledged event once, and gives each version's right answer."""

    def check(acks):
        acks = sorted(acks, key=lambda ack: ack.answer["version"])
        versions = [(ack.answer["version"], ack.event) for ack in acks]
        with Scanner(dice(), engine=cpu_engine) as scanner:
            hashes = [scanner.apply(ack.event).hash for ack in acks]
        assert [ack.answer["hash"] for ack in acks] == hashes
        remembered = acks[-ALWAYS_REMEMBERED:]
        repeats = remembered[:: len(remembered) // REPEATS + 1]
        for server in servers:
            stored = history(server, path)
            assert [(entry["version"], entry["event"]) for entry in stored] == versions
            assert [entry["hash"] for entry in stored] == hashes
            assert anywhere(ask(server, "GET", f"{path}/ranking")) == anywhere(acks[-1].answer)
            with server.client(verify=False) as client:
                for ack in repeats:  # for a repeat, this replica scans that version itself
                    again = until_answered(lambda _, a=ack: client.post(events, json=a.event))
                    assert again.json() == ack.answer

    events = f"{path}/events"
    return check


def test_a_replica_is_killed(servers, path, check):
    with Writers(servers, path, WRITERS) as writers:
        writers.go_on(replica=0)
        servers[0].kill()
        writers.go_on(30)
    servers[0].start()
    check(writers.acks)


def test_a_replica_is_paused(servers, path, check):
    with Writers(servers, path, WRITERS) as writers:
        writers.go_on(replica=1)
        with paused(servers[1].process):
            writers.go_on(30)  # only once the writers that it holds have gone elsewhere
        writers.go_on(5, replica=1)
    check(writers.acks)


def test_the_nats_leader_is_killed(nats, settings, servers, path, check):
    with Writers(servers, path, WRITERS) as writers:
        writers.go_on(30)
        nats.leader(settings).kill()
        writers.go_on(30)
        nats.revive()
        nats.leader(settings).kill()  # so the quorum needs the node that came back
        writers.go_on(30)
    check(writers.acks)


def test_the_nats_leader_hangs_and_is_replaced(nats, settings, servers, path, check):
    with Writers(servers, path, WRITERS) as writers:
        writers.go_on(30)
        with nats.hung_leader(settings):
            writers.go_on(30)
        nats.revive()
        writers.go_on(30)
    check(writers.acks)


def test_without_a_quorum_nothing_is_acknowledged_or_half_applied(nats, settings, servers, path):
    doubtful = {"id": "doubtful", "inputs": {"ann": 2, "bob": 3}}
    first = ask(servers[0], "GET", f"{path}/ranking").json()["version"]
    leader = nats.leader(settings)
    for node in nats.nodes:
        if node is not leader:
            node.kill()
    with servers[0].client() as client:
        refusal(client.post(f"{path}/events", json=doubtful), 503, "store")
        eventually(lambda: client.get("/readyz").status_code == 503)
        for reply in (
            client.post(f"{path}/events", json={"inputs": {"cat": 4}}),
            client.put(path, json=dice(seed=7)),
            client.delete(path),
            client.get(f"{path}/ranking"),
        ):
            refusal(reply, 503, "store", "no quorum", "Nothing was changed")
        assert client.get("/healthz").is_success and client.get("/metrics").is_success
    nats.revive()
    for server in servers:
        values = [row.get("value", 1) for row in ask(server, "GET", path).json()["inputs"]]
        assert values in ([1, 1, 1], [2, 3, 1])
    for server in servers:
        assert ask(server, "POST", f"{path}/events", json=doubtful).json()["version"] == first + 1
        assert [entry["event"] for entry in history(server, path)] == [doubtful]


def test_every_nats_node_is_killed(nats, servers, path, check):
    """It comes last, because NATS 2.9.10 can leave one node behind afterwards."""
    with Writers(servers, path, WRITERS) as writers:
        writers.go_on(30)
        for node in nats.nodes:
            node.kill()
        nats.revive()
        writers.go_on(30)
    check(writers.acks)
