"""The in-process rows, under the chosen kernel and under each forced one.

Loading, compiling and the byte checks run side by side. Timing starts when all of that is over,
and has the machine to itself.
"""

import contextlib
import dataclasses
import math
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from jointrank.engine.protocol import Engine
from jointrank.errors import OverBudget
from jointrank.gpu import GpuEngine
from jointrank.loadtest.bench.jobs import JOBS, Job
from jointrank.loadtest.bench.session import BenchSession, Skipped, attempt, require_same
from jointrank.loadtest.timing import Effort, Figures, time_calls
from jointrank.loadtest.workloads import WORKLOADS, Workload

_LOADERS = 12
_FORCED_LIMIT_S = 0.12
_FORCED_LEAST = 3


class CheckedJob(NamedTuple):
    job: Job
    outcome: Figures


class Row(NamedTuple):
    workload: Workload
    expected: Future[CheckedJob]
    chosen: Future[CheckedJob]
    forced: dict[str, Future[CheckedJob]]


def measure_rows(session: BenchSession) -> Figures:
    names = session.settings.rows or tuple(WORKLOADS)
    too_slow = not (session.on_gpu or session.settings.rows or session.settings.max_paths)
    figures: Figures = {
        name: {"skipped": f"it takes minutes on a CPU; ask for it with --row {name}"}
        for name in names
        if too_slow and WORKLOADS[name].large
    }
    with ThreadPoolExecutor(_LOADERS) as pool:
        rows = {name: _begin(pool, session, name) for name in names if name not in figures}
    for name, row in rows.items():
        figures[name] = attempt(partial(_measure, session, row))
    for row in rows.values():
        for loading in {row.expected, row.chosen, *row.forced.values()}:
            if not loading.exception():
                loading.result().job.close()
    return {name: figures[name] for name in names}


def _begin(pool: ThreadPoolExecutor, session: BenchSession, name: str) -> Row:
    workload = WORKLOADS[name]
    document = session.settings.sized(workload.document())

    def load(engine: Engine) -> CheckedJob:
        if workload.shared_bytes and isinstance(engine, GpuEngine):
            capped = dataclasses.replace(engine.tuning, shared_bytes=workload.shared_bytes)
            engine = GpuEngine(engine.device, tuning=capped)
        job = JOBS[workload.kind](engine, document)
        with contextlib.ExitStack() as unless_loaded:
            unless_loaded.callback(job.close)
            loaded = CheckedJob(job, job.outcome(next(job.events)))
            if engine.name == "gpu":
                job.settle()
            unless_loaded.pop_all()
        return loaded

    expected = pool.submit(load, session.reference)
    chosen = pool.submit(load, session.engine) if session.on_gpu else expected
    forced = {kernel: pool.submit(load, engine) for kernel, engine in session.forced.items()}
    return Row(workload, expected, chosen, forced)


def _measure(session: BenchSession, row: Row) -> Figures:
    expected = row.expected.result()
    effort = session.effort(row.workload.large)
    brief = Effort(effort.repeats, min(effort.least, _FORCED_LEAST), _FORCED_LIMIT_S)
    figures = {"paths": expected.job.board.paths, **expected.outcome}
    time_chosen = _time if session.settings.kernel == "auto" else _time_forced
    figures |= attempt(partial(time_chosen, session, row.chosen, expected.outcome, effort))
    if row.forced:
        figures["forced"] = {
            kernel: attempt(partial(_time_forced, session, loading, expected.outcome, brief))
            for kernel, loading in row.forced.items()
        }
        medians = [timed["p50_us"] for timed in figures["forced"].values() if "p50_us" in timed]
        if medians and "p50_us" in figures:
            figures["ratio_to_best"] = round(figures["p50_us"] / min(medians), 3)
    return figures


def _time(
    session: BenchSession, loading: Future[CheckedJob], expected: Figures, effort: Effort
) -> Figures:
    job, outcome = loading.result()
    require_same(outcome, expected)
    timed = time_calls(job.call, job.events, effort)
    if session.on_gpu:
        share = 10 if effort.least == effort.repeats else 100  # a profile costs many launches
        timed["device"] = attempt(partial(job.gpu_details, math.ceil(timed["repeats"] / share)))
    return timed


def _time_forced(
    session: BenchSession, loading: Future[CheckedJob], expected: Figures, effort: Effort
) -> Figures:
    if isinstance(refusal := loading.exception(), OverBudget):
        raise Skipped(str(refusal))
    return _time(session, loading, expected, effort)
