"""Simulate, score and rank combinations of correlated outcomes, exactly.

The names in `__all__` are the public API. Everything in a submodule is internal.
"""

import importlib
from typing import TYPE_CHECKING

_MODULES = (
    "errors",
    "board.models",
    "board.budgets",
    "answers",
    "model.trace",
    "scanner",
    "client",
    "fit.api",
)

if TYPE_CHECKING:
    from jointrank.answers import (
        AnchorAnswer,
        Answer,
        CandidateRisk,
        Cascade,
        Distribution,
        DistributionsAnswer,
        ExposureAnswer,
        FairLine,
        Followup,
        History,
        HistoryEntry,
        InputOutline,
        MarketTarget,
        Mover,
        Outline,
        PositionRisk,
        Precompute,
        Price,
        QueryAnswer,
        Readiness,
        ReferenceAnswer,
        Result,
        Retained,
        Samples,
        SelfTest,
        SheetReading,
        TicketPrice,
        TicketsAnswer,
    )
    from jointrank.board.budgets import Budgets
    from jointrank.board.models import Board, Event
    from jointrank.client import AsyncClient, Client, NoReply, Unreachable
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
        PreconditionFailed,
        StoreError,
        TooLarge,
        Unauthorized,
        Unavailable,
    )
    from jointrank.fit.api import Scorecard, add_lines, backtest, fit_log
    from jointrank.model.trace import trace
    from jointrank.scanner import Scanner
else:

    def __getattr__(name: str) -> object:
        """Load a name when it is first used, so that the command line starts at once."""
        for module in _MODULES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = [
    "AnchorAnswer",
    "Answer",
    "AsyncClient",
    "BadInput",
    "Board",
    "Budgets",
    "CandidateRisk",
    "Cascade",
    "Client",
    "Conflict",
    "DeviceFault",
    "Distribution",
    "DistributionsAnswer",
    "Event",
    "ExposureAnswer",
    "FairLine",
    "Followup",
    "Forbidden",
    "History",
    "HistoryEntry",
    "InputOutline",
    "JointrankError",
    "MarketTarget",
    "Mover",
    "NoGpu",
    "NoReply",
    "NotFound",
    "NotJson",
    "Outline",
    "OverBudget",
    "Overloaded",
    "PositionRisk",
    "Precompute",
    "PreconditionFailed",
    "Price",
    "QueryAnswer",
    "Readiness",
    "ReferenceAnswer",
    "Result",
    "Retained",
    "Samples",
    "Scanner",
    "Scorecard",
    "SelfTest",
    "SheetReading",
    "StoreError",
    "TicketPrice",
    "TicketsAnswer",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
    "Unreachable",
    "add_lines",
    "backtest",
    "fit_log",
    "trace",
]
