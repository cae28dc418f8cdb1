import contextlib
import itertools
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner
from support.live_server import LiveServer

from jointrank import BadInput, JointrankError
from jointrank.loadtest.commands import loadtest
from jointrank.loadtest.driver.load import RemoteServer, require_clean, run_load
from jointrank.loadtest.driver.wire import Driver, Latencies, Plan
from jointrank.loadtest.timing import fresh_events, percentiles
from jointrank.loadtest.workloads import servers

pytestmark = pytest.mark.slow

KEY = "a-key-for-the-load-test"


class Pretender(BaseHTTPRequestHandler):
    """Answers with the event's own text as its hash, unless `on_event` deals with it."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append((self.command, self.path))
        self.answer = {"hash": body.decode(), "ranked": 1, "cut_short": 0, "results": []}
        if not (self.path.endswith("/events") and self.server.on_event(self)):
            self.reply(200)

    do_PUT = do_POST = do_DELETE = respond

    def reply(self, status, **headers):
        body = json.dumps(self.answer).encode()
        self.send_response(status)
        for name, value in {"content-length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def pretending(on_event=lambda request: None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Pretender) as fake:
        fake.on_event, fake.seen = on_event, []
        threading.Thread(target=fake.serve_forever, args=[0.01], daemon=True).start()
        try:
            with RemoteServer(f"http://127.0.0.1:{fake.server_port}") as server:
                yield server, fake.seen
        finally:
            fake.shutdown()


def drive(server, plan, keep=0):
    return Driver(server.address, [server.head("b")], plan).run(fresh_events("x"), Latencies(keep))


def test_events_never_repeat_and_keep_an_odd_name():
    events = list(itertools.islice(fresh_events('50% "x"'), 120_000))
    assert len(set(events)) == len(events)
    assert 0.5 <= json.loads(events[-1])["inputs"]['50% "x"'] <= 1.5


def test_percentiles_are_measured_times():
    found = percentiles([1000 * n for n in range(2000, 0, -1)])
    assert (found["p50_us"], found["p99_us"], found["max_us"]) == (1000, 1980, 2000)


def test_a_stall_counts_against_every_event_that_it_delayed():
    stalls = iter([0.3])
    with pretending(lambda request: time.sleep(next(stalls, 0))) as (server, _):
        tally = drive(server, Plan(10, rate=100))
    assert len(tally.times_ns) == 10
    assert all(ns >= 0.3e9 - number * 1e7 for number, ns in enumerate(tally.times_ns))


def test_a_fixed_rate_is_not_exceeded():
    with pretending() as (server, _):
        began = time.perf_counter()
        tally = drive(server, Plan(11, connections=3, rate=50))
        assert time.perf_counter() - began >= 0.2 and 11 / tally.elapsed_s <= 50


def test_time_bounds_a_run():
    with pretending() as (server, _):
        assert 1 <= len(drive(server, Plan(10**6, duration_s=0.2, rate=20)).times_ns) <= 4


def test_samples_are_bounded_and_spread_over_the_run():
    with pretending() as (server, _):
        samples = drive(server, Plan(100), keep=5).samples
    sent = list(itertools.islice(fresh_events("x"), 100))
    assert [sample.event for sample in samples] == sent[::16]


def test_chunked_answers_and_closing_connections_are_followed():
    def chunked(request):
        request.wfile.write(
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\nConnection: close\r\n\r\n"
            b"1\r\n{\r\n1\r\n}\r\n0\r\n\r\n"
        )
        request.close_connection = True
        return True

    with pretending(chunked) as (server, _):
        tally = drive(server, Plan(6, connections=2), keep=10)
    assert ([sample.answer for sample in tally.samples], tally.failures) == ([b"{}"] * 6, {})


def test_refusals_and_lost_connections_are_counted_and_not_timed():
    turns = itertools.cycle(["refuse", "drop", "answer"])

    def misbehave(request):
        turn = next(turns)
        request.close_connection = turn == "drop"
        return request.reply(503) if turn == "refuse" else turn == "drop"

    with pretending(misbehave) as (server, _):
        tally = drive(server, Plan(9))
    assert (len(tally.times_ns), tally.failures) == (3, {"status 503": 3, "connection lost": 3})


def test_a_silent_server_ends_the_run():
    over = threading.Event()
    with pretending(lambda request: over.wait(60)) as (server, _):
        tally = drive(server, Plan(1000, timeout_s=0.1))
        over.set()
    assert tally.failures == {"timed out": 1}


def test_a_wrong_answer_is_caught():
    with pretending(lambda request: request.answer.update(hash="wrong")) as (server, _):
        report = run_load(server, servers(), Plan(10), checks=4)
    with pytest.raises(JointrankError, match="4 of 4 checked answers differ"):
        require_clean(report)


def test_the_board_is_deleted_after_an_interruption():
    def interrupt(sent):
        raise KeyboardInterrupt

    with pretending() as (server, seen), pytest.raises(KeyboardInterrupt):
        run_load(server, servers(), Plan(10), 1, interrupt)
    assert ("DELETE", seen[0][1]) in seen


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://x", "http://", "http://x:99999", "http://[x"]
)
def test_a_bad_url_is_named(url):
    with pytest.raises(BadInput, match="URL: "):
        RemoteServer(url)


@pytest.mark.parametrize("option", ["--rate=nan", "--rate=0", "--events=0", "--file=a"])
def test_bad_options_are_refused_before_any_request(option):
    assert CliRunner().invoke(loadtest, ["no-url", "--board=b", option]).exit_code == 2


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = tmp_path_factory.mktemp("load")
    (folder / "mine.json").write_text(json.dumps(servers(paths=64)))
    with LiveServer(folder / "data", folder / "mine.json", "--write-key", KEY) as server:
        yield server


@pytest.mark.parametrize("pace", [[], ["--rate=200"]])
def test_a_real_server_is_checked_and_left_as_it_was(live, pace):
    options = ["--board=mine", "--events=40", "--connections=4", "--check=5", "--timeout=300"]
    result = CliRunner().invoke(loadtest, [live.url, *options, *pace, "--key", KEY, "--json"])
    assert result.exit_code == 0, result.exception
    report = json.loads(result.stdout)
    assert (report["repeats"], report["checked"], report["mismatches"]) == (40, 5, [])
    assert report["server_us"] and report["floor_us"] > 0
    with live.client(headers={"authorization": f"Bearer {KEY}"}) as client:
        assert client.get("/v1/boards").json()["boards"] == [{"name": "mine", "version": 1}]


def test_the_report_reads_as_text(live):
    options = ["--board=mine", "--events=5", "--timeout=300", "--key", KEY]
    printed = CliRunner().invoke(loadtest, [live.url, *options]).stdout
    assert "p99.9" in printed and "5 of 5" in printed


def test_a_missing_key_is_explained(live):
    result = CliRunner().invoke(loadtest, [live.url, "--events=1"])
    assert isinstance(result.exception, JointrankError) and "401" in str(result.exception)


def test_a_board_of_samples_is_refused(live, tmp_path):
    board = {"samples": "a" * 64, "conditions": [{"id": "a", "of": "a", "min": 0}]}
    (tmp_path / "b.json").write_text(json.dumps(board))
    result = CliRunner().invoke(loadtest, [live.url, f"--file={tmp_path / 'b.json'}"])
    assert "board of samples" in str(result.exception)
