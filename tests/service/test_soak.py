"""Well-behaved callers beside rude ones, with every acknowledgement and answer checked.

`pytest tests/service/test_soak.py --soak-rounds 2000 --soak-seed 7` runs it for longer.
"""

import contextlib
import json
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.live_server import LiveServer
from support.service_rig import anywhere, dice
from support.sockets import connect, post

from jointrank import Client, Scanner

pytestmark = [pytest.mark.slow, pytest.mark.timeout(0)]

QUERY = [["high", "!bob_3"]]


def behave(server, name, rounds, chance, cpu):
    """Gives the hash of each version."""
    path, mirror = f"/v1/boards/{name}", Scanner(dice(), engine=cpu, name=name)
    with server.client() as client:
        hashes = [client.put(path, json=dice()).json()["hash"]]
        for number in range(rounds):
            value = chance.choice(["out", chance.randint(1, 30) / 10])
            event = {"id": str(number), "inputs": {chance.choice(["ann", "bob", "cat"]): value}}
            wanted = anywhere(mirror.apply(event).model_dump(exclude_unset=True))
            if chance.random() < 0.2:  # a first try, whose answer is lost
                with connect(server) as lost:
                    lost.sendall(post("events", json.dumps(event)).replace(b"dice", name.encode()))
            assert anywhere(client.post(f"{path}/events", json=event)) == wanted
            assert anywhere(client.get(f"{path}/ranking")) == wanted
            quoted = client.post(f"{path}/query", json={"combinations": QUERY}).json()
            assert quoted == mirror.query(QUERY).model_dump(exclude_unset=True)
            hashes.append(wanted["hash"])
    return hashes


def misbehave(server, chance, done):
    huge = post("query", '{"combinations":[' + "[]," * 500_000 + "[]]}")
    acts = [post("cascade", "{}"), post("events") * 40, huge, post("reference", "{}")]
    acts += [b"\x00\xff nonsense\r\n\r\n", b"GET /v1/boards/dice/stream HTTP/1.1\r\n\r\n"]
    with contextlib.ExitStack() as stalled:
        for number in range(10**6):
            if done.wait(chance.random() / 20):
                return number
            sent, connection = chance.choice(acts), stalled.enter_context(connect(server))
            with contextlib.suppress(OSError):
                connection.sendall(sent[: chance.choice([None, None, chance.randrange(len(sent))])])
                if chance.random() < 0.3:
                    connection.shutdown(socket.SHUT_WR)
            if chance.random() < 0.5:
                connection.close()
            if number % 50 == 49:
                stalled.close()
    return None


def test_soak(tmp_path, cpu_engine, pytestconfig):
    rounds, seed = (pytestconfig.getoption(f"soak_{name}") for name in ("rounds", "seed"))
    print(f"--soak-seed {seed}")
    limits = ["--head-timeout-s", 2, "--body-timeout-s", 2, "--max-queue", 16, "--drain-s", 2]
    (file := tmp_path / "dice.json").write_text(json.dumps(dice(paths=4096, steps=200)))
    names, done = ["a", "b", "c"], threading.Event()
    with LiveServer(tmp_path, file, *limits) as server, ThreadPoolExecutor(5) as pool:
        rude = [pool.submit(misbehave, server, random.Random(f"{seed} {n}"), done) for n in "xy"]
        good = [
            pool.submit(behave, server, name, rounds, random.Random(f"{seed} {name}"), cpu_engine)
            for name in names
        ]
        try:
            acknowledged = [job.result() for job in good]
        finally:
            done.set()
        assert all(job.result() for job in rude)
    assert server.process.returncode == 0 and "Traceback" not in server.log, server.log
    with server, Client(server.url) as client:
        stored = [[entry.hash for entry in client.iter_history(name)] for name in names]
    assert stored == acknowledged
