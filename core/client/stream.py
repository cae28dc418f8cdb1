"""Read a board's stream of server-sent events, across reconnections. It does no I/O."""

from collections.abc import Iterator
from typing import cast

import httpx

from jointrank.answers import Answer
from jointrank.client.retries import Attempts
from jointrank.errors import NotFound

_MAX_MESSAGE_BYTES = 64 * 2**20


class Follower:
    """Turns the bytes of a stream into answers.

    No library does this here: httpx's lines also end at characters that a name may hold, and
    httpx-sse buffers a message without bound.
    """

    def __init__(self, attempts: Attempts[Answer], reconnects: int) -> None:
        self._attempts, self._reconnects = attempts, reconnects
        self._last: tuple[int, str] | None = None
        self._line, self._data, self._kind = bytearray(), bytearray(), b""

    def connected(self, response: httpx.Response) -> None:
        """Begin a new stream, and drop whatever the last one left unfinished."""
        response.raise_for_status()
        media_type = response.headers.get("content-type", "")
        if not media_type.startswith("text/event-stream"):
            raise self._attempts.foreign(media_type)
        self._line, self._data, self._kind = bytearray(), bytearray(), b""

    def feed(self, chunk: bytes) -> Iterator[Answer]:
        """Yield the answers that `chunk` completes, except the one that a reconnection repeats."""
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line, self._line = bytes(self._line + end).removesuffix(b"\r"), bytearray()
            field, _, value = line.partition(b":")
            if field == b"event":
                self._kind = value.strip()
            elif field == b"data":
                self._data += value + b"\n"
            elif not line and (answer := self._finish_message()):
                yield answer
        self._line += rest
        if len(self._line) + len(self._data) > _MAX_MESSAGE_BYTES:
            raise self._attempts.foreign("a message that does not end")

    def pause_s(self, failure: httpx.HTTPError | None) -> float:
        """Return the wait before reconnecting, or raise. Even a clean end counts as a break."""
        return self._attempts.pause_s(failure or httpx.ReadError("the stream ended"))

    def _finish_message(self) -> Answer | None:
        kind, data, self._kind, self._data = self._kind, self._data, b"", bytearray()
        if kind == b"deleted":
            raise NotFound(f"the board of {self._attempts.call.path} was deleted")
        if kind != b"answer":
            return None
        answer = cast(Answer, self._attempts.read(bytes(data)))
        self._attempts.start_over(self._reconnects)
        before, self._last = self._last, (answer.version, answer.hash)
        return None if before == self._last else answer
