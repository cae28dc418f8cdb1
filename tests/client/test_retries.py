"""What is tried again, what never is, and what the caller learns."""

import json
import socket
import time
from email.utils import formatdate

import pytest
from support.flaky_proxy import HALF_REPLY, LOSE_REPLY, LOSE_REQUEST, STALL, canned, problem
from support.small_board import small_board

import jointrank
from jointrank import JointrankError, NoReply, Overloaded, StoreError, Unavailable, Unreachable

EVENT = {"inputs": {"ann": 2}}
WRITES = {"put": [small_board()], "delete": []}

pytestmark = pytest.mark.usefixtures("pauses")


@pytest.mark.parametrize("extra", [{}, {"if_version": 1}], ids=["plain", "conditional"])
def test_an_event_whose_reply_is_lost_is_applied_once(client, connect, proxy, name, extra):
    proxy.script += [LOSE_REQUEST, LOSE_REPLY, HALF_REPLY, canned(504), problem(503, "store")]
    answer = connect(proxy.url).apply(name, EVENT | extra)
    _, targets, bodies = zip(*proxy.seen, strict=True)
    ages = [float(target.partition("?age_s=")[2]) for target in targets[1:]]
    assert (len(bodies), len(set(bodies))) == (6, 1)
    assert "?" not in targets[0] and ages == sorted(ages) and 0 < ages[0] < ages[-1]
    assert answer == client.ranking(name)
    assert answer.version == 2


def test_an_event_left_in_doubt_can_be_sent_again(client, connect, proxy, name):
    proxy.script += [LOSE_REPLY, problem(503, "overloaded")]
    with pytest.raises(NoReply, match="may have been made") as caught:
        connect(proxy.url, retries=1).apply(name, EVENT)
    client.apply(name, {"inputs": {"ann": 3}})
    assert client.apply(name, EVENT | {"id": caught.value.event_id}).version == 2
    assert client.board(name)["inputs"][0]["value"] == 3


@pytest.mark.parametrize(
    ("script", "kind"),
    [
        ([problem(503, "store")] * 2, StoreError),
        ([problem(503, "store"), problem(503, "overloaded")], Overloaded),
        ([problem(503, "unavailable")] * 2, Unavailable),
        ([problem(500, "internal")], JointrankError),
        ([canned(200, b"<h1>Welcome</h1>")], JointrankError),
        ([LOSE_REQUEST, problem(401, "unauthorized")], jointrank.Unauthorized),
        ([LOSE_REQUEST, problem(409, "conflict")], jointrank.Conflict),
    ],
)
def test_every_doubtful_event_carries_its_id(connect, proxy, name, script, kind):
    proxy.script += script
    with pytest.raises(kind, match="may have been made") as caught:
        connect(proxy.url, retries=1).apply(name, EVENT)
    assert type(caught.value) is kind
    assert caught.value.event_id == json.loads(proxy.seen[0][2])["id"]


def test_an_event_that_was_plainly_refused_is_in_no_doubt(connect, proxy, name):
    proxy.script += [problem(503, "overloaded"), problem(409, "conflict")]
    with pytest.raises(jointrank.Conflict, match=r"^it is conflict$") as caught:
        connect(proxy.url).apply(name, EVENT)
    assert caught.value.event_id is None


def test_a_callers_own_age_is_added_to(connect, proxy, name):
    proxy.script.append(LOSE_REQUEST)
    connect(proxy.url).apply(name, EVENT, age_s=30)
    first, second = (float(target.partition("age_s=")[2]) for _, target, _ in proxy.seen)
    assert first == 30 < second


@pytest.mark.parametrize("method", WRITES)
@pytest.mark.parametrize(
    ("fault", "kind"),
    [(LOSE_REPLY, NoReply), (canned(502), NoReply), (problem(503, "store"), StoreError)],
    ids=["lost", "gateway", "store"],
)
def test_a_write_that_may_have_happened_is_not_repeated(connect, proxy, name, method, fault, kind):
    proxy.script.append(fault)
    with pytest.raises(kind):
        getattr(connect(proxy.url), method)(name, *WRITES[method])
    assert len(proxy.seen) == 1


def test_a_write_that_was_not_started_is_repeated(connect, proxy, name):
    proxy.script += [problem(503, "overloaded"), canned(429)]
    assert connect(proxy.url).put(name, small_board()).version == 2


def test_pauses_grow_to_a_limit_and_then_end(connect, proxy, pauses):
    proxy.script += [problem(503, "overloaded")] * 20
    with pytest.raises(Overloaded, match=r"^it is overloaded$"):
        connect(proxy.url, retries=9).boards()
    limits = [0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5]
    assert all(most / 2 <= pause <= most for pause, most in zip(pauses, limits, strict=True))
    assert len(proxy.seen) == 10


def test_retry_after_is_honoured(connect, proxy, pauses, monkeypatch):
    now = int(time.time())
    monkeypatch.setattr("jointrank.client.retries.time.time", lambda: now)
    asked = ["2", formatdate(now + 7, usegmt=True), "soon", "-3", "3600"]
    proxy.script += [problem(503, "unavailable", retry_after=value) for value in asked]
    with pytest.raises(Unavailable):
        connect(proxy.url).boards()
    assert [int(pause) for pause in pauses] == [2, 7, 0, 0]


def test_nobody_listening(connect, pauses):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        with pytest.raises(Unreachable, match=f"cannot connect to {url}"):
            connect(url, retries=2).put("small", small_board())
    assert len(pauses) == 2


def test_a_silent_server_times_out(connect, proxy):
    proxy.script += [STALL] * 2
    with pytest.raises(NoReply, match="raise timeout_s"):
        connect(proxy.url, timeout_s=0.2, retries=1).boards()


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (canned(200, b"<h1>Welcome</h1>"), JointrankError, "Welcome.*jointrank server"),
        (canned(200, b"{}", "application/json"), JointrankError, "jointrank server"),
        (canned(308, location="/elsewhere"), JointrankError, "status 308 and '/elsewhere'"),
        (canned(413, b"\x1b[2J\xff"), jointrank.TooLarge, r"\\x1b"),
        (problem(409, "from-a-newer-server"), jointrank.Conflict, "newer"),
        (problem(422, "from-a-newer-server"), jointrank.BadInput, "newer"),
        (problem(500, "internal"), JointrankError, "internal"),
    ],
    ids=["page", "other JSON", "redirect", "proxy limit", "new 409", "new 422", "bug"],
)
def test_an_odd_reply_is_one_of_our_errors(connect, proxy, reply, kind, words):
    proxy.script.append(reply)
    with pytest.raises(kind, match=words) as caught:
        connect(proxy.url).ranking("small")
    assert (type(caught.value), len(proxy.seen)) == (kind, 1)


def test_a_bad_report_is_an_answer(connect, proxy):
    failed = canned(503, b'{"ok": false, "engines": [], "checks": []}', "application/json")
    proxy.script += [problem(503, "overloaded"), failed]
    assert not connect(proxy.url).selftest().ok


TEXT = b"jointrank_ready 1"
IN_CHUNKS = b"2\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n" % (TEXT[:2], len(TEXT) - 2, TEXT[2:])


@pytest.mark.parametrize(
    "reply",
    [
        canned(200, TEXT),
        canned(200, IN_CHUNKS, transfer_encoding="chunked"),
        b"HTTP/1.1 103 Early Hints\r\n\r\n" + canned(200, TEXT, content_length=len(TEXT)),
    ],
    ids=["until the end", "chunked", "after a hint"],
)
def test_a_proxy_may_frame_a_reply_in_any_way(connect, proxy, reply):
    proxy.script.append(reply)
    assert connect(proxy.url).metrics() == TEXT.decode()


@pytest.mark.parametrize(
    "reply",
    [
        canned(200, IN_CHUNKS[:-5], transfer_encoding="chunked"),
        b"HTTP/1.1 200 OK\r\nser",
        b"SSH-2\r\n",
    ],
    ids=["last chunk lost", "half a head", "not HTTP"],
)
def test_a_broken_reply_is_no_reply(connect, proxy, reply):
    proxy.script.append(reply)
    with pytest.raises(NoReply):
        connect(proxy.url, retries=0).metrics()
