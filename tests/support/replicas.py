"""Real `jointrank serve --nats` processes, and writers that keep sending whatever happens."""

import contextlib
import itertools
import secrets
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import httpx

from support.live_server import LiveServer
from support.nats_cluster import flags
from support.service_rig import eventually


@contextlib.contextmanager
def replicas(folder, settings, count, *arguments, engine="cpu"):
    arguments = (*flags(settings), *arguments)
    servers = [LiveServer(folder / f"r{n}", *arguments, engine=engine) for n in range(count)]
    try:
        with ThreadPoolExecutor(count) as pool:  # together, so they race to make the stream
            list(pool.map(LiveServer.start, servers))
        yield servers
    finally:
        for server in servers:
            if server.url:
                server.kill()


def until_answered(send):
    """The first reply of `send(attempt)` that is neither silence nor a 503."""
    attempts, reply = itertools.count(), None

    def answered():
        nonlocal reply
        with contextlib.suppress(httpx.TransportError):
            reply = send(next(attempts))
        return reply and reply.status_code != 503

    try:
        eventually(answered)
    except AssertionError as error:
        error.add_note(f"the last reply: {reply and reply.text}")
        raise
    return reply


class Ack(NamedTuple):
    event: dict
    answer: dict
    replica: int
    time_s: float


class Writers(contextlib.AbstractContextManager):
    """Threads that each send an event under its id, to one replica after another, until it is
    acknowledged. Each then reads from the next replica, which must not be behind."""

    def __init__(self, servers, path, count):
        self.acks = []
        self._servers, self._path, self._ending = servers, path, threading.Event()
        self._http = httpx.Client(timeout=5, trust_env=False, verify=False)
        self._pool = ThreadPoolExecutor(count)
        self._jobs = [self._pool.submit(self._write, number) for number in range(count)]

    def __exit__(self, *_):
        self._ending.set()
        with contextlib.closing(self._http), self._pool:
            for job in self._jobs:
                job.result()

    def go_on(self, count=10, replica=None):
        """Wait for `count` more acknowledgements, from one replica or any."""
        before = len(self.acks)

        def enough():
            for job in self._jobs:
                if job.done():
                    job.result()
            return sum(replica in (None, ack.replica) for ack in self.acks[before:]) >= count

        eventually(enough)

    def _write(self, writer):
        def send(method, route, first, **content):
            def attempt(number):
                nonlocal at
                at = (first + number) % len(self._servers)
                url = f"{self._servers[at].url}{self._path}/{route}"
                return self._http.request(method, url, **content)

            return until_answered(attempt).raise_for_status().json()

        at = writer
        for number in itertools.count():
            if self._ending.is_set():
                return
            value = 0.5 + (writer * 37 + number) % 200 / 100
            event = {"id": secrets.token_hex(8), "inputs": {("ann", "bob")[number % 2]: value}}
            answer = send("POST", "events", writer, json=event)
            self.acks.append(Ack(event, answer, at, time.monotonic()))
            if number % 4 == 0:
                assert send("GET", "ranking", at + 1)["version"] >= answer["version"]
