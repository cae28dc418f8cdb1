"""The buffers and the recorded graph for one kind of work at one size."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Ints
from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import PRICE_COLUMNS, RANKED_COLUMNS, SUMMARY_COLUMNS
from jointrank.gpu.runtime.arena import Arena, divide_up, round_up, size_of
from jointrank.gpu.runtime.device import Launch
from jointrank.gpu.runtime.sources import Defines, struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.request import request_words
from jointrank.gpu.scan.shapes import Shapes, Tuning

_SCENARIO = struct_dtype("common/plan.cuh", "Scenario")
_SHORTLIST, _MOST_WINNERS = 2048, 16_384  # as in select.cu


class GraphKey(NamedTuple):
    """All that decides a graph."""

    kind: Literal["rank", "query", "tabulate"]
    choices: int
    has_horizon: bool
    rows: int  # room for results per job, questions, or thresholds per measure
    jobs: int = 1


class ReplyViews(NamedTuple):
    """Views of one job's ranking in pinned memory."""

    counts: memoryview  # results, scenarios, ranked, cut short
    rows: Ints


class Step(NamedTuple):
    file: str
    name: str
    defines: Defines
    blocks: tuple[int, int]
    threads: int
    shared_bytes: int = 0
    early: bool = True


class Layout:
    """What some work needs: its steps by name, its buffers' sizes and its part of the plan."""

    def __init__(self, board: DeviceBoard, work: GraphKey, tuning: Tuning) -> None:
        self._board, self.work = board, work
        self._scenarios = work.choices * work.jobs
        self.packed = board.packed(finals=work.kind == "tabulate")
        self._shapes = Shapes(board, self.packed.packed, self._scenarios, work.has_horizon, tuning)
        self.steps: dict[str, Step] = {}
        self.buffers: dict[str, int | NDArray[Any]] = {}
        self.pinned: dict[str, int] = {}
        self.fields: dict[str, Any] = {"choices": work.choices, "reply_rows": work.rows}
        self.kernel = self._add_simulation()
        {"rank": self._add_rank, "query": self._add_query, "tabulate": self._add_tabulate}[
            work.kind
        ]()

    @property
    def device_bytes(self) -> int:
        return sum(map(size_of, self.buffers.values()))

    def _add_simulation(self) -> str:
        size, packed, scenarios = self._board.fields, self.packed.packed, self._scenarios
        shape = self._shapes.simulation()
        blocks = divide_up(size["paths"], shape.fields["span"])
        merged = shape.kernel == "relay"
        self.steps["tables"] = Step(
            "simulate/tables.cu",
            "merge_tables" if merged else "build_tables",
            {"QUICK": shape.defines["QUICK"]},
            (shape.table_blocks, scenarios),
            1024,
            early=False,
        )
        defines = {
            **self._board.defines,
            **shape.defines,
            "HORIZON": self.work.has_horizon,
            "CREDITS": packed.credits,
            "SUMS": packed.sums,
            "WIDE": packed.wide,
            "FINALS": packed.finals,
        }
        self.steps["simulate"] = Step(
            f"simulate/{shape.kernel}.cu",
            "simulate",
            defines,
            (blocks, scenarios),
            shape.threads,
            shape.shared_bytes,
            # Started early, two of its long blocks could land on one multiprocessor.
            early=shape.kernel != "lanes",
        )
        each = {
            "scenarios": _SCENARIO.itemsize,
            "singles": 4 * size["conditions"],
            "images": shape.fields["image_bytes"],
            "thresholds": 8 * size["moves"] * (size["tables"] // size["phases"]),
            "columns": blocks * shape.column_bytes,
        }
        if packed.finals:
            each["finals"] = 4 * size["measures"] * size["paths"]
        else:
            each["planes"] = 16 * size["conditions"] * size["plane_quads"]
            each["truths"] = 0 if merged else 4 * divide_up(size["conditions"], 32) * size["paths"]
        self.buffers = {name: scenarios * count for name, count in each.items()}
        self.buffers["header"] = struct_dtype("common/plan.cuh", "Header").itemsize
        if merged:
            self.buffers["cells"] = packed.cells(light=bool(shape.defines["LIGHT"]))
        self.fields |= shape.fields | self.packed.arena.addresses
        self.fields |= {
            "request_words": request_words(size["inputs"], self.work.choices),
            "packed_bytes": len(packed.data),
            "credits_at": packed.credits_at,
            "tests_at": packed.tests_at,
            "terms_at": packed.terms_at,
            "tally_rows": packed.tally_rows,
        }
        return shape.kernel

    def _add_rank(self) -> None:
        jobs, rows = self.work.jobs, self.work.rows
        shape = self._shapes.fold(jobs)
        blocks = shape.fields["fold_blocks"]
        self.steps["fold"] = Step(
            "price/fold.cu", "fold", {"TEAM": shape.team}, (blocks, jobs), shape.threads
        )
        self.steps["select"] = Step(
            "price/select.cu", "select_top", {}, (1, jobs), shape.select_threads
        )
        self.fields |= shape.fields
        self.buffers |= {
            "keys": 8 * jobs * blocks << shape.fields["fold_key_bits"],
            "counts": 8 * jobs * self._board.fields["slots"],
            "bests": 16 * jobs * blocks,
            "winners": 8 * jobs * _MOST_WINNERS * (rows > _SHORTLIST),
        }
        self.pinned["reply"] = 8 * jobs * (1 + rows) * RANKED_COLUMNS

    def _add_query(self) -> None:
        rows = self.work.rows
        blocks = min(rows, 4 * self._board.device.multiprocessors)
        threads = min(round_up(divide_up(self._board.fields["paths"], 32), 128), 512)
        self.steps["fold"] = Step("price/query.cu", "price_questions", {}, (blocks, 1), threads)
        self.pinned = {
            "reply": 8 * (RANKED_COLUMNS + rows * PRICE_COLUMNS),
            "literals": 2 * rows * MAX_COMBINATION,
            "quoted": 4 * rows,
        }

    def _add_tabulate(self) -> None:
        measures = self._board.fields["measures"]
        threads = 1024 if measures <= self._board.device.multiprocessors else 256
        self.steps["tabulate"] = Step("price/tabulate.cu", "tabulate", {}, (measures, 1), threads)
        self.buffers["table"] = 16 * measures * self.work.rows
        self.pinned["reply"] = 8 * (RANKED_COLUMNS + measures * SUMMARY_COLUMNS)


class Workspace:
    """A layout made real. After this, running it allocates and compiles nothing."""

    def __init__(self, board: DeviceBoard, layout: Layout, request_address: int) -> None:
        device, self._board = board.device, board
        self.kernel, self.packed = layout.kernel, layout.packed
        self.arena = Arena(device, board.stream, layout.buffers)
        self.pinned = {name: device.pin(size) for name, size in layout.pinned.items()}
        self.reply: Ints = self.pinned["reply"].array.view(np.int64)
        self.replies: list[ReplyViews] = []
        if layout.work.kind == "rank":
            jobs = self.reply.reshape(layout.work.jobs, -1, RANKED_COLUMNS)
            self.replies = [ReplyViews(job[0, :4].data, job[1:]) for job in jobs]
        self.brief_up_to = 0  # the longest top for which the last scan was brief

        plan: NDArray[np.void] = np.zeros((), struct_dtype("common/plan.cuh", "Plan"))
        addresses = self.arena.addresses | {name: p.address for name, p in self.pinned.items()}
        for name, value in (board.fields | layout.fields | addresses).items():
            plan[name] = value
        plan["request"] = request_address
        self.launches = {
            stage: Launch(device.kernel(file, name, defines), blocks, threads, plan, shared, early)
            for stage, (file, name, defines, blocks, threads, shared, early) in layout.steps.items()
        }
        self.graph = board.stream.record(list(self.launches.values()))

    def download(self, buffer: str, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        array = np.empty(shape, dtype)
        self._board.stream.download(array, self.arena.addresses[buffer])
        self._board.stream.wait()
        return array

    def masks(self, choices: int) -> bytes:
        """The truth bits of the last scan, without dropped scenarios or padding."""
        size = self._board.fields
        kept = self.download("scenarios", (choices,), _SCENARIO)["weight"] > 0
        shape = (choices, size["conditions"], 16 * size["plane_quads"])
        planes = self.download("planes", shape, np.uint8)
        return planes[kept, :, : divide_up(size["paths"], 8)].tobytes()
