"""Turn a request's query string and body into checked values."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import parse_qs

from jointrank.board.reading import read_json
from jointrank.errors import BadInput, unknown
from jointrank.questions.needs import Steps, Work
from jointrank.service.live.options import PLAIN, Options
from jointrank.service.metrics import PARSE, Stopwatch

T = TypeVar("T")

PARAMETERS: dict[str, dict[str, Any]] = Options.model_json_schema()["properties"]


@functools.lru_cache(256)
def read_options(query_string: bytes, known: tuple[str, ...]) -> Options:
    """Read a query string. A parameter that is not `known` is refused, as it would do nothing."""
    given: dict[str, object] = {}
    for key, texts in parse_qs(query_string.decode("latin-1"), keep_blank_values=True).items():
        if key not in known:
            raise unknown("the query string", "parameter", key, known)
        if (kind := PARAMETERS[key]["type"]) == "array":
            given[key] = tuple(texts)
        elif len(texts) > 1:
            raise BadInput(f"{key}: given twice in the query string; remove one")
        else:
            given[key] = read_number(texts[0]) if kind in ("integer", "number") else texts[0]
    return Options.check(given) if given else PLAIN


def read_body(check: Callable[[object], T], body: bytes, watch: Stopwatch) -> Steps[T]:
    """Parse and check a body, as the first step of a question."""
    yield Work(len(body))
    checked = check(read_json(body))
    watch.lap(PARSE)
    return checked


def read_number(text: str) -> object:
    """Return the number that `text` spells, or else the text itself."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
