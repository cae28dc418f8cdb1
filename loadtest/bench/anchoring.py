"""Anchor boards to lines planted by known scales or inputs, in process, on each engine."""

import math
import random
import time
from collections.abc import Mapping
from functools import partial

import numpy as np

from jointrank.engine.protocol import Engine
from jointrank.loadtest.bench.session import BenchSession, attempt
from jointrank.loadtest.timing import Figures, percentiles
from jointrank.loadtest.workloads import WORKLOADS, Document
from jointrank.reference import CpuEngine
from jointrank.scanner import Scanner

LINES, _MOST_LOG_FACTOR, _JUDGING_PATHS = 30, 0.3, 400_000

_USUAL = {f"player_{number}": 6.0 + number % 15 for number in range(LINES)}
_MODEL = f"""
USUAL = {_USUAL}

def path(random, form={dict.fromkeys(_USUAL, 1.0)}):
    pace = random.gamma(50, 1 / 50)
    return {{"points": {{name: random.poisson(USUAL[name] * form[name] * pace) for name in USUAL}}}}
"""
"""Thirty players, each with an input of their own, whose points rise and fall with one pace."""


def measure_anchoring(session: BenchSession) -> Figures:
    engines = {session.engine.name: session.engine} | {"cpu": CpuEngine(threads=2)}
    return {
        name + suffix: attempt(partial(_measure, session, engine, field))
        for field, suffix in (("scales", ""), ("inputs", "_inputs"))
        for name, engine in engines.items()
    }


def _board_for(field: str) -> tuple[Document, list[str], list[str]]:
    """Return a board, its lines, and the scale or input that goes with each."""
    if field == "scales":
        document = WORKLOADS["basketball"].document()
        lines = [item for item in document["conditions"] if "." in item["of"]][:LINES]
        return document, [item["id"] for item in lines], [item["of"] for item in lines]
    lines = [{"id": name, "of": f"{name}.points", "min": usual} for name, usual in _USUAL.items()]
    document = {"model": _MODEL, "paths": 10_000, "conditions": lines}
    return document, list(_USUAL), [f"{name}.form" for name in _USUAL]


def _measure(session: BenchSession, engine: Engine, field: str) -> Figures:
    """Each repeat has a new market, and starts from the last one's result. The first is untimed."""
    whole, lines, dials = _board_for(field)
    document, draw = session.settings.sized(whole), random.Random(0)
    ranges = dict.fromkeys(dials, (0.4, 2.0)) if field == "inputs" else None
    repeats = math.ceil((20 if engine.name == "gpu" else 3) * min(session.settings.scale, 1))

    def chances(settings: Mapping[str, float], seed: int) -> list[float]:
        changes: Document = {field: settings, "seed": seed, "paths": _JUDGING_PATHS}
        board = session.settings.sized(document | changes | {"combinations": []})
        with Scanner(board, engine=session.engine) as judge:
            prices = judge.query([[name] for name in lines]).results
        return [price.probability or 0 for price in prices]

    times_ns, misses = [], []
    with Scanner(document, engine=engine) as scanner:
        for _ in range(1 + repeats):
            planted = {name: math.exp(draw.uniform(-1, 1) * _MOST_LOG_FACTOR) for name in dials}
            wanted = chances(planted, seed=1)
            market = [{"leg": leg, "probability": p} for leg, p in zip(lines, wanted, strict=True)]
            began_ns = time.perf_counter_ns()
            answer = scanner.anchor(market, inputs=ranges)
            times_ns.append(time.perf_counter_ns() - began_ns)
            found = chances(answer.inputs or answer.scales, seed=2)
            misses += np.abs(np.subtract(found, wanted)).tolist()
    points = {"mean_miss": 100 * float(np.mean(misses)), "worst_miss": 100 * max(misses)}
    return percentiles(times_ns[1:]) | {name: round(miss, 2) for name, miss in points.items()}
