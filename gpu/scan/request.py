"""The few numbers that the host hands to a graph, in pinned memory (`Request` in plan.cuh)."""

import struct
from collections.abc import Sequence
from itertools import accumulate, chain, compress, count
from operator import is_not

from jointrank.board.compiled import NONE, Options, Rank, State
from jointrank.gpu.runtime.device import Device
from jointrank.gpu.runtime.sources import struct_dtype

_LAYOUT = struct_dtype("common/plan.cuh", "Request")
_HEADER, _OPTION = struct.Struct("QdIIiIIIIIIIIII"), struct.Struct("dd")
_OFFSETS = {name: field[1] for name, field in (_LAYOUT.fields or {}).items()}
_OTHER_AT, _FIRST_OPTION_AT = _OFFSETS["other"], _OFFSETS["first_option"]
_OPTIONS_AT, _ODDS_AT = _OFFSETS["options"], _OFFSETS["odds"]
_BY = {"lift": 0, "edge": 1, "probability": 2}
_flatten = chain.from_iterable


def request_words(inputs: int, choices: int) -> int:
    """Count a request's 64-bit words. It has at most `inputs + choices - 1` options."""
    return _OPTIONS_AT // 8 + 2 * (inputs + choices - 1)


class Request:
    def __init__(self, device: Device) -> None:
        pinned = device.pin(_LAYOUT.itemsize)
        self.address, self._bytes = pinned.address, pinned.array.data
        self._header: tuple[object, ...] = ()
        self._odds: tuple[float, ...] = ()
        self._certain: tuple[Options, ...] | None = None  # what is written, if none is uncertain

    def write(
        self,
        state: State,
        rank: Rank,
        quotes: int,
        questions: int = 0,
        others: Sequence[int] = (),
        first_job: int = 0,
    ) -> None:
        """Write the next launch's request but for its inputs, unless it is there already."""
        memory, (_, choices, _, setup, _) = self._bytes, state.process
        odds = state.prices.odds
        header = (setup.origin, choices, rank, quotes, questions, len(others), first_job)
        if header != self._header:
            phase, clock, level, horizon, overtime, played, _ = setup.origin
            start = (phase, clock, level, max(horizon, 0), overtime, horizon != NONE)
            order = (choices, _BY[rank.by], rank.top, *header[3:])
            _HEADER.pack_into(memory, 0, played, rank.caution_milli / 1000, *start, *order)
            self._header = header
        if odds is not self._odds:
            self._odds = odds
            struct.pack_into(f"{len(odds)}d", memory, _ODDS_AT, *odds)
        if others:
            memory[_OTHER_AT : _OTHER_AT + len(others)] = bytes(others)

    def write_options(self, options: tuple[Options, ...], choices: int) -> None:
        """Write the inputs' values. Most events change one, so only changes go in."""
        memory = self._bytes
        before, self._certain = self._certain, options if choices == 1 else None
        if before is not None and choices == 1:
            for number in compress(count(), map(is_not, options, before)):
                _OPTION.pack_into(memory, _OPTIONS_AT + 16 * number, *options[number][0])
            return
        firsts = bytes(accumulate(map(len, options), initial=0))
        memory[_FIRST_OPTION_AT : _FIRST_OPTION_AT + len(firsts)] = firsts
        struct.pack_into(f"{2 * firsts[-1]}d", memory, _OPTIONS_AT, *_flatten(_flatten(options)))
