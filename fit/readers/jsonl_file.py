"""A log file, however it was saved, as pieces of whole UTF-8 lines."""

import io
import json
import os
import stat
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jointrank.packing import Damaged, unpacked

PIECE_BYTES = 4 * 2**20
"""Also the limit on a line, with its newline."""

_NEWLINE = ord("\n")


class Unreadable(Exception):
    """The next line cannot be read. Only the caller knows its number."""


class _Transcoded(io.RawIOBase):
    """UTF-16 or UTF-32 as UTF-8. A lone surrogate passes, to be reported with its line."""

    def __init__(self, stream: Any, encoding: str) -> None:
        self._text = io.TextIOWrapper(stream, encoding, "surrogatepass", newline="")
        self._pending = b""

    def readinto(self, buffer: Any) -> int:
        self._pending = self._pending or self._text.read(2**16).encode(errors="surrogatepass")
        size = min(len(buffer), len(self._pending))
        buffer[:size], self._pending = self._pending[:size], self._pending[size:]
        return size


class LogFile:
    """`progress` is told how many more bytes of the file, as it is stored, have been read."""

    def __init__(self, file: io.BufferedReader, progress: Callable[[int], object] | None) -> None:
        self._file, self._stream = file, self._decoded(file)
        self._progress, self._reported = progress if file.seekable() else None, 0
        status = os.fstat(file.fileno())
        is_plain = self._stream is file and stat.S_ISREG(status.st_mode)
        self.text_bytes = status.st_size + 1 if is_plain else None
        """The most that the pieces add up to unless the file grows, if that is known."""

    @staticmethod
    def _decoded(file: io.BufferedReader) -> Any:
        stream: Any = unpacked(file)
        encoding = json.detect_encoding(_attempt(stream.peek, 4)[:4])
        return stream if encoding.startswith("utf-8") else _Transcoded(stream, encoding)

    def pieces(self, buffer: NDArray[np.uint8]) -> Iterator[NDArray[np.uint8]]:
        """Views of `buffer` that end with a newline, each good until the next is asked for."""
        kept = 0
        while (filled := self._fill(buffer, kept)) == len(buffer):
            end = _after_last_newline(buffer)
            if not end:
                raise Unreadable(f"it is longer than {len(buffer):,} bytes; write one move a line")
            yield buffer[:end]
            kept = filled - end
            buffer[:kept] = buffer[end:]
        if filled:
            ended = buffer[filled - 1] == _NEWLINE
            buffer[filled] = _NEWLINE
            yield buffer[: filled if ended else filled + 1]

    def _fill(self, buffer: NDArray[np.uint8], filled: int) -> int:
        while filled < len(buffer) and (
            size := _attempt(self._stream.readinto, buffer.data[filled:])
        ):
            filled += size
        if self._progress:
            before, self._reported = self._reported, self._file.tell()
            self._progress(self._reported - before)
        return filled


def _attempt(read: Callable[[Any], Any], argument: object) -> Any:
    try:
        return read(argument)
    except Damaged as error:
        raise Unreadable(f"the compressed data is damaged here or later ({error})") from None
    except UnicodeError as error:
        raise Unreadable(f"the text is damaged here or later ({error}); save it as UTF-8") from None


def _after_last_newline(buffer: NDArray[np.uint8]) -> int:
    for end in range(len(buffer), 0, -4096):
        start = max(end - 4096, 0)
        if found := buffer[start:end].tobytes().rfind(b"\n") + 1:
            return start + found
    return 0
