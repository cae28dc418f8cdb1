"""Real `nats-server` processes on free loopback ports."""

import contextlib
import functools
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import httpx
import pytest

from jointrank.service.settings import NatsSettings
from jointrank.service.store.opening import open_store
from support.deploy_files import program
from support.service_rig import eventually

_SHARED = pytest.StashKey()


def nats_server():
    pytest.importorskip("nats", reason="the nats extra is not installed")
    return program("nats-server")


def can_sync():
    """NATS 2.9 refuses `sync_interval`."""
    return " v2.9." not in subprocess.check_output([nats_server(), "--version"], text=True)


def free_ports(count):
    with contextlib.ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in taken]


class Node:
    def __init__(self, folder, name, ports, routes, extra):
        self.name, self.process, (self.port, self._monitor, route) = name, None, ports
        self.url, self._config = f"nats://127.0.0.1:{self.port}", folder / f"{name}.conf"
        peers = ", ".join(f'"nats://127.0.0.1:{port}"' for port in routes)
        cluster = f'cluster {{ name: test, listen: "127.0.0.1:{route}", routes: [{peers}] }}'
        self._config.write_text(
            f'server_name: {name}\nlisten: "127.0.0.1:{self.port}"\n'
            f'http: "127.0.0.1:{self._monitor}"\nlog_file: "{folder / name}.log"\n'
            f'jetstream {{ store_dir: "{folder / name}" }}\n{cluster if routes else ""}\n{extra}\n'
        )

    def start(self):
        self.process = subprocess.Popen([nats_server(), "-c", self._config])

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def page(self, path):
        """A monitoring page, or nothing if the node is down or unwell."""
        with contextlib.suppress(httpx.HTTPError):
            url = f"http://127.0.0.1:{self._monitor}/{path}"
            return httpx.get(url, trust_env=False, verify=False).raise_for_status().json()
        return {}


class NatsCluster:
    """`extra` goes into each node's configuration."""

    def __init__(self, size=3, extra=""):
        nats_server()
        self.folder = Path(tempfile.mkdtemp(prefix="jointrank-nats-"))
        ports = free_ports(3 * size)
        routes = ports[2::3] if size > 1 else []
        self.nodes = [
            Node(self.folder, f"n{n}", ports[3 * n : 3 * n + 3], routes, extra) for n in range(size)
        ]

    def __enter__(self):
        try:
            self.revive()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.kill()
        shutil.rmtree(self.folder)

    def revive(self):
        """Start the nodes that are down, and wait until all have caught up."""
        for node in self.nodes:
            if node.process is None or node.process.poll() is not None:
                node.start()
        eventually(lambda: all(node.page("healthz") for node in self.nodes))

    def leader(self, settings):
        def leaders():
            for node in self.nodes:
                for account in node.page("jsz?streams=true").get("account_details", ()):
                    for stream in account.get("stream_detail", ()):
                        led_by = stream.get("cluster", {}).get("leader")
                        if (stream["name"], led_by) == (settings.stream, node.name):
                            found.append(node)
            return found

        found = []
        eventually(leaders)
        return found[0]

    @contextlib.contextmanager
    def hung_leader(self, settings):
        """It is then emptied. If woken, NATS 2.9.10 can keep messages that were never committed."""
        leader = self.leader(settings)
        with paused(leader.process):
            yield
            leader.kill()
        shutil.rmtree(self.folder / leader.name)

    def settings(self, **changes):
        """For a stream of its own, and patient unless told otherwise."""
        usual = {"stream": f"t{secrets.token_hex(4)}", "replicas": len(self.nodes), "timeout_s": 60}
        return NatsSettings(**{"urls": tuple(node.url for node in self.nodes)} | usual | changes)

    def opener(self, settings=None):
        """An async function that opens one and the same store each time."""
        opening = functools.partial(open_store, self.folder, settings or self.settings())
        return lambda retain=100_000: opening(retain=retain)


def flags(settings):
    return [
        *("--nats", ",".join(settings.urls), "--nats-stream", settings.stream),
        *("--nats-replicas", str(settings.replicas), "--nats-timeout-s", str(settings.timeout_s)),
    ]


@contextlib.contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def shared_node(request):
    """One node for the whole session, with a small message limit."""
    config = request.config
    if _SHARED not in config.stash:
        config.stash[_SHARED] = NatsCluster(1, "max_payload: 65536").__enter__()
        config.add_cleanup(config.stash[_SHARED].__exit__)
    return config.stash[_SHARED]
