"""Measure the figures of docs/cluster.md on loopback.

PYTHONPATH=tests python -m support.cluster_figures
"""

import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import orjson

from jointrank.board.reading import example_board
from jointrank.loadtest.driver.load import RemoteServer, require_clean, run_load
from jointrank.loadtest.driver.wire import Plan
from support.live_server import LiveServer
from support.nats_cluster import NatsCluster
from support.replicas import Writers, replicas
from support.service_rig import DICE, dice

ROUNDS, EVENTS, READS, FAULTS, BOARDS = 5, 2000, 400, 5, 1000


def timed_ms(call, *arguments, **options):
    began = time.perf_counter()
    call(*arguments, **options).raise_for_status()
    return (time.perf_counter() - began) * 1e3


def latency(server):
    with RemoteServer(server.url) as target:
        one = require_clean(run_load(target, dice(), Plan(EVENTS, 60), 5))
    with server.client() as client:
        reads = [timed_ms(client.get, f"{DICE}/ranking") for _ in range(READS)]
    return one["p50_us"] / 1e3, one["p99_us"] / 1e3, statistics.median(reads)


def compare(servers):
    rounds = {name: [] for name in servers}
    for server in servers.values():
        with server.client() as client:
            client.put(DICE, json=dice())
    for _ in range(ROUNDS):
        for name, server in servers.items():
            rounds[name].append(latency(server))
    for name, found in rounds.items():
        figures = map(statistics.median, zip(*found, strict=True))
        print(name, "event p50 {:.2f} ms, p99 {:.2f} ms; ranking p50 {:.2f} ms".format(*figures))


def stall_s(servers, fault):
    """The longest time between one writer's acknowledgements."""
    with Writers(servers, DICE, 1) as writers:
        writers.go_on(50)
        fault(lambda: writers.go_on(50))
    return max(b.time_s - a.time_s for a, b in itertools.pairwise(writers.acks))


def failover(nats, settings, servers):
    def kill_leader(wait):
        nats.leader(settings).kill()
        wait()

    def pause_leader(wait):
        with nats.hung_leader(settings):
            wait()

    def kill_replica(wait):
        servers[0].kill()
        wait()

    for fault in (kill_leader, pause_leader, kill_replica):
        stalls = []
        for _ in range(FAULTS):
            stalls.append(stall_s(servers, fault))
            nats.revive()
            if servers[0].process.poll() is not None:
                servers[0].start()
        print(fault.__name__, *(f"{stall:.2f}" for stall in sorted(stalls)), "s")


def many_boards(nats, servers):
    def report(what, before):
        disk, memory = (now - then for now, then in zip(in_use(), before, strict=True))
        print(f"{what}: {disk:,} bytes on each NATS node; the replica grew by {memory:,} bytes")

    def in_use():
        time.sleep(1)
        lines = one.get("/metrics").text.splitlines()
        [resident] = [line.split()[1] for line in lines if line.startswith("process_resident")]
        return nats.nodes[0].page("jsz")["bytes"], int(float(resident))

    body = orjson.dumps(example_board("servers") | {"paths": 64})
    paths = [f"/v1/boards/b{number}" for number in range(BOARDS)]
    with servers[0].client() as one, servers[1].client() as two:
        before = in_use()
        for path in paths:
            one.put(path, content=body).raise_for_status()
        report(f"{BOARDS:,} boards", before)
        print(f"list them: {timed_ms(two.get, '/v1/boards'):.0f} ms")
        cold = [timed_ms(two.get, f"{path}/ranking") for path in paths[1:21]]
        print(f"first request for a board: {statistics.median(cold):.0f} ms")
        before = in_use()
        for number in range(1999):
            event = {"id": f"{number:032}", "inputs": {"s03": 1 + number / 2000}}
            one.post(f"{paths[0]}/events", json=event).raise_for_status()
        report("1,999 events", before)
        print(f"first request after them: {timed_ms(two.get, f'{paths[0]}/ranking'):.0f} ms")


def main(folder):
    with NatsCluster() as nats:
        settings = nats.settings(timeout_s=3)
        with replicas(folder, settings, 2, "--max-boards", 2 * BOARDS) as servers:
            with LiveServer(folder / "sqlite") as alone:
                compare({"SQLite": alone, "NATS": servers[0]})
            failover(nats, settings, servers)
            many_boards(nats, servers)
    print("load average:", *os.getloadavg())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("NUMBA_CACHE_DIR", f"{scratch}/numba")
        main(Path(scratch))
