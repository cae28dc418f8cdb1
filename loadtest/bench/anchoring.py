"""Anchor `basketball` to lines that were planted by known scales, in process, on each engine."""

import math
import random
import time
from functools import partial

import numpy as np

from jointrank.engine.protocol import Engine
from jointrank.loadtest.bench.session import BenchSession, attempt
from jointrank.loadtest.timing import Figures, percentiles
from jointrank.loadtest.workloads import WORKLOADS, Document
from jointrank.reference import CpuEngine
from jointrank.scanner import Scanner

LINES, _MOST_LOG_SCALE, _JUDGING_PATHS = 30, 0.3, 400_000


def measure_anchoring(session: BenchSession) -> Figures:
    engines = {session.engine.name: session.engine} | {"cpu": CpuEngine(threads=2)}
    return {name: attempt(partial(_measure, session, engine)) for name, engine in engines.items()}


def _measure(session: BenchSession, engine: Engine) -> Figures:
    """Each repeat has a new market. The first is untimed."""
    document, draw = session.settings.sized(WORKLOADS["basketball"].document()), random.Random(0)
    lines = [item for item in document["conditions"] if "." in item["of"]][:LINES]
    repeats = math.ceil((20 if engine.name == "gpu" else 3) * min(session.settings.scale, 1))

    def chances(scales: dict[str, float], seed: int) -> list[float]:
        changes: Document = {"scales": scales, "seed": seed, "paths": _JUDGING_PATHS}
        board = session.settings.sized(document | changes | {"combinations": []})
        with Scanner(board, engine=session.engine) as judge:
            prices = judge.query([[item["id"]] for item in lines]).results
        return [price.probability or 0 for price in prices]

    times_ns, misses = [], []
    with Scanner(document, engine=engine) as scanner:
        for _ in range(1 + repeats):
            planted = {
                item["of"]: math.exp(draw.uniform(-1, 1) * _MOST_LOG_SCALE) for item in lines
            }
            wanted = chances(planted, seed=1)
            market = [
                {"leg": c["id"], "probability": p} for c, p in zip(lines, wanted, strict=True)
            ]
            began_ns = time.perf_counter_ns()
            scales = scanner.anchor(market).scales
            times_ns.append(time.perf_counter_ns() - began_ns)
            misses += np.abs(np.subtract(chances(scales, seed=2), wanted)).tolist()
    points = {"mean_miss": 100 * float(np.mean(misses)), "worst_miss": 100 * max(misses)}
    return percentiles(times_ns[1:]) | {name: round(miss, 2) for name, miss in points.items()}
