"""From the bytes of a request to checked values."""

import functools
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from jointrank.board.models import Extras, Model, RankSettings
from jointrank.board.reading import read_json
from jointrank.errors import BadInput, show, unknown
from jointrank.service.live.version import INLINE_BYTES, PLAIN, Options
from jointrank.service.queues import QueueShare

M = TypeVar("M", bound=Model)

MAX_AGE_S = 10**9

_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_OF_AN_EVENT = ("by", "top", "caution", "masks", "movers")


@functools.lru_cache(256)
def read_options(query_string: bytes, known: tuple[str, ...] = _OF_AN_EVENT) -> Options:
    """Those of `Options` that are `known`."""
    given: dict[str, Any] = {}
    for key, text in parse_qsl(query_string.decode("latin-1"), keep_blank_values=True):
        if key not in known:
            raise unknown("the query string", "parameter", key, known)
        if key in given:
            raise BadInput(f"{key}: given twice in the query string; remove one")
        given[key] = text if key in ("by", "masks") else read_number(text)
    masks = given.pop("masks", "false")
    if masks.lower() not in _FLAGS:
        raise BadInput(f"masks: must be true or false (got {show(masks)})")
    age_s = given.pop("age_s", None)
    if age_s is not None and (isinstance(age_s, str) or not 0 <= age_s <= MAX_AGE_S):
        raise BadInput(f"age_s: must be from 0 to {MAX_AGE_S:,} seconds (got {show(age_s)})")
    extras = Extras.check({key: given.pop(key) for key in Extras.model_fields if key in given})
    checked = RankSettings.check(given).written() | extras.written()
    options = Options(**checked, masks=_FLAGS[masks.lower()], age_s=age_s)
    return PLAIN if options == PLAIN else options


def refuse_options(query_string: bytes) -> None:
    """For a fast route that takes no parameters."""
    for key, _ in parse_qsl(query_string.decode("latin-1"), keep_blank_values=True):
        raise unknown("the query string", "parameter", key, ())


async def read_model(model: type[M], body: bytes, queue: QueueShare) -> M:
    """Parse and check a body, on a thread if it is long."""
    if len(body) <= INLINE_BYTES:
        return model.check(read_json(body))
    with queue:
        return await queue.run(lambda: model.check(read_json(body)))


def read_number(text: str) -> object:
    """The number that `text` spells, or else the text itself."""
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
