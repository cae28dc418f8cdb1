"""Gives memory back on a thread of its own, because `cudaFree` may wait for all of a GPU's work."""

import atexit
import contextlib
import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue


class _Owner:
    """Stands for an allocation, which is freed once the last reference to this has gone."""


class Reclaimer:
    """`select` makes the GPU the calling thread's. `finish` gives up after `timeout_s`."""

    def __init__(self, select: Callable[[], None], timeout_s: float) -> None:
        self._jobs = SimpleQueue[Callable[[], object]]()  # a finalizer may safely put to it
        self._timeout_s = timeout_s
        threading.Thread(target=self._work, name="reclaim", daemon=True).start()
        self._jobs.put(select)
        atexit.register(self.finish)

    def owner_of(self, allocation: object) -> object:
        """Return what to hold in place of an object that frees memory when it is dropped."""
        owner = _Owner()
        self.after(owner, [allocation].clear)
        return owner

    def after(self, owner: object, job: Callable[[], object]) -> None:
        """Run `job` on the thread once `owner` has gone."""
        weakref.finalize(owner, self._jobs.put, job).atexit = False

    def finish(self) -> None:
        """Wait until all that has been dropped so far is free."""
        finished = threading.Event()
        self._jobs.put(finished.set)
        finished.wait(self._timeout_s)

    def _work(self) -> None:
        while True:
            with contextlib.suppress(RuntimeError):  # the GPU has failed; its next user is told
                self._jobs.get()()
