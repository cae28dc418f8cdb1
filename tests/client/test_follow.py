"""Following a board's stream."""

import itertools

import pytest
from support.flaky_proxy import LOSE_REQUEST, canned, problem
from support.live_server import LiveServer
from support.small_board import small_board

from jointrank import Client, JointrankError, NoReply, NotFound, Scanner
from jointrank.client import requests
from jointrank.client.retries import Attempts
from jointrank.client.stream import Follower


@pytest.fixture(scope="module")
def answers(cpu_engine):
    """Three versions, whose text holds characters at which `splitlines` would break."""
    scanner = Scanner(small_board(), engine=cpu_engine, name="a\u2028b\x85c: d")
    return [scanner.apply({"inputs": {"ann": value}}) for value in range(3)]


def message(answer):
    return f"event: answer\nid: {answer.version}\ndata: {answer.model_dump_json()}\n\n".encode()


def stream(*parts):
    return canned(200, b"".join(parts), "text/event-stream")


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_messages_may_be_cut_anywhere(answers, size, line_end):
    other = b": ping\n\nretry: 1000\n\nevent: newer\ndata: {}\n\n"
    data = b"".join(other + message(answer) for answer in answers).replace(b"\n", line_end)
    follower = Follower(Attempts(requests.stream("small", {}), "server", 0), 0)
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert [answer for chunk in chunks for answer in follower.feed(chunk)] == answers


@pytest.mark.parametrize("end", [b"", b"\n"], ids=["one line", "many lines"])
def test_a_message_is_bounded(end):
    follower = Follower(Attempts(requests.stream("small", {}), "server", 0), 0)
    chunk = b"data: " + b"x" * 2**20 + end
    assert [answer for _ in range(63) for answer in follower.feed(chunk)] == []
    with pytest.raises(JointrankError, match="a message that does not end"):
        list(follower.feed(chunk))


def test_a_broken_stream_resumes_without_repeats(connect, proxy, answers, pauses):
    first, second, third = map(message, answers)
    proxy.script += [stream(first, second[:60]), LOSE_REQUEST, problem(503, "unavailable")]
    proxy.script += [stream(first, second), canned(502), stream(third)]
    followed = connect(proxy.url, retries=0).follow("small", reconnects=3, top=2)
    assert list(itertools.islice(followed, 3)) == answers
    assert {path for _, path, _ in proxy.seen} == {"/v1/boards/small/stream?top=2"}


def test_reconnections_are_bounded(connect, proxy, answers, pauses):
    proxy.script += [stream(message(answers[0]))] + [stream()] * 9
    with pytest.raises(NoReply, match="the stream ended"):
        list(connect(proxy.url).follow("small", reconnects=2))
    assert len(proxy.seen) == 3


def test_a_page_is_not_a_stream(connect, proxy):
    proxy.script.append(canned(200, b"<h1>Sign in</h1>"))
    with pytest.raises(JointrankError, match="text/html"):
        next(connect(proxy.url).follow("small"))


def test_a_real_stream_gives_each_answer_until_the_board_goes(client, name):
    followed = client.follow(name)
    assert next(followed) == client.ranking(name)
    for value in (2, "out"):
        assert client.apply(name, {"inputs": {"ann": value}}) == next(followed)
    client.delete(name)
    with pytest.raises(NotFound, match=f"{name}.* was deleted"):
        next(followed)


@pytest.mark.slow
def test_a_real_stream_outlives_a_crash_of_the_server(tmp_path):
    with LiveServer(tmp_path) as first, Client(first.url, timeout_s=300) as client:
        client.put("small", small_board())
        followed = client.follow("small", top=1, masks=True)
        assert next(followed).version == 1
        first.kill()
        with LiveServer(tmp_path, "--port", first.port):
            answer = client.apply("small", {"inputs": {"ann": 2}}, top=1, masks=True)
            assert next(followed) == answer
            followed.close()
