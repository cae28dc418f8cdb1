"""The failures that only a client meets."""

from jointrank.errors import Unavailable


class Unreachable(Unavailable):
    """No connection could be made, so the server never saw the request."""

    slug, title = "unreachable", "The server cannot be reached"


class NoReply(Unavailable):
    """The request may have arrived, but no reply did: a write may or may not have been made.

    An event that is sent again with `event_id` as its `id` is applied at most once.
    """

    slug, title = "no-reply", "No reply came"
