// Make the mask of a table's rows on which every given leg holds, for mask.cu.
//
//   for p in paths:                          # a thread to each
//       mask[p] = all((low <= table[column][p] <= high) != opposite for each leg)
//
// Each leg must read one column. The host makes all other masks, but takes longer to read a column.

#include "common/plan.cuh"
#include "common/sums.cuh"

__device__ __forceinline__ bool holds(const Plan& plan, const GivenLeg& leg, u32 row) {
    const u8* column = plan.table_body + leg.first;
    const i64 cell = leg.cell == I4 ? ((const i32*)column)[row] : ((const i64*)column)[row];
    const i64 kept = leg.cell == F8 ? ordinal(__longlong_as_double(cell)) : cell;
    return ((leg.low <= kept) & (kept <= leg.high)) != leg.opposite;
}

extern "C" __global__ void __launch_bounds__(1024) test_given(const __grid_constant__ Plan plan) {
    __shared__ GivenLeg legs[MOST_GIVEN_LEGS];
    __shared__ u32 ruled_out;
    const u32 path = blockIdx.x * blockDim.x + threadIdx.x, row = min(path, plan.paths - 1);
    await_previous_kernel();
    const u32 count = plan.known->leg_count;
    if (threadIdx.x < MOST_GIVEN_LEGS) legs[threadIdx.x] = plan.known->legs[threadIdx.x];
    if (threadIdx.x == 0) ruled_out = 0;
    __syncthreads();

    bool all_hold = true;
#pragma unroll 4
    for (u32 leg = 0; leg < count; ++leg) all_hold &= holds(plan, legs[leg], row);
    const u32 left = __ballot_sync(ALL_LANES, all_hold && path < plan.paths);
    const u32 lost = __ballot_sync(ALL_LANES, !all_hold && path < plan.paths);
    if (lane_id() == 0 && path < 128 * plan.plane_quads) {
        ((u32*)(plan.known + 1))[path / 32] = left;
        atomicAdd(&ruled_out, (u32)__popc(lost));
    }
    __syncthreads();
    if (threadIdx.x == 0) atomicAdd(&plan.known->ruled_out[0], ruled_out);
}
