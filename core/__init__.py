"""Simulate, score and rank combinations of correlated outcomes, exactly.

The names in `__all__` are the public API. Everything in a submodule is internal.
"""

from jointrank.answers import Answer, Cascade, Followup, Price, QueryAnswer, Result
from jointrank.budgets import Budgets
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
from jointrank.models import Board, Event
from jointrank.scanner import Scanner

__all__ = [
    "Answer",
    "BadInput",
    "Board",
    "Budgets",
    "Cascade",
    "Conflict",
    "DeviceFault",
    "Event",
    "Followup",
    "Forbidden",
    "JointrankError",
    "NoGpu",
    "NotFound",
    "NotJson",
    "OverBudget",
    "Overloaded",
    "Price",
    "QueryAnswer",
    "Result",
    "Scanner",
    "StoreError",
    "TooLarge",
    "Unauthorized",
    "Unavailable",
]
