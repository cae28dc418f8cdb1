"""Write the prices of tickets as JSON, with no Python object for each result.

A result's *form* is its text with a gap for each figure, and most results share one.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from jointrank.board.compiled import Floats
from jointrank.pricing.settlement import FIGURES

_GAPS = b"".join(b',"%b":%%b' % name.encode() for name in FIGURES)


@functools.lru_cache(2**10)
def priced_form(paths: tuple[tuple[str, int], ...], warnings: tuple[str, ...]) -> bytes:
    """Return the form of a result that has figures. `paths` has each board's name and number."""
    return b'{"void":false%b,%b' % (_GAPS, _text({"paths": dict(paths), "warnings": warnings})[1:])


def fixed_form(result: Mapping[str, Any]) -> bytes:
    """Return the form of a result that has no figures, whose gaps take no room."""
    return _text(result) + b"%.0b" * len(FIGURES)


def reply(opening: Mapping[str, Any], forms: Sequence[bytes], figures: Floats) -> bytes:
    """Write `opening` and then the results. Each has a row of `figures`, in which NaN is null."""
    texts = orjson.dumps(figures.ravel(), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    return b'%b,"results":[%b]}' % (_text(opening)[:-1], b",".join(forms)) % tuple(texts)


def _text(fields: Mapping[str, Any]) -> bytes:
    return orjson.dumps(fields).replace(b"%", b"%%")
