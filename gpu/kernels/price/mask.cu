// Copy the planes without the paths that are ruled out, so that the kernels that rank see no others.
//
//   for s in scenarios that are not dropped, t in tests:       # a block to each
//       planes[s][t] = whole_planes[s][t] AND masks[s]
//       singles[s][t] = popcount(planes[s][t])

#include "common/plan.cuh"

// The choice that is the scenario with this number, once those that are dropped are left out.
__device__ inline u32 choice_of(const Plan& plan, u32 scenario) {
    u32 choice = 0;
    ROLLED for (; choice + 1 < plan.choices; ++choice) {
        if (plan.whole_scenarios[choice].weight && !scenario--) break;
    }
    return choice;
}

extern "C" __global__ void __launch_bounds__(256) mask_planes(const __grid_constant__ Plan plan) {
    __shared__ u32 held;
    const u32 test = blockIdx.x, scenario = blockIdx.y, quads = plan.plane_quads;
    const bool is_recorder = test == 0 && threadIdx.x == 0;
    const Known& known = *plan.known;
    if (threadIdx.x == 0) held = 0;
    __syncthreads();
    await_previous_kernel();
    if (scenario >= known.scenarios) {
        if (is_recorder) plan.scenarios[scenario] = {};
        return;
    }

    const u32 choice = choice_of(plan, scenario);
    const uint4* mask = (const uint4*)(plan.known + 1) + (u64)scenario * quads;
    const uint4* whole = (const uint4*)plan.whole_planes + ((u64)choice * plan.tests + test) * quads;
    uint4* masked = (uint4*)plan.planes + ((u64)scenario * plan.tests + test) * quads;
    u32 hits = 0;
#pragma unroll 4
    for (u32 quad = threadIdx.x; quad < quads; quad += blockDim.x) {
        hits += hits_of(masked[quad] = both(whole[quad], mask[quad]));
    }
    hits = __reduce_add_sync(ALL_LANES, hits);
    if (lane_id() == 0) atomicAdd(&held, hits);
    __syncthreads();
    if (threadIdx.x == 0) plan.singles[(u64)scenario * plan.tests + test] = held;
    if (!is_recorder) return;

    Scenario record = plan.whole_scenarios[choice];
    record.ruled_out = known.ruled_out[scenario];
    if (record.ruled_out == plan.paths) record.weight = 0;
    plan.scenarios[scenario] = record;
    if (scenario) return;
    const u32 left = plan.paths - record.ruled_out;
    plan.header->one_path = known.leg_count ? 1.0 / left : known.one_path;
    plan.header->lost_mass = known.leg_count ? record.weight * record.ruled_out : known.lost_mass;
    if (known.leg_count) plan.reply[REPLY_LEFT] = left;
}
