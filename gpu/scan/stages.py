"""What each stage of a graph needs: its kernels, its buffers and its part of the plan."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import PRICE_COLUMNS, RANKED_COLUMNS, SUMMARY_COLUMNS
from jointrank.gpu.runtime.arena import divide_up, round_up, size_of
from jointrank.gpu.runtime.sources import Defines, struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.request import request_words
from jointrank.gpu.scan.shapes import GENERAL, Shapes, Tuning, fold_shape
from jointrank.gpu.scan.sources.table import KERNEL_FILE, DeviceRows

SCENARIO = struct_dtype("common/plan.cuh", "Scenario")

_RULES = struct_dtype("common/plan.cuh", "Rules").names or ()
_SHORTLIST, _MOST_WINNERS = 2048, 16_384  # as in select.cu
_REFUND_THREADS = 512  # as in refund.cuh
_STORED_SPAN = 32


class SimulationKey(NamedTuple):
    """All that decides the stage that simulates."""

    finals: bool  # it keeps each measure's values, and no planes
    choices: int  # room for scenarios, in each job
    has_horizon: bool
    refunds: bool  # a line with a price can land, so each condition has a second test
    jobs: int = 1


class PricingKey(NamedTuple):
    """All else that decides the stage after it."""

    kind: Literal["rank", "query", "tabulate", "none"]
    rows: int = 0  # room for results per job, questions, or thresholds per measure


class Step(NamedTuple):
    file: str
    name: str
    defines: Defines
    blocks: tuple[int, int]
    threads: int
    shared_bytes: int = 0
    early: bool = True
    has_refunds: bool = False  # another kernel does its work where a line with a price can land

    def with_refunds(self) -> "Step":
        if not self.has_refunds:
            return self
        threads = min(self.threads, _REFUND_THREADS)
        return self._replace(name=f"{self.name}_with_refunds", threads=threads)


class Stage(NamedTuple):
    steps: Mapping[str, Step] = {}
    fields: Mapping[str, Any] = {}
    buffers: Mapping[str, int | NDArray[Any]] = {}
    pinned: Mapping[str, int] = {}

    @property
    def size_bytes(self) -> int:
        return sum(map(size_of, self.buffers.values())) + sum(self.pinned.values())


REQUEST_STAGE = Stage({"request": Step("price/request.cu", "fetch_request", {}, (1, 1), 512)})
"""Stands in for the simulation, where the paths are there already."""


def simulation_stage(board: DeviceBoard, key: SimulationKey, tuning: Tuning) -> Stage:
    size, scenarios = board.fields, key.choices * key.jobs
    tests = size["conditions"] * (1 + key.refunds)
    own = (
        _stored_stage(board, board.rows, scenarios, tests)
        if board.rows
        else _walk_stage(board, key, tests, tuning)
    )
    # The first three lie together, so that one copy fetches a sample's planes.
    each = {"scenarios": SCENARIO.itemsize, "singles": 4 * tests}
    if key.finals:
        each["finals"] = 4 * size["measures"] * size["paths"]
    else:
        each["planes"] = 16 * tests * size["plane_quads"]
    buffers = {name: scenarios * count for name, count in each.items()}
    buffers["header"] = struct_dtype("common/plan.cuh", "Header").itemsize
    words = request_words(size["inputs"], key.choices)
    fields = {"choices": key.choices, "tests": tests, "request_words": words}
    return Stage(own.steps, {**own.fields, **fields}, {**buffers, **own.buffers})


def _stored_stage(board: DeviceBoard, rows: DeviceRows, scenarios: int, tests: int) -> Stage:
    blocks = tests * divide_up(board.fields["plane_quads"], _STORED_SPAN)
    steps = {
        "tables": Step(KERNEL_FILE, "expand", {}, (1, scenarios), 256, early=False),
        "simulate": Step(KERNEL_FILE, "test_rows", {}, (blocks, scenarios), 256),
    }
    return Stage(steps, rows.fields | {"span": _STORED_SPAN})


def _walk_stage(board: DeviceBoard, key: SimulationKey, tests: int, tuning: Tuning) -> Stage:
    size, scenarios = board.fields, key.choices * key.jobs
    moves = board.moves(finals=key.finals, refunds=key.refunds)
    packed = moves.packed
    shape = Shapes(board, packed, scenarios, key.has_horizon, tuning).simulation()
    blocks, merged = divide_up(size["paths"], shape.fields["span"]), shape.kernel == "relay"
    defines = {
        **board.defines,
        **shape.defines,
        "HORIZON": key.has_horizon,
        "CREDITS": packed.credits,
        "SUMS": packed.sums,
        "WIDE": packed.wide,
        "FINALS": key.finals,
    }
    steps = {
        "tables": Step(
            "simulate/tables.cu",
            "merge_tables" if merged else "build_tables",
            {"QUICK": shape.defines["QUICK"]},
            (shape.table_blocks, scenarios),
            1024,
            early=False,
        ),
        "simulate": Step(
            f"simulate/{shape.kernel}.cu",
            "simulate",
            defines,
            (blocks, scenarios),
            shape.threads,
            shape.shared_bytes,
            # Started early, two of its long blocks could land on one multiprocessor.
            early=shape.kernel != "lanes",
        ),
    }
    if shape.kernel == GENERAL.kernel:
        file = steps["simulate"].file
        steps = {title: step._replace(file=file, defines={}) for title, step in steps.items()}
    each = {
        "truths": 0 if merged or key.finals else 4 * divide_up(tests, 32) * size["paths"],
        "images": shape.fields["image_bytes"],
        "thresholds": 8 * size["moves"] * (size["tables"] // size["phases"]),
        "columns": blocks * shape.column_bytes,
    }
    buffers: dict[str, Any] = {name: scenarios * count for name, count in each.items()}
    if merged:
        buffers["cells"] = packed.cells(light=bool(shape.defines["LIGHT"]))
    fields = {
        **shape.fields,
        **moves.arena.addresses,
        "rules": tuple(defines.get(rule.upper(), 0) for rule in _RULES),
        "packed_bytes": len(packed.data),
        "credits_at": packed.credits_at,
        "tests_at": packed.tests_at,
        "terms_at": packed.terms_at,
        "factors_at": packed.factors_at,
        "tally_rows": packed.tally_rows,
    }
    return Stage(steps, fields, buffers)


def pricing_stage(board: DeviceBoard, key: PricingKey, jobs: int, tuning: Tuning) -> Stage:
    if key.kind == "rank":
        return _rank_stage(board, key.rows, jobs, tuning)
    if key.kind == "query":
        return _query_stage(board, key.rows)
    return _tabulate_stage(board, key.rows) if key.kind == "tabulate" else Stage()


def _rank_stage(board: DeviceBoard, rows: int, jobs: int, tuning: Tuning) -> Stage:
    shape = fold_shape(board, jobs, tuning)
    blocks = shape.fields["fold_blocks"]
    steps = {
        "fold": Step(
            "price/fold.cu",
            "fold",
            {"TEAM": shape.team},
            (blocks, jobs),
            shape.threads,
            has_refunds=True,
        ),
        "select": Step(
            "price/select.cu", "select_top", {}, (1, jobs), shape.select_threads, has_refunds=True
        ),
    }
    buffers = {
        "keys": 8 * jobs * blocks << shape.fields["fold_key_bits"],
        "counts": 16 * jobs * board.fields["slots"],
        "bests": 16 * jobs * blocks,
        "winners": 8 * jobs * _MOST_WINNERS * (rows > _SHORTLIST),
    }
    pinned = {"reply": 8 * jobs * (1 + rows) * RANKED_COLUMNS}
    return Stage(steps, shape.fields | {"reply_rows": rows}, buffers, pinned)


def _query_stage(board: DeviceBoard, rows: int) -> Stage:
    blocks = min(rows, 4 * board.device.multiprocessors)
    threads = min(round_up(divide_up(board.fields["paths"], 32), 128), 512)
    pinned = {
        "reply": 8 * (RANKED_COLUMNS + rows * PRICE_COLUMNS),
        "literals": 2 * rows * MAX_COMBINATION,
        "quoted": 8 * rows,
    }
    step = Step("price/query.cu", "price_questions", {}, (blocks, 1), threads)
    return Stage({"fold": step}, pinned=pinned)


def _tabulate_stage(board: DeviceBoard, thresholds: int) -> Stage:
    measures = board.fields["measures"]
    threads = 1024 if measures <= board.device.multiprocessors else 256
    return Stage(
        {"tabulate": Step("price/tabulate.cu", "tabulate", {}, (measures, 1), threads)},
        {"reply_rows": thresholds},
        {"table": 8 * measures * thresholds},
        {"reply": 8 * (RANKED_COLUMNS + measures * SUMMARY_COLUMNS)},
    )
