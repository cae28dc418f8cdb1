"""Each call against a real server."""

import asyncio
import csv
import inspect
import json
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.deploy_files import run
from support.live_server import LiveServer
from support.small_board import small_board

import jointrank
from jointrank import AsyncClient, BadInput, Board, Client, Event, Scanner
from jointrank.client import requests

ANN_OUT = {"inputs": {"ann": "out"}}


def test_a_client_gives_what_a_scanner_gives(client, name, cpu_engine):
    local = Scanner(small_board(), engine=cpu_engine, name=name)
    options = {"by": "probability", "top": 3, "caution": 0.5, "masks": True}
    assert client.ranking(name, top=None) == local.ranking()
    assert client.ranking(name, **options) == local.ranking(**options)
    assert client.what_if(name, ANN_OUT, top=2) == local.what_if(ANN_OUT, top=2)
    asked = {"combinations": [("ann_hot", "!slow"), ["ahead"]], "subsets": True, "event": ANN_OUT}
    assert client.query(name, **asked) == local.query(**asked)
    assert client.cascade(name, ANN_OUT, top=2) == local.cascade(ANN_OUT, top=2)
    for wanted in ({}, {"inputs": "ann"}, {"measures": ("level", "clock"), "thresholds": 3}):
        assert client.distributions(name, **wanted) == local.distributions(**wanted)
    for event in (Event(inputs={"bob": np.float64(1.5)}), {"odds": {"ann_hot": None}}, None):
        assert client.apply(name, event, **options) == local.apply(event, **options)
    assert client.board(name) == local.board()
    checked = client.reference(name, ANN_OUT)
    assert (checked.hash, checked.match) == (local.what_if(ANN_OUT).hash, None)


def test_a_board_comes_from_a_dict_a_model_or_a_file(client, name, tmp_path):
    board = small_board(combinations=[{"size": 2, "from": ["ann_hot", "ahead", "slow"]}])
    (tmp_path / "small.json").write_text(json.dumps(board), "utf-16")
    answers = [client.put(name, b) for b in (board, Board.check(board), tmp_path / "small.json")]
    assert [answer.version for answer in answers] == [2, 3, 4]
    assert client.put(name, client.board(name)).hash == answers[0].hash == answers[2].hash
    assert client.boards()[name] == 5
    assert client.delete(name) is None
    assert name not in client.boards()


def test_any_counter_can_be_asked_for(client, name):
    odd = "a&b=c +%20#/\u00e9"
    board = small_board()
    board["moves"][0]["credit"][odd] = 1
    client.put(name, board)
    assert [one.of for one in client.distributions(name, measures=[odd]).distributions] == [odd]
    rows = client.distributions_csv(name, measures=[odd]).decode("utf-8-sig").splitlines()
    assert {row["of"] for row in csv.DictReader(rows)} == {odd}
    for measures, words in ((["\ud800"], "unknown measure"), ([odd] * 5000, "too long")):
        with pytest.raises(BadInput, match=words):
            client.distributions(name, measures=measures)


def test_precompute_is_turned_on_and_off(client, name):
    for enabled in (True, False):
        assert client.set_precompute(name, enabled=enabled).enabled is enabled
        assert client.precompute(name).enabled is enabled


def test_an_outline_names_the_inputs_and_the_measures(client, name):
    outline = client.outline(name)
    assert [(each.id, each.kind) for each in outline.inputs] == [
        (item["id"], "factor") for item in small_board()["inputs"]
    ]
    assert outline.measures == [each.of for each in client.distributions(name).distributions]


def test_a_sheet_is_read_from_its_bytes_or_its_path(client, name, tmp_path):
    (path := tmp_path / "lines.csv").write_text("player,stat,line,over,under\nAnnie,wins,2.5,2,1.8")
    read = client.sheet(name, path, alias=["Annie=ann"], keep=True)
    assert read.market == [{"of": "ann.wins", "line": 2.5, "over": 2, "under": 1.8}]
    assert read == client.sheet(name, path.read_bytes(), alias=["Annie=ann"], name="player")
    with pytest.raises(BadInput, match="No such file"):
        client.sheet(name, tmp_path / "missing.csv")


def test_every_route_has_a_call(server):
    source = inspect.getsource(requests)
    with server.client() as http:
        ends = {path.rpartition("/")[2] for path in http.get("/openapi.json").json()["paths"]}
    assert {end for end in ends if f'{end}"' not in source} == {"{name}", "{table}", "healthz"}


def test_history_comes_in_pages_or_whole(client, name, monkeypatch):
    for value in range(4):
        last = client.apply(name, {"inputs": {"ann": value}})
    page = client.history(name, after=1, limit=2)
    assert ([entry.version for entry in page.events], page.next) == ([2, 3], 3)
    monkeypatch.setattr("jointrank.client.clients._HISTORY_PAGE", 2)
    entries = list(client.iter_history(name))
    assert [entry.version for entry in entries] == [1, 2, 3, 4, 5]
    assert (entries[-1].event["inputs"], entries[-1].hash) == ({"ann": 3}, last.hash)
    assert len({entry.event["id"] for entry in entries[1:]}) == 4
    assert list(client.iter_history(name, after=5)) == []


def test_the_server_reports_on_itself(client):
    assert client.readiness().ready
    assert "jointrank_events_total" in client.metrics()


def test_the_selftest_is_read(server):
    with Client(server.url, key="reader", timeout_s=500) as client:
        report = client.selftest()
    assert report.ok
    assert all(set(check.hashes) == {"cpu", "plain"} for check in report.checks)


def test_problems_become_their_errors(client, connect, server, name, pauses):
    client.apply(name, {"id": "mine"})
    reader = connect(server.url, key="reader\n")
    for kind, words, call in [
        (jointrank.NotFound, "no board 'absent'", lambda: client.ranking("absent")),
        (BadInput, "did you mean 'ann'", lambda: client.apply(name, {"inputs": {"anne": 1}})),
        (BadInput, "did you mean 'top'", lambda: client.ranking(name, tops=1)),
        (jointrank.Conflict, "at version 2", lambda: client.apply(name, {"if_version": 1})),
        (jointrank.Conflict, "other content", lambda: client.apply(name, ANN_OUT | {"id": "mine"})),
        (
            jointrank.OverBudget,
            "budget",
            lambda: client.put(name, small_board(paths=2**23, steps=2**16)),
        ),
        (jointrank.Unauthorized, "wrong", connect(server.url, key="other").boards),
        (jointrank.Unauthorized, "missing", connect(server.url, key="").boards),
        (jointrank.Forbidden, "read-only", lambda: reader.delete(name)),
    ]:
        with pytest.raises(kind, match=words) as caught:
            call()
        assert type(caught.value) is kind
    assert (reader.ranking(name).version, pauses) == (2, [])


@pytest.mark.parametrize(
    "bad", ["", "..", "a/events", "a?top=1", "a%2F", "a\n", "é", "a" * 65, None]
)
def test_a_bad_name_is_never_sent(connect, proxy, bad):
    with pytest.raises(BadInput, match="cannot name a board"):
        connect(proxy.url).delete(bad)
    assert proxy.seen == []


@pytest.mark.parametrize(
    "event", [{"odds": {"ann_hot": float("nan")}}, {"id": "\ud800"}, {"inputs": {"ann": {1}}}, "{}"]
)
def test_what_json_cannot_hold_is_never_sent(connect, proxy, event):
    with pytest.raises(BadInput):
        connect(proxy.url).apply("small", event)
    assert proxy.seen == []


@pytest.mark.parametrize(
    "setting",
    [
        *(
            {"url": url}
            for url in ("localhost:8000", "ftp://localhost", "http://", "http://localhost:x", 8)
        ),
        {"url": "http://me:secret@localhost"},
        {"key": "secret\nand more"},
        *({"timeout_s": value} for value in (0, None, float("inf"), float("nan"))),
        {"retries": -1},
    ],
    ids=str,
)
def test_a_bad_setting_is_named_and_a_secret_is_not(setting):
    with pytest.raises(BadInput, match=f"^{next(iter(setting))}: ") as caught:
        Client(**setting)
    assert "secret" not in str(caught.value)


def test_a_path_prefix_is_kept_and_loopback_takes_no_proxy(connect, server, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    assert connect(server.url).readiness().ready
    with pytest.raises(jointrank.NotFound):
        connect(f"{proxy.url}/desk/").boards()
    assert proxy.seen == [("GET", "/desk/v1/boards", b"")]


def test_a_closed_client_says_so(client):
    client.close()
    with pytest.raises(BadInput, match="closed"):
        client.boards()


def test_threads_and_tasks_share_a_client(server):
    async def from_tasks():
        async with AsyncClient(server.url, key="writer", timeout_s=300) as client:
            return await asyncio.gather(*(client.apply("shared", {}) for _ in range(16)))

    with Client(server.url, key="writer", timeout_s=300) as client, ThreadPoolExecutor(4) as pool:
        client.put("shared", small_board())
        answers = [*pool.map(client.apply, ["shared"] * 16, [{}] * 16), *asyncio.run(from_tasks())]
    assert sorted(answer.version for answer in answers) == list(range(2, 34))


def test_both_clients_have_the_same_methods():
    def methods(kind):
        public = (name for name in vars(kind) if name[0] != "_" and "close" not in name)
        return {name: inspect.signature(getattr(kind, name)).parameters for name in public}

    assert methods(Client) == methods(AsyncClient)
    assert list(methods(Client)["apply"]) == ["self", "name", "event", "options"]


def test_importing_is_light():
    program = """if True:
        import sys, jointrank
        assert not {"httpx", "numba", "fastapi", "cupy"} & set(sys.modules)
        from jointrank import Client
        assert not {"numba", "fastapi", "cupy"} & set(sys.modules)
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_tls_is_verified(connect, secure_server):
    server, certificate = secure_server
    with pytest.raises(jointrank.Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        connect(server.url, retries=0).boards()
    trusting = connect(server.url, tls=ssl.create_default_context(cafile=certificate))
    assert "servers" in trusting.boards()


@pytest.fixture(scope="module")
def secure_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secure")
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    with LiveServer(folder, "--ssl-certfile", certificate, "--ssl-keyfile", key) as server:
        yield server, certificate
