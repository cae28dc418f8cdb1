"""Errors as RFC 9457 problem documents."""

import logging

import orjson
from starlette.responses import Response

from jointrank.errors import JointrankError, OverBudget, StoreError
from jointrank.service.metrics import Metrics

MEDIA_TYPE = "application/problem+json"

_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}

log = logging.getLogger("jointrank")


class WrongMethod(JointrankError):
    """The route exists, but not for this method."""

    status, slug, title = 405, "wrong-method", "Method not allowed"


def problem(error: Exception, metrics: Metrics) -> Response:
    """Count an error and return its reply. Bugs and the store's failures are also logged."""
    if isinstance(error, MemoryError):
        error = OverBudget(
            "the server has too little memory for this; use fewer paths or scenarios"
        )
    if not isinstance(error, JointrankError):
        log.error("A request failed", exc_info=error)
        error = JointrankError("the server met a bug; its log has the details")
    if isinstance(error, StoreError):
        log.error("%s", error)
    metrics.errors[error.slug] += 1
    document = orjson.dumps(error.problem())
    return Response(document, error.status, _HEADERS.get(error.status), MEDIA_TYPE)
