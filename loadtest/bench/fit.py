"""Time the ingest of a log and the effect tests. Bytes are compared before anything is timed."""

import gc
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from jointrank.errors import JointrankError
from jointrank.fit.effects import board_effects, find_effects, threshold_for
from jointrank.fit.effects_shares import ActorShares
from jointrank.fit.jsonl import read_jsonl
from jointrank.fit.times import bucket_of
from jointrank.gpu.fit.effects import DeviceJudge
from jointrank.gpu.fit.ingest import DeviceIngest
from jointrank.gpu.runtime.device import Device
from jointrank.loadtest.bench.fit_logs import season_lines, team_totals, team_values
from jointrank.loadtest.timing import Figures
from jointrank.reference import effects as reference
from jointrank.units import milli

_PLANTED = {(number, number + 6): 1.4 for number in range(6)}


def measure_fit(
    device: Device, lines: int = 115_000, runs: int = 1_000, repeats: int = 21
) -> Figures:
    """Every time is a median: of `repeats` for the device, and of a quarter of that for peers."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.jsonl")
        path.write_bytes(b"".join(season_lines(lines)))
        ingest = _measure_ingest(device, path, repeats)
    return {"ingest": ingest, "effects": _measure_effects(device, runs, repeats)}


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The collector is off, since it would slow the Python peers far more than the device."""
    gc.disable()
    try:
        began = time.perf_counter()
        result = call()
        return result, round((time.perf_counter() - began) * 1e3, 2)
    finally:
        gc.enable()


def _median_ms(call: Callable[[], object], repeats: int) -> float:
    return statistics.median_low(_timed(call)[1] for _ in range(repeats))


def _median_us(seconds: list[float]) -> float:
    return round(statistics.median_low(seconds) * 1e6, 1)


def _require_same(work: str, on_device: bytes, on_cpu: bytes) -> None:
    if on_device != on_cpu:
        raise JointrankError(f"{work}: the device and the CPU disagree, so nothing was timed")


def _measure_ingest(device: Device, path: Path, repeats: int) -> Figures:
    expected, host_ms = _timed(lambda: read_jsonl(path))
    _require_same("ingest", read_jsonl(path, device).to_bytes(), expected.to_bytes())

    text = device.pin(path.stat().st_size).array
    text[:] = np.fromfile(path, np.uint8)
    ingest = DeviceIngest(device, len(text))

    def upload() -> None:
        ingest.clear()
        ingest.append(text)

    upload_ms, batch = _median_ms(upload, repeats), ingest.total()
    steps = [ingest.time_steps() for _ in range(repeats)]
    end_to_end_ms = _median_ms(lambda: read_jsonl(path, device), repeats)
    few = repeats // 4 + 1
    orjson_ms = _median_ms(lambda: _orjson_loop(path), few)
    return {
        "lines": batch.lines,
        "bytes": len(text),
        "moves": len(expected.move_rows),
        "entries": len(expected.count),
        "lines_on_host": batch.lines if batch.deferred is None else len(batch.deferred),
        "device_us": _median_us([sum(step.values()) for step in steps]),
        "steps_us": {name: _median_us([step[name] for step in steps]) for name in steps[0]},
        "upload_ms": upload_ms,
        "end_to_end_ms": end_to_end_ms,
        "host_parser_ms": host_ms,
        "orjson_loop_ms": orjson_ms,
        "orjson_parse_only_ms": _median_ms(lambda: _orjson_parse_only(path), few),
        "pyarrow_ms": _pyarrow_ms(path, few),
        "lead_over_orjson": round(orjson_ms / end_to_end_ms, 1),
    }


def _orjson_loop(path: Path) -> object:
    """The same totals as a script would take them: with no checks, and left unsorted."""
    totals: dict[object, list[int]] = {}
    latest: dict[str, Any] = {}
    with path.open("rb") as file:
        for number, line in enumerate(map(orjson.loads, file), 1):
            if "input" in line:
                if line["at"] >= latest.get(line["input"], line)["at"]:
                    latest[line["input"]] = line
                continue
            time_milli = milli(line["time"])
            move = line["phase"], line["by"], line["shift"], line["next"], *line["credit"].items()
            entry = totals.setdefault((line["run"], move, bucket_of(time_milli)), [0, 0, number])
            entry[0] += 1
            entry[1] += time_milli
    return totals, latest


def _orjson_parse_only(path: Path) -> None:
    with path.open("rb") as file:
        for line in file:
            orjson.loads(line)


def _pyarrow_ms(path: Path, repeats: int) -> float | None:
    """On all cores, and doing less: no credits, whose keys vary, no statuses and no buckets."""
    try:
        import pyarrow
        import pyarrow.json
    except ImportError:
        return None
    keys = dict.fromkeys(("run", "phase", "by", "next"), "string") | {"shift": "int64"}
    options = pyarrow.json.ParseOptions(
        explicit_schema=pyarrow.schema({**keys, "time": "float64"}),
        unexpected_field_behavior="ignore",
    )

    def total() -> object:
        table = pyarrow.json.read_json(path, parse_options=options)
        return table.group_by(list(keys)).aggregate([("time", "count"), ("time", "sum")])

    total()
    return _median_ms(total, repeats)


def _measure_effects(device: Device, runs: int, repeats: int) -> Figures:
    rng = np.random.default_rng(0)
    totals = team_totals(rng, team_values(rng, runs, 20, _PLANTED), kinds=6, moves_per_run=400)
    shares, judge = ActorShares(totals), DeviceJudge(device)
    tests = shares.tests()
    problem = shares.rates(), shares.states, tests, threshold_for(len(tests))
    expected = reference.judge(*problem)
    device_s = []
    for _ in range(repeats):
        _require_same("effects", judge(*problem).tobytes(), expected.tobytes())
        device_s.append(judge.device_s)
    queued = int(expected[:, reference.CLEARED].sum()) * len(reference.CHECKS)
    verdicts, whole_ms = _timed(lambda: find_effects(totals, device))
    return {
        "runs": runs,
        "tasks": len(tests) + queued,
        "queued_by_device": queued,
        "device_us": _median_us(device_s),
        "with_copies_ms": _median_ms(lambda: judge(*problem), repeats),
        "cpu_ms": _median_ms(lambda: reference.judge(*problem), repeats // 4 + 1),
        "all_passes_with_preparation_ms": whole_ms,
        "planted": len(_PLANTED),
        "confirmed": len(board_effects(verdicts)),
    }
