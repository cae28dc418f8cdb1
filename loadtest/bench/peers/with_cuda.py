"""Plain CUDA C++ in a replayed graph: a thread per path, with everything in shared memory.

It is compiled for the board, and also takes the spreads, horizon and sums of `basketball`.
"""

from typing import Any

import numpy as np
import orjson

from jointrank.board.compiled import CLOCK, FIRST_COUNTER, LEVEL, NONE, OPEN
from jointrank.board.compiler import compile_board
from jointrank.board.sources.moves import moves_of
from jointrank.errors import BadInput
from jointrank.loadtest.bench.peers.model import in_32_bits
from jointrank.loadtest.bench.session import Skipped
from jointrank.loadtest.workloads import Document
from jointrank.reference.tables import edges_of
from jointrank.units import MAX, M

SOURCE = r"""
typedef unsigned u32;
struct Move { int next, by, shift, time, row[CREDITS], amount[CREDITS]; };

__device__ uint4 philox(u32 a, u32 b, u32 c) {
    u32 d = 0;
#pragma unroll
    for (u32 turn = 0; turn < 10; ++turn) {
        const u32 p = __umulhi(a, 0xD2511F53u), q = __umulhi(c, 0xCD9E8D57u);
        const u32 low_p = a * 0xD2511F53u, low_q = c * 0xCD9E8D57u;
        a = q ^ b ^ (u32)(KEY_LOW + turn * 0x9E3779B9u), b = low_q;
        c = p ^ d ^ (u32)(KEY_HIGH + turn * 0xBB67AE85u), d = low_p;
    }
    return make_uint4(a, b, c, d);
}

extern "C" __global__ void walk(const u32* all_edges, const Move* all_moves, const int* all_firsts,
                                const u32* lows, const int* terms, const int4* tests,
                                bool* truths) {
    __shared__ u32 edges[REGIMES * MOVES];
    __shared__ Move moves[MOVES];
    __shared__ int firsts[PHASES + 1];
    extern __shared__ int columns[][THREADS];  // the measures, then each input's keep
    const u32 own = threadIdx.x, path = blockIdx.x * THREADS + own;
    for (int at = own; at < REGIMES * MOVES; at += THREADS) edges[at] = all_edges[at];
    for (int at = own; at < MOVES; at += THREADS) moves[at] = all_moves[at];
    for (int at = own; at <= PHASES; at += THREADS) firsts[at] = all_firsts[at];
    for (int row = 0; row < ROWS; ++row) columns[row][own] = 0;
    for (int input = 0; THINS && input <= INPUTS; ++input) {
        const uint4 four = philox(path, input / 4, 1);
        const u32 word = input % 4 == 0 ? four.x : input % 4 == 1 ? four.y
                       : input % 4 == 2 ? four.z : four.w;
        columns[ROWS + input][own] = lows[input] + __umulhi(word, 65536 - lows[input]);
    }
    __syncthreads();
    if (path >= PATHS) return;

    int phase = START, level = 0, clock = 0, horizon = HORIZON, made = 0;
    bool live = true;
    for (u32 block = 0; live && block < 4 * STEPS + 64; ++block) {
        const uint4 four = philox(path, block, 0);
        const u32 words[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int turn = 0; turn < 4 && live; ++turn) {
            const u32* table = edges + (REGIMES > 1 && level >= LEVEL_LIMIT ? MOVES : 0);
            const int last = firsts[phase + 1] - 1;
            const u32 pick = min(words[turn], 0xFFFFFFFEu);
            int number = firsts[phase];
#pragma unroll
            for (int half = WIDTH / 2; half; half /= 2) {
                if (table[min(number + half - 1, last)] <= pick) number += half;
            }
            const Move& move = moves[number];
            if (THINS && words[turn] * 0x9E3779B9u >> 16 > columns[ROWS + move.by][own]) continue;
            if (HORIZON && clock + move.time > horizon) {
                clock = horizon;
            } else {
                phase = move.next, level += move.shift, clock += move.time, ++made;
#pragma unroll
                for (int at = 0; at < CREDITS; ++at) columns[move.row[at]][own] += move.amount[at];
            }
            if (HORIZON && clock >= horizon && level == 0) horizon = clock + OVERTIME;
            live = made < STEPS && !(HORIZON && clock >= horizon);
        }
    }
    columns[0][own] = level, columns[1][own] = clock;
    for (int condition = 0; condition < CONDITIONS; ++condition) {
        const int4 test = tests[condition];
        int sum = 0;
        for (int term = test.x; term < test.y; ++term) sum += columns[terms[term]][own];
        truths[(size_t)condition * PATHS + path] = test.z <= sum && sum <= test.w;
    }
}
"""

_FEW_PATHS = 20_000  # with smaller blocks, these reach more multiprocessors


class Program:
    """The kernel's constants and fixed arrays, for one board."""

    def __init__(self, document: Document) -> None:
        board, state = compile_board(document)
        source, setup = moves_of(board), state.process.setup
        self.board, self.source, self._lines = board, source, state.lines
        rows, (phase, clock, level, horizon, overtime, _, counters) = (
            source.regime_rows,
            setup.origin,
        )
        unusual = (
            state.choices > 1 or clock or level or any(counters) or setup.scales,
            (board.term_factors != 1).any() or state.lines.refunded,
            rows[:, [0, 1, 2, 4]].tolist() not in ([], [[1, -OPEN, OPEN, OPEN]]),
            len(source.effects) or source.move_retire.any() or NONE in source.move_next,
        )
        if any(unusual):
            raise BadInput("board: this peer takes boards shaped like `servers` or `basketball`")
        self.values = np.array([*(options[0][0] for options in state.process.options), 1])
        kept = np.union1d([LEVEL, CLOCK], board.terms)  # only the measures that a condition reads
        measures = FIRST_COUNTER + source.credit_counter
        is_read = (source.credit_counter != NONE) & np.isin(measures, kept)
        order = np.argsort(~is_read, kind="stable")[:, : max(is_read.sum(axis=1).max(), 1)]
        row, amount = (
            np.take_along_axis(each * is_read, order, axis=1)
            for each in (kept.searchsorted(measures), source.credit_amount)
        )
        by, spread = source.move_by % (len(board.inputs) + 1), np.append(source.spread, 0)
        starts, bounds = board.term_start, np.clip([self._lines.low, self._lines.high], -MAX, MAX)
        self._by, self._best_days = by, (M + spread) / M
        self.arrays = [
            np.column_stack(
                [source.move_next, by, source.move_shift, source.move_time, row, amount]
            ),
            source.phase_start,
            (M - spread) * 65535 // (M + spread),
            kept.searchsorted(board.terms),
            np.column_stack([starts[:-1], starts[1:], *bounds]),
        ]
        self.threads = 96 if board.paths <= _FEW_PATHS else 128
        self.shared_bytes = 4 * self.threads * (len(kept) + len(spread) * int(spread.any()))
        constants = {
            "THREADS": self.threads,
            "PATHS": board.paths,
            "STEPS": source.steps,
            "START": phase,
            "HORIZON": max(horizon, 0),
            "OVERTIME": overtime,
            "KEY_LOW": source.seed % 2**32,
            "KEY_HIGH": source.seed >> 32,
            "INPUTS": len(board.inputs),
            "THINS": spread.any(),
            "PHASES": len(source.phases),
            "MOVES": len(by),
            "WIDTH": 1 << int(np.diff(source.phase_start).max() - 1).bit_length(),
            "REGIMES": len(source.regimes),
            "LEVEL_LIMIT": rows[0, 3] if len(rows) else 0,
            "ROWS": len(kept),
            "CREDITS": order.shape[1],
            "CONDITIONS": len(board.conditions),
        }
        self.options = tuple(f"-D{name}={int(value)}" for name, value in constants.items())

    def edges(self, event: bytes) -> Any:
        """[regime, move]: the least word that passes each move by, after the event."""
        source = self.source
        for name, value in orjson.loads(event)["inputs"].items():
            self.values[source.inputs.numbers[name]] = value
        sizes = source.move_weights * (self.values * self._best_days)[self._by]
        return in_32_bits(edges_of(sizes, source.phase_start))


class CudaPeer:
    def __init__(self, document: Document, on_gpu: bool) -> None:
        if not on_gpu:
            raise Skipped("it needs a GPU")
        import cupy

        self._program = program = Program(document)
        board, self._stream = program.board, cupy.cuda.Stream(non_blocking=True)
        weights = program.source.move_weights
        pinned = cupy.cuda.alloc_pinned_memory(4 * weights.size)
        self._edges = np.frombuffer(pinned, np.uint32, weights.size).reshape(weights.shape)
        self._truths = cupy.empty((len(board.conditions), board.paths), np.bool_)
        fixed = [cupy.asarray(np.ascontiguousarray(array, np.int32)) for array in program.arrays]
        self._arguments = (
            edges := cupy.empty(weights.shape, np.uint32),
            *fixed,
            self._truths,
        )
        self._kernel = kernel = cupy.RawKernel(SOURCE, "walk", program.options)
        kernel.max_dynamic_shared_size_bytes = program.shared_bytes
        runtime, blocks = cupy.cuda.runtime, -(-board.paths // program.threads)
        runtime.deviceSynchronize()
        with self._stream as stream:
            stream.begin_capture()
            copy = (edges.data.ptr, pinned.ptr, edges.nbytes, runtime.memcpyHostToDevice)
            runtime.memcpyAsync(*copy, stream.ptr)
            kernel((blocks,), (program.threads,), self._arguments, shared_mem=program.shared_bytes)
            self._graph = stream.end_capture()

    def truths(self, event: bytes) -> Any:
        self._edges[:] = self._program.edges(event)
        self._graph.launch(self._stream)
        self._stream.synchronize()
        return self._truths
