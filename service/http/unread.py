"""Tell whether any caller has sent something that the event loop has not read yet.

An event that is alone is committed at once. Otherwise its commit waits for the next turn of the
loop, so that the events that came with it can share the commit.
"""

import contextlib
import selectors


class Unread:
    def __init__(self) -> None:
        self._sockets = selectors.DefaultSelector()

    def watch(self, descriptor: int) -> None:
        self.forget(descriptor)  # a TLS connection closes its socket before it tells us
        self._sockets.register(descriptor, selectors.EVENT_READ)

    def forget(self, descriptor: int) -> None:
        with contextlib.suppress(KeyError):
            self._sockets.unregister(descriptor)

    def exists(self) -> bool:
        """Say whether any watched socket has bytes waiting."""
        return bool(self._sockets.select(0))
