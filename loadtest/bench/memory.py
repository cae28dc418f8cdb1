"""What a board holds on the GPU, and whether a long run of events grows anything."""

import contextlib
import gc
import itertools
import math
import mmap
import sys
from pathlib import Path

from jointrank.loadtest.bench.jobs import ScanJob
from jointrank.loadtest.bench.session import BenchSession, Skipped
from jointrank.loadtest.timing import Figures
from jointrank.loadtest.workloads import servers

EVENTS = 100_000

_CPU_EVENTS = 200
_STATM = Path("/proc/self/statm")


def measure_memory(session: BenchSession) -> Figures:
    if not _STATM.exists():
        raise Skipped("resident memory is read from /proc, which this system lacks")
    events = math.ceil((EVENTS if session.on_gpu else _CPU_EVENTS) * session.settings.scale)
    document = session.settings.sized(servers())
    with contextlib.closing(ScanJob(session.engine, document)) as job:
        job.resident.scan(job.state, job.board.rank)
        _apply(job, math.ceil(events / 50))
        before = _in_use(session)
        _apply(job, events)
        after = _in_use(session)
        return {
            "board_bytes": job.resident.memory_bytes,
            "events": events,
            "growth": {name: after[name] - before[name] for name in before},
        }


def _apply(job: ScanJob, events: int) -> None:
    for event in itertools.islice(job.events, events):
        job.call(event)


def _in_use(session: BenchSession) -> dict[str, int]:
    """The device's figure is the driver's, so it also sees what the engine does not count."""
    used = {}
    if cuda := getattr(session.device, "cuda", None):
        gc.collect()
        session.device.reclaimer.finish()
        session.device.select()
        free, total = cuda.runtime.memGetInfo()
        used["device_bytes"] = total - free
    gc.collect()
    used["host_bytes"] = int(_STATM.read_text().split()[1]) * mmap.PAGESIZE
    used["python_objects"] = sys.getallocatedblocks()
    return used
