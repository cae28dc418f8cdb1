// The first kernel of a graph that only prices: what the tables kernel would copy of the request.
// It also fetches the paths' mass, if there is one, which is quicker than a copy of its own.

#include "common/plan.cuh"

extern "C" __global__ void __launch_bounds__(512) fetch_request(const __grid_constant__ Plan plan) {
    await_previous_kernel();
    ROLLED for (u32 quad = blockIdx.x * blockDim.x + threadIdx.x; quad < plan.known_quads;
                quad += gridDim.x * blockDim.x) {
        ((uint4*)plan.known)[quad] = ((const uint4*)plan.pinned_known)[quad];
    }
    if (blockIdx.x + 1 < gridDim.x) return;  // the last block has the least to copy
    if (threadIdx.x < sizeof(Header) / 4) {
        ((u32*)plan.header)[threadIdx.x] = ((const u32*)plan.request)[threadIdx.x];
    }
    fetch_odds(plan);
}
