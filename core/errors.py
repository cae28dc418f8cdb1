"""Every error that jointrank raises, under one root.

An error's `status`, `slug` and `title` are its HTTP problem document, so the service and the
client share one tree. Its message names the field, the value and the remedy.
"""

import difflib
import reprlib
from collections.abc import Iterable


class JointrankError(Exception):
    """The base class of every error that jointrank raises."""

    status = 500
    slug = "internal"
    title = "Internal error"
    event_id: str | None = None
    """A client sets this if its event may have been stored. Resend the event under this `id`."""

    def problem(self) -> dict[str, object]:
        """Return the error as an RFC 9457 problem document."""
        return {
            "type": f"urn:jointrank:problem:{self.slug}",
            "title": self.title,
            "status": self.status,
            "detail": str(self).encode(errors="backslashreplace").decode(),
        }


class BadInput(JointrankError, ValueError):
    """A board, event, query or file breaks a rule."""

    status, slug, title = 422, "bad-input", "Bad input"


class NotJson(BadInput):
    """The text cannot be read at all."""

    status, slug, title = 400, "not-json", "The body is not JSON"


class OverBudget(BadInput):
    """The input is legal but asks for more work or memory than is allowed."""

    slug, title = "over-budget", "Work over budget"


class TooLarge(BadInput):
    """A request body is over the size limit."""

    status, slug, title = 413, "too-large", "The body is too large"


class Unauthorized(JointrankError):
    """The key is missing or wrong."""

    status, slug, title = 401, "unauthorized", "Missing or wrong key"


class Forbidden(JointrankError):
    """The caller is known but may not do this."""

    status, slug, title = 403, "forbidden", "Not allowed"


class NotFound(JointrankError):
    """No such board, version or route."""

    status, slug, title = 404, "not-found", "Not found"


class Conflict(JointrankError):
    """`if_version` does not match, or an event id was reused for other content."""

    status, slug, title = 409, "conflict", "Conflict"


class PreconditionFailed(Conflict):
    """`If-Match` or `If-None-Match` does not hold, so the board was left alone."""

    status, slug, title = 412, "precondition-failed", "The board has changed"


class Unavailable(JointrankError):
    """The request is fine but cannot be served now."""

    status, slug, title = 503, "unavailable", "Unavailable"


class Overloaded(Unavailable):
    """A queue is full."""

    slug, title = "overloaded", "Overloaded"


class StoreError(Unavailable):
    """The store cannot be opened, read or written."""

    slug, title = "store", "The store failed"


class NoGpu(Unavailable):
    """A GPU was asked for and none is usable."""

    slug, title = "no-gpu", "No usable GPU"


class DeviceFault(Unavailable):
    """A CUDA call failed or a launch hung. Only a new process should use the GPU again."""

    slug, title = "device-fault", "The GPU failed"


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 140
_SHORT.maxlevel = 2
_JSON_WORDS = {None: "null", True: "true", False: "false"}


def show(value: object) -> str:
    """Quote a user's value for a message: short, on one line, and safe to encode."""
    if value is None or isinstance(value, bool):
        return _JSON_WORDS[value]
    if isinstance(value, int) and value.bit_length() > 128:
        return "a number of more than 38 digits"
    return _SHORT.repr(value)


def suggest(name: str, known: Iterable[str]) -> str:
    """Word the remedy for a name that is not among `known`: the nearest one, or a few of them."""
    by_folded = {other.casefold(): other for other in known}
    typed = name[:256].casefold()
    if close := difflib.get_close_matches(typed, by_folded, n=32):
        in_order = (other for other in by_folded if other in close)
        nearest = max(in_order, key=lambda other: difflib.SequenceMatcher(a=other, b=typed).ratio())
        return f"did you mean {show(by_folded[nearest])}?"
    if not by_folded:
        return "there are none"
    names = list(by_folded.values())
    return "use one of " + ", ".join(map(show, names[:8])) + (", ..." if len(names) > 8 else "")


def unknown(field: str, kind: str, name: str, known: Iterable[str]) -> BadInput:
    """Return the error for a reference to something that does not exist."""
    return BadInput(f"{field}: unknown {kind} {show(name)}; {suggest(name, known)}")
