"""Run the benchmark's sections and write the report."""

import dataclasses
import datetime
import math
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import orjson

from jointrank.engine.choice import Preference, choose_engine
from jointrank.errors import BadInput
from jointrank.gpu.runtime.sources import sources_hash
from jointrank.loadtest.bench import machine
from jointrank.loadtest.bench.anchoring import measure_anchoring
from jointrank.loadtest.bench.known import measure_known
from jointrank.loadtest.bench.lone import measure_lone
from jointrank.loadtest.bench.memory import measure_memory
from jointrank.loadtest.bench.models.measure import measure_models
from jointrank.loadtest.bench.peers.measure import measure_cpu, measure_peers
from jointrank.loadtest.bench.precomputed import measure_precompute
from jointrank.loadtest.bench.requests import measure_requests
from jointrank.loadtest.bench.rows import measure_rows
from jointrank.loadtest.bench.samples import measure_samples
from jointrank.loadtest.bench.session import BenchSession, BenchSettings, Skipped, attempt
from jointrank.loadtest.bench.staircase import measure_staircase
from jointrank.loadtest.bench.tickets import measure_tickets
from jointrank.loadtest.bench.traffic import measure_http
from jointrank.loadtest.timing import Figures

REPORT_FORMAT = 1


def _measure_fit(session: BenchSession) -> Figures:
    if not session.on_gpu:
        raise Skipped("it needs a GPU")
    from jointrank.loadtest.bench.fit import measure_fit  # loads the fit, which only this needs

    repeats = math.ceil(21 * session.settings.scale)
    trial = {"lines": 2000, "runs": 100} if session.settings.max_paths else {}
    return measure_fit(session.device, repeats=repeats, **trial)


SECTIONS: dict[str, Callable[[BenchSession], Figures]] = {
    "rows": measure_rows,
    "staircase": measure_staircase,
    "memory": measure_memory,
    "http": measure_http,
    "lone": measure_lone,
    "requests": measure_requests,
    "tickets": measure_tickets,
    "anchoring": measure_anchoring,
    "samples": measure_samples,
    "known": measure_known,
    "precompute": measure_precompute,
    "cpu": measure_cpu,
    "models": measure_models,
    "fit": _measure_fit,
    "peers": measure_peers,
}


def open_session(
    preference: Preference, settings: BenchSettings
) -> tuple[BenchSession, Figures | None]:
    """The engines, and the GPU as it was before this process touched it."""
    reference = choose_engine("cpu").engine
    if preference == "cpu" or (preference == "auto" and not machine.gpu_count()):
        if settings.kernel != "auto":
            raise BadInput(f"--kernel: {settings.kernel} needs a GPU; leave the option out")
        return BenchSession(settings, reference, reference), None

    from jointrank.gpu import KERNELS, GpuEngine

    usable = settings.device < machine.gpu_count()  # if not, the engine says why
    idle = machine.require_idle(settings.device) if usable else None
    engine = GpuEngine(settings.device, kernel=settings.kernel)
    session = BenchSession(settings, engine, reference)
    if settings.kernel == "auto":
        session.forced = {kernel: GpuEngine(engine.device, kernel=kernel) for kernel in KERNELS}
    return session, idle


def run_bench(
    session: BenchSession, gpu: Figures | None, output: Path, say: Callable[[str], None]
) -> Figures:
    """The report is saved after every section, so a run that is stopped keeps what it has."""
    settings = session.settings
    names = [name for name in SECTIONS if name in (settings.sections or SECTIONS)]
    report: Figures = {
        "format": REPORT_FORMAT,
        "date": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "engine": session.engine.name,
        "device": session.engine.description,
        "architecture": getattr(session.device, "architecture", None),
        "gpu": gpu,
        "host": machine.describe_host(),
        "kernel_hash": sources_hash(),
        "settings": dataclasses.asdict(settings),
        "seconds": {},
        "sections": {name: {"failed": "the run stopped before this ended"} for name in names},
    }
    _save(report, output)
    own_processes = max(machine.read_gpu(settings.device)["processes"], 1) if gpu else 0
    for name in names:
        say(f"Measuring {name} on {session.engine.description} ...")
        began = time.perf_counter()
        report["sections"][name] = attempt(partial(SECTIONS[name], session))
        report["seconds"][name] = round(time.perf_counter() - began, 1)
        _save(report, output)
    if gpu is not None:
        report["gpu_after"] = attempt(partial(machine.require_idle, settings.device, own_processes))
        _save(report, output)
    return report


def _save(report: Figures, output: Path) -> None:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(orjson.dumps(report, option=options, default=str))
    except OSError as error:
        raise BadInput(f"--output: cannot write {output}: {error.strerror}") from None
