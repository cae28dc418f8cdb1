// The first two kernels for a board of samples, whose paths are the rows of a table.
//
//   for s in scenarios, t in tests, p in paths:      # table [columns][paths], for all of them
//       planes[s][t][p] = low[t] <= sum(factor * table[column][p] for t's addends) <= high[t]

#include "common/sums.cuh"
#include "simulate/scenario.cuh"

struct Addend {
    u64 first;  // byte of its column
    i64 factor;
    u32 cell;  // the type of that column's cells
};

extern "C" __global__ void __launch_bounds__(256) expand(const __grid_constant__ Plan plan) {
    __shared__ f64 tops[MOST_INPUTS + 1];
    expand_scenario(plan, tops);
}

// Read a column on four paths, 32 apart. A double comes as its bits.
__device__ __forceinline__ void load_cells(const Plan& plan, Addend addend, u32 path,
                                           i64 (&cells)[4]) {
    const u8* body = plan.table_body ? plan.table_body : (const u8*)plan.finals;
    const u8* column = body + blockIdx.y * plan.table_stride + addend.first;
    const auto row = [&](u32 word) { return min(path + 32 * word, plan.paths - 1); };
    if (addend.cell == I4) {
#pragma unroll
        for (u32 word = 0; word < 4; ++word) cells[word] = ((const i32*)column)[row(word)];
    } else {
#pragma unroll
        for (u32 word = 0; word < 4; ++word) cells[word] = ((const i64*)column)[row(word)];
    }
}

__device__ __forceinline__ void add_up(const Plan& plan, const Test& test, u32 path,
                                       i64 (&sums)[4]) {
    const Addend* addends = (const Addend*)(plan.packed + plan.terms_at);
    i64 cells[4];
    if (test.kind == ROUNDED) {
        RoundedSum rounded[4] = {};
        ROLLED for (u32 term = test.first_term; term < test.end_term; ++term) {
            const Addend addend = addends[term];
            load_cells(plan, addend, path, cells);
#pragma unroll
            for (u32 word = 0; word < 4; ++word) {
                const f64 cell =
                    addend.cell == F8 ? __longlong_as_double(cells[word]) : cells[word];
                rounded[word].add(addend.factor, cell);
            }
        }
#pragma unroll
        for (u32 word = 0; word < 4; ++word) sums[word] = rounded[word].kept();
        return;
    }
    ROLLED for (u32 term = test.first_term; term < test.end_term; ++term) {
        const Addend addend = addends[term];
        load_cells(plan, addend, path, cells);
#pragma unroll
        for (u32 word = 0; word < 4; ++word) {
            sums[word] += test.kind == EXACT ? addend.factor * cells[word]
                                             : ordinal(__longlong_as_double(cells[word]));
        }
    }
}

// A block puts one test to `span` quads, a warp to a quad. A model's paths have already made the
// tests that have no terms here.
extern "C" __global__ void __launch_bounds__(256, 1)
    test_rows(const __grid_constant__ Plan plan) {
    const u32 number = blockIdx.x % plan.tests, first = blockIdx.x / plan.tests * plan.span;
    const Test test = ((const Test*)(plan.packed + plan.tests_at))[number];
    await_previous_kernel();
    if (!plan.scenarios[blockIdx.y].weight || test.first_term == test.end_term) return;

    const u64 plane = (u64)blockIdx.y * plan.tests + number;
    const u32 end = min(first + plan.span, plan.plane_quads);
    u32 hits = 0;
    ROLLED for (u32 quad = first + warp_id(); quad < end; quad += blockDim.x / 32) {
        const u32 path = 128 * quad + lane_id();
        i64 sums[4] = {0, 0, 0, 0};
        if (test.low <= test.high) add_up(plan, test, path, sums);
        u32 bits[4];
#pragma unroll
        for (u32 word = 0; word < 4; ++word) {
            const bool holds = test.low <= sums[word] && sums[word] <= test.high;
            bits[word] = __ballot_sync(ALL_LANES, holds && path + 32 * word < plan.paths);
            hits += __popc(bits[word]);
        }
        if (lane_id() == 0) {
            ((uint4*)plan.planes)[plane * plan.plane_quads + quad] =
                make_uint4(bits[0], bits[1], bits[2], bits[3]);
        }
    }
    if (lane_id() == 0 && hits) atomicAdd(&plan.singles[plane], hits);
}
