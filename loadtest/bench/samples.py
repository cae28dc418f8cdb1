"""Boards of samples: ranking a table beside matrix products, moving a line, and uploading."""

import contextlib
import io
import itertools
import math
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import httpx
import numpy as np
import orjson
from numpy.typing import NDArray

from jointrank.client import Client
from jointrank.loadtest.bench.served import RemoteBoard, running_server
from jointrank.loadtest.bench.session import BenchSession, Skipped, attempt, require_same
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import Effort, Figures, percentiles, time_calls
from jointrank.loadtest.workloads import Document
from jointrank.samples.sources import upload_of
from jointrank.scanner import Scanner

TITLES = {
    "rank": "200 conditions, all pairs and triples ranked, in process",
    "cpu": "the same on the CPU engine",
    "cupy": "their hits alone, by matrix products in CuPy",
    "numpy": "the same in NumPy",
    "line": "a moved line among 3,276 slots, over HTTP",
}
FORMATS = {"parquet": "Parquet", "npz": "`.npz`", "csv": "CSV"}

_ROWS, _CONDITIONS, _FEW_CONDITIONS = 100_000, 200, 27
_UPLOAD_ROWS, _UPLOAD_COLUMNS = 1_000_000, 100
_LINE = 0.5

Table = dict[str, NDArray[np.float64]]


def measure_samples(session: BenchSession) -> Figures:
    trial = session.settings.max_paths
    table = normal_table(min(_ROWS, trial or _ROWS), _FEW_CONDITIONS if trial else _CONDITIONS)
    with Scanner(board_of(table, table), engine=session.reference) as reference:
        few = Effort(3, 1, 2).scaled(session.settings.scale)
        rows = {
            "rank": partial(_rank, session, table, reference),
            "cupy": partial(_products, session, table, reference, "cupy", few.scaled(3)),
            "numpy": partial(_products, session, table, reference, "numpy", few),
            "cpu": partial(time_calls, reference.apply_json, moved_lines(table), few),
            "line": partial(_line, session, dict(list(table.items())[:_FEW_CONDITIONS])),
        }
        figures = {name: attempt(row) for name, row in rows.items()}
    large = normal_table(min(_UPLOAD_ROWS, trial or _UPLOAD_ROWS), _UPLOAD_COLUMNS)
    return figures | {"upload": {form: attempt(partial(_upload, large, form)) for form in FORMATS}}


def normal_table(rows: int, columns: int) -> Table:
    """Normal columns with one common factor, to two decimals."""
    draw = np.random.default_rng(0)
    common = 0.6 * draw.standard_normal(rows)
    return {f"x{n}": (common + 0.8 * draw.standard_normal(rows)).round(2) for n in range(columns)}


def board_of(table: Table, samples: object) -> Document:
    conditions = [{"id": name, "of": name, "over": _LINE} for name in table]
    families = [{"size": 2}, {"size": 3}]
    return {"samples": samples, "conditions": conditions, "combinations": families}


def moved_lines(table: Table) -> Iterator[bytes]:
    for name, step in zip(itertools.cycle(table), itertools.count(1)):
        line = round(_LINE + step * 37 % 41 / 100, 2)
        yield orjson.dumps({"conditions": [{"id": name, "of": name, "over": line}]})


def _rank(session: BenchSession, table: Table, reference: Scanner) -> Figures:
    """Each event moves a line, so every condition is tested and every slot counted again."""
    with Scanner(board_of(table, table), engine=session.engine) as scanner:
        ours, theirs = (each.ranking(masks=True) for each in (scanner, reference))
        require_same(ours.model_dump(), theirs.model_dump(exclude={"engine"}))
        return time_calls(scanner.apply_json, moved_lines(table), session.effort().scaled(0.1))


def _products(
    session: BenchSession, table: Table, reference: Scanner, library: str, effort: Effort
) -> Figures:
    """For each first member, the others' truths on its paths times their transpose."""
    xp: Any = np
    if library == "cupy":
        if not session.on_gpu:
            raise Skipped("it needs a GPU")
        import cupy

        xp = cupy
    values = xp.asarray(np.stack(list(table.values()), axis=1), np.float32)

    def count(_: bytes) -> Any:
        truths, size = (values > _LINE).astype(np.float32), len(table)
        hits = xp.zeros((size, size, size), np.float32)  # a pair is [first, second, second]
        for first in range(size - 1):
            later = truths[truths[:, first].nonzero()[0], first + 1 :]
            hits[first, first + 1 :, first + 1 :] = later.T @ later
        float(hits.max())  # waits for a GPU
        return hits

    hits, numbers = count(b""), {name: number for number, name in enumerate(table)}
    for result in reference.ranking().results:
        first, second, *third = (numbers[name] for name in result.conditions)
        found = int(hits[first, second, third[0] if third else second])
        require_same({"hits": found}, {"hits": result.hits})
    return time_calls(count, itertools.repeat(b""), effort)


def _line(session: BenchSession, table: Table) -> Figures:
    with (
        running_server(session.engine.name, session.settings.device) as url,
        RemoteServer(url) as server,
        Client(url) as client,
        Scanner(
            board_of(table, table), engine=session.reference
        ),  # for the check to find the table
        RemoteBoard.scratch(session, server, board_of(table, client.upload(table).id)) as board,
        board.caller("events") as call,
    ):
        events = moved_lines(table)
        board.check(orjson.loads(call(next(events))), Scanner.ranking)
        return time_calls(call, events, session.effort())


def _upload(table: Table, form: str) -> Figures:
    """To a new server, whose resident memory is read as often as it answers."""
    from pyarrow import csv
    from pyarrow import table as arrow

    file = io.BytesIO(upload_of(table) if form == "parquet" else b"")
    if form == "csv":
        csv.write_csv(arrow(table), file)
    elif form == "npz":
        np.savez(file, allow_pickle=False, **table)
    body = file.getvalue()
    with (
        running_server("cpu") as url,
        Client(url, timeout_s=300) as client,
        httpx.Client(base_url=url, trust_env=False) as http,
        ThreadPoolExecutor(1) as pool,
    ):

        def resident_bytes() -> float:
            found = re.search(
                r"^process_resident_memory_bytes (\S+)", http.get("/metrics").text, re.M
            )
            return float(found[1]) if found else math.nan

        peak = before = resident_bytes()
        began_ns, uploading = time.perf_counter_ns(), pool.submit(client.upload, body)
        while not uploading.done():
            peak = max(peak, resident_bytes())
            with contextlib.suppress(TimeoutError):
                uploading.result(0.02)
        timed, uploaded = percentiles([time.perf_counter_ns() - began_ns]), uploading.result()
    kept_bytes = 4 * uploaded.paths * len(uploaded.columns)
    return timed | {"id": uploaded.id, "bytes": len(body), "memory": (peak - before) / kept_bytes}
