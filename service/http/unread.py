"""Tell whether any caller has sent something that the event loop has not read yet.

An event that is alone is committed at once. Otherwise its commit waits for the next turn of the
loop, so that the events that came with it can share the commit.
"""

import contextlib
import select


class Unread:
    """Asks epoll directly, in a fraction of the time that `selectors` takes."""

    def __init__(self) -> None:
        self._sockets = select.epoll() if hasattr(select, "epoll") else None

    def watch(self, descriptor: int) -> None:
        if self._sockets:
            self._sockets.register(descriptor, select.EPOLLIN)

    def forget(self, descriptor: int) -> None:
        if self._sockets:
            with contextlib.suppress(OSError):  # a TLS connection closes its socket first
                self._sockets.unregister(descriptor)

    def exists(self) -> bool:
        """Say whether any watched socket has bytes waiting. Without epoll, assume that one has."""
        return not self._sockets or bool(self._sockets.poll(0, 1))
