"""Parse a long JSON text in small steps, and stop as soon as it holds more than any field allows.

A parser in C keeps the GIL to the end, and builds all of a text before anything can be refused.
"""

import json
import re
import time
from collections.abc import Callable
from json import decoder, scanner
from typing import Any

from jointrank.errors import BadInput

MAX_VALUES = 2**20
SHORT_BYTES = 2**16  # no text this short is long
_MAX_ITEMS, _MAX_KEYS = 2**15, 2**11

_SOME_SPACE = re.compile(r"[ \t\n\r]{0,65536}")
_ENDLESS_NUMBER = re.compile(r"[-+.0-9eE]{4096}")
_LONG_STEP, _PAUSE_S = 2**20, 0.003

_Scan = Callable[[str, int], tuple[Any, int]]


def is_long(data: bytes) -> bool:
    """Say whether parsing `data` in one go could take more than a few milliseconds."""
    return len(data) > 2**20 or sum(map(data.count, b",:[")) > SHORT_BYTES


def pause_after(size: int) -> None:
    """Sleep after a call on many bytes, so that an event can get through before the next."""
    if size > _LONG_STEP:
        time.sleep(_PAUSE_S)


def _space(text: str, place: int) -> Any:
    """Skip white space in bounded steps, as the decoder's own pattern would in one."""
    while (found := _SOME_SPACE.match(text, place)) and found.end() - place == 65536:
        place = found.end()
    return found


class BoundedDecoder(json.JSONDecoder):
    """The standard library's decoder in Python, which counts what it builds."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._values = 0
        self.parse_array, self.parse_object = self._array, self._object
        self.scan_once = self._counting(scanner.py_make_scanner(self), 0, "text", 1)  # type: ignore[attr-defined]

    def decode(self, s: str, _w: Any = None) -> Any:
        pause_after(len(s))
        return super().decode(s, _space)

    def _array(self, start: tuple[str, int], scan: _Scan) -> Any:
        counting = self._counting(scan, start[1], "list", _MAX_ITEMS)
        return decoder.JSONArray(start, counting, _space)  # type: ignore[attr-defined]

    def _object(self, start: tuple[str, int], strict: bool, scan: _Scan, *rest: Any) -> Any:
        counting = self._counting(scan, start[1], "object", _MAX_KEYS)
        return decoder.JSONObject(start, strict, counting, *rest, _space)  # type: ignore[attr-defined]

    def _counting(self, scan: _Scan, start: int, kind: str, limit: int) -> _Scan:
        count = 0

        def scan_counted(text: str, place: int) -> tuple[Any, int]:
            nonlocal count
            count += 1
            self._values += 1
            if count > limit:
                after = " ".join(text[max(0, start - 40) : start].split())
                raise BadInput(
                    f"the {kind} that opens with {after!r} has over {limit:,} items, "
                    "which is more than any field allows; make it shorter"
                )
            if self._values > MAX_VALUES:
                raise BadInput(f"the JSON has over {MAX_VALUES:,} values; split it")
            if _ENDLESS_NUMBER.match(text, place):
                raise BadInput(f"the number at character {place:,} has thousands of digits")
            value, end = scan(text, place)
            pause_after(end - place)
            return value, end

        return scan_counted
