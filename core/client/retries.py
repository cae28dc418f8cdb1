"""Decide what a reply or a network failure means, and when to try again. Nothing here does I/O."""

import random
import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from typing import Generic, TypeVar
from urllib.parse import urlencode

import httpx
from pydantic import ValidationError

from jointrank import errors
from jointrank.answers import Problem
from jointrank.client.errors import NoReply, Unreachable
from jointrank.client.requests import Call
from jointrank.errors import BadInput, Conflict, JointrankError, Overloaded, Unavailable, show

T = TypeVar("T")

FIRST_PAUSE_S = 0.05
LONGEST_PAUSE_S = 5.0
LONGEST_RETRY_AFTER_S = 30.0

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_MAX_QUERY_BYTES = 60_000
_ROUNDING_S = 0.0005  # an age is rounded up
_JITTER = random.SystemRandom()  # leaves the caller's seeded numbers alone


def _server_errors(root: type[JointrankError]) -> Iterator[type[JointrankError]]:
    """Yield the errors that a server can name, each before those that refine it."""
    yield root
    for kind in root.__subclasses__():
        if kind.__module__ == errors.__name__:
            yield from _server_errors(kind)


_BY_TYPE = {f"urn:jointrank:problem:{kind.slug}": kind for kind in _server_errors(JointrankError)}
# A newer server's types, and a proxy's own replies, are known only by their status.
_BY_STATUS = {kind.status: kind for kind in reversed(_BY_TYPE.values())}
_BY_STATUS |= {400: errors.BadInput, 429: Overloaded, 502: NoReply, 504: NoReply}


class Attempts(Generic[T]):
    """The attempts at one call."""

    def __init__(self, call: Call[T], server: str, retries: int) -> None:
        self.call, self._server, self._retries = call, server, retries
        self._failures, self._began = 0, time.monotonic()
        self._unanswered = self._in_doubt = False

    def target(self) -> str:
        """Return the path and query of the next attempt. A retried write says how old it is."""
        call = self.call
        given = {key: value for key, value in call.parameters.items() if value is not None}
        if self._failures and (call.event_id or not call.repeatable):
            age_s = given.get("age_s", 0) + time.monotonic() - self._began
            given["age_s"] = f"{age_s + _ROUNDING_S:.3f}"
        if not given:
            return call.path
        query = urlencode(given, doseq=True, errors="surrogatepass")  # the server judges it
        if len(query) > _MAX_QUERY_BYTES:
            raise BadInput("these names are too long for one URL; ask for fewer at a time")
        return f"{call.path}?{query}" if query else call.path

    def result(self, response: httpx.Response) -> T | Call[T]:
        """Read a whole reply. One that is an error raises `httpx.HTTPStatusError`."""
        is_json = response.headers.get("content-type", "").startswith("application/json")
        if not (self.call.reports and response.status_code == Unavailable.status and is_json):
            response.raise_for_status()
        tag = response.headers.get("etag", "").encode() + b" " if self.call.tagged else b""
        return self.read(tag + response.content)

    def read(self, reply: bytes) -> T | Call[T]:
        try:
            return self.call.read(reply)
        except ValueError as error:
            self._in_doubt = True
            foreign = self.foreign(reply[:200].decode(errors="replace"))
            raise self._final_error(foreign) from error

    def foreign(self, reply: str) -> JointrankError:
        """Return the error for a reply that no jointrank server gives."""
        return JointrankError(
            f"{self._server} answered {self.call.path} with {show(reply)}; "
            "check that the URL is that of a jointrank server"
        )

    def start_over(self, retries: int) -> None:
        self._failures, self._retries = 0, retries

    def pause_s(self, failure: httpx.HTTPError) -> float:
        """Return the wait before the next attempt, or raise the error if there must be none."""
        if isinstance(failure, httpx.HTTPStatusError):
            error, cause = self._refusal(failure.response), None
            asked_s = _retry_after_s(failure.response.headers.get("retry-after", "0"))
        else:
            error, cause, asked_s = self._silence(failure), failure, 0.0
        never_begun = isinstance(error, Unreachable | Overloaded)
        self._unanswered |= isinstance(error, NoReply)
        self._in_doubt |= error.status >= JointrankError.status and not never_begun
        safe = isinstance(error, Unavailable) and (self.call.repeatable or never_begun)
        if not safe or self._failures >= self._retries or asked_s > LONGEST_RETRY_AFTER_S:
            raise self._final_error(error) from cause
        backed_off_s = min(FIRST_PAUSE_S * 2.0 ** min(self._failures, 32), LONGEST_PAUSE_S)
        self._failures += 1
        return asked_s + backed_off_s * _JITTER.uniform(0.5, 1)

    def _refusal(self, response: httpx.Response) -> JointrankError:
        by_status = _BY_STATUS.get(response.status_code, JointrankError)
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:
            said = response.headers.get("location") or response.text[:200]
            return by_status(
                f"{self._server} answered {self.call.path} with status {response.status_code} "
                f"and {show(said)}; check the URL and any proxy in between"
            )
        return _BY_TYPE.get(problem.type, by_status)(problem.detail)

    def _silence(self, failure: httpx.HTTPError) -> JointrankError:
        reason = str(failure) or type(failure).__name__
        if isinstance(failure, _NEVER_SENT):
            return Unreachable(
                f"cannot connect to {self._server} ({reason}); "
                "check the URL and that the server is running"
            )
        timed_out = isinstance(failure, httpx.TimeoutException)
        remedy = "; raise timeout_s if the work is long" if timed_out else ""
        return NoReply(f"no reply came from {self._server} ({reason}){remedy}")

    def _final_error(self, error: JointrankError) -> JointrankError:
        """Return the error to raise, which says if an earlier attempt may have been applied."""
        event_id = self.call.event_id
        if not self._in_doubt or (self.call.repeatable and event_id is None):
            return error
        kind = NoReply if self._unanswered and isinstance(error, Unavailable) else type(error)
        can_resend = event_id and not isinstance(error, Conflict)
        remedy = f"send it again with the id {show(event_id)}" if can_resend else "read the board"
        doubt = kind(f"{error}. The change may have been made: {remedy}")
        doubt.event_id = event_id
        return doubt


def _retry_after_s(header: str) -> float:
    """Return the seconds that a `Retry-After` header asks for. It may hold a date."""
    if header.isdecimal():
        return float(header)
    try:
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    except (ValueError, OverflowError):
        return 0.0
