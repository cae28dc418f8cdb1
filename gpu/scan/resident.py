"""A board on the GPU. Every call writes a request, replays one graph and waits once."""

import contextlib
import dataclasses
import statistics
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import PurePath
from time import perf_counter

import numpy as np

from jointrank.board.compiled import NONE, CompiledBoard, Rank, State
from jointrank.board.models import MAX_RESULTS, MAX_TOP
from jointrank.board.state import has_mass
from jointrank.engine.mass import Mass, basis_of, fetch_mass, held_mass
from jointrank.engine.protocol import (
    PRICE_COLUMNS,
    RANKED_COLUMNS,
    SUMMARY_COLUMNS,
    Basis,
    Distributions,
    Prices,
    Questions,
    Ranking,
    Resident,
    followups,
)
from jointrank.engine.sample import Planes, Sample, Values, masks_of
from jointrank.engine.stopping import stop_point
from jointrank.gpu.runtime.arena import divide_up
from jointrank.gpu.runtime.device import Device
from jointrank.gpu.scan.board import DeviceBoard
from jointrank.gpu.scan.pool import KeyFields, WorkspacePool
from jointrank.gpu.scan.shapes import Tuning
from jointrank.gpu.scan.sources import load_source
from jointrank.gpu.scan.stages import (
    SCENARIO,
    PricingKey,
    SimulationKey,
    pricing_stage,
)
from jointrank.gpu.scan.workspace import (
    REPLY_CUT_SHORT,
    REPLY_DONE,
    REPLY_LEFT,
    Graph,
    Pricer,
    ReplyViews,
    RunningScan,
    Workspace,
    values_of,
)

_BRIEF_S = 0.001
_ALWAYS_BRIEF_TOP = 256  # a top this long adds little to a scan
_CASCADE_BATCH_BYTES = 2**30
_MOST_SCENARIOS_IN_A_LAUNCH = 65_535
_BRIEF_COPIES, _BRIEF_VALUES = 32, 2**19
_RUN_PATHS = 2**16  # a deeper sample comes in launches of at most this, which events overtake
_SIMULATE_ONLY = PricingKey("none")


class GpuResident(Resident):
    engine_name = "gpu"

    def __init__(self, device: Device, board: CompiledBoard, tuning: Tuning, urgent: bool) -> None:
        self.board, self._tuning = board, tuning
        self._stream = device.stream(urgent)
        self._loaded = DeviceBoard(device, self._stream, board)
        self._source = load_source(self._loaded)
        self._ranking = PricingKey("rank", min(board.slots, MAX_TOP))
        self._ranking_given = self._ranking._replace(kind="given")
        has_spare = urgent and tuning == Tuning()
        self._pool = WorkspacePool(self._source, tuning, self._ranking, has_spare=has_spare)
        self._for_runs: GpuResident | None = None
        self._running: RunningScan | None = None

    def is_brief(self, state: State, rank: Rank, sample: Sample | None = None) -> bool:
        workspace, key = self._pool.at_hand(_key(state), sample), self._ranking
        if state.given or self.board.weighting:
            if self._source.given_legs(state):
                key = self._ranking_given
            elif sample and (mass := held_mass(sample, self.engine_name, state)):
                key = self._ranking_under(mass)
            else:
                return False
        if workspace is None or (pricer := workspace.pricers.get(key)) is None:
            return False
        # Pricing alone is no slower than pricing after simulating.
        if rank.top <= pricer.fused.brief_up_to:
            return True
        return rank.top <= _graph(workspace, pricer, sample).brief_up_to

    def fetches_briefly(self, state: State, measures: int) -> bool:
        workspace, copies = self._pool.ready.get(_key(state, finals=True)), measures * state.choices
        pricer = workspace and workspace.pricers.get(_SIMULATE_ONLY)
        is_small = copies <= _BRIEF_COPIES and copies * self.board.paths <= _BRIEF_VALUES
        return bool(is_small and pricer and pricer.fused.brief_up_to)

    def hurry(self) -> None:
        self._pool.is_hurried = True

    def holds(self, sample: Sample) -> bool:
        return self._pool.holding(sample) is not None

    def launch(
        self, state: State, rank: Rank, masks: bool = False, sample: Sample | None = None
    ) -> None:
        if not masks and self._launch_again(state, rank, sample):
            return
        key, mass, legs = self._ranking, None, b""
        if state.given and (legs := self._source.given_legs(state)):
            key = self._ranking_given
        elif state.given or self.board.weighting:
            mass = fetch_mass(self, state, sample := sample or Sample()).check_some_left()
            key = self._ranking_under(mass)
        workspace = self._pool.for_scan(_key(state), sample)
        pricer = workspace.pricers.get(key) or self._pricer(workspace, key)
        if legs:
            pricer.buffers.mass.set_legs(legs)
        elif mass:
            pricer.buffers.mass.set(mass)
        reply = pricer.buffers.replies[0]
        reply.counts[REPLY_DONE] = 0
        graph = self._run(workspace, pricer, state, rank, sample)
        masked = state.choices if masks else 0
        self._running = RunningScan(workspace, reply, graph, rank.top, masked, mass, legs)
        is_plain = key is self._ranking and graph is pricer.fused and not masks
        if is_plain and self._pool.is_settled_on(workspace):
            self._pool.repeatable = (state, rank, self._running)

    def launch_if_brief(self, state: State, rank: Rank, sample: Sample) -> bool:
        is_launched = self._launch_again(state, rank, sample)
        return is_launched or super().launch_if_brief(state, rank, sample)

    def has_ended(self) -> bool:
        return bool(self._running and self._running.reply.counts[REPLY_DONE])

    def collect(self) -> Ranking:
        assert self._running, "launch must come before collect"
        workspace, reply, graph, top, masked_choices, mass, legs = self._running
        self._running = None
        self._pool.prepare()
        # Timed from here, since a slow commit may lie between the launch and this call.
        due = perf_counter() + _BRIEF_S
        self._stream.wait(reply.done)
        if (early_s := due - perf_counter()) < 0:
            graph.brief_up_to = 0
        elif top > graph.brief_up_to:
            was_brief, graph.brief_up_to = graph.brief_up_to, max(top, _ALWAYS_BRIEF_TOP)
            if not was_brief and early_s >= 0.75 * _BRIEF_S:
                self._pool.vouch_for_spare(graph.brief_up_to)
        if reply.counts[REPLY_CUT_SHORT]:
            self._raise_if_paths_failed(workspace)
        masks = (
            masks_of(workspace.planes(masked_choices).bits, self.board) if masked_choices else None
        )
        basis = basis_of(reply.counts[REPLY_LEFT]) if legs else mass and mass.basis
        return _ranking(reply, masks, basis)

    def scan(
        self, state: State, rank: Rank, masks: bool = False, sample: Sample | None = None
    ) -> Ranking:
        self.launch(state, rank, masks, sample)
        return self.collect()

    def rehearse(self, state: State, rank: Rank, sample: Sample) -> Ranking:
        if holding := self._pool.holding(sample):
            holding.sample_key = None  # so the same planes are made again
        return self.scan(state, rank, False, sample)

    def fetch_planes(self, state: State, sample: Sample) -> Planes:
        first = sample.paths.start if sample.paths else 0
        with self._simulating(state, sample, finals=False, first_path=first) as workspace:
            planes = workspace.planes(state.choices)
        if planes.cut_short:
            self._raise_if_paths_failed(workspace)
        return planes

    def fetch_values(self, state: State, measures: Sequence[int], sample: Sample) -> Values:
        if (source := self.board.source).is_fixed:  # the host lacks only the scenarios
            runs = np.empty((1, state.choices), SCENARIO)
            with self._simulating(state, sample, finals=False) as workspace:
                workspace.copy_values(runs[0], {})
            found = values_of(runs, {})
            return found._replace(measures=source.fixed_values(measures, len(found.weights)))
        paths = sample.paths or range(self.board.paths)
        resident = self._resident_for_runs(len(paths))
        size, work = resident.board.paths, 0
        values = {m: np.empty((state.choices, len(paths)), source.cell_type(m)) for m in measures}
        runs = np.empty((len(paths) // size, state.choices), SCENARIO)
        for records, at in zip(runs, range(0, len(paths), size), strict=True):
            stop_point()
            starts, stride = resident._source.finals
            targets = {starts[m]: rows[:, at : at + size] for m, rows in values.items()}
            own = Sample() if sample.paths else sample
            with resident._simulating(state, own, finals=True, first_path=paths[at]) as workspace:
                workspace.copy_values(records, targets, stride)
            if records["cut_short"].any():
                resident._raise_if_paths_failed(workspace)
            work += resident._source.work_done(workspace.arena.addresses, state.choices * size)
            self._source.check_work(work, state.choices * len(paths))
        return values_of(runs, values)._replace(work=work)

    def query(self, state: State, questions: Questions, sample: Sample | None = None) -> Prices:
        assert not has_mass(self.board, state)
        count, workspace = len(questions.literals), self._workspace(state, sample)
        room = 256 if count <= 256 else max(count, MAX_RESULTS)
        pricer = self._pricer(workspace, PricingKey("query", room))
        for name, array in (("literals", questions.literals), ("quoted", questions.quoted)):
            pricer.buffers.pinned[name].array.data[: array.nbytes] = array.tobytes()
        self._run(workspace, pricer, state, self.board.rank, sample, questions=count)
        self._stream.wait()
        _, scenarios, _, cut_short = pricer.buffers.reply[:4].tolist()
        if cut_short:
            self._raise_if_paths_failed(workspace)
        rows = pricer.buffers.reply[RANKED_COLUMNS : RANKED_COLUMNS + count * PRICE_COLUMNS]
        return Prices(rows.reshape(count, PRICE_COLUMNS).copy(), scenarios, cut_short)

    def cascade(self, state: State, rank: Rank, others: Sequence[int]) -> list[Ranking]:
        if not others or has_mass(self.board, state):
            return super().cascade(state, rank, others)
        jobs, ranking = len(followups(others)), PricingKey("rank", min(rank.top, self.board.slots))
        key = SimulationKey(*_key(state))._replace(jobs=jobs)
        if key not in self._pool.ready or ranking not in self._pool.ready[key].pricers:
            key = key._replace(jobs=divide_up(jobs, self._batches(key, ranking)))
        workspace = self._pool.workspace(key)
        if ranking not in workspace.pricers and key.jobs > 1:
            workspace.pricers.clear()  # each may be as large as a batch allows
        pricer = self._pricer(workspace, ranking)
        rankings: list[Ranking] = []
        for first in range(0, jobs, key.jobs):
            stop_point()
            self._run(workspace, pricer, state, rank, None, others=others, first_job=first)
            self._stream.wait()
            rankings += map(_ranking, pricer.buffers.replies[: jobs - first])
            if any(each.cut_short for each in rankings[first:]):
                self._raise_if_paths_failed(workspace)
        return rankings

    def distributions(
        self, state: State, thresholds: int, sample: Sample | None = None
    ) -> Distributions:
        workspace, measures = self._workspace(state, finals=True), len(self.board.measures)
        pricer = self._pricer(workspace, PricingKey("tabulate", thresholds))
        self._run(workspace, pricer, state, self.board.rank, sample)
        table = np.empty((measures, thresholds), np.int64)
        self._stream.download(table, pricer.buffers.arena.addresses["table"])
        self._stream.wait()
        _, scenarios, _, cut_short = pricer.buffers.reply[:4].tolist()
        summary = pricer.buffers.reply[RANKED_COLUMNS:].reshape(measures, SUMMARY_COLUMNS).copy()
        return Distributions(summary, table, scenarios, cut_short)

    def simulate(self, state: State) -> None:
        """Make the paths and their planes, and wait for them. Nothing is priced or copied."""
        workspace = self._workspace(state)
        self._run(workspace, self._pricer(workspace, _SIMULATE_ONLY), state, self.board.rank, None)
        self._stream.wait()

    def kernel_for(self, state: State) -> str:
        """Name the simulation kernel that scans this state."""
        stage = self._source.stage(SimulationKey(*_key(state)), self._tuning)
        return PurePath(stage.steps["simulate"].file).stem

    def profile_scan(self, state: State, rank: Rank, repeats: int) -> dict[str, float]:
        """Return each kernel's median device time in seconds, launched apart from the graph."""
        workspace = self._workspace(state)
        pricer = self._pricer(workspace, self._ranking)
        self._run(workspace, pricer, state, rank, None)
        return self._profile(pricer.fused, repeats)

    def profile_distributions(
        self, state: State, thresholds: int, repeats: int
    ) -> dict[str, float]:
        """Time the kernels of `distributions`, as `profile_scan` does those of a scan."""
        self.distributions(state, thresholds)
        pricers = self._workspace(state, finals=True).pricers
        return self._profile(pricers[PricingKey("tabulate", thresholds)].fused, repeats)

    @property
    def memory_bytes(self) -> int:
        held = vars(self).copy()  # another thread may be closing it
        parts = (held.get(part) for part in ("_loaded", "_source", "_pool", "_for_runs"))
        return sum(part.memory_bytes for part in parts if part)

    def close(self) -> None:
        if pool := vars(self).get("_pool"):
            pool.close()
        self._running = None
        for held in ("_for_runs", "_pool", "_source", "_loaded", "_stream"):
            vars(self).pop(held, None)

    def _launch_again(self, state: State, rank: Rank, sample: Sample | None) -> bool:
        """Replay the last launch if it was a brief scan and only inputs have changed since.

        Most events are like this, and they skip choosing a graph and comparing what is uploaded.
        """
        if (repeatable := self._pool.repeatable) is None:
            return False
        (before, last_lines, last_prices, _), last_rank, launch = repeatable
        (options, choices, _, setup, _), lines, prices, given = state
        workspace, reply, graph, top, _, _, _ = launch
        if (
            setup is not before.setup
            or lines is not last_lines
            or prices is not last_prices
            or given
            or choices != before.choices
            or rank != last_rank
            or top > graph.brief_up_to
            or (sample and sample.key is workspace.sample_key)  # pricing alone will do
        ):
            return False
        workspace.sample_key, reply.counts[REPLY_DONE] = None, 0
        self._source.set_inputs(options, choices)
        self._stream.replay(graph.recorded)
        workspace.sample_key, self._running = sample and sample.key, launch
        return True

    def _raise_if_paths_failed(self, workspace: Workspace) -> None:
        """Raise an error if the paths that were cut short are paths of a model that failed."""
        key, workspace.sample_key = workspace.sample_key, None
        self._source.refuse_failures(workspace.arena.addresses, workspace.key)
        workspace.sample_key = key

    def _workspace(
        self, state: State, sample: Sample | None = None, *, finals: bool = False
    ) -> Workspace:
        if sample and not finals and (holding := self._pool.holding(sample)):
            return holding
        key = _key(state, finals=finals)
        return self._pool.ready.get(key) or self._pool.workspace(SimulationKey(*key))

    def _ranking_under(self, mass: Mass) -> PricingKey:
        return PricingKey("masked" if mass.each is None else "weighted", self._ranking.rows)

    def _pricer(self, workspace: Workspace, key: PricingKey) -> Pricer:
        return workspace.pricer(key, self._stream)

    def _resident_for_runs(self, paths: int) -> "GpuResident":
        """Return the resident on which to simulate `paths` paths.

        For a board with few, that is a copy with more, which needs fewer launches.
        """
        size = self.board.paths
        while 4 * size <= _RUN_PATHS and paths % (4 * size) == 0:
            size *= 4
        if size == self.board.paths:
            return self
        if self._for_runs is None or self._for_runs.board.paths != size:
            board = dataclasses.replace(self.board, paths=size, families=(), slots=0)
            self._for_runs = GpuResident(self._loaded.device, board, self._tuning, urgent=False)
        return self._for_runs

    @contextlib.contextmanager
    def _simulating(
        self, state: State, sample: Sample, *, finals: bool, first_path: int = 0
    ) -> Iterator[Workspace]:
        """Give a workspace that will hold the sample's paths, for a copy that waits for them."""
        workspace, graph = self._workspace(state, sample, finals=finals), None
        if workspace.sample_key is not sample.key:
            pricer = self._pricer(workspace, _SIMULATE_ONLY)
            graph = self._run(
                workspace, pricer, state, self.board.rank, sample, first_path=first_path
            )
        due = perf_counter() + _BRIEF_S
        yield workspace
        if graph and not first_path:
            graph.brief_up_to = perf_counter() <= due

    def _run(
        self,
        workspace: Workspace,
        pricer: Pricer,
        state: State,
        rank: Rank,
        sample: Sample | None,
        questions: int = 0,
        others: Sequence[int] = (),
        first_job: int = 0,
        first_path: int = 0,
    ) -> Graph:
        """Replay from the first stage that the workspace does not hold for `sample`."""
        graph, loaded = _graph(workspace, pricer, sample), self._loaded
        workspace.sample_key = self._pool.repeatable = None
        loaded.set_state(state, first_path)
        self._source.set_inputs(state.process.options, state.choices)
        self._source.set_state(state, workspace.key)
        loaded.request.write(state, rank, loaded.quotes_held, questions, others, first_job)
        self._stream.replay(graph.recorded)
        workspace.sample_key = sample and sample.key
        return graph

    def _batches(self, key: SimulationKey, ranking: PricingKey) -> int:
        """Count the launches that a cascade takes: one, unless it would need too much memory."""
        needed = self._source.stage(key, self._tuning).size_bytes
        pricing = pricing_stage(self._loaded, ranking, key, self._tuning)
        needed += pricing.size_bytes + 7 * sum(pricing.pinned.values())  # pinned memory is scarcer
        most_jobs = _MOST_SCENARIOS_IN_A_LAUNCH // key.choices
        return max(divide_up(needed, _CASCADE_BATCH_BYTES), divide_up(key.jobs, most_jobs))

    def _profile(self, graph: Graph, repeats: int) -> dict[str, float]:
        stream = self._stream
        seconds: dict[str, list[float]] = {title: [] for title in graph.launches}
        for _ in range(repeats):
            for _ in range(24):  # keeps the GPU busy while the host queues the timed launches
                stream.replay(graph.recorded)
            marks = [stream.mark()]
            for launch in graph.launches.values():
                stream.launch(launch)
                marks.append(stream.mark())
            stream.wait()
            for times, pair in zip(seconds.values(), pairwise(marks), strict=True):
                times.append(stream.seconds_between(*pair))
        return {title: statistics.median(times) for title, times in seconds.items()}


def _key(state: State, finals: bool = False) -> KeyFields:
    process, refunds = state.process, not finals and bool(state.lines.refunded)
    return (finals, process.choices, process.setup.origin.horizon != NONE, refunds, 1)


def _graph(workspace: Workspace, pricer: Pricer, sample: Sample | None) -> Graph:
    return pricer.alone if sample and workspace.sample_key is sample.key else pricer.fused


def _ranking(reply: ReplyViews, masks: bytes | None = None, basis: Basis | None = None) -> Ranking:
    results, scenarios, ranked, cut_short, _, _ = reply.counts.tolist()
    return tuple.__new__(
        Ranking, (reply.rows[:results].copy(), scenarios, ranked, cut_short, masks, basis)
    )
