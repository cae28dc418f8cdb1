// The first two kernels for a board of samples, whose paths are the rows of a table.
//
//   for s in scenarios, c in conditions, p in paths:      # finals [columns][paths], for all of them
//       planes[s][c][p] = low[c] <= sum(factor * finals[column][p] for c's addends) <= high[c]

#include "simulate/scenario.cuh"

struct Addend {
    u64 first;  // of its column's values
    i64 factor;
};

extern "C" __global__ void __launch_bounds__(256) expand(const __grid_constant__ Plan plan) {
    __shared__ u32 tops[MOST_INPUTS + 1];
    expand_scenario(plan, tops);
}

// A block tests `span` quads of one condition, a warp to a quad.
extern "C" __global__ void __launch_bounds__(256) test_rows(const __grid_constant__ Plan plan) {
    const u32 condition = blockIdx.x % plan.conditions;
    const u32 first = blockIdx.x / plan.conditions * plan.span;
    const Test test = ((const Test*)(plan.packed + plan.tests_at))[condition];
    const Addend* addends = (const Addend*)(plan.packed + plan.terms_at);
    await_previous_kernel();
    if (!plan.scenarios[blockIdx.y].weight) return;

    const u64 plane = (u64)blockIdx.y * plan.conditions + condition;
    const u32 end = min(first + plan.span, plan.plane_quads);
    u32 hits = 0;
    ROLLED for (u32 quad = first + warp_id(); quad < end; quad += blockDim.x / 32) {
        const u32 path = 128 * quad + lane_id();
        i64 sums[4] = {0, 0, 0, 0};
        ROLLED for (u32 term = test.first_term; term < test.end_term; ++term) {
            const Addend addend = addends[term];
#pragma unroll
            for (u32 word = 0; word < 4; ++word) {
                const u32 row = min(path + 32 * word, plan.paths - 1);
                sums[word] += addend.factor * plan.finals[addend.first + row];
            }
        }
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
