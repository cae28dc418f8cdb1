"""What each stage of a graph needs: its kernels, its buffers and its part of the plan."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import PRICE_COLUMNS, RANKED_COLUMNS, SUMMARY_COLUMNS
from jointrank.gpu.runtime.arena import divide_up, round_up, size_of
from jointrank.gpu.runtime.sources import Defines, struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.shapes import Tuning, fold_shape

SCENARIO = struct_dtype("common/plan.cuh", "Scenario")

_SHORTLIST, _MOST_WINNERS = 2048, 16_384  # as in select.cu
_REFUND_THREADS = 512  # as in refund.cuh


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
    code: str = ""  # which follows the file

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
