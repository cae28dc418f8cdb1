"""Simulate, score and rank combinations of correlated outcomes, exactly.

The names in `__all__` are the public API. Everything in a submodule is internal.
"""

from typing import TYPE_CHECKING

from jointrank.answers import (
    Answer,
    Cascade,
    Distribution,
    DistributionsAnswer,
    Followup,
    History,
    HistoryEntry,
    Precompute,
    Price,
    QueryAnswer,
    Readiness,
    ReferenceAnswer,
    Result,
    SelfTest,
)
from jointrank.board.budgets import Budgets
from jointrank.board.models import Board, Event
from jointrank.errors import (
    BadInput,
    Conflict,
    DeviceFault,
    Forbidden,
    JointrankError,
    NoGpu,
    NotFound,
    NotJson,
    OverBudget,
    Overloaded,
    StoreError,
    TooLarge,
    Unauthorized,
    Unavailable,
)
from jointrank.scanner import Scanner

if TYPE_CHECKING:
    from jointrank.client import AsyncClient, Client, NoReply, Unreachable
else:

    def __getattr__(name: str) -> object:
        """Load httpx only for those who use a client."""
        if name not in ("AsyncClient", "Client", "NoReply", "Unreachable"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from jointrank import client

        return getattr(client, name)


__all__ = [
    "Answer",
    "AsyncClient",
    "BadInput",
    "Board",
    "Budgets",
    "Cascade",
    "Client",
    "Conflict",
    "DeviceFault",
    "Distribution",
    "DistributionsAnswer",
    "Event",
    "Followup",
    "Forbidden",
    "History",
    "HistoryEntry",
    "JointrankError",
    "NoGpu",
    "NoReply",
    "NotFound",
    "NotJson",
    "OverBudget",
    "Overloaded",
    "Precompute",
    "Price",
    "QueryAnswer",
    "Readiness",
    "ReferenceAnswer",
    "Result",
    "Scanner",
    "SelfTest",
    "StoreError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
]
