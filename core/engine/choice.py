"""Choose an engine. Both build on this package, so they are loaded late, by name."""

import importlib
from typing import Literal, NamedTuple, get_args

from jointrank.engine.protocol import Engine
from jointrank.errors import NoGpu, unknown

Preference = Literal["auto", "gpu", "cpu"]


class Choice(NamedTuple):
    """The engine that was chosen, and why."""

    engine: Engine
    reason: str


def choose_engine(
    preference: Preference = "auto", device: int = 0, timeout_s: float | None = None
) -> Choice:
    """Return the GPU engine if it is wanted and usable, and otherwise the CPU engine.

    With `gpu`, a missing GPU raises `NoGpu`. A launch that outlasts `timeout_s` counts as hung.
    """
    if preference not in get_args(Preference):
        raise unknown("engine", "engine", preference, get_args(Preference))
    reason = "it was asked for"
    if preference != "cpu":
        limit = {} if timeout_s is None else {"timeout_s": timeout_s}
        try:
            engine = importlib.import_module("jointrank.gpu").GpuEngine(device, **limit)
            return Choice(engine, reason if preference == "gpu" else "a usable GPU was found")
        except NoGpu as error:
            if preference == "gpu":
                raise
            reason = str(error)
    return Choice(importlib.import_module("jointrank.reference").CpuEngine(), reason)
