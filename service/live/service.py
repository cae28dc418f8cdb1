"""The service as one object: what it is made of, how it starts and how it reports on itself."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import Any, Self

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily

from jointrank.answers import Readiness
from jointrank.caches import compilations
from jointrank.engine.choice import Choice
from jointrank.engine.protocol import Engine
from jointrank.errors import StoreError
from jointrank.service.live import warming
from jointrank.service.live.failover import Engines
from jointrank.service.live.precompute import Precomputer
from jointrank.service.live.registry import Registry
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.streams import Streams
from jointrank.service.metrics import Metrics
from jointrank.service.settings import Settings
from jointrank.service.store import Store

_COUNT_BOARDS_S = 1
_RECOUNT_SHARED_S = 60  # a shared store reads a message for every name

log = logging.getLogger("jointrank")


class Service:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.boards = Registry(self.runtime)
        self.streams = Streams(self.runtime, self.boards)
        self.precompute = Precomputer(self.runtime, self.boards)
        self.started = asyncio.Event()
        self.draining = asyncio.Event()
        self.warming: asyncio.Task[None] | None = None
        self._board_count, self._recount_at = 0, 0.0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    @classmethod
    def of(cls, settings: Settings, choice: Choice, cpu: Engine, store: Store) -> Self:
        """Build a service. Where there is no GPU, `cpu` is the chosen engine itself."""
        metrics = Metrics()
        engines = Engines(choice.engine, cpu, choice.reason, metrics)
        return cls(Runtime(settings, engines, store, metrics))

    async def start(self, files: Mapping[str, Any], *, examples: bool = False) -> None:
        """Warm the stored boards, and only then write the given ones."""
        runtime = self.runtime
        runtime.spawn(runtime.store.watch())
        await self.boards.warm()
        await self.boards.start_with(files, examples=examples)
        await self._load_the_rest()
        await self.precompute.start()
        runtime.spawn(runtime.tables.keep_tidy())
        runtime.spawn(self._cross_check())
        self.started.set()

    async def _load_the_rest(self) -> None:
        """Load the code that the boards did not need. If it must be compiled, do not wait."""

        async def warm() -> None:
            if is_first:
                await warming.fill_cache()
            await asyncio.to_thread(warming.warm, runtime.engines.cpu)  # a queue would delay Ctrl-C
            runtime.is_compiling = False

        runtime, before, is_first = self.runtime, compilations(), warming.cache_needs_filling()
        runtime.is_compiling, self.warming = True, runtime.spawn(warm())
        while not (is_first or self.warming.done()) and compilations() == before:
            await asyncio.wait([self.warming], timeout=warming.POLL_S)
        if not self.warming.done():
            log.info("The rest is compiled in the background; questions are slower until then")

    async def _cross_check(self) -> None:
        """Run the cross-checks once warming has ended.

        An earlier check would compile the CPU engine in this process, and so slow the events.
        """
        assert self.warming
        await asyncio.wait([self.warming])
        await self.boards.cross_check.run()

    def readiness(self) -> Readiness:
        engines = self.runtime.engines
        waiting = self.runtime.store.trouble if self.started.is_set() else "boards are loading"
        waiting = "the server is shutting down" if self.draining.is_set() else waiting
        return Readiness(
            ready=not waiting,
            engine=engines.current.name,
            degraded=engines.degraded,
            reason=waiting or engines.reason,
        )

    async def scrape(self) -> bytes:
        """Return the metrics as Prometheus text, even if the store does not answer."""
        if monotonic() >= self._recount_at:
            self._recount_at = monotonic() + _RECOUNT_SHARED_S * self.runtime.store.shared
            await asyncio.wait([self.runtime.spawn(self._count_boards())], timeout=_COUNT_BOARDS_S)
        return generate_latest(self._registry)

    async def _count_boards(self) -> None:
        with contextlib.suppress(StoreError):
            self._board_count = len(await self.runtime.store.boards())

    def collect(self) -> Iterator[Metric]:
        """Yield the metrics. Prometheus's registry calls this."""
        engines = self.runtime.engines
        yield from self.runtime.metrics.collect()
        for name, meaning, value in (
            ("degraded", "1 while the CPU answers for a failed GPU", engines.degraded),
            ("compiling", "1 until all the code is compiled", self.runtime.is_compiling),
            ("boards", "Boards stored", self._board_count),
            ("streams", "Streams open", self.streams.count),
            (
                "device_memory_bytes",
                "GPU memory held by boards",
                self.runtime.memory.total.device_bytes,
            ),
        ):
            yield GaugeMetricFamily(f"jointrank_{name}", meaning, value)
        depth = GaugeMetricFamily("jointrank_queue_depth", "Requests under way", labels=["queue"])
        for queue in self.runtime.queues:
            depth.add_metric([queue.name], queue.depth)
        yield depth
        info = GaugeMetricFamily("jointrank_engine_info", "The engine in use", labels=["engine"])
        info.add_metric([engines.current.name], 1)
        yield info
