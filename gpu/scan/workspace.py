"""Allocate the stages' buffers and record their graphs, so that running one allocates nothing."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jointrank.board.compiled import Ints
from jointrank.engine.mass import Mass
from jointrank.engine.protocol import RANKED_COLUMNS
from jointrank.engine.sample import Planes, Values, plane_words
from jointrank.gpu.runtime.arena import Arena
from jointrank.gpu.runtime.device import Launch, Pinned, Stream
from jointrank.gpu.runtime.sources import struct_dtype
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.known import DeviceMass
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.stages import (
    RANKINGS,
    REQUEST_STAGE,
    SCENARIO,
    PricingKey,
    SimulationKey,
    Stage,
    pricing_stage,
)

_MOST_PRICERS = 4
_STAGING_BYTES = 2**19

REPLY_CUT_SHORT, REPLY_LEFT, REPLY_DONE = range(3, 6)
"""Places among the counts of a reply, as in plan.cuh."""


class ReplyViews(NamedTuple):
    """One job's ranking in pinned memory."""

    counts: memoryview  # results, scenarios, ranked, cut short, paths left and done
    done: Ints
    rows: Ints


class Graph:
    def __init__(self, stream: Stream, launches: dict[str, Launch]) -> None:
        self.launches = launches
        self.recorded = stream.record(list(launches.values()))
        self.brief_up_to = 0  # the longest top for which the last scan was brief


class PricingBuffers:
    """Where a pricing stage works, and leaves its reply."""

    def __init__(
        self,
        board: DeviceBoard,
        stream: Stream,
        key: PricingKey,
        paths: SimulationKey,
        stage: Stage,
    ) -> None:
        self.arena = Arena(board.device, stream, stage.buffers)
        self.pinned = {name: board.device.pin(size) for name, size in stage.pinned.items()}
        self.replies: list[ReplyViews] = []
        if "known" in self.arena.addresses:
            self.mass = DeviceMass(
                board.stream, self.pinned["pinned_known"], self.arena.addresses, paths.choices
            )
        if key.kind in RANKINGS:
            each = self.reply.reshape(paths.jobs, -1, RANKED_COLUMNS)
            counts = each[:, 0, : REPLY_DONE + 1]
            self.replies = [
                ReplyViews(own.data, own[REPLY_DONE:], job[1:])
                for own, job in zip(counts, each, strict=True)
            ]

    @property
    def reply(self) -> Ints:
        return self.pinned["reply"].array.view(np.int64)


class Workspace:
    """The buffers of one simulation, and the pricers that read them."""

    def __init__(
        self, board: DeviceBoard, stream: Stream, key: SimulationKey, stage: Stage, tuning: Tuning
    ) -> None:
        self.board, self.key, self.stage, self._tuning = board, key, stage, tuning
        self.arena = Arena(board.device, stream, stage.buffers)
        self.sample_key: object = None  # of the sample whose paths the buffers hold
        self.pricers: dict[PricingKey, Pricer] = {}

    @property
    def arenas(self) -> list[Arena]:
        return [self.arena, *(pricer.buffers.arena for pricer in list(self.pricers.values()))]

    def pricer(
        self, key: PricingKey, stream: Stream, buffers: PricingBuffers | None = None
    ) -> "Pricer":
        """Return the pricer for `key`. A new one may share the `buffers` of another workspace's."""
        if key not in self.pricers:
            if len(self.pricers) == _MOST_PRICERS:
                del self.pricers[next(iter(self.pricers))]
            stage = pricing_stage(self.board, key, self.key, self._tuning)
            buffers = buffers or PricingBuffers(self.board, stream, key, self.key, stage)
            self.pricers[key] = Pricer(self, stream, stage, buffers)
        return self.pricers[key]

    def planes(self, choices: int) -> Planes:
        """Copy to the host the planes of the last simulation, which had this many choices."""
        at, size = self.arena.addresses, self.board.fields
        singles_at, planes_at = at["singles"] - at["scenarios"], at["planes"] - at["scenarios"]
        shape = (choices, self.stage.fields["tests"], 2 * size["plane_quads"])
        data = np.empty(planes_at + 8 * shape[0] * shape[1] * shape[2], np.uint8)
        self._copy([(data, at["scenarios"])])
        kept, weights, out, cut_short = _kept(np.ndarray(choices, SCENARIO, data))
        bits = np.ndarray(shape, np.uint64, data, planes_at)[..., : plane_words(self.board.board)]
        held = np.ndarray(shape[:2], np.uint32, data, singles_at)[kept].astype(np.int64)
        return Planes(weights, out, cut_short, bits.take(kept, axis=0), held)

    def copy_values(
        self, records: NDArray[np.void], targets: Mapping[int, NDArray[Any]], stride: int = 0
    ) -> None:
        """Fill in the record of each choice, and the [choice, path] of some columns.

        `targets` has each by the byte at which it begins, and `stride` is the size of a scenario's.
        """
        at = self.arena.addresses
        copies: list[tuple[NDArray[Any], int]] = [(records, at["scenarios"])]
        for start, rows in targets.items():
            copies += ((row, at["finals"] + start + n * stride) for n, row in enumerate(rows))
        self._copy(copies)

    def _copy(self, copies: Sequence[tuple[NDArray[Any], int]]) -> None:
        """Fill each array from its address. Small ones come sooner through pinned memory."""
        stream, size = self.board.stream, max(target.nbytes for target, _ in copies)
        if size > _STAGING_BYTES:
            for target, address in copies:
                stream.download(target, address)
            return stream.wait()
        staging, at_once = self._staging, _STAGING_BYTES // size
        for start in range(0, len(copies), at_once):
            some = list(enumerate(copies[start : start + at_once]))
            for place, (target, address) in some:
                stream.download_pinned(staging.address + place * size, address, target.nbytes)
            stream.wait()
            for place, (target, _) in some:
                target.view(np.uint8)[:] = staging.array[place * size :][: target.nbytes]
        return None

    @functools.cached_property
    def _staging(self) -> Pinned:
        """Pin a buffer, since a copy to unpinned memory holds up other threads' launches."""
        return self.board.device.pin(_STAGING_BYTES)


class Pricer:
    """One way to end a graph: `fused` simulates first, and `alone` takes the paths as they lie."""

    def __init__(
        self, workspace: Workspace, stream: Stream, stage: Stage, buffers: PricingBuffers
    ) -> None:
        self.buffers, board = buffers, workspace.board
        pinned = {name: memory.address for name, memory in buffers.pinned.items()}
        own = workspace.arena.addresses
        simulation = {**board.fields, **workspace.stage.fields, **own}
        whole = {"whole_scenarios": own["scenarios"], "whole_planes": own.get("planes", 0)}
        pricing = {**simulation, **whole, **stage.fields, **buffers.arena.addresses, **pinned}
        first, last = (
            _launches(workspace, simulation, workspace.stage),
            _launches(workspace, pricing, stage),
        )
        self.fused = self.alone = Graph(stream, _in_turn(first, last))
        if last:
            self.alone = Graph(
                stream, _in_turn(_launches(workspace, simulation, REQUEST_STAGE)) | _in_turn(last)
            )


def _launches(workspace: Workspace, fields: Mapping[str, Any], stage: Stage) -> dict[str, Launch]:
    plan: NDArray[np.void] = np.zeros((), struct_dtype("common/plan.cuh", "Plan"))
    for name, value in fields.items():
        plan[name] = value
    launches: dict[str, Launch] = {}
    for title, usual in stage.steps.items():
        step = usual.with_refunds() if workspace.key.refunds else usual
        kernel = workspace.board.device.kernel(step.file, step.name, step.defines, step.code)
        launches[title] = Launch(
            kernel, step.blocks, step.threads, plan, step.shared_bytes, step.early
        )
    return launches


def _in_turn(*stages: dict[str, Launch]) -> dict[str, Launch]:
    """Join launches, of which the first starts only when all before it has ended."""
    launches = {title: launch for stage in stages for title, launch in stage.items()}
    title, first = next(iter(launches.items()))
    return launches | {title: first._replace(early=False)}


def _kept(scenarios: NDArray[np.void]) -> tuple[Any, Any, Any, int]:
    """Return the kept scenarios' numbers, weights and inputs out, and the paths cut short."""
    kept = scenarios["weight"].nonzero()[0]
    weights = scenarios["weight"][kept].astype(np.int64)
    return kept, weights, scenarios["out"][kept], sum(scenarios["cut_short"].tolist())


def values_of(runs: NDArray[np.void], measures: dict[int, NDArray[Any]]) -> Values:
    """Assemble `Values` from what `copy_values` filled in. `runs` is [run, choice] records."""
    kept, weights, out, _ = _kept(runs[0])
    if len(kept) < runs.shape[1]:
        measures = {measure: rows[kept] for measure, rows in measures.items()}
    return Values(weights, out, sum(runs["cut_short"].ravel().tolist()), measures)


class RunningScan(NamedTuple):
    """A scan that has been launched, with what `collect` needs to read it."""

    workspace: Workspace
    reply: ReplyViews
    graph: Graph
    top: int
    masked_choices: int  # the scenarios whose masks are wanted
    mass: Mass | None
    given_legs: bytes
