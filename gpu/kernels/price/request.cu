// The first kernel of a graph that only prices: what the tables kernel would copy of the request.

#include "common/plan.cuh"

extern "C" __global__ void __launch_bounds__(512) fetch_request(const __grid_constant__ Plan plan) {
    if (threadIdx.x < sizeof(Header) / 4) {
        ((u32*)plan.header)[threadIdx.x] = ((const u32*)plan.request)[threadIdx.x];
    }
    fetch_odds(plan);
}
