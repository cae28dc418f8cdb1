"""Real server processes: killed, drained, starved of disk and started wrongly."""

import itertools
import json
import random
import re
import resource
import shutil
import ssl
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from click.testing import CliRunner
from support import fake_gpu
from support.live_server import LiveServer
from support.service_rig import DICE, anywhere, dice, expected, refusal

from jointrank.service.cli import main

pytestmark = pytest.mark.slow

ON_FAKE_GPU = {"engine": "gpu", "program": [fake_gpu.__file__]}
OUT = {"inputs": {"ann": "out"}}


@pytest.fixture
def board_file(tmp_path):
    file = tmp_path / "dice.json"
    file.write_text(json.dumps(dice()))
    return file


def whole_history(client):
    entries, after = [], 0
    while after is not None:
        page = client.get(f"{DICE}/history", params={"after": after, "limit": 1000}).json()
        entries, after = entries + page["events"], page["next"]
    return entries


class Writer:
    """Sends numbered events, and after a crash sends the unanswered one again."""

    def __init__(self, name):
        self.name, self.acknowledged = name, {}

    def write(self, client, progress, most=10_000):
        for _ in range(most):
            number = len(self.acknowledged)
            event = {"id": f"{self.name}-{number}", "inputs": {self.name: 1 + number % 50 / 10}}
            try:
                answer = anywhere(client.post(f"{DICE}/events", json=event))
            except httpx.TransportError:
                return
            self.acknowledged[event["id"]] = (answer["version"], answer["hash"])
            progress.release()


def test_20_kills_lose_and_double_nothing(tmp_path, board_file):
    chance, writers = random.Random(20), [Writer(name) for name in ("ann", "bob", "cat")]
    engines = itertools.cycle([ON_FAKE_GPU, ON_FAKE_GPU, {}])
    for _, engine in zip(range(20), engines, strict=False):
        server = LiveServer(tmp_path, board_file, "--snapshot-every", 7, **engine).start()
        progress = threading.Semaphore(0)
        with server.client(verify=False) as client, ThreadPoolExecutor(len(writers)) as pool:
            writing = [pool.submit(writer.write, client, progress) for writer in writers]
            try:
                assert all(progress.acquire(timeout=60) for _ in range(chance.randint(1, 20)))
                threading.Event().wait(chance.random() / 200)
            finally:
                server.kill()
        for job in writing:
            job.result()
    with LiveServer(tmp_path, board_file) as server, server.client() as client:
        for writer in writers:
            writer.write(client, threading.Semaphore(), most=1)
        history = whole_history(client)
    acknowledged = {key: made for writer in writers for key, made in writer.acknowledged.items()}
    assert [entry["version"] for entry in history] == list(range(1, len(acknowledged) + 2))
    replay = CliRunner().invoke(main, ["replay", "dice", "--all", "--data", tmp_path])
    assert replay.exit_code == 0, replay.output
    recomputed = [line.split()[2] for line in replay.output.splitlines()]
    stored = zip(history[1:], recomputed[1:], strict=True)
    assert {e["event"]["id"]: (e["version"], digest) for e, digest in stored} == acknowledged
    assert sum(entry["hash"] is None for entry in history) <= 20


def test_a_board_file_does_not_overwrite_events(tmp_path, board_file, cpu_engine):
    with LiveServer(tmp_path, board_file) as server, server.client() as client:
        client.post(f"{DICE}/events", json=OUT)
        with pytest.raises(RuntimeError, match="Error: another jointrank process is using"):
            LiveServer(tmp_path, board_file).start()
    assert server.process.returncode == 0 and "Engine: cpu" in server.log
    with server, server.client() as client:
        assert anywhere(client.get(f"{DICE}/ranking")) == expected(cpu_engine, dice(), OUT)
        assert "--replace" in server.log
    with LiveServer(tmp_path, board_file, "--replace") as server, server.client() as client:
        answer = anywhere(client.get(f"{DICE}/ranking"))
        assert answer == expected(cpu_engine, dice()) | {"version": 3}


def test_the_examples_and_the_environment(tmp_path):
    env = {"JOINTRANK_WRITE_KEYS": "one, two", "JOINTRANK_SYNC": "1", "JOINTRANK_ACCESS_LOG": "1"}
    key = {"authorization": "Bearer two"}
    with LiveServer(tmp_path, env=env) as server, server.client(headers=key) as client:
        assert client.get("/v1/boards", headers={"authorization": ""}).status_code == 401
        names = [board["name"] for board in client.get("/v1/boards").json()["boards"]]
        assert names == ["basketball", "servers", "tennis"]
        assert client.post("/v1/boards/servers/events", json={}).json()["version"] == 2
        report = client.get("/v1/selftest", timeout=500)
        assert report.status_code == 200 and report.json()["ok"]
    assert "POST /v1/boards/servers/events" in server.log


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_changes_nothing(tmp_path, board_file, cpu_engine):
    unreserved = LiveServer(tmp_path, board_file, "--no-sync", **ON_FAKE_GPU)  # so its log grows
    with unreserved as server, server.client() as client:
        size = (tmp_path / "jointrank.db-wal").stat().st_size
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size + 100, most))
        refusal(client.post(f"{DICE}/events", json=OUT), 503, "store", "disk is full")
        refusal(client.put(DICE, json=dice(seed=1)), 503, "store", "disk is full")
        refusal(client.delete(DICE), 503, "store", "disk is full")
        assert anywhere(client.get(f"{DICE}/ranking")) == expected(cpu_engine, dice())
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (most, most))
        assert client.post(f"{DICE}/events", json=OUT).json()["version"] == 2
        server.kill()
    with server, server.client() as client:
        assert anywhere(client.get(f"{DICE}/ranking")) == expected(cpu_engine, dice(), OUT)


def test_exit_on_a_fault_answers_first(tmp_path, board_file, cpu_engine):
    env = {"JOINTRANK_REHEARSE_S": "0", "FAKE_GPU_FAULT_AT": "3", "JOINTRANK_ON_FAULT": "exit"}
    with (
        LiveServer(tmp_path, board_file, env=env, **ON_FAKE_GPU) as server,
        server.client() as client,
    ):
        assert anywhere(client.post(f"{DICE}/events", json=OUT)) == expected(
            cpu_engine, dice(), OUT
        )
        assert server.wait() == 3 and "planted in collect" in server.log


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls(tmp_path, board_file):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=certificate)
    server = LiveServer(tmp_path, board_file, "--ssl-certfile", certificate, "--ssl-keyfile", key)
    with server, server.client(verify=trust) as client:
        assert server.url.startswith("https://")
        assert client.post(f"{DICE}/events", json=OUT).json()["version"] == 2


def test_a_port_in_use(tmp_path, server):
    with pytest.raises(RuntimeError, match=r"Error: cannot listen .* choose another"):
        LiveServer(tmp_path, "--port", server.port).start()


def test_asking_for_a_gpu_that_is_not_there(tmp_path, board_file):
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    with pytest.raises(RuntimeError, match=r"start:\nError: (no GPU|CuPy)"):
        LiveServer(tmp_path, board_file, engine="gpu", env=hidden).start()
    with LiveServer(tmp_path, board_file, engine="auto", env=hidden) as server:
        assert re.search(r"Engine: cpu \(.*\), because (no GPU|CuPy)", server.log)


@pytest.mark.parametrize(
    "command", [["serve", "--port", "0"], ["selftest"]], ids=["serve", "selftest"]
)
@pytest.mark.parametrize("module", ["click", "pydantic", "numpy", "numba"])
def test_ctrl_c_while_starting_prints_no_traceback(tmp_path, command, module):
    program = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(
    lambda event, about: event == "import" and about[0] == {module!r} and signal.raise_signal(2)
)
from jointrank.service.launch import run
run()
"""
    arguments = [sys.executable, "-c", program, *command, "--data", tmp_path]
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)


def test_help_loads_no_engine():
    command = [sys.executable, "-X", "importtime", "-m", "jointrank.service", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "serve" in result.stdout
    assert not any(f" {heavy}\n" in result.stderr for heavy in ("numba", "fastapi", "cupy"))


@pytest.mark.gpu
def test_a_real_gpu_answers_and_matches(tmp_path, cuda_device):
    event = {"inputs": {"jamal_murray": "out"}}
    with LiveServer(tmp_path, engine="gpu") as server, server.client(timeout=500) as client:
        answer = client.post("/v1/boards/basketball/events", json=event).json()
        assert (answer["engine"], answer["version"], len(answer["results"])) == ("gpu", 2, 10)
        checked = client.post("/v1/boards/basketball/reference?masks=true").json()
        assert checked["match"] is True and checked["results"] == answer["results"]
        for step in range(50):  # by now these overlap their commits
            event = {"inputs": {"s03": step / 10}}
            answer = client.post("/v1/boards/servers/events", json=event).json()
            assert answer["engine"] == "gpu"
        assert client.get("/v1/selftest").json()["ok"]
        assert client.get("/readyz").json()["degraded"] is False
    assert server.process.returncode == 0
    replay = CliRunner().invoke(main, ["replay", "servers", "--all", "--data", tmp_path])
    assert replay.exit_code == 0 and replay.output.count(" matches\n") == 51
