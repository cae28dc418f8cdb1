"""What all the boards of a service share."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any

from jointrank.errors import JointrankError
from jointrank.service.live.failover import Engines
from jointrank.service.live.memory import MemoryLimits
from jointrank.service.metrics import Metrics
from jointrank.service.queues import Queues
from jointrank.service.settings import MIB, Settings
from jointrank.service.store import Store
from jointrank.service.store.tables import Tables

log = logging.getLogger("jointrank")


class Runtime:
    """Holds a service's settings, engines, store, queues, memory limits and background tasks."""

    def __init__(
        self, settings: Settings, engines: Engines, store: Store, metrics: Metrics
    ) -> None:
        self.settings, self.engines, self.store, self.metrics = settings, engines, store, metrics
        self.budgets = settings.budgets
        self.queues = Queues(settings.max_queue)
        self.memory = MemoryLimits(settings)
        self.tables = Tables(store, settings.samples_mib * MIB)
        self.unpacking = asyncio.Lock()  # one uploaded table at a time is read and stored
        self.is_compiling = False  # if so, any question may wait for the compiler
        self._tasks: set[asyncio.Task[None]] = set()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` in the background until it ends or the service closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=1)
        await self.store.close()
        for queue in self.queues:
            queue.close()

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            trace = None if isinstance(error, JointrankError) else error
            log.error("Background work failed: %s", error, exc_info=trace)
