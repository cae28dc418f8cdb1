"""The few integers that the host hands to a graph, in pinned memory (`Request` in plan.cuh)."""

import struct
from collections.abc import Sequence
from itertools import accumulate, chain

from jointrank.compiled import NONE, Rank, State
from jointrank.gpu.device import Device
from jointrank.gpu.sources import struct_dtype

_LAYOUT = struct_dtype("plan.cuh", "Request")
_HEADER = struct.Struct("IIiIIIIIIII")
_OTHER_AT, _FIRST_OPTION_AT, _OPTIONS_AT = (
    (_LAYOUT.fields or {})[name][1] for name in ("other", "first_option", "options")
)
_BY = {"lift": 0, "edge": 1, "probability": 2}
_flatten = chain.from_iterable


def request_words(inputs: int, choices: int) -> int:
    """How much of the request is in use: there are at most `inputs + choices - 1` options."""
    return _OPTIONS_AT // 4 + 2 * (inputs + choices - 1)


class Request:
    def __init__(self, device: Device, inputs: int) -> None:
        pinned = device.pin(_LAYOUT.itemsize)
        self.address, self._bytes = pinned.address, pinned.array.data
        self._certain = struct.Struct(f"{2 * inputs}i")
        self._all_certain = False

    def write(
        self,
        state: State,
        rank: Rank,
        quotes: int,
        questions: int = 0,
        others: Sequence[int] = (),
        first_job: int = 0,
    ) -> None:
        memory, options = self._bytes, state.options
        phase, clock, level, horizon, _ = state.origin
        by, top, caution = rank
        _HEADER.pack_into(
            memory, 0, phase, clock, level, 0 if horizon == NONE else horizon,
            _BY[by], top, caution, quotes, questions, len(others), first_job,
        )  # fmt: skip
        if others:
            memory[_OTHER_AT : _OTHER_AT + len(others)] = bytes(others)
        if state.choices == 1 and self._all_certain:
            self._certain.pack_into(memory, _OPTIONS_AT, *_flatten(_flatten(options)))
            return
        firsts = bytes(accumulate(map(len, options), initial=0))
        memory[_FIRST_OPTION_AT : _FIRST_OPTION_AT + len(firsts)] = firsts
        struct.pack_into(f"{2 * firsts[-1]}i", memory, _OPTIONS_AT, *_flatten(_flatten(options)))
        self._all_certain = state.choices == 1
