"""The HTTP clients, and the failures that only they meet."""

from jointrank.client.clients import AsyncClient, Client
from jointrank.client.errors import NoReply, Unreachable

__all__ = ["AsyncClient", "Client", "NoReply", "Unreachable"]
