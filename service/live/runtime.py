"""What all the boards of a service share."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any

from jointrank.errors import JointrankError
from jointrank.service.live.failover import Engines
from jointrank.service.metrics import Metrics
from jointrank.service.queues import Queues
from jointrank.service.settings import Settings
from jointrank.service.store import Store

if TYPE_CHECKING:
    from jointrank.service.live.ahead import Followups
    from jointrank.service.live.version import Outcome

Listener = Callable[[str, "Outcome | None"], None]
"""Called on the event loop with a board's name and each new version's outcome, before the reply.

It gets None when there is no answer to give: the board was deleted, or another replica changed
it. An outcome is ranked as its caller asked. A listener must return at once and never raise.
"""

log = logging.getLogger("jointrank")


class Runtime:
    def __init__(
        self, settings: Settings, engines: Engines, store: Store, metrics: Metrics
    ) -> None:
        self.settings, self.engines, self.store, self.metrics = settings, engines, store, metrics
        self.budgets = settings.budgets
        self.queues = Queues(settings.max_queue)
        self.listeners: list[Listener] = []
        self.unchecked: dict[str, Outcome] = {}  # each board's latest answer from the GPU
        self.ahead: dict[str, Followups] = {}  # of the boards with precompute on
        self.memory_changed: Callable[[], None] = lambda: None
        self._tasks: set[asyncio.Task[None]] = set()

    def sample(self, outcome: "Outcome") -> None:
        """Offer an answer to the cross-check."""
        if outcome.engine == "gpu" and self.settings.cross_check_s:
            self.unchecked[outcome.version.loaded.name] = outcome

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
