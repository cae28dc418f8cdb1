"""Decide where each array that a path uses lies: in shared, local or device memory."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from jointrank.gpu.runtime.arena import divide_up, round_up
from jointrank.gpu.scan.printer.strides import MOST_UNROLLED_TURNS
from jointrank.model.typed import CELL_BYTES, Buffer, Program, Step, Var, bounds_of, cell_type

_MOST_LOCAL_BYTES = 2048  # the driver reserves local memory for every thread that the GPU can hold
_LEAST_USES = 4  # of each cell, for an array to be worth shared memory
_MOST_STAGED_BYTES = 16_384
_STAGED_BYTES_PER_LOAD = 256  # a path that makes fewer loads does not repay its block's copy

PATH_THREADS = 128  # as in model.cuh

Memory = Literal["shared", "scratch"]


class Layout(NamedTuple):
    """The arrays that are not local, each with its memory and the byte at which it begins."""

    places: dict[Buffer, tuple[Memory, int]]
    sizes: dict[Memory, int]  # for each thread


class Staged(NamedTuple):
    """The bytes that a block copies to shared memory, of each part that paths only read."""

    constants: int
    prepared: int

    @property
    def thread_bytes(self) -> int:
        return divide_up(sum(self), PATH_THREADS)


def staged_for(program: Program, runs: Mapping[Step, float], shared_bytes: int) -> Staged:
    """Stage each part that is small and often read, as shared memory is quicker to address.

    The arguments are those of `lay_out`.
    """
    room = min(_MOST_STAGED_BYTES, shared_bytes * PATH_THREADS // 2)
    loads = [
        (step.buffer, count)
        for step, count in runs.items()
        if step.buffer and step.buffer.size > 1 and not step.buffer.is_own
    ]

    def staged(size: int, *, prepared: bool) -> int:
        count = sum(count for buffer, count in loads if buffer.prepared == prepared)
        return round_up(size, 16) if size <= min(room, _STAGED_BYTES_PER_LOAD * count) else 0

    constants = staged(len(program.constants), prepared=False)
    return Staged(constants, staged(program.prepared_bytes, prepared=True))


def lay_out(runs: Mapping[Step, float], shared_bytes: int) -> Layout:
    """Place the busiest arrays in shared memory, and the smallest of the rest in local memory.

    `runs` estimates how often each step runs, and `shared_bytes` is each thread's room. In shared
    memory, lanes that index an array differently do not slow each other down.
    """
    unrolled = {
        step.result
        for step in runs
        if step.op == "for" and bounds_of(step.args[0])[1] <= MOST_UNROLLED_TURNS
    }
    uses, indexed = Counter[Buffer](), set[Buffer]()
    for step, count in runs.items():
        if (buffer := step.buffer) and buffer.size > 1 and buffer.is_own:
            uses[buffer] += round(count)
            if isinstance(step.args[0], Var) and step.args[0] not in unrolled:
                indexed.add(buffer)

    layout, local = Layout({}, {"shared": 0, "scratch": 0}), 0

    def put(buffer: Buffer, memory: Memory) -> None:
        layout.places[buffer] = memory, layout.sizes[memory]
        layout.sizes[memory] += _bytes_of(buffer)

    for buffer in sorted(uses, key=lambda each: -uses[each] / _bytes_of(each)):
        is_busy = buffer in indexed and uses[buffer] >= _LEAST_USES * buffer.size
        if is_busy and layout.sizes["shared"] + _bytes_of(buffer) <= shared_bytes:
            put(buffer, "shared")
    for buffer in sorted(uses, key=lambda each: each.size):
        if buffer not in layout.places and (local := local + _bytes_of(buffer)) > _MOST_LOCAL_BYTES:
            put(buffer, "scratch")
    return layout


def _bytes_of(buffer: Buffer) -> int:
    return buffer.size * CELL_BYTES[cell_type(buffer)]
