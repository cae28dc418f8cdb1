"""A board on the GPU. Every call writes a request, replays one graph and waits once."""

import statistics
from collections.abc import Sequence
from itertools import pairwise
from time import perf_counter
from typing import Literal

import numpy as np

from jointrank.board.compiled import NONE, CompiledBoard, Rank, State
from jointrank.board.models import MAX_RESULTS, MAX_TOP
from jointrank.engine.protocol import (
    PRICE_COLUMNS,
    RANKED_COLUMNS,
    SUMMARY_COLUMNS,
    Distributions,
    Prices,
    Questions,
    Ranking,
    Resident,
)
from jointrank.engine.questions import followups
from jointrank.gpu.runtime.arena import divide_up
from jointrank.gpu.runtime.device import Device
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.request import Request
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.workspace import GraphKey, Layout, ReplyViews, Workspace

_BRIEF_S = 0.001
_ALWAYS_BRIEF_TOP = 256  # a top this long adds little to a scan
_MOST_WORKSPACES = 8
_SPARE_WORKSPACE_BYTES = 32 * 2**20  # beyond the one in use
_CASCADE_BATCH_BYTES = 2**30
_MOST_SCENARIOS_IN_A_LAUNCH = 65_535


class GpuResident(Resident):
    def __init__(self, device: Device, board: CompiledBoard, tuning: Tuning, urgent: bool) -> None:
        self.board, self._tuning = board, tuning
        self._stream = device.stream(urgent)
        self._loaded = DeviceBoard(device, self._stream, board)
        self._request = Request(device)
        self._workspaces: dict[tuple[object, ...], Workspace] = {}
        self._most_results = min(board.slots, MAX_TOP)

    def is_brief(self, state: State, rank: Rank) -> bool:
        workspace = self._workspaces.get(self._scan_work(state))
        return workspace is not None and rank.top <= workspace.brief_up_to

    def launch(self, state: State, rank: Rank, masks: bool = False) -> None:
        work = self._scan_work(state)
        workspace = self._workspaces.get(work) or self._workspace(GraphKey(*work))
        self._run(workspace, state, rank)
        self._running = (workspace, rank.top, masks and state.choices)

    def collect(self) -> Ranking:
        workspace, top, masked_choices = self._running
        # Timed from here, since a slow commit may lie between the launch and this call.
        due, workspace.brief_up_to = perf_counter() + _BRIEF_S, max(top, _ALWAYS_BRIEF_TOP)
        self._stream.wait()
        if perf_counter() > due:
            workspace.brief_up_to = 0
        masks = workspace.masks(masked_choices) if masked_choices else None
        return _ranking(workspace.replies[0], masks)

    def scan(self, state: State, rank: Rank, masks: bool = False) -> Ranking:
        self.launch(state, rank, masks)
        return self.collect()

    def query(self, state: State, questions: Questions) -> Prices:
        count = len(questions.literals)
        room = 256 if count <= 256 else max(count, MAX_RESULTS)
        workspace = self._workspace(GraphKey("query", state.choices, _has_horizon(state), room))
        for name, array in (("literals", questions.literals), ("quoted", questions.quoted)):
            workspace.pinned[name].array.data[: array.nbytes] = array.tobytes()
        self._run(workspace, state, self.board.rank, questions=count)
        self._stream.wait()
        _, scenarios, _, cut_short = workspace.reply[:4].tolist()
        rows = workspace.reply[RANKED_COLUMNS : RANKED_COLUMNS + count * PRICE_COLUMNS]
        return Prices(rows.reshape(count, PRICE_COLUMNS).copy(), scenarios, cut_short)

    def cascade(self, state: State, rank: Rank, others: Sequence[int]) -> list[Ranking]:
        jobs, rows = len(followups(others)), min(rank.top, self.board.slots)
        work = GraphKey("rank", state.choices, _has_horizon(state), rows, jobs)
        if work not in self._workspaces:
            work = work._replace(jobs=divide_up(jobs, self._batches(work)))
        workspace = self._workspace(work)
        rankings: list[Ranking] = []
        for first in range(0, jobs, work.jobs):
            self._run(workspace, state, rank, others=others, first_job=first)
            self._stream.wait()
            rankings += map(_ranking, workspace.replies[: jobs - first])
        return rankings

    def distributions(self, state: State, thresholds: int) -> Distributions:
        workspace = self._tabulate(state, thresholds)
        measures = len(self.board.measures)
        table = workspace.download("table", (measures, thresholds, 2), np.int64)
        _, scenarios, _, cut_short = workspace.reply[:4].tolist()
        summary = workspace.reply[RANKED_COLUMNS:].reshape(measures, SUMMARY_COLUMNS).copy()
        return Distributions(summary, table, scenarios, cut_short)

    def kernel_for(self, state: State) -> str:
        """The simulation kernel that scans this state."""
        return Layout(self._loaded, GraphKey(*self._scan_work(state)), self._tuning).kernel

    def profile_scan(self, state: State, rank: Rank, repeats: int) -> dict[str, float]:
        """Each stage's median device time in seconds, launched apart from the graph."""
        self.scan(state, rank)
        return self._profile(self._running[0], repeats)

    def profile_distributions(
        self, state: State, thresholds: int, repeats: int
    ) -> dict[str, float]:
        """As `profile_scan`."""
        return self._profile(self._tabulate(state, thresholds), repeats)

    @property
    def memory_bytes(self) -> int:
        if not hasattr(self, "_loaded"):
            return 0
        workspaces = list(self._workspaces.values())
        return self._loaded.memory_bytes + sum(workspace.arena.size for workspace in workspaces)

    def close(self) -> None:
        self._workspaces.clear()
        for held in ("_running", "_request", "_loaded", "_stream"):
            vars(self).pop(held, None)

    def _scan_work(self, state: State) -> tuple[Literal["rank"], int, bool, int, int]:
        """The fields of a scan's `GraphKey`, which equals them and is slower to build."""
        return ("rank", state.choices, state.origin.horizon_milli != NONE, self._most_results, 1)

    def _workspace(self, work: GraphKey) -> Workspace:
        if work not in self._workspaces:
            self._make_room()
            layout = Layout(self._loaded, work, self._tuning)
            self._workspaces[work] = Workspace(self._loaded, layout, self._request.address)
        return self._workspaces[work]

    def _make_room(self) -> None:
        """Drop the oldest workspaces until those left are few and small."""
        vars(self).pop("_running", None)
        held = self._workspaces
        while len(held) >= _MOST_WORKSPACES or (
            sum(workspace.arena.size for workspace in held.values()) > _SPARE_WORKSPACE_BYTES
        ):
            del held[next(iter(held))]

    def _run(
        self,
        workspace: Workspace,
        state: State,
        rank: Rank,
        questions: int = 0,
        others: Sequence[int] = (),
        first_job: int = 0,
    ) -> None:
        self._loaded.set_prices(state)
        workspace.packed.start_from(state.origin.counters)
        self._request.write(state, rank, self._loaded.quotes_held, questions, others, first_job)
        self._stream.replay(workspace.graph)

    def _batches(self, work: GraphKey) -> int:
        """How many launches a cascade takes: one, unless it would need too much memory."""
        layout = Layout(self._loaded, work, self._tuning)
        needed = layout.device_bytes + 8 * sum(layout.pinned.values())
        most_jobs = _MOST_SCENARIOS_IN_A_LAUNCH // work.choices
        return max(divide_up(needed, _CASCADE_BATCH_BYTES), divide_up(work.jobs, most_jobs))

    def _tabulate(self, state: State, thresholds: int) -> Workspace:
        workspace = self._workspace(
            GraphKey("tabulate", state.choices, _has_horizon(state), thresholds)
        )
        self._run(workspace, state, self.board.rank._replace(top=thresholds))
        return workspace

    def _profile(self, workspace: Workspace, repeats: int) -> dict[str, float]:
        stream = self._stream
        seconds: dict[str, list[float]] = {stage: [] for stage in workspace.launches}
        for _ in range(repeats):
            for _ in range(24):  # keeps the GPU busy while the host queues the timed launches
                stream.replay(workspace.graph)
            marks = [stream.mark()]
            for launch in workspace.launches.values():
                stream.launch(launch)
                marks.append(stream.mark())
            stream.wait()
            for times, pair in zip(seconds.values(), pairwise(marks), strict=True):
                times.append(stream.seconds_between(*pair))
        return {stage: statistics.median(times) for stage, times in seconds.items()}


def _has_horizon(state: State) -> bool:
    return state.origin.horizon_milli != NONE


def _ranking(reply: ReplyViews, masks: bytes | None = None) -> Ranking:
    results, scenarios, ranked, cut_short = reply.counts.tolist()
    return Ranking(reply.rows[:results].copy(), scenarios, ranked, cut_short, masks)
