"""Read a file that may be compressed. Its content says how, whatever its name."""

import io
from os import PathLike
from typing import IO, Any

from xopen import xopen

SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


class Damaged(Exception):
    """Compressed data is cut short or corrupt."""


class _Unpacking(io.RawIOBase):
    """A decompressing stream that raises `Damaged` for any codec's error, as they share no base."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._stream.readinto(buffer))
        except Exception as error:
            raise Damaged(str(error) or type(error).__name__) from None


def open_stored(path: str | PathLike[str]) -> io.BufferedReader:
    """Open a file for `unpacked`, hiding its name, which xopen would trust over the content."""
    file = io.FileIO(path)
    file.name = file.fileno()
    return io.BufferedReader(file)


def unpacked(file: IO[bytes]) -> IO[bytes]:
    """Return a binary stream of a file's content. That is `file` itself unless it is packed."""
    stream = xopen(file, "rb", threads=0)
    return file if stream is file else io.BufferedReader(_Unpacking(stream))
