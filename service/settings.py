"""What an operator chooses. `jointrank serve --help` describes each setting."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from jointrank.board.budgets import Budgets

MIB = 2**20


@dataclass(frozen=True)
class NatsSettings:
    """How to reach the NATS servers that hold a cluster's boards."""

    urls: tuple[str, ...] = field(repr=False)
    stream: str = "jointrank"
    replicas: int = 3
    timeout_s: float = 3.0
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    token: str | None = field(default=None, repr=False)
    credentials: str | None = None
    ca_certs: str | None = None
    certfile: str | None = None
    keyfile: str | None = None

    @property
    def addresses(self) -> str:
        """List the servers without any credentials, for messages."""
        return ", ".join(urlsplit(url).netloc.rpartition("@")[2] for url in self.urls)


@dataclass(frozen=True)
class Settings:
    data: Path
    host: str = "127.0.0.1"
    port: int = 8000

    write_keys: tuple[str, ...] = field(default=(), repr=False)
    read_keys: tuple[str, ...] = field(default=(), repr=False)
    allow_anonymous: bool = False
    allowed_hosts: tuple[str, ...] = ()
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_keyfile_password: str | None = field(default=None, repr=False)
    ssl_ca_certs: str | None = None

    nats: NatsSettings | None = None
    sync: bool = True
    retain: int = 100_000
    snapshot_every: int = 2_000
    replace: bool = False
    precompute: tuple[str, ...] = ()

    on_fault: Literal["cpu", "exit"] = "cpu"
    launch_timeout_s: float = 10.0
    cross_check_s: float = 5.0
    spin_us: int = 2_000
    rehearse_s: float = 900.0
    drain_s: int = 20
    access_log: bool = False

    max_boards: int = 1_000
    max_queue: int = 256
    max_streams: int = 256
    max_connections: int = 10_000
    head_timeout_s: float = 15.0
    body_timeout_s: float = 60.0
    device_memory_mib: int = 16_384
    host_memory_mib: int = 4_096
    samples_mib: int = 4_096
    max_steps: int = Budgets.steps
    max_conditions: int = Budgets.conditions
    max_slots: int = Budgets.slots
    max_measures: int = Budgets.measures

    @property
    def budgets(self) -> Budgets:
        return Budgets(self.max_steps, self.max_conditions, self.max_slots, self.max_measures)
