"""Events that never repeat, and the clock around them."""

import gc
import itertools
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.models import Event
from jointrank.board.reading import read_json
from jointrank.board.state import apply_event

Figures = dict[str, Any]
"""A part of a report, as JSON values."""

PERCENTILES = {"p50_us": 50, "p90_us": 90, "p99_us": 99, "p99.9_us": 99.9}

_VALUES, _STRIDE = 1_000_003, 618_033  # a prime, so the stride visits every value before any twice
_WARM_UP_S = 0.05
_KEEP_WARM_NS = 500_000


class Effort(NamedTuple):
    """Time `repeats` calls, but stop after `limit_s` once `least` of them are done."""

    repeats: int
    least: int
    limit_s: float = math.inf

    def scaled(self, scale: float) -> "Effort":
        return Effort(
            math.ceil(self.repeats * scale), math.ceil(self.least * scale), self.limit_s * scale
        )


def fresh_events(input_id: str) -> Iterator[bytes]:
    """Events that set one input between 0.5 and 1.5. A million pass before a value returns."""
    opening = b'{"inputs":{%s:' % orjson.dumps(input_id)
    for number in itertools.count(1):
        yield opening + b"%.6f}}" % (0.5 + number * _STRIDE % _VALUES / 1e6)


def state_after(board: CompiledBoard, state: State, event: bytes) -> State:
    return apply_event(board, state, Event.check(read_json(event)))


def percentiles(times_ns: Sequence[int]) -> Figures:
    """Each percentile is a time that was measured, never a value between two."""
    times_us = np.asarray(times_ns) / 1e3
    found = np.percentile(times_us, list(PERCENTILES.values()), method="inverted_cdf")
    return {
        "repeats": len(times_us),
        **{name: round(float(value), 1) for name, value in zip(PERCENTILES, found, strict=True)},
        "max_us": round(float(times_us.max()), 1),
    }


def time_calls(call: Callable[[bytes], object], events: Iterator[bytes], effort: Effort) -> Figures:
    """Warm up, then time `call` on one new event after another. The collector stays on."""
    gc.collect(1)
    _times_ns(call, events, Effort(effort.repeats // 10, 0, _WARM_UP_S))
    return percentiles(_times_ns(call, events, effort))


def time_lone_calls(
    call: Callable[[bytes], object],
    events: Iterator[bytes],
    gap_s: float,
    count: int,
    keep_warm: Callable[[], object],
) -> Figures:
    """Events fall due at random, a half to one and a half gaps after the last was answered.

    Each is timed from then, so a call of `keep_warm` that is under way counts against it.
    """
    clock, draw, times_ns = time.perf_counter_ns, random.Random(0), []
    for event in itertools.islice(events, count):
        warm_ns = clock()
        due_ns = warm_ns + int(gap_s * draw.uniform(0.5, 1.5) * 1e9)
        while (now_ns := clock()) < due_ns:
            if now_ns >= warm_ns + _KEEP_WARM_NS:
                warm_ns = now_ns
                keep_warm()
        call(event)
        times_ns.append(clock() - due_ns)
    return percentiles(times_ns)


def _times_ns(
    call: Callable[[bytes], object], events: Iterator[bytes], effort: Effort
) -> list[int]:
    clock = time.perf_counter_ns
    times_ns: list[int] = []
    deadline_ns = clock() + effort.limit_s * 1e9
    for event in itertools.islice(events, effort.repeats):
        began_ns = clock()
        call(event)
        ended_ns = clock()
        times_ns.append(ended_ns - began_ns)
        if ended_ns > deadline_ns and len(times_ns) >= effort.least:
            break
    return times_ns
