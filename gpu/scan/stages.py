"""What each stage of a graph needs: its kernels, its buffers and its part of the plan."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from numpy.typing import NDArray

from jointrank.board.models import MAX_COMBINATION
from jointrank.engine.protocol import PRICE_COLUMNS, RANKED_COLUMNS, SUMMARY_COLUMNS
from jointrank.gpu.runtime.arena import divide_up, round_up, size_of
from jointrank.gpu.runtime.sources import Defines, struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.shapes import (
    MOST_FOLD_BLOCKS,
    Tuning,
    fold_shape,
    may_split_tiles,
    tally_shape,
)

SCENARIO = struct_dtype("common/plan.cuh", "Scenario")
KNOWN = struct_dtype("common/plan.cuh", "Known")
RANKINGS = ("rank", "given", "masked", "weighted")

_SHORTLIST, _MOST_WINNERS = 2048, 16_384  # as in select.cuh
_RUNS, _SLOTS_AT_ONCE = 128, 4  # as in weigh.cu
_REFUND_THREADS = 512  # as in refund.cuh
_GIVEN_THREADS = 1024  # as in given.cu


class SimulationKey(NamedTuple):
    """Everything that decides the kernels and buffers of the stage that simulates."""

    finals: bool  # it keeps each measure's values, and no planes
    choices: int  # room for scenarios, in each job
    has_horizon: bool
    refunds: bool  # a line with a price can land, so each condition has a second test
    jobs: int = 1


class PricingKey(NamedTuple):
    """What decides the stage that prices, beside the simulation's own key."""

    kind: Literal["rank", "given", "masked", "weighted", "query", "tabulate", "none"]
    rows: int = 0  # room for results per job, questions, or thresholds per measure


class Step(NamedTuple):
    """One kernel of a stage, with its launch shape."""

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
    """The kernels of one part of a graph, with the plan's fields and the buffers that they need."""

    steps: Mapping[str, Step] = {}
    fields: Mapping[str, Any] = {}
    buffers: Mapping[str, int | NDArray[Any]] = {}
    pinned: Mapping[str, int] = {}

    @property
    def size_bytes(self) -> int:
        return sum(map(size_of, self.buffers.values())) + sum(self.pinned.values())


_REQUEST = Step("price/request.cu", "fetch_request", {}, (1, 1), 512)
REQUEST_STAGE = Stage({"request": _REQUEST})
"""The stage that replaces the simulation when the paths are on the device already."""


def pricing_stage(
    board: DeviceBoard, key: PricingKey, paths: SimulationKey, tuning: Tuning
) -> Stage:
    if key.kind == "rank":
        return _rank_stage(board, key.rows, paths, tuning)
    if key.kind in ("given", "masked"):
        ranking = _rank_stage(board, key.rows, paths, tuning)
        return _after_masking(board, paths, ranking, tests_legs=key.kind == "given")
    if key.kind == "weighted":
        return _after_masking(board, paths, _weighted_stage(board, key.rows, paths))
    if key.kind == "query":
        return _query_stage(board, key.rows)
    return _tabulate_stage(board, key.rows) if key.kind == "tabulate" else Stage()


def _rank_stage(board: DeviceBoard, rows: int, paths: SimulationKey, tuning: Tuning) -> Stage:
    size, jobs = board.fields, paths.jobs
    shape, steps = fold_shape(board, jobs, tuning), {}
    fields = dict(shape.fields)
    if shape.is_tallied:
        threads, groups, slices = tally_shape(board, jobs, paths.choices, tuning)
        blocks = (board.tiles * groups * slices, jobs)
        steps["tally"] = Step("price/tally.cu", "tally", {}, blocks, threads)
        fields |= {"tally_groups": groups, "tally_slices": slices}
    steps["fold"] = Step(
        "price/fold.cu",
        "fold",
        {"TEAM": shape.team, "TALLIED": shape.is_tallied},
        (shape.fields["fold_blocks"], jobs),
        shape.threads,
        has_refunds=True,
    )
    buffers = {"counts": 16 * jobs * size["slots"], "finished": 4 * jobs}
    return _selecting(steps, fields, buffers, rows, jobs)


def tally_buffers(board: DeviceBoard, paths: SimulationKey) -> dict[str, int]:
    """Return the buffers of tally.cu that depend on the scenarios, and so lie beside the planes."""
    return {
        "prefix_hits": 4 * paths.jobs * paths.choices * board.fields["prefixes"],
        "tallies": 16 * paths.jobs * board.fields["slots"] * may_split_tiles(board, paths.jobs),
    }


def _weighted_stage(board: DeviceBoard, rows: int, paths: SimulationKey) -> Stage:
    size, file = board.fields, "price/weigh.cu"
    tests = size["conditions"] * (1 + paths.refunds)
    weighed_tests = tests + size["conditions"] * paths.refunds  # also where each line does not land
    groups = divide_up(max(size["slots"], 1), _SLOTS_AT_ONCE)
    blocks = min(groups, 2 * board.device.multiprocessors, MOST_FOLD_BLOCKS)
    keys = _SLOTS_AT_ONCE * divide_up(groups, blocks)
    steps = {
        "singles": Step(file, "weigh_tests", {}, (weighed_tests, paths.choices), _RUNS),
        "fold": Step(
            file, "weigh_slots", {}, (blocks, 1), _SLOTS_AT_ONCE * _RUNS, has_refunds=True
        ),
        "select": Step(file, "select_weighed", {}, (1, 1), 512),
    }
    fields = {"fold_blocks": blocks, "fold_keys": keys, "fold_key_bits": (keys - 1).bit_length()}
    buffers = {
        "masses": 16 * paths.choices * size["paths"],
        "test_masses": 16 * paths.choices * tests,
        "weighed": struct_dtype("common/plan.cuh", "Weighed").itemsize * size["slots"],
    }
    return _selecting(steps, fields, buffers, rows, 1)


def _selecting(
    steps: dict[str, Step], fields: dict[str, int], own: dict[str, int], rows: int, jobs: int
) -> Stage:
    """Return a stage that ranks, with its `own` buffers and those that select.cuh reads."""
    buffers = {
        "keys": 8 * jobs * fields["fold_blocks"] << fields["fold_key_bits"],
        "bests": 16 * jobs * fields["fold_blocks"],
        "winners": 8 * jobs * _MOST_WINNERS * (rows > _SHORTLIST),
    }
    pinned = {"reply": 8 * jobs * (1 + rows) * RANKED_COLUMNS}
    return Stage(steps, fields | {"reply_rows": rows}, own | buffers, pinned)


def _after_masking(
    board: DeviceBoard, paths: SimulationKey, stage: Stage, *, tests_legs: bool = False
) -> Stage:
    """Put mask.cu before a stage, which then reads its copies in place of the simulation's.

    With `tests_legs`, given.cu makes the mask. Otherwise it comes from the host.
    """
    tests, choices = board.fields["conditions"] * (1 + paths.refunds), paths.choices
    plane_bytes = 16 * board.fields["plane_quads"]
    known_bytes = KNOWN.itemsize + choices * plane_bytes
    sent_bytes = KNOWN.itemsize if tests_legs else known_bytes
    blocks = min(divide_up(sent_bytes, 16 * _REQUEST.threads) + 1, board.device.multiprocessors)
    steps = {"request": _REQUEST._replace(blocks=(blocks, 1))}
    if tests_legs:
        blocks = divide_up(board.fields["paths"], _GIVEN_THREADS)
        steps["given"] = Step("price/given.cu", "test_given", {}, (blocks, 1), _GIVEN_THREADS)
    steps["mask"] = Step("price/mask.cu", "mask_planes", {}, (tests, choices), 256)
    steps |= stage.steps
    if list(stage.steps) == ["fold"]:  # fold.cu reads the scenarios before it waits
        steps["fold"] = steps["fold"]._replace(early=False)
    copies = {
        "known": known_bytes,
        "scenarios": choices * SCENARIO.itemsize,
        "singles": 4 * choices * tests,
        "planes": choices * tests * plane_bytes,
    }
    fields = {**stage.fields, "known_quads": sent_bytes // 16}
    pinned = {**stage.pinned, "pinned_known": sent_bytes}
    return Stage(steps, fields, {**stage.buffers, **copies}, pinned)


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
